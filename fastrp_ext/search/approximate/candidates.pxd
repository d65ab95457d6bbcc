from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastrp_ext.core.isa cimport BEST_SCORE, LINE, lowest_bit, prefetch
from fastrp_ext.search.walk.nodes cimport select_rank

cdef enum:
    NO_ROW = 0x7FFFFFFF  # in the key of a place that is still empty
    LIST_BITS = 512  # a cache line, in which a query's few dozen lists seldom collide


cdef class Candidates:
    cdef object table, met_table
    cdef int64_t[:, ::1] rows_of_table
    cdef uint8_t[:, ::1] met_lists  # bit (list % LIST_BITS) is set for the lists that a query met
    cdef readonly int count
    cdef bint is_buffered


cdef inline int64_t* keys_of(Candidates candidates, Py_ssize_t query) noexcept nogil:
    """Return a query's keys. The word before them is its lock, or the length of its buffer."""
    return &candidates.rows_of_table[query, 1]


cdef inline int32_t row_of(int64_t key) noexcept nogil:
    return <uint32_t>key >> 1


cdef inline int32_t score_of(int64_t key) noexcept nogil:
    return BEST_SCORE - <int32_t>(key >> 32)


cdef inline void add_to_buffer(
    int64_t* keys, int count, const int32_t* scores, const int32_t* rows, uint64_t places
) noexcept nogil:
    """Append some of a leaf's rows after `count` keys, and select the best once it has as many."""
    cdef int64_t* n_buffered = keys - 1
    cdef int64_t* end = keys + count + n_buffered[0]
    while places:
        end[0] = <int64_t>(BEST_SCORE - scores[lowest_bit(places)]) << 32
        end[0] |= <int64_t>rows[lowest_bit(places)] << 1
        end, places = end + 1, places & (places - 1)
    n_buffered[0] = end - keys - count
    if n_buffered[0] >= count:
        select_rank(keys, end - keys, count - 1)
        n_buffered[0] = 0


cdef inline void fetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    """Start to bring some memory into the cache."""
    cdef Py_ssize_t at
    for at from 0 <= at < size by LINE:
        prefetch(<const char*>start + at)
    prefetch(<const char*>start + size - 1)


cdef inline void fetch_keys(Candidates candidates, Py_ssize_t query) noexcept nogil:
    """Start to fetch a query's keys. Of a buffer, only its length and the floor are read."""
    cdef const int64_t* keys = keys_of(candidates, query)
    fetch_bytes(keys - 1, (1 if candidates.is_buffered else candidates.count + 1) * sizeof(int64_t))
    prefetch(keys + candidates.count - 1)
