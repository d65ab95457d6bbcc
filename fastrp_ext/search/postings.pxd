from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.memory cimport Scratch, View
from fastrp_ext.search.comparers cimport Comparer, Products


cdef class Postings:
    cdef const int64_t[::1] rows, columns, starts
    cdef const int32_t[::1] places
    cdef const double[::1] squares
    cdef object values_owner
    cdef View values
    cdef bint all_integers
    cdef Scratch new_workspace(self)
    cdef Products bound_keys(
        self, Comparer comparer, int64_t query, Scratch workspace
    ) noexcept nogil
