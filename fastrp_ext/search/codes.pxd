from libc.stdint cimport int32_t

from fastrp_ext.core.isa cimport Stage
from fastrp_ext.core.memory cimport Scratch


cdef class Quantizer:
    cdef const double[::1] centre
    cdef double scale, gain, error, rounding
    cdef Scratch stages_owner
    cdef Stage* stages
    cdef int n_stages
    cdef readonly int words   # in use in a record; a leaf stores these
    cdef readonly int stride  # words in a record
    cdef readonly int head    # the word at which the coordinates start
    cdef void thresholds(
        self, double squared_limit, const int32_t* record, double relative_norm, double outermost,
        int32_t* floor, int32_t* box_limit,
    ) noexcept nogil
