"""Searches a tree for its own rows, and uses each product for both of them."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport (
    BIAS_WORD, ERROR_WORD, LEAF, QueryTable, lowest_bit, screen_tiles,
)
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.codes.tree cimport WORD_CYCLES, Tree, occupied, screen_leaf
from fastrp_ext.search.collect.collectors cimport Collector, consider, may_qualify
from fastrp_ext.search.metrics.comparers cimport Interval, estimate_cycles, fetch_row

cdef enum:
    QUERY_LEAVES = 6  # that are the queries at a time; every tile's group divides their rows


@cython.final
cdef class PairWalk:
    """Compares runs of leaves. The collector has a slot for every row, numbered as the rows are.

    `records` and `relative_norms` are those of all the rows as queries. Threads may compare runs
    at once if no leaf is in two of them.
    """

    cdef Tree tree
    cdef Collector collector
    cdef const int32_t[:, ::1] records
    cdef const double[::1] relative_norms
    cdef object checkpoint

    def __init__(
        self, Tree tree not None, Collector collector not None, records, relative_norms, checkpoint
    ):
        self.tree, self.collector, self.checkpoint = tree, collector, checkpoint
        self.records, self.relative_norms = records, relative_norms

    def within(self, run):
        """Compare every two rows of a range of leaves."""
        cdef Py_ssize_t start = run.start, stop = run.stop
        cdef _QueryLeaves queries = _QueryLeaves(self, start, stop)
        cdef Py_ssize_t leaf, first
        with nogil:
            for leaf in range(start, stop):  # the nearest first, which gives the tightest limits
                queries.load(leaf, leaf + 1)
                queries.meet_own_leaf()
            for first from start <= first < stop by QUERY_LEAVES:
                queries.load(first, min(first + QUERY_LEAVES, stop))
                for leaf in range(first + 1, stop):
                    queries.meet(leaf, min(queries.count, (leaf - first) * LEAF))

    def between(self, run, other_run):
        """Compare each row of a range of leaves with each row of another."""
        cdef Py_ssize_t start = run.start, stop = run.stop
        cdef Py_ssize_t other = other_run.start, other_stop = other_run.stop
        cdef _QueryLeaves queries = _QueryLeaves(self, other, other_stop)
        cdef Py_ssize_t leaf, first
        with nogil:
            for first from start <= first < stop by QUERY_LEAVES:
                queries.load(first, min(first + QUERY_LEAVES, stop))
                for leaf in range(other, other_stop):
                    queries.meet(leaf, queries.count)


@cython.final
cdef class _QueryLeaves:
    """The rows of a few leaves as queries, and the thresholds of the rows that they will meet."""

    cdef PairWalk walk
    cdef Tree tree
    cdef Collector collector
    cdef Interrupts interrupts
    cdef Py_ssize_t first_query, first_met  # places in the tree's order
    cdef int count
    cdef Scratch records, scores, met
    cdef int32_t* met_floors
    cdef int32_t* met_lengths
    cdef QueryTable table, at_zero  # the second is for scores that have had the floors taken off
    cdef int32_t floors[QUERY_LEAVES * LEAF]
    cdef int32_t lengths[QUERY_LEAVES * LEAF]
    cdef int32_t zeros[QUERY_LEAVES * LEAF]
    cdef int32_t slots[QUERY_LEAVES * LEAF]

    def __init__(self, PairWalk walk, Py_ssize_t start, Py_ssize_t stop):
        self.walk, self.tree, self.collector = walk, walk.tree, walk.collector
        self.interrupts, self.first_met = Interrupts(walk.checkpoint), start * LEAF
        cdef Py_ssize_t stride = self.tree.quantizer.stride, n_met = (stop - start) * LEAF, i
        self.records = Scratch(QUERY_LEAVES * LEAF * stride * sizeof(int32_t))
        self.scores = Scratch(QUERY_LEAVES * LEAF * LEAF * sizeof(int32_t))
        self.met = Scratch(2 * n_met * sizeof(int32_t))
        self.met_floors = <int32_t*>self.met.data
        self.met_lengths = self.met_floors + n_met
        cdef const int32_t* records = <int32_t*>self.records.data
        self.table = QueryTable(records, stride, &self.floors[0], &self.lengths[0])
        self.at_zero = QueryTable(records, stride, &self.zeros[0], &self.zeros[0])
        with nogil:
            for i in range(QUERY_LEAVES * LEAF):
                self.slots[i] = i
            for i in range(n_met):
                self._tighten_met(self.first_met + i)

    cdef void load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Make the rows of some leaves the queries."""
        self.first_query = start * LEAF
        self.count = min(stop * LEAF, len(self.tree.rows)) - self.first_query
        cdef Py_ssize_t size = self.table.stride * sizeof(int32_t), slot
        for slot in range(self.count):
            memcpy(self.records.data + slot * size, &self.walk.records[self._row(slot), 0], size)
            self._tighten(slot)

    cdef inline int64_t _row(self, Py_ssize_t slot) noexcept nogil:
        return self.tree.rows[self.first_query + slot]

    cdef inline Thresholds _thresholds(
        self, int64_t row, int32_t bias, int32_t error
    ) noexcept nogil:
        return self.tree.quantizer.thresholds(
            self.collector.comparer.squared_limit(row, self.collector.limits[row]), bias, error,
            self.walk.relative_norms[row], self.tree.outermost,
        )

    cdef void _tighten(self, Py_ssize_t slot) noexcept nogil:
        cdef const int32_t* record = self.table.records + slot * self.table.stride
        cdef Thresholds found = self._thresholds(
            self._row(slot), record[BIAS_WORD], record[ERROR_WORD]
        )
        self.floors[slot], self.lengths[slot] = found.floor, found.length

    cdef void _tighten_met(self, Py_ssize_t place) noexcept nogil:
        """Update a met row's thresholds, from its code in the leaf and not its query record."""
        cdef const int32_t* words = &self.tree.leaves[place // LEAF, 0, place % LEAF]
        cdef Thresholds found = self._thresholds(
            self.tree.rows[min(place, len(self.tree.rows) - 1)], words[BIAS_WORD * LEAF],
            words[ERROR_WORD * LEAF],
        )
        self.met_floors[place - self.first_met] = found.floor
        self.met_lengths[place - self.first_met] = found.length

    cdef int meet_own_leaf(self) except -1 nogil:
        """With no limits yet there is nothing to screen, so compare every two rows."""
        cdef Py_ssize_t slot, other
        for slot in range(self.count):
            if self.collector.next_copy is not None:  # then a row is offered its own later copies
                consider(self.collector, self._row(slot), self._row(slot))
            for other in range(slot):
                self._offer_both(slot, self.first_query + other)
            self.interrupts.allow_after(slot * estimate_cycles(self.collector.comparer))
        for slot in range(self.count):
            self._tighten_met(self.first_query + slot)
        return 0

    cdef int meet(self, Py_ssize_t leaf, int count) except -1 nogil:
        """Compare the first `count` queries with the rows of a leaf."""
        cdef int32_t kept[QUERY_LEAVES * LEAF]
        cdef int32_t* scores = <int32_t*>self.scores.data
        cdef Py_ssize_t met = leaf * LEAF - self.first_met
        cdef int64_t cycles = <int64_t>count * self.table.stride * WORD_CYCLES, offered = 0
        cdef uint64_t left
        cdef int i
        screen_tiles().start_both_ways(
            &self.tree.leaves[leaf, 0, 0], self.tree.quantizer.bytes, self.met_floors + met,
            self.met_lengths + met, &self.table, self.slots, count, scores,
        )
        count = screen_leaf(self.tree, leaf, False, &self.at_zero, self.slots, count, kept, scores)
        for i in range(count):
            if i + 1 < count:
                fetch_row(self.collector.comparer, self._row(kept[i + 1]))
            left = screen_tiles().reaching(scores + i * LEAF, 0) & occupied(self.tree, leaf)
            while left:
                self._offer_both(kept[i], leaf * LEAF + lowest_bit(left))
                left &= left - 1
                offered += 1
        return self.interrupts.allow_after(
            cycles + offered * estimate_cycles(self.collector.comparer)
        )

    cdef void _offer_both(self, Py_ssize_t slot, Py_ssize_t place) noexcept nogil:
        cdef int64_t query = self._row(slot), row = self.tree.rows[place]
        if not (may_qualify(self.collector, query, row) or may_qualify(self.collector, row, query)):
            return
        cdef Interval key = self.collector.comparer.estimate(row, query)
        if key.low <= self.collector.limits[query]:
            self.collector.offer(query, row, key)
            self._tighten(slot)
        if key.low <= self.collector.limits[row]:
            self.collector.offer(row, query, key)
            self._tighten_met(place)
