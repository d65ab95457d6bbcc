"""Indexes from which a search deletes the rows that it finds, so that each is found only once."""

cimport cython
from libc.stdint cimport INT64_MAX, uint8_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD, LEAF, lowest_bit, screen_tiles
from fastrp_ext.search.codes.tree cimport goes_right
from fastrp_ext.search.metrics.comparers cimport estimate_cycles, is_within
from fastrp_ext.search.postings.index cimport KeyBounds
from fastrp_ext.search.walk.nodes cimport is_leaf, left_child, right_child, root

import numpy as np

cdef enum:
    STEP_CYCLES = 100  # to start a search, or to test a node's box
    ITEM_CYCLES = 8  # for each row that is looked at, or each word of a leaf


@cython.final
cdef class Shortlists:
    """What is known in advance of each query's conflicts. `list_conflicts` fills it."""

    def __init__(self, Py_ssize_t n_queries):
        self.n_queries, self.table = n_queries, Scratch(n_queries * sizeof(Shortlist))
        self.of_query = <Shortlist*>self.table.data
        self.clear()

    def clear(self):
        """Forget every list."""
        memset(self.of_query, 0, self.n_queries * sizeof(Shortlist))
        self.owners = []


cdef class DeletableIndex:
    """The remaining rows of the comparer's X, which queries from its Q search by brute force.

    `rows` are the distinct ones in the screen's order, and `next_copy` links the others to them.
    X is a subset of Q, and the ascending `ids` give each of its rows' numbers in Q.
    """

    def __init__(self, rows, Comparer comparer not None, *, next_copy, ids, checkpoint):
        self.comparer, self.interrupts = comparer, Interrupts(checkpoint)
        self.rows, self.next_copy, self.ids = rows, next_copy, ids
        self.cursors, self.following, self.places = np.empty((3, comparer.X.n), np.int64)
        self.live = np.empty((len(rows) + LEAF - 1) // LEAF, np.uint64)

    def refill(
        self, const uint8_t[::1] present, double bound, Shortlists shortlists not None, classes=None
    ):
        """Hold the rows that `present` flags. A conflict is a key under `bound`.

        A query that has one of the `shortlists` looks at no other rows. If `classes` gives a
        class for each row of Q, two rows of one class never conflict. Copies must share a class.
        """
        cdef int64_t* link
        cdef int64_t place, row
        self.bound, self.shortlists, self.classes = bound, shortlists, classes
        self.live[:] = 0
        with nogil:
            for place in range(len(self.rows)):
                link, row = &self.cursors[place], self.rows[place]
                while row >= 0:
                    self.places[row] = place
                    if present[row]:
                        link[0], link = row, &self.following[row]
                    row = -1 if self.next_copy is None else self.next_copy[row]
                link[0] = -1
                self.live[place // LEAF] |= <uint64_t>(self.cursors[place] >= 0) << place % LEAF
            self._recount(0, len(self.rows))

    def recount(self):
        """Update the nodes' summaries, which `remove` does only when it empties a leaf."""
        with nogil:
            self._recount(0, len(self.rows))

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        """Note that the cursors of some distinct rows have moved."""

    cdef void _search(self) noexcept nogil:
        cdef Py_ssize_t leaf
        for leaf in range(len(self.live)):
            if _try_leaf(self, leaf, self.live[leaf]):
                break

    cdef void _search_shortlist(self, Shortlist shortlist) noexcept nogil:
        cdef Py_ssize_t at
        cdef const Entry* entry
        cdef uint64_t left
        for at in range(shortlist.count):
            entry = shortlist.entries + (shortlist.count - 1 - at if self.backwards else at)
            left = entry.places & self.live[entry.leaf]
            if left and _try_leaf(self, entry.leaf, left):
                break

    cdef int64_t find(self, int64_t query, bint any_will_do) except -2 nogil:
        """Return a row that conflicts with `query`, or -1. It is the lowest unless any will do."""
        self.query, self.query_class, self.any_will_do = query, class_of(self, query), any_will_do
        self.found, self.found_id = -1, INT64_MAX
        self.cycles = STEP_CYCLES
        if self.shortlists.of_query[query].entries:
            self._search_shortlist(self.shortlists.of_query[query])
        else:
            self._search()
        if self.comparer.has_failed:
            with gil:
                self.comparer.check()
        self.interrupts.allow_after(self.cycles)
        return self.found

    cdef void remove(self, int64_t row) noexcept nogil:
        """Delete a row, which must be the first of its remaining copies."""
        cdef int64_t place = self.places[row]
        self.cursors[place] = self.following[row]
        self.live[place // LEAF] &= ~(<uint64_t>(self.following[row] < 0) << place % LEAF)
        if self.live[place // LEAF] == 0:
            self._recount(place, place + 1)

    cdef int64_t take(self, int64_t query) except -2 nogil:
        """Delete and return any row that conflicts with `query`, or return -1."""
        cdef int64_t row = self.find(query, True)
        if row >= 0:
            self.remove(row)
        return row


cdef inline bint _try(DeletableIndex index, int64_t place) noexcept nogil:
    """Test one distinct row; say whether the search is over."""
    cdef int64_t row = index.cursors[place]
    index.cycles += ITEM_CYCLES
    if row < 0 or index.ids[row] >= index.found_id or is_of_class(index, row, index.query_class):
        return False
    index.cycles += estimate_cycles(index.comparer)
    if not is_within(index.comparer, row, index.query, index.bound):
        return False
    index.found, index.found_id = row, index.ids[row]
    return index.any_will_do


cdef inline bint _try_leaf(DeletableIndex index, Py_ssize_t leaf, uint64_t places) noexcept nogil:
    """Test the places of a leaf whose bits are set; say whether the search is over."""
    while places:
        if _try(index, leaf * LEAF + lowest_bit(places)):
            return True
        places &= places - 1
    return False


@cython.final
cdef class DeletablePostings(DeletableIndex):
    """Searches sparse rows through their inverted index."""

    def __init__(self, Postings postings not None, comparer, *, next_copy, ids, checkpoint):
        super().__init__(
            postings.rows, comparer, next_copy=next_copy, ids=ids, checkpoint=checkpoint
        )
        self.postings, self.workspace = postings, postings.new_workspace()

    cdef void _search(self) noexcept nogil:
        cdef KeyBounds bounds = self.postings.bound_keys(self.comparer, self.query, self.workspace)
        cdef int64_t place
        for place in range(bounds.count):
            if bounds.values[place] < self.bound and _try(self, place):
                break
        self.cycles += ITEM_CYCLES * bounds.count


@cython.final
cdef class DeletableTree(DeletableIndex):
    """Searches a tree of codes, given the `records` and `relative_norms` of the rows of Q."""

    def __init__(
        self, Tree tree not None, comparer, *, records, relative_norms, next_copy, ids, checkpoint
    ):
        super().__init__(tree.rows, comparer, next_copy=next_copy, ids=ids, checkpoint=checkpoint)
        self.tree, self.records, self.relative_norms = tree, records, relative_norms
        self.nodes_owner = Scratch(2 * tree.n_leaves * sizeof(Remaining))
        self.nodes = <Remaining*>self.nodes_owner.data

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        self._refresh(root(self.tree.n_leaves), start, stop)

    cdef Remaining _refresh(self, Node node, int64_t start, int64_t stop) noexcept nogil:
        cdef Remaining remaining = Remaining(INT64_MAX, MIXED)
        cdef uint64_t live
        cdef int64_t row_id, code
        if stop <= node.low * LEAF or node.high * LEAF <= start:
            return self.nodes[node.number]
        if is_leaf(node):
            live = self.live[node.low]
            while live:
                row_id = self.ids[self.cursors[node.low * LEAF + lowest_bit(live)]]
                code = MIXED if self.classes is None else self.classes[row_id]
                remaining = _together(remaining, Remaining(row_id, code))
                live &= live - 1
        else:
            remaining = _together(
                self._refresh(left_child(node), start, stop),
                self._refresh(right_child(node), start, stop),
            )
        self.nodes[node.number] = remaining
        return remaining

    cdef Thresholds thresholds_of(self, int64_t query) noexcept nogil:
        return self.tree.quantizer.thresholds(
            self.comparer.squared_limit(query, self.bound), self.records[query, BIAS_WORD],
            self.records[query, ERROR_WORD], self.relative_norms[query], self.tree.outermost,
        )

    cdef void _search(self) noexcept nogil:
        self.record, self.thresholds = &self.records[self.query, 0], self.thresholds_of(self.query)
        self._visit(root(self.tree.n_leaves))

    cdef bint _visit(self, Node node) noexcept nogil:
        """Search one node; say whether the search is over."""
        self.cycles += STEP_CYCLES
        cdef Remaining remaining = self.nodes[node.number]
        if remaining.lowest >= self.found_id or remaining.sole_class == self.query_class:
            return False
        if not _reaches_box(self, node):
            return False
        if is_leaf(node):
            return self._search_leaf(node.low)
        cdef Node left = left_child(node), right = right_child(node)
        cdef bint right_first = self.nodes[right.number].lowest < self.nodes[left.number].lowest
        if self.any_will_do and self.tree.ordered:
            right_first = goes_right(self.tree, node, self.record) != self.backwards
        if right_first:
            return self._visit(right) or self._visit(left)
        return self._visit(left) or self._visit(right)

    cdef bint _search_leaf(self, Py_ssize_t leaf) noexcept nogil:
        cdef uint64_t left = self.live[leaf] & screen_tiles().screen_one(
            &self.tree.leaves[leaf, 0, 0], self.tree.quantizer.stages, self.tree.quantizer.n_stages,
            self.record, self.thresholds.floor, self.thresholds.length,
        )
        self.cycles += ITEM_CYCLES * self.tree.quantizer.words
        return _try_leaf(self, leaf, left)


cdef inline bint _reaches_box(DeletableTree index, Node node) noexcept nogil:
    cdef const int32_t* head = index.record + index.tree.quantizer.head
    cdef int32_t squared = screen_tiles().box_distance(&index.tree.boxes[node.number, 0], head)
    return squared <= index.thresholds.box_limit


cdef inline Remaining _together(Remaining a, Remaining b) noexcept nogil:
    if a.lowest == INT64_MAX or b.lowest == INT64_MAX:
        return a if b.lowest == INT64_MAX else b
    cdef int64_t sole_class = a.sole_class if a.sole_class == b.sole_class else MIXED
    return Remaining(min(a.lowest, b.lowest), sole_class)
