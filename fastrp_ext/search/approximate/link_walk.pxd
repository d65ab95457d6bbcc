from libc.stdint cimport int32_t, int64_t

from fastrp_ext.search.approximate.best_first cimport BestFirst
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.walk.descent cimport Descent


cdef class LinkWalk(Descent):
    cdef BestFirst best_first
    cdef const int32_t[:, ::1] records
    cdef const double[::1] relative_norms
    cdef const int32_t[:, ::1] levels
    cdef int64_t[::1] declined
    cdef readonly int64_t n_met
    cdef bint _serve(self, int slot) noexcept nogil
    cdef double _limit(self, int slot) noexcept nogil
    cdef int _count_allowed(self, int64_t query, int64_t row, int64_t* n_denied) noexcept nogil
