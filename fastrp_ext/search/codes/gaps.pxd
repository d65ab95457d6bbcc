from libc.stdint cimport int64_t


cdef class GapCloser:
    cdef const int64_t[::1] bounds
    cdef const double[::1] starts, lengths, places
    cdef void close_row(self, double* point) noexcept nogil
