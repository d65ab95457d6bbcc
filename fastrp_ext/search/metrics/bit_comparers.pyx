"""The compiled half of the metrics on bits. Rows are bytes, and any bits that pad them are 0.

A row's *weight* is the number of its set bits. Each key is SciPy's distance, with the same bits.
"""

cimport cython
from libc.stdint cimport UINT16_MAX, uint8_t

from fastrp_ext.core.isa cimport TYPE_U8, tiles
from fastrp_ext.core.points cimport Points, row_values


cdef class BitComparer(Comparer):
    """A metric must define `key` and `bit_limit`."""

    def __init__(self, Points X not None, Points Q not None, int32_t n_bits):
        super().__init__(X, Q)
        if X.sparse or X.values.type != TYPE_U8 or Q.values.type != TYPE_U8:
            raise ValueError("The kernel needs rows of packed bits.")
        self.n_bits = n_bits

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        cdef int32_t differing, weight = 0
        tiles().bits.count_bits(
            <const uint8_t*>row_values(self.X, row), 0, self.X.d, 1,
            <const uint8_t*>row_values(self.Q, query), &differing,
            &weight if self.needs_weights else NULL,
        )
        return self.key(differing, weight + self.query_weight(query) if self.needs_weights else 0)

    cdef int32_t query_weight(self, int64_t query) noexcept nogil:
        cdef const uint8_t* bits = <const uint8_t*>row_values(self.Q, query)
        cdef int32_t differing, weight
        tiles().bits.count_bits(bits, 0, self.Q.d, 1, bits, &differing, &weight)
        return weight

    cdef double key(self, int32_t differing, int64_t weights) noexcept nogil:
        """Return the key of two rows, given the bits that differ and the sum of their weights."""
        return 0

    cdef BitLimit bit_limit(self, double limit, bint wants_tie, int32_t weight) noexcept nogil:
        """Bound the rows with keys under a `limit` from 0 to 1, or at it if a query `wants_tie`."""
        return BitLimit(self.n_bits, 0)


@cython.final
cdef class HammingComparer(BitComparer):
    """The key is the share of all the bits that differ."""

    cdef double key(self, int32_t differing, int64_t weights) noexcept nogil:
        return <double>differing / self.n_bits

    cdef BitLimit bit_limit(self, double limit, bint wants_tie, int32_t weight) noexcept nogil:
        cdef int32_t nearest = <int32_t>(limit * self.n_bits + 0.5)
        cdef double key = self.key(nearest, 0)
        return BitLimit(nearest - (key > limit or (key == limit and not wants_tie)), 0)


@cython.final
cdef class JaccardComparer(BitComparer):
    """The key is the share that differ of the bits that are set in either row, or 0 if none is."""

    def __cinit__(self):
        self.needs_weights = True

    cdef double key(self, int32_t differing, int64_t weights) noexcept nogil:
        return <double>differing / ((weights + differing) // 2) if differing else 0

    cdef BitLimit bit_limit(self, double limit, bint wants_tie, int32_t weight) noexcept nogil:
        """A key is at most the limit if so large a share of the two weights differs."""
        cdef double share = limit / (2 - limit)
        if limit == 0:
            return BitLimit(0 if wants_tie else -1, 0)
        if limit == 1 and not wants_tie and weight:  # which spares the rows that share no bit
            return BitLimit(weight + (self.n_bits >> 16), UINT16_MAX)
        # Rounding down loses under 1 here, and in the row's part under 1 and 1 for each 2¹⁶ bits.
        cdef int32_t most = <int32_t>(share * weight) + 2 + (self.n_bits >> 16)
        return BitLimit(most, <uint16_t>min(share * (UINT16_MAX + 1), UINT16_MAX))
