from libc.stdint cimport int32_t, int64_t, uint64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.metrics.comparers cimport Comparer
from fastrp_ext.search.postings.index cimport Postings
from fastrp_ext.search.walk.nodes cimport Node
from fastrp_ext.search.codes.tree cimport Tree

cdef enum:
    NO_CLASS = -1  # of every query, where the pool has no classes
    MIXED = -2     # stands for the class of rows that may have several


# Some places of one leaf, which is any pool's LEAF consecutive distinct rows.
cdef packed struct Entry:
    uint64_t places
    int32_t leaf


# Holds every row that conflicts with one query, and perhaps others. NULL entries: not known.
cdef struct Shortlist:
    Entry* entries
    Py_ssize_t count


# The rows still in under a node.
cdef struct Remaining:
    int64_t lowest      # no name is lower; INT64_MAX if there are none
    int64_t sole_class


cdef class Shortlists:
    cdef Py_ssize_t n_queries
    cdef Scratch table
    cdef Shortlist* of_query
    cdef list owners


cdef class Pool:
    cdef Comparer comparer
    cdef Interrupts interrupts
    cdef const int64_t[::1] rows, names, classes
    cdef const int32_t[::1] next_copy
    cdef int64_t[::1] cursors    # for each distinct row, its first copy still in, or -1
    cdef int64_t[::1] following  # each row's next copy still in
    cdef int64_t[::1] places     # each row's place among the distinct ones
    cdef uint64_t[::1] live      # for each leaf, a bit for each place whose cursor is not -1
    cdef Shortlists shortlists
    cdef double bound
    cdef int64_t query, query_class, found, found_name  # the search under way
    cdef int64_t cycles  # that it has taken, roughly
    cdef bint any_will_do, backwards
    cdef void _recount(self, int64_t start, int64_t stop) noexcept nogil
    cdef void _search(self) noexcept nogil
    cdef void _search_shortlist(self, Shortlist shortlist) noexcept nogil
    cdef int64_t find(self, int64_t query, bint any_will_do) except -2 nogil
    cdef void remove(self, int64_t row) noexcept nogil
    cdef int64_t take(self, int64_t query) except -2 nogil


cdef class PostingsPool(Pool):
    cdef Postings postings
    cdef Scratch workspace


cdef class TreePool(Pool):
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


cdef inline int64_t class_of(Pool pool, int64_t name) noexcept nogil:
    return NO_CLASS if pool.classes is None else pool.classes[name]


cdef inline bint is_of_class(Pool pool, int64_t row, int64_t code) noexcept nogil:
    return code != NO_CLASS and pool.classes[pool.names[row]] == code
