from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastrp_ext.core.isa cimport BEST_SCORE, LINE, prefetch

cdef enum:
    NO_ROW = 0x7FFFFFFF  # in the key of a place that is still empty
    LIST_BITS = 512  # a cache line, in which a query's few dozen lists seldom collide


cdef class Candidates:
    cdef object table, met_table
    cdef int64_t[:, ::1] rows_of_table
    cdef uint8_t[:, ::1] met_lists  # bit (list % LIST_BITS) is set for the lists that a query met
    cdef readonly int count


cdef inline int64_t* keys_of(Candidates candidates, Py_ssize_t query) noexcept nogil:
    """Return a query's keys. The word before them is its lock."""
    return &candidates.rows_of_table[query, 1]


cdef inline int32_t row_of(int64_t key) noexcept nogil:
    return <uint32_t>key >> 1


cdef inline int32_t score_of(int64_t key) noexcept nogil:
    return BEST_SCORE - <int32_t>(key >> 32)


cdef inline void fetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    """Start to bring some memory into the cache."""
    cdef Py_ssize_t at
    for at from 0 <= at < size by LINE:
        prefetch(<const char*>start + at)
    prefetch(<const char*>start + size - 1)


cdef inline void fetch_keys(Candidates candidates, Py_ssize_t query) noexcept nogil:
    fetch_bytes(keys_of(candidates, query) - 1, (candidates.count + 1) * sizeof(int64_t))
