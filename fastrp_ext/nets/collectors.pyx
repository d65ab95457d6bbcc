"""The collectors that only the nets use."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.search.collect.collectors cimport Collector
from fastrp_ext.search.metrics.comparers cimport Interval, is_under


@cython.final
cdef class Covered(Collector):
    """Sets `found[query]` if some row's key is under `bound`."""

    cdef double bound
    cdef uint8_t[::1] found

    def __init__(self, comparer, queries, next_copy, *, double bound, found):
        super().__init__(comparer, queries, next_copy, bound)
        self.bound, self.found, self.eager, self.patience = bound, found, 1, 1

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        if is_under(self.comparer, row, self.queries[slot], key, self.bound):
            self.found[self.queries[slot]] = True
            self.limits[slot] = -INFINITY

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        return False


@cython.final
cdef class Conflicts(Collector):
    """Sets `flags[place, row]` for each row of X before `place` whose key is under `bound`.

    `place` is `places[query]`: the row of X that is the query itself. `next_copy` must be None.
    """

    cdef double bound
    cdef const int64_t[::1] places
    cdef uint8_t[:, ::1] flags

    def __init__(self, comparer, queries, next_copy, *, double bound, places, flags):
        super().__init__(comparer, queries, next_copy, bound)
        self.bound, self.places, self.flags = bound, places, flags

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        cdef int64_t query = self.queries[slot], place = self.places[query]
        if row < place and is_under(self.comparer, row, query, key, self.bound):
            self.flags[place, row] = True

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        return False
