from libc.stdint cimport int32_t, int64_t, uint64_t

from fastrp_ext.core.isa cimport LEAF
from fastrp_ext.search.codes.quantizer cimport Quantizer


cdef class Codes:
    cdef readonly Quantizer quantizer
    cdef readonly object records
    cdef readonly Py_ssize_t d
    cdef const int32_t[:, ::1] record_of
    cdef const int64_t[::1] group_of


cdef inline uint64_t outside_group(
    Codes rows, const int32_t* listed, uint64_t places, Codes queries, Py_ssize_t query
) noexcept nogil:
    """Keep those of the `places` in a list of rows that are not in the query's own group."""
    cdef int place
    if rows.group_of is None:  # as the lists' centres are, whatever the queries' groups
        return places
    for place in range(LEAF):
        if places >> place & 1 and rows.group_of[listed[place]] == queries.group_of[query]:
            places ^= <uint64_t>1 << place
    return places
