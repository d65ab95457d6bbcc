"""The order in which a tile of queries goes through a k-d tree of either kind."""

from fastrp_ext.search.walk.nodes cimport is_leaf, left_child, right_child, root

cdef enum:
    SPARE_LEVELS = 4  # the stack also holds the list of all the slots, and a leaf's lists


cdef class Descent:
    """Every node is visited with the list of slots that may still find something under it.

    So a leaf is read once for many queries, while each query keeps its own bounds.
    """

    def __init__(self, Py_ssize_t n_leaves, Collector collector not None, checkpoint):
        self.n_leaves, self.collector, self.interrupts = n_leaves, collector, Interrupts(checkpoint)
        cdef Py_ssize_t levels = int(n_leaves).bit_length() + SPARE_LEVELS
        self.lists = Scratch(levels * collector.count * sizeof(int32_t))

    def walk(self):
        """Do `run` without the GIL."""
        with nogil:
            self.run()

    cdef int run(self) except -1 nogil:
        """Search, and finish the collector. It may be called again for new values of Q."""
        self.search_all(False)
        self.collector.finish(0, self.collector.count)
        return 0

    cdef int search_all(self, bint ordered) except -1 nogil:
        """Search the whole tree. If it is not `ordered`, its splits and boxes mean nothing."""
        cdef int32_t* slots = <int32_t*>self.lists.data
        cdef int count = self.collector.count, slot
        cdef Py_ssize_t step = scattering_step(self.n_leaves), leaf
        for slot in range(count):
            slots[slot] = slot
        if ordered:
            return _from_home(self, root(self.n_leaves), slots, count, slots + count)
        for leaf in range(self.n_leaves):  # scattered, or sorted rows would each displace the last
            self.search_leaf(leaf * step % self.n_leaves, slots, count, slots + count)
        return 0

    cdef bint goes_right(self, Node node, int slot) noexcept nogil:
        """Say on which side of a node's split a query lies."""
        return False

    cdef int near_box(
        self, Node node, const int32_t* slots, int count, int32_t* kept
    ) noexcept nogil:
        """Keep the queries that can reach a node's box, and return how many."""
        return UNTESTED

    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil:
        """Offer the queries a leaf's rows. `spare` has room for a list."""
        return 0


cdef int _from_home(
    Descent descent, Node node, int32_t* slots, int count, int32_t* spare
) except -1 nogil:
    """Search a node for the queries that fall in it: their own side first, then the other."""
    if count == 0 or is_leaf(node):
        return _visit(descent, node, slots, count, spare)
    cdef int left = 0, i
    cdef int32_t slot
    for i in range(count):
        slot = slots[i]
        slots[i] = slots[left]
        slots[left] = slot
        left += not descent.goes_right(node, slot)
    _from_home(descent, left_child(node), slots, left, spare)
    _from_home(descent, right_child(node), slots + left, count - left, spare)
    _visit(descent, right_child(node), slots, left, spare)
    return _visit(descent, left_child(node), slots + left, count - left, spare)


cdef int _visit(
    Descent descent, Node node, const int32_t* slots, int count, int32_t* spare
) except -1 nogil:
    """Search a node for the queries that can reach its box, the likelier side first."""
    cdef int n_kept = descent.near_box(node, slots, count, spare) if count else 0
    if n_kept == 0:
        return 0
    if n_kept != UNTESTED:
        slots, count, spare = spare, n_kept, spare + n_kept
    if is_leaf(node):
        return descent.search_leaf(node.low, slots, count, spare)
    cdef Node first = left_child(node), second = right_child(node)
    if descent.goes_right(node, slots[count // 2]):
        first, second = second, first
    _visit(descent, first, slots, count, spare)
    return _visit(descent, second, slots, count, spare)
