from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.core.memory cimport View


cdef class Points:
    cdef readonly object matrix, blank
    cdef readonly Py_ssize_t n, d
    cdef readonly bint sparse
    cdef object values_owner
    cdef View values  # the matrix, or its stored entries if it is sparse
    cdef const int64_t[::1] indptr, indices
    cdef const uint8_t[::1] is_blank


cdef inline const char* row_values(Points points, int64_t row) noexcept nogil:
    if points.sparse:
        return points.values.data + points.indptr[row] * points.values.size
    return points.values.data + row * points.values.stride


cdef inline Py_ssize_t row_length(Points points, int64_t row) noexcept nogil:
    return points.indptr[row + 1] - points.indptr[row] if points.sparse else points.d


cdef inline double value_at(const View* values, int64_t at) noexcept nogil:
    if values.size == 4:
        return (<const float*>values.data)[at]
    return (<const double*>values.data)[at]
