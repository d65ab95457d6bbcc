from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from fastrp_ext.core.isa cimport BEST_SCORE, LINE, prefetch

cdef enum:
    NO_ROW = 0x7FFFFFFF  # in the key of a place that is still empty
    LEAST_SCORE = BEST_SCORE - 0x7FE00000  # that of an empty place, which is under any row's
    FIRST_LISTS = 8  # that every query meets. With fewer, following more links would cost more


cdef class Candidates:
    cdef object table
    cdef int64_t[:, ::1] rows_of_table
    cdef const uint16_t[:, ::1] first_lists  # modulo 2¹⁶
    cdef const int32_t[::1] last_first_score  # that of the last of those lists' centres
    cdef int32_t[::1] met_from  # a query has also met its groups' lists that score at least this
    cdef readonly int count


cdef inline int64_t* keys_of(Candidates candidates, Py_ssize_t query) noexcept nogil:
    """Return a query's keys. The word before them is its lock."""
    return &candidates.rows_of_table[query, 1]


cdef inline bint met_first(Candidates candidates, Py_ssize_t query, uint16_t which) noexcept nogil:
    """Say whether a list is among the query's first, modulo 2¹⁶."""
    cdef int is_met = False, j
    for j in range(FIRST_LISTS):
        is_met |= candidates.first_lists[query, j] == which
    return is_met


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
