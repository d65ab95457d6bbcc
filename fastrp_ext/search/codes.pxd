from libc.stdint cimport int32_t

from fastrp_ext.core.isa cimport Stage


cdef class Coder:
    cdef object _arrays
    cdef const double* centre
    cdef double scale, gain, error, rounding
    cdef const Stage* stages
    cdef int n_stages
    cdef readonly int words   # in use in a record; a leaf stores these
    cdef readonly int stride  # words in a record
    cdef readonly int head    # the word at which the coordinates start
    cdef void thresholds(
        self, double limit, const int32_t* record, double stretch, double outermost,
        int32_t* floor, int32_t* reach,
    ) noexcept nogil
