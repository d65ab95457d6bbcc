from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.metrics.comparers cimport Comparer, KeyFormula
from fastrp_ext.search.postings.index cimport Postings


# Bounds what some terms add to a row's inner product: at most `most`, and at most `norm` times the
# row's norm at `level`.
cdef struct Remainder:
    double most, norm
    Py_ssize_t level


# An entry of the query in a column that some row uses.
cdef struct Term:
    int64_t column
    double value
    int64_t start, stop    # of its postings
    int64_t cursor         # the first that a walk has not passed
    int64_t earlier        # how many postings the terms before it have
    int32_t rank           # of its column among those of the terms
    int32_t of_rank        # the position of the term whose rank is this term's position
    Remainder remainder    # of this term and the later ones
    Term* same_hash        # the next one in its bucket, or NULL


cdef class Terms:
    cdef Postings postings
    cdef Comparer comparer
    cdef Scratch term_room, bucket_room
    cdef Term* terms  # in rising order of their postings, and then a spare with no remainder
    cdef Py_ssize_t count
    cdef Py_ssize_t length  # of the query's row
    cdef KeyFormula formula
    cdef int32_t* buckets  # each holds 1 + the position of its first term, or 0
    cdef int shift         # that turns a 64-bit hash into a bucket
    cdef void load(self, int64_t query) noexcept nogil
    cdef void _find_terms(self, int64_t query) noexcept nogil
    cdef void _bound_remainders(self) noexcept nogil
    cdef double product(self, int64_t row) noexcept nogil
