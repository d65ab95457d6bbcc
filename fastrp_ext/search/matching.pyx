"""Matchings in the graph of conflicts, which is never listed.

A pool is an index from which rows can be taken out, so a search finds each row at most once.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from fastrp_ext.search.indexes cimport Index, Postings, Tree, right_child
from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF, lowest_bit, tiles
from fastrp_ext.core.memory cimport Scratch, address
from fastrp_ext.core.points cimport Gauge, Points

import numpy as np

cdef int64_t NONE = INT64_MAX


cdef class Pool:
    """The rows of an index that are still in, for queries from Q.

    `names` gives each row of the index its rising int64 number outside; results use those.
    """

    cdef Index index
    cdef Gauge gauge
    cdef Interrupts interrupts
    cdef object _arrays
    cdef const int64_t* names
    cdef int64_t* cursors    # for each distinct row, its first copy still in, or -1
    cdef int64_t* following  # the next copy still in
    cdef int64_t* positions  # each row's place among the distinct ones
    cdef double bound
    cdef int64_t query, found, found_name
    cdef bint any_will_do, backwards

    def __cinit__(self, Index index, names, Points Q, records, stretches, checkpoint):
        self.index, self.gauge, self.interrupts = index, Gauge(index.points, Q), Interrupts(checkpoint)
        links = np.empty((3, index.points.n), np.int64)
        self._arrays = [names, links, records, stretches]
        self.names = <int64_t*>address(names)
        self.cursors, self.following = <int64_t*>address(links[0]), <int64_t*>address(links[1])
        self.positions = <int64_t*>address(links[2])

    def refill(self, present, double bound):
        """Hold the rows that the boolean `present` flags. A conflict is under `bound`, squared."""
        cdef const uint8_t* flags = <uint8_t*>address(present)
        cdef int64_t* link
        cdef int64_t p, row
        self.bound = bound
        with nogil:
            for p in range(self.index.count):
                link, row = self.cursors + p, self.index.rows[p]
                while row >= 0:
                    self.positions[row] = p
                    if flags[row]:
                        link[0], link = row, self.following + row
                    row = self.index.next_copy[row] if self.index.next_copy else -1
                link[0] = -1
            self._recount(0, self.index.count)

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        """Note that the cursors of some distinct rows have moved."""

    cdef int _search(self) except -1 nogil:
        cdef int64_t p
        for p in range(self.index.count):
            if self._try(p):
                break
        return 0

    cdef inline bint _try(self, int64_t p) noexcept nogil:
        """Test one distinct row; say whether the search is over."""
        cdef int64_t row = self.cursors[p]
        if row < 0 or self.names[row] >= self.found_name:
            return False
        if not self.gauge.within(row, self.query, self.bound):
            return False
        self.found, self.found_name = row, self.names[row]
        return self.any_will_do

    cdef int64_t find(self, int64_t query, int64_t under, bint any_will_do) except -2 nogil:
        """Return a row named below `under` that conflicts with `query`, or the lowest; else -1."""
        self.query, self.any_will_do = query, any_will_do
        self.found, self.found_name = -1, under
        self.interrupts.allow_after(200)
        self._search()
        return self.found

    cdef void remove(self, int64_t row) noexcept nogil:
        """Take out a row that is the first of its copies still in."""
        cdef int64_t p = self.positions[row]
        self.cursors[p] = self.following[row]
        self._recount(p, p + 1)

    cdef int64_t take(self, int64_t query) except -2 nogil:
        cdef int64_t row = self.find(query, NONE, True)
        if row >= 0:
            self.remove(row)
        return row


@cython.final
cdef class PostingsPool(Pool):
    cdef Postings postings
    cdef Scratch lower

    def __cinit__(self, Postings index, *_):
        self.postings, self.lower = index, Scratch(index.count * (sizeof(double) + 1))

    cdef int _search(self) except -1 nogil:
        cdef double* lower = <double*>self.lower.data
        cdef int64_t p
        cdef char* is_exact = <char*>(lower + self.index.count)
        if self.postings.bounds(self.gauge.Q, self.query, lower, is_exact) < self.bound:
            for p in range(self.index.count):
                if lower[p] < self.bound and self._try(p):
                    break
        return self.interrupts.allow_after(8 * self.index.count)


@cython.final
cdef class TreePool(Pool):
    cdef Tree tree
    cdef const int32_t* records
    cdef const double* stretches
    cdef const int32_t* record
    cdef int32_t floor, reach
    cdef int64_t* lowest  # the lowest name still in under each node
    cdef uint64_t* live   # for each leaf, the rows still in

    def __cinit__(self, Tree index, names, Q, records, stretches, checkpoint):
        self.tree = index
        self.records, self.stretches = <int32_t*>address(records), <double*>address(stretches)
        nodes = np.empty(3 * index.n_leaves, np.int64)
        self._arrays.append(nodes)
        self.lowest = <int64_t*>address(nodes)
        self.live = <uint64_t*>self.lowest + 2 * index.n_leaves

    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil:
        self._refresh(0, 0, self.tree.n_leaves, start, stop)

    cdef int64_t _refresh(
        self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high, int64_t start, int64_t stop
    ) noexcept nogil:
        cdef int64_t p, lowest = NONE
        cdef Py_ssize_t middle = (low + high) // 2
        if stop <= low * LEAF or high * LEAF <= start:
            return self.lowest[node]
        if high - low > 1:
            lowest = min(
                self._refresh(node + 1, low, middle, start, stop),
                self._refresh(right_child(node, low, high), middle, high, start, stop),
            )
        else:
            self.live[low] = 0
            for p in range(low * LEAF, min(high * LEAF, self.index.count)):
                if self.cursors[p] >= 0:
                    self.live[low] |= <uint64_t>1 << p % LEAF
                    lowest = min(lowest, self.names[self.cursors[p]])
        self.lowest[node] = lowest
        return lowest

    cdef int _search(self) except -1 nogil:
        self.record = self.records + self.query * self.tree.coder.stride
        self.tree.coder.thresholds(
            self.bound, self.record, self.stretches[self.query], self.tree.outermost,
            &self.floor, &self.reach,
        )
        return self._visit(0, 0, self.tree.n_leaves)

    cdef int _visit(self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
        """Search one node; say whether the search is over."""
        cdef int32_t only = 0, kept
        self.interrupts.cycles += 100
        if self.lowest[node] >= self.found_name or not tiles().near_box(
            self.tree.box(node), self.record + self.tree.coder.head, 0, &self.reach, &only, 1, &kept
        ):
            return False
        if high - low == 1:
            return self._leaf(low)
        cdef Py_ssize_t middle = (low + high) // 2, right = right_child(node, low, high)
        cdef bint right_first = self.lowest[right] < self.lowest[node + 1]
        if self.any_will_do and self.tree.ordered:
            right_first = self.tree.goes_right(node, self.record) != self.backwards
        if right_first:
            return self._visit(right, middle, high) or self._visit(node + 1, low, middle)
        return self._visit(node + 1, low, middle) or self._visit(right, middle, high)

    cdef int _leaf(self, Py_ssize_t at) except -1 nogil:
        cdef int32_t scores[LEAF]
        cdef int32_t only = 0, kept
        cdef uint64_t left = 0
        if self.tree.screen(at, self.record, &self.floor, &only, 1, &kept, scores):
            left = tiles().reaching(scores, self.floor) & self.live[at]
        self.interrupts.allow_after(8 * self.tree.coder.words + (self.tree.points.stride if left else 0))
        while left:
            if self._try(at * LEAF + lowest_bit(left)):
                return True
            left &= left - 1
        return False


def augment(Pool free, Pool unseen, roots, mates, hopeless, reached, bint backwards):
    """Run one phase of Pothen and Fan's search for augmenting paths. Returns how many it found.

    Left vertices are rows of the pools' Q; right vertices are rows of their index. `free` holds
    the unmatched right vertices and `unseen` all of them. `roots` are the unmatched left
    vertices. `mates` gives each right vertex's partner or -1.
    `hopeless` flags left vertices known to have no free neighbour. `reached` gets a flag for each
    right vertex visited: after a phase that finds nothing, those that König's theorem drops.
    """
    cdef int64_t* root = <int64_t*>address(roots)
    cdef int64_t* mate = <int64_t*>address(mates)
    cdef uint8_t* no_free = <uint8_t*>address(hopeless)
    cdef uint8_t* seen = <uint8_t*>address(reached)
    cdef Scratch stack = Scratch((len(mates) + 1) * sizeof(int64_t))
    cdef int64_t* path = <int64_t*>stack.data  # right vertices; their mates are the left ones
    cdef Py_ssize_t i, depth, found = 0, count = len(roots)
    cdef int64_t left, right
    unseen.backwards = backwards
    with nogil:
        for i in range(count):
            depth = 0
            while depth >= 0:
                left = mate[path[depth - 1]] if depth else root[i]
                right = -1 if no_free[left] else free.take(left)
                if right >= 0:
                    path[depth] = right
                    for depth in range(depth, 0, -1):
                        mate[path[depth]] = mate[path[depth - 1]]
                    mate[path[0]] = root[i]
                    found += 1
                    break
                no_free[left] = True
                right = unseen.take(left)
                if right < 0:
                    depth -= 1
                else:
                    seen[right] = True
                    path[depth] = right
                    depth += 1
    return found


def match_greedily(list pools, classes, places):
    """Pair each row, in order, with the lowest unpaired row of another class that conflicts.

    Row i is row `places[i]` of `pools[classes[i]]`, both int64. Returns a flag for each paired row.
    """
    paired_array = np.zeros(len(classes), bool)
    cdef uint8_t* paired = <uint8_t*>address(paired_array)
    cdef const int64_t* label = <int64_t*>address(classes)
    cdef const int64_t* place = <int64_t*>address(places)
    cdef void** pool
    cdef Py_ssize_t i, c, n = len(classes), n_pools = len(pools)
    cdef int64_t partner
    cdef Scratch pointers = Scratch(n_pools * sizeof(void*))
    pool = <void**>pointers.data
    for c in range(n_pools):
        pool[c] = <void*>pools[c]
    with nogil:
        for i in range(n):
            if paired[i]:
                continue
            (<Pool>pool[label[i]]).remove(place[i])
            partner = NONE
            for c in range(n_pools):
                if c != label[i] and (<Pool>pool[c]).find(i, partner, False) >= 0:
                    partner = (<Pool>pool[c]).found_name
            if partner != NONE:
                (<Pool>pool[label[partner]]).remove(place[partner])
                paired[i] = paired[partner] = True
    return paired_array
