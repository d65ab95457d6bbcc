"""Takes a tile of queries through a tree, and offers a collector what is not ruled out."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF, LINE, lowest_bit, prefetch, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.core.points cimport row_values
from fastrp_ext.search.collectors cimport Collector, consider
from fastrp_ext.search.comparers cimport estimate_cycles
from fastrp_ext.search.trees cimport Node, Tree, is_leaf, left_child, right_child, root

cdef enum:
    WORD_CYCLES = 4  # to multiply one word of a query with a leaf


def walk_tree(
    Tree tree not None, Collector collector not None, records, relative_norms, checkpoint
):
    """Run one tile's search, given the `records` and `relative_norms` of all the rows of Q."""
    _TreeWalk(tree, collector, records, relative_norms, Interrupts(checkpoint)).run()


@cython.final
cdef class _TreeWalk:
    """Every node is visited with the list of slots that may still find something under it.

    So a leaf is read once for many queries, while each query keeps its own bounds.
    """

    cdef Tree tree
    cdef Collector collector
    cdef Interrupts interrupts
    cdef const double[::1] relative_norms
    cdef int stride, count
    cdef Scratch workspace  # holds the five arrays below, each with a place for every slot
    cdef int32_t* scores
    cdef int32_t* records
    cdef int32_t* floors
    cdef int32_t* box_limits
    cdef int32_t* lists  # a stack with a list for each level

    def __init__(
        self, Tree tree, Collector collector, const int32_t[:, ::1] records, relative_norms,
        Interrupts interrupts,
    ):
        self.tree, self.collector, self.interrupts = tree, collector, interrupts
        self.relative_norms = relative_norms
        self.stride, self.count = tree.quantizer.stride, collector.count
        cdef Py_ssize_t levels = int(tree.n_leaves).bit_length() + 4, slot
        self.workspace = Scratch(self.count * (LEAF + self.stride + 2 + levels) * sizeof(int32_t))
        self.scores = <int32_t*>self.workspace.data
        self.records = self.scores + self.count * LEAF
        self.floors = self.records + <Py_ssize_t>self.count * self.stride
        self.box_limits = self.floors + self.count
        self.lists = self.box_limits + self.count
        with nogil:
            for slot in range(self.count):
                memcpy(
                    self.records + slot * self.stride, &records[collector.queries[slot], 0],
                    self.stride * sizeof(int32_t),
                )
                self.lists[slot] = slot
                self._tighten(slot)

    cdef run(self):
        cdef Py_ssize_t leaf
        cdef int32_t* spare = self.lists + self.count
        with nogil:
            if self.tree.ordered:
                self._from_home(root(self.tree.n_leaves), self.lists, self.count, spare)
            else:
                for leaf in range(self.tree.n_leaves):
                    self._search_leaf(leaf, self.lists, self.count, spare)
            self.collector.finish()

    cdef inline void _tighten(self, Py_ssize_t slot) noexcept nogil:
        cdef int64_t query = self.collector.queries[slot]
        self.tree.quantizer.thresholds(
            self.collector.comparer.squared_limit(query, self.collector.limits[slot]),
            self.records + slot * self.stride, self.relative_norms[query], self.tree.outermost,
            self.floors + slot, self.box_limits + slot,
        )

    cdef int _from_home(self, Node node, int32_t* slots, int count, int32_t* spare) except -1 nogil:
        """Search a node for the queries that fall in it: their own side first, then the other."""
        if count == 0 or is_leaf(node):
            return self._visit(node, slots, count, spare)
        cdef int left = 0, i
        cdef int32_t slot
        for i in range(count):
            slot = slots[i]
            slots[i] = slots[left]
            slots[left] = slot
            left += not self.tree.goes_right(node, self.records + slot * self.stride)
        self._from_home(left_child(node), slots, left, spare)
        self._from_home(right_child(node), slots + left, count - left, spare)
        self._visit(right_child(node), slots, left, spare)
        return self._visit(left_child(node), slots + left, count - left, spare)

    cdef int _visit(
        self, Node node, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil:
        """Search a node for the queries that can reach its box, the likelier side first."""
        if count:
            count = screen_tiles().near_box(
                &self.tree.boxes[node.number, 0], self.records + self.tree.quantizer.head,
                self.stride, self.box_limits, slots, count, spare,
            )
        if count == 0:
            return 0
        if is_leaf(node):
            return self._search_leaf(node.low, spare, count, spare + count)
        cdef Node first = left_child(node), second = right_child(node)
        if self.tree.goes_right(node, self.records + spare[count // 2] * self.stride):
            first, second = second, first
        self._visit(first, spare, count, spare + count)
        return self._visit(second, spare, count, spare + count)

    cdef int _search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* kept
    ) except -1 nogil:
        cdef int64_t cycles = <int64_t>count * self.stride * WORD_CYCLES, offered = 0
        cdef int i
        count = self.tree.screen(leaf, self.records, self.floors, slots, count, kept, self.scores)
        for i in range(count):
            offered += self._offer(leaf, kept[i], self.scores + i * LEAF)
        if offered:
            cycles += offered * estimate_cycles(self.collector.comparer)
        return self.interrupts.allow_after(cycles)

    cdef int _offer(self, Py_ssize_t leaf, int slot, const int32_t* scores) noexcept nogil:
        """Offer the survivors in one leaf, and return how many there were."""
        cdef uint64_t left = screen_tiles().reaching(scores, self.floors[slot])
        cdef const int64_t* rows = &self.tree.rows[leaf * LEAF]
        cdef double limit
        cdef int offered = 0, place
        left &= self.tree.occupied(leaf)
        while left:
            place = _best(left, scores) if offered < self.collector.eager else lowest_bit(left)
            left ^= <uint64_t>1 << place
            if left:
                self._fetch(rows[lowest_bit(left)])
            limit = self.collector.limits[slot]
            consider(self.collector, slot, rows[place])
            offered += 1
            if self.collector.limits[slot] != limit:
                self._tighten(slot)
                left &= screen_tiles().reaching(scores, self.floors[slot])
        return offered

    cdef inline void _fetch(self, int64_t row) noexcept nogil:
        cdef const char* start = row_values(self.collector.comparer.X, row)
        prefetch(start)
        prefetch(start + LINE)


cdef inline int _best(uint64_t places, const int32_t* scores) noexcept nogil:
    """Return the place with the highest score, among those whose bits are set."""
    cdef int best = lowest_bit(places)
    places &= places - 1
    while places:
        best = lowest_bit(places) if scores[lowest_bit(places)] > scores[best] else best
        places &= places - 1
    return best
