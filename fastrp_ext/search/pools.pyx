"""Indexes from which rows can be taken out, so that a search finds each row at most once."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, uint8_t, uint64_t

from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD, LEAF, lowest_bit, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes cimport Thresholds
from fastrp_ext.search.comparers cimport Products, estimate_cycles, is_within
from fastrp_ext.search.postings cimport Postings
from fastrp_ext.search.trees cimport (
    Node, Tree, goes_right, is_leaf, left_child, right_child, root,
)

import numpy as np

cdef enum:
    STEP_CYCLES = 100  # to start a search, or to test a node's box
    ITEM_CYCLES = 8  # for each row of the postings, or each word of a leaf


cdef class Pool:
    """The rows of the comparer's X that are still in, for queries from its Q.

    `rows` are the distinct ones in the screen's order, and `next_copy` links the others to them.
    `names` gives each row of X its rising number outside; results use those.
    """

    def __init__(self, rows, Comparer comparer not None, *, next_copy, names, checkpoint):
        self.comparer, self.interrupts = comparer, Interrupts(checkpoint)
        self.rows, self.next_copy, self.names = rows, next_copy, names
        self.cursors, self.following, self.places = np.empty((3, comparer.X.n), np.int64)

    def refill(self, const uint8_t[::1] present, double bound):
        """Hold the rows that `present` flags. A conflict is a key under `bound`."""
        cdef int64_t* link
        cdef int64_t place, row
        self.bound = bound
        with nogil:
            for place in range(len(self.rows)):
                link, row = &self.cursors[place], self.rows[place]
                while row >= 0:
                    self.places[row] = place
                    if present[row]:
                        link[0], link = row, &self.following[row]
                    row = -1 if self.next_copy is None else self.next_copy[row]
                link[0] = -1
            self._recount(0, len(self.rows))

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        """Note that the cursors of some distinct rows have moved."""

    cdef int _search(self) except -1 nogil:
        cdef int64_t place
        for place in range(len(self.rows)):
            if _try(self, place):
                break
        return self.interrupts.allow_after(len(self.rows) * estimate_cycles(self.comparer))

    cdef int64_t find(self, int64_t query, int64_t under, bint any_will_do) except -2 nogil:
        """Return a row named below `under` that conflicts with `query`, or the lowest; else -1."""
        self.query, self.any_will_do = query, any_will_do
        self.found, self.found_name = -1, under
        self.interrupts.allow_after(STEP_CYCLES)
        self._search()
        return self.found

    cdef void remove(self, int64_t row) noexcept nogil:
        """Take out a row that is the first of its copies still in."""
        cdef int64_t place = self.places[row]
        self.cursors[place] = self.following[row]
        self._recount(place, place + 1)

    cdef int64_t take(self, int64_t query) except -2 nogil:
        """Take out and return any row that conflicts with `query`; else -1."""
        cdef int64_t row = self.find(query, INT64_MAX, True)
        if row >= 0:
            self.remove(row)
        return row


cdef inline bint _try(Pool pool, int64_t place) noexcept nogil:
    """Test one distinct row; say whether the search is over."""
    cdef int64_t row = pool.cursors[place]
    if row < 0 or pool.names[row] >= pool.found_name:
        return False
    if not is_within(pool.comparer, row, pool.query, pool.bound):
        return False
    pool.found, pool.found_name = row, pool.names[row]
    return pool.any_will_do


@cython.final
cdef class PostingsPool(Pool):
    cdef Postings postings
    cdef Scratch workspace

    def __init__(self, Postings postings not None, comparer, *, next_copy, names, checkpoint):
        super().__init__(
            postings.rows, comparer, next_copy=next_copy, names=names, checkpoint=checkpoint
        )
        self.postings, self.workspace = postings, postings.new_workspace()

    cdef int _search(self) except -1 nogil:
        cdef Products bounds = self.postings.bound_keys(self.comparer, self.query, self.workspace)
        cdef int64_t place
        for place in range(bounds.count):
            if bounds.values[place] < self.bound and _try(self, place):
                break
        return self.interrupts.allow_after(ITEM_CYCLES * bounds.count)


@cython.final
cdef class TreePool(Pool):
    cdef Tree tree
    cdef const int32_t[:, ::1] records
    cdef const double[::1] relative_norms
    cdef int64_t[::1] lowest  # the lowest name still in under each node
    cdef uint64_t[::1] live   # for each leaf, a bit for each row still in
    cdef const int32_t* record  # of the search under way, as are the thresholds
    cdef Thresholds thresholds

    def __init__(
        self, Tree tree not None, comparer, *, records, relative_norms, next_copy, names, checkpoint
    ):
        super().__init__(
            tree.rows, comparer, next_copy=next_copy, names=names, checkpoint=checkpoint
        )
        self.tree, self.records, self.relative_norms = tree, records, relative_norms
        self.lowest = np.empty(2 * tree.n_leaves, np.int64)
        self.live = np.empty(tree.n_leaves, np.uint64)

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        self._refresh(root(self.tree.n_leaves), start, stop)

    cdef int64_t _refresh(self, Node node, int64_t start, int64_t stop) noexcept nogil:
        cdef int64_t place, lowest = INT64_MAX
        cdef uint64_t live = 0
        if stop <= node.low * LEAF or node.high * LEAF <= start:
            return self.lowest[node.number]
        if is_leaf(node):
            for place in range(node.low * LEAF, min(node.high * LEAF, len(self.rows))):
                if self.cursors[place] >= 0:
                    live |= <uint64_t>1 << place % LEAF
                    lowest = min(lowest, self.names[self.cursors[place]])
            self.live[node.low] = live
        else:
            lowest = min(
                self._refresh(left_child(node), start, stop),
                self._refresh(right_child(node), start, stop),
            )
        self.lowest[node.number] = lowest
        return lowest

    cdef int _search(self) except -1 nogil:
        self.record = &self.records[self.query, 0]
        self.thresholds = self.tree.quantizer.thresholds(
            self.comparer.squared_limit(self.query, self.bound), self.record[BIAS_WORD],
            self.record[ERROR_WORD], self.relative_norms[self.query], self.tree.outermost,
        )
        return self._visit(root(self.tree.n_leaves))

    cdef inline bint _reaches_box(self, Node node) noexcept nogil:
        cdef const int32_t* head = self.record + self.tree.quantizer.head
        cdef int32_t squared = screen_tiles().box_distance(&self.tree.boxes[node.number, 0], head)
        return squared <= self.thresholds.box_limit

    cdef int _visit(self, Node node) except -1 nogil:
        """Search one node; say whether the search is over."""
        self.interrupts.cycles += STEP_CYCLES
        if self.lowest[node.number] >= self.found_name or not self._reaches_box(node):
            return False
        if is_leaf(node):
            return self._search_leaf(node.low)
        cdef Node left = left_child(node), right = right_child(node)
        cdef bint right_first = self.lowest[right.number] < self.lowest[left.number]
        if self.any_will_do and self.tree.ordered:
            right_first = goes_right(self.tree, node, self.record) != self.backwards
        if right_first:
            return self._visit(right) or self._visit(left)
        return self._visit(left) or self._visit(right)

    cdef int _search_leaf(self, Py_ssize_t leaf) except -1 nogil:
        cdef uint64_t left = self.live[leaf] & screen_tiles().screen_one(
            &self.tree.leaves[leaf, 0, 0], self.tree.quantizer.stages, self.tree.quantizer.n_stages,
            self.record, self.thresholds.floor, self.thresholds.length,
        )
        self.interrupts.allow_after(ITEM_CYCLES * self.tree.quantizer.words)
        while left:
            self.interrupts.cycles += estimate_cycles(self.comparer)
            if _try(self, leaf * LEAF + lowest_bit(left)):
                return True
            left &= left - 1
        return False
