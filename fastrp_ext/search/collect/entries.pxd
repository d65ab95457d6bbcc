from libc.stdint cimport int64_t

from fastrp_ext.search.metrics.comparers cimport Comparer, Interval


# A row that a query keeps, under the index by which it is reported.
cdef struct Entry:
    Interval key
    int64_t index


cdef void settle_entries(
    Comparer comparer, int64_t query, Entry* entries, Py_ssize_t count, int64_t offset
) noexcept nogil
cdef void select_entry(Entry* entries, Py_ssize_t count, Py_ssize_t rank) noexcept nogil
cdef void sort_entries(Entry* entries, Py_ssize_t count) noexcept nogil
