from libc.stdint cimport int32_t, int64_t, uint64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.codes.tree cimport Tree
from fastrp_ext.search.metrics.comparers cimport Comparer
from fastrp_ext.search.postings.index cimport Postings
from fastrp_ext.search.walk.nodes cimport Node

cdef enum:
    NO_CLASS = -1  # the class of every query, if the index has no classes
    MIXED = -2     # stands for the class of rows that may have several


# A bit for each of some places in one leaf. In any index, a leaf is LEAF consecutive distinct rows.
cdef packed struct Entry:
    uint64_t places
    int32_t leaf


# Holds every row that conflicts with one query, and perhaps others. A query that has no list has
# NULL for its entries.
cdef struct Shortlist:
    Entry* entries
    Py_ssize_t count


# A summary of the rows under a node that have not been deleted.
cdef struct Remaining:
    int64_t lowest      # none has a lower id; INT64_MAX if there are none
    int64_t sole_class  # the class that they all have, or MIXED


cdef class Shortlists:
    cdef Py_ssize_t n_queries
    cdef Scratch table
    cdef Shortlist* of_query
    cdef list owners


cdef class DeletableIndex:
    cdef Comparer comparer
    cdef Interrupts interrupts
    cdef const int64_t[::1] rows, ids, classes
    cdef const int32_t[::1] next_copy
    cdef int64_t[::1] cursors    # for each distinct row, its first remaining copy, or -1
    cdef int64_t[::1] following  # each row's next remaining copy
    cdef int64_t[::1] places     # each row's place among the distinct ones
    cdef uint64_t[::1] live      # for each leaf, a bit for each place whose cursor is not -1
    cdef Shortlists shortlists
    cdef double bound
    cdef int64_t query, query_class, found, found_id  # of the search under way
    cdef int64_t cycles  # roughly what that search has cost so far
    cdef bint any_will_do, backwards
    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil
    cdef void _search(self) noexcept nogil
    cdef void _search_shortlist(self, Shortlist shortlist) noexcept nogil
    cdef int64_t find(self, int64_t query, bint any_will_do) except -2 nogil
    cdef void remove(self, int64_t row) noexcept nogil
    cdef int64_t take(self, int64_t query) except -2 nogil


cdef class DeletablePostings(DeletableIndex):
    cdef Postings postings
    cdef Scratch workspace


cdef class DeletableTree(DeletableIndex):
    cdef Tree tree
    cdef const int32_t[:, ::1] records
    cdef const double[::1] relative_norms
    cdef Scratch nodes_owner
    cdef Remaining* nodes
    cdef const int32_t* record  # of the search under way, as are the thresholds
    cdef Thresholds thresholds
    cdef Thresholds thresholds_of(self, int64_t query) noexcept nogil
    cdef Remaining _refresh(self, Node node, int64_t start, int64_t stop) noexcept nogil
    cdef bint _visit(self, Node node) noexcept nogil
    cdef bint _search_leaf(self, Py_ssize_t leaf) noexcept nogil


cdef inline int64_t class_of(DeletableIndex index, int64_t row_id) noexcept nogil:
    return NO_CLASS if index.classes is None else index.classes[row_id]


cdef inline bint is_of_class(DeletableIndex index, int64_t row, int64_t code) noexcept nogil:
    return code != NO_CLASS and index.classes[index.ids[row]] == code
