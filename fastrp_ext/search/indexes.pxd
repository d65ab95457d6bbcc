from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

from fastrp_ext.search.codes cimport Coder
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.core.points cimport Points


cdef class Index:
    cdef readonly Points points
    cdef object _links
    cdef Py_ssize_t count          # distinct rows
    cdef int64_t* rows             # the first copy of each, in the index's own order
    cdef const int64_t* next_copy


cdef class Tree(Index):
    cdef Coder coder
    cdef readonly Py_ssize_t n_leaves
    cdef readonly bint ordered
    cdef double outermost
    cdef Scratch leaves, boxes, splits
    cdef inline int32_t* leaf(self, Py_ssize_t at) noexcept nogil
    cdef inline int16_t* box(self, Py_ssize_t node) noexcept nogil
    cdef inline bint goes_right(self, Py_ssize_t node, const int32_t* record) noexcept nogil
    cdef inline uint64_t occupied(self, Py_ssize_t at) noexcept nogil
    cdef int screen(
        self, Py_ssize_t at, const int32_t* records, const int32_t* floors, const int32_t* slots,
        int count, int32_t* kept, int32_t* scores,
    ) noexcept nogil


cdef class Postings(Index):
    cdef object _arrays
    cdef Py_ssize_t n_columns
    cdef const int64_t* columns
    cdef const int64_t* starts
    cdef const int32_t* places
    cdef const char* values
    cdef const double* norms
    cdef bint whole
    cdef double bounds(
        self, Points Q, int64_t query, double* lower, char* is_exact
    ) noexcept nogil


# Nodes are numbered in preorder; the one over leaves [low, high) splits them in the middle.
cdef inline Py_ssize_t right_child(Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return node + 2 * ((high - low) // 2)
