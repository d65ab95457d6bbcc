from libc.stdint cimport int64_t

from fastrp_ext.core.points cimport Gauge


cdef class Collector(Gauge):
    cdef object _keep
    cdef int count               # queries in this tile; each has a slot
    cdef const int64_t* queries  # the row of Q in each slot
    cdef double* limits          # no row further than this matters to a slot; -1 once none does
    cdef const int64_t* next_copy
    cdef int eager               # how many of a leaf's rows are worth offering best first
    cdef void offer(self, int slot, int64_t row) noexcept nogil
    cdef void finish(self) noexcept nogil
