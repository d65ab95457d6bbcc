from libc.stdint cimport int64_t, uint8_t


cdef class Points:
    cdef readonly object matrix, blank
    cdef readonly Py_ssize_t n, d
    cdef readonly bint sparse
    cdef object _arrays
    cdef const char* data
    cdef Py_ssize_t stride
    cdef int size
    cdef const int64_t* indptr
    cdef const int64_t* indices
    cdef const uint8_t* is_blank


cdef class Gauge:
    cdef Points X, Q
    cdef double tolerance, smallest
    cdef double known  # the exact value for the row on offer, if an index has it; else -1
    cdef double _sum(self, int64_t row, int64_t query) noexcept nogil
    cdef double exact(self, int64_t row, int64_t query) noexcept nogil
    cdef double rough(self, int64_t row, int64_t query) noexcept nogil
    cdef bint within(self, int64_t row, int64_t query, double bound) noexcept nogil


cdef inline double value_at(const char* data, int size, int64_t at) noexcept nogil:
    if size == 4:
        return (<const float*>data)[at]
    return (<const double*>data)[at]
