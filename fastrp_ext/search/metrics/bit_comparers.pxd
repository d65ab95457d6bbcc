from libc.stdint cimport int32_t, int64_t, uint16_t

from fastrp_ext.search.metrics.comparers cimport Comparer


# A row matters only if at most `most` of its bits differ from the query's, and `slope` / 2¹⁶ more
# for each of its own set bits, rounded down.
cdef struct BitLimit:
    int32_t most
    uint16_t slope


cdef class BitComparer(Comparer):
    cdef int32_t n_bits
    cdef bint needs_weights  # whether `key` reads them
    cdef double key(self, int32_t differing, int64_t weights) noexcept nogil
    cdef BitLimit bit_limit(self, double limit, bint wants_tie, int32_t weight) noexcept nogil
    cdef int32_t query_weight(self, int64_t query) noexcept nogil
