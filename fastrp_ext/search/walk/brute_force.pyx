"""Takes a tile of queries through rows that no index holds, and offers them to a collector."""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF
from fastrp_ext.core.memory cimport bits_of
from fastrp_ext.search.collect.collectors cimport Collector, consider
from fastrp_ext.search.metrics.comparers cimport estimate_cycles, exactly
from fastrp_ext.search.metrics.leaf_distances cimport WIDEST_LEAF, ExactLeaf
from fastrp_ext.search.walk.descent cimport Descent

cdef enum:
    FEW_QUERIES = 8  # so few do not repay transposing the rows
    FEW_ROWS = 16  # so few would leave most of a leaf's lanes idle


def leaves_pay(Collector collector not None):
    """Say whether one tile's search is quicker by leaves than a pair at a time."""
    X = collector.comparer.X
    return collector.count > FEW_QUERIES and X.n > FEW_ROWS and not X.sparse and X.d <= WIDEST_LEAF


@cython.final
cdef class RowWalk(Descent):
    """Offers every row, one pair at a time. The collector's `next_copy` must be None."""

    def __init__(self, Collector collector not None, checkpoint):
        super().__init__((collector.comparer.X.n + LEAF - 1) // LEAF, collector, checkpoint)

    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil:
        cdef int64_t row, cycles = count * estimate_cycles(self.collector.comparer)
        cdef int i
        if self.collector.comparer.has_failed:
            return 0
        for row in range(leaf * LEAF, min((leaf + 1) * LEAF, self.collector.comparer.X.n)):
            for i in range(count):
                if self.collector.limits[slots[i]] > -INFINITY:
                    consider(self.collector, slots[i], row)
            self.interrupts.allow_after(cycles)
        return 0


def walk_candidates(const int64_t[:, ::1] candidates, Collector collector not None, checkpoint):
    """Offer each query its own sorted row of `candidates`, less repeats and -1."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef int64_t row, previous, cycles = candidates.shape[1] * estimate_cycles(collector.comparer)
    cdef Py_ssize_t slot, at
    with nogil:
        for slot in range(collector.count):
            previous = -1
            for at in range(candidates.shape[1]):
                row = candidates[slot, at]
                if row != previous:
                    consider(collector, slot, row)
                previous = row
            interrupts.allow_after(cycles)
        collector.finish(0, collector.count)


@cython.final
cdef class LeafWalk(Descent):
    """Offers the exact key of every dense row, a leaf at a time. `next_copy` must be None."""

    cdef ExactLeaf leaf
    cdef int64_t rows[LEAF]

    def __init__(self, Collector collector not None, checkpoint):
        super().__init__((collector.comparer.X.n + LEAF - 1) // LEAF, collector, checkpoint)
        self.leaf = ExactLeaf(collector.comparer)

    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil:
        cdef double keys[LEAF]
        cdef int size = min(LEAF, self.collector.comparer.X.n - leaf * LEAF), i
        cdef int64_t cycles = size * estimate_cycles(self.collector.comparer)
        if self.collector.comparer.has_failed:
            return 0
        for i in range(size):
            self.rows[i] = leaf * LEAF + i
        self.leaf.load(self.rows, size)
        for i in range(count):
            if self.collector.limits[slots[i]] > -INFINITY:
                self.leaf.measure(self.collector.queries[slots[i]], NULL, keys)
                if _any_within(keys, size, self.collector.limits[slots[i]]):
                    self._offer(slots[i], keys)
                self.interrupts.allow_after(cycles)
        return 0

    cdef inline void _offer(self, int slot, const double* keys) noexcept nogil:
        cdef double limit = self.collector.limits[slot]
        cdef int place, count = self.leaf.count
        for place in range(count):
            if keys[place] > limit:
                continue
            if isnan(keys[place]):  # which is an error only if the filter allows the row
                consider(self.collector, slot, self.rows[place])
            else:
                self.collector.offer(slot, self.rows[place], exactly(keys[place]))
            limit = self.collector.limits[slot]


cdef inline bint _any_within(const double* keys, int count, double limit) noexcept nogil:
    """Say whether a key is at most the limit, or is a NaN with no sign, as a failure's is.

    Compilers vectorise this on sign bits, but not on comparisons.
    """
    cdef int64_t signs = -1
    cdef int place
    limit += 0.0  # turns -0 into 0, since -0 less a key of 0 would have its sign bit set
    for place in range(count):
        signs &= bits_of(limit - keys[place])
    return signs >= 0
