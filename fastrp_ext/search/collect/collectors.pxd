from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastrp_ext.core.isa cimport lowest_bit
from fastrp_ext.search.metrics.comparers cimport Comparer, Interval


cdef class Collector:
    cdef readonly Comparer comparer
    cdef int count                     # queries in this tile; each has a slot
    cdef readonly const int64_t[::1] queries  # the row of Q in each slot
    cdef double[::1] limits            # no larger key matters to a slot; -infinity once none does
    cdef const int32_t[::1] next_copy  # of each row of X, or None if there are no copies
    cdef int eager                     # how many of a leaf's rows are worth offering best first
    cdef Py_ssize_t n_best             # how many rows a slot keeps; 0 if its limit is fixed
    cdef int patience                  # scales how many unlikely rows a walk may put off
    cdef int64_t offset                # `_report` describes this field and the following ones
    cdef const int64_t[::1] ids, excluded, groups, query_groups
    cdef const uint8_t[::1] allowed
    cdef bint is_filtered
    cdef int _report(self, int64_t offset, ids, excluded, filter) except -1
    cdef void restart(self, Py_ssize_t k) noexcept nogil
    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil
    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil
    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef inline int64_t next_copy_of(Collector collector, int64_t row) noexcept nogil:
    return -1 if collector.next_copy is None else collector.next_copy[row]


cdef inline int64_t reported(Collector collector, int64_t index) noexcept nogil:
    """Return the id of `index`, a row plus the offset. One under the offset is already an id."""
    if collector.ids is None or index < collector.offset:
        return index
    return collector.ids[index - collector.offset]


cdef inline bint _passes_filter(Collector collector, int64_t query, int64_t row) noexcept nogil:
    return (collector.allowed is None or collector.allowed[row]) and (
        collector.groups is None or collector.groups[row] != collector.query_groups[query]
    )


cdef inline bint qualifies(Collector collector, int64_t query, int64_t row) noexcept nogil:
    """Say whether a row of Q may find a row of X."""
    if collector.is_filtered and not _passes_filter(collector, query, row):
        return False
    return (
        collector.excluded is None
        or reported(collector, row + collector.offset) != collector.excluded[query]
    )


cdef inline bint may_qualify(Collector collector, int slot, int64_t row) noexcept nogil:
    """Say whether the filter leaves a row worth measuring, for itself or for its later copies."""
    return (
        not collector.is_filtered
        or _passes_filter(collector, collector.queries[slot], row)
        or next_copy_of(collector, row) >= 0
    )


cdef inline uint64_t those_that_may_qualify(
    Collector collector, int slot, const int64_t* rows, uint64_t places
) noexcept nogil:
    """Do `may_qualify` for the places in `rows` whose bits are set."""
    cdef uint64_t left = places if collector.is_filtered else 0
    cdef int place
    while left:
        place = lowest_bit(left)
        left &= left - 1
        places ^= <uint64_t>(not may_qualify(collector, slot, rows[place])) << place
    return places


cdef inline void consider(Collector collector, int slot, int64_t row) noexcept nogil:
    """Estimate a row's key, and offer it."""
    if may_qualify(collector, slot, row):
        collector.offer(slot, row, collector.comparer.estimate(row, collector.queries[slot]))
