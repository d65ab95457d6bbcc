from libc.stdint cimport int32_t, int64_t, uint8_t

from fastrp_ext.core.memory cimport Scratch, View
from fastrp_ext.search.metrics.comparers cimport Comparer, KeyFormula


# Lower bounds on one query's keys, for each place.
cdef struct KeyBounds:
    Py_ssize_t count
    double* values
    uint8_t* is_exact  # whether the bound is the key itself


cdef class Postings:
    cdef const int64_t[::1] rows, columns, starts, level_lengths
    cdef const int32_t[::1] places, by_squares
    cdef const double[::1] squares, magnitudes
    cdef const float[:, ::1] level_norms
    cdef const float[::1] largest_norms  # of each level
    cdef object values_owner
    cdef View values
    cdef bint all_integers
    cdef Py_ssize_t longest_row
    cdef Py_ssize_t find_column(self, int64_t column) noexcept nogil
    cdef KeyFormula key_formula(
        self, Comparer comparer, int64_t query, double magnitude
    ) noexcept nogil
    cdef Scratch new_workspace(self)
    cdef KeyBounds bound_keys(
        self, Comparer comparer, int64_t query, Scratch workspace
    ) noexcept nogil
