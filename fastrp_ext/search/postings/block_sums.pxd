cimport cython
from libc.stdint cimport INT64_MIN, int32_t, int64_t

from fastrp_ext.core.memory cimport bits_of
from fastrp_ext.search.postings.index cimport Postings
from fastrp_ext.search.postings.terms cimport Terms

cdef enum:
    BLOCK = 4096  # rows whose sums fill the first-level cache


# A row passes if sum + min(most, norm * norms[place]) - per_square * squares[place] + offset >= 0.
cdef struct Test:
    double offset, per_square
    double most, norm  # of the terms that are not in the sum
    const float* norms
    const double* squares


@cython.final
cdef class BlockSums:
    cdef Postings postings
    cdef Terms query
    cdef Py_ssize_t start, size  # the block's places
    cdef Py_ssize_t n_added      # how many of the query's terms have been added
    cdef Py_ssize_t n_postings   # how many postings those terms have in this block
    cdef Py_ssize_t n_listed, n_candidates
    cdef bint lists_all          # whether every place that they touched is listed
    cdef bint in_order           # whether all the terms were added, in column order
    cdef bint tested_listed      # whether the candidates were sought only among the listed places
    cdef double sums[BLOCK]
    cdef int32_t listed[BLOCK + 1]  # each has room for a place that is written but not counted
    cdef int32_t candidates[BLOCK + 1]
    cdef void rewind(self) noexcept nogil
    cdef Py_ssize_t next_touched(self, Py_ssize_t start, Py_ssize_t n_terms) noexcept nogil
    cdef bint begin(self, Py_ssize_t start) noexcept nogil
    cdef bint would_list(self, Py_ssize_t n_terms) noexcept nogil
    cdef void add_terms(self, Py_ssize_t n_terms, bint must_list) noexcept nogil
    cdef bint find_candidates(self, Test test, bint among_listed, Py_ssize_t most) noexcept nogil
    cdef void clear(self) noexcept nogil


cdef inline double sum_at(BlockSums block, Py_ssize_t place) noexcept nogil:
    return block.sums[place - block.start]


cdef inline bint is_untouched(double total) noexcept nogil:
    """Say whether a sum is still the -0 that it starts as, which any nonzero term changes."""
    return bits_of(total) == INT64_MIN
