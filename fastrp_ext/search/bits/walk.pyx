"""Takes a tile of queries through rows of packed bits, as they lie.

Blocks of BIT_BLOCK rows come in order. So a row that ties with a query's last neighbour has the
higher index, and is ruled out with those that are farther.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastrp_ext.core.isa cimport BIT_BLOCK, BitTiles, Digit, lowest_bit, quickest_bit_tiles, tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.core.points cimport row_values
from fastrp_ext.search.collect.collectors cimport Collector
from fastrp_ext.search.metrics.bit_comparers cimport BitComparer, BitLimit
from fastrp_ext.search.metrics.comparers cimport exactly
from fastrp_ext.search.walk.descent cimport Descent

cdef enum:
    QUERIES_TO_SPREAD = 8  # fewer do not repay spreading the rows out
    MOST_SPREAD_BYTES = 2000  # so that twice a row's bits fit an int16
    SQUARE = 16  # bytes of a row that are spread at once
    RUN = 32  # bytes of a row; spread out, a block's stay in the first-level cache
    GROUP = 32  # queries whose overlaps with a block stay there too
    NARROW_BYTES = 32  # of a row; up to here a word at a time is quicker than a vector
    TESTED_ROWS = 32  # a block seldom has two near rows, so most such parts are passed over whole
    SPARSE_BITS = 16  # with under one in so many set, half bytes skip enough zeros to be quickest


def bit_walk(Collector collector not None, checkpoint):
    """Return the quicker walk for a collector, whose `next_copy` must be None."""
    spreads = collector.count >= QUERIES_TO_SPREAD and collector.comparer.X.d <= MOST_SPREAD_BYTES
    return (SpreadWalk if spreads else BitWalk)(collector, checkpoint)


cdef class BitWalk(Descent):
    """Counts the differing bits of one query and one row at a time."""

    cdef BitComparer comparer
    cdef Scratch owner
    cdef BitLimit* limits  # of each slot
    cdef int32_t* query_weights

    def __init__(self, Collector collector not None, checkpoint):
        super().__init__(1, collector, checkpoint)
        self.comparer = <BitComparer?>collector.comparer
        self.owner = Scratch(collector.count * (sizeof(BitLimit) + sizeof(int32_t)))
        self.limits = <BitLimit*>self.owner.data
        self.query_weights = <int32_t*>(self.limits + collector.count)

    cdef int run(self) except -1 nogil:
        cdef int64_t first, n = self.comparer.X.n
        cdef int slot, count = self.collector.count
        for slot in range(count):
            self.query_weights[slot] = self.comparer.query_weight(self.collector.queries[slot])
            self._tighten(slot, 0)
        for first from 0 <= first < n by BIT_BLOCK:
            self._search_block(first, min(BIT_BLOCK, n - first))
            self.interrupts.allow_after(count * (BIT_BLOCK // 8) * self.comparer.X.d)
        self.collector.finish(0, count)
        return 0

    cdef void _tighten(self, int slot, int64_t next_row) noexcept nogil:
        cdef double limit = self.collector.limits[slot]
        if limit < 0:
            self.limits[slot] = BitLimit(-1, 0)
        elif limit > 1:
            self.limits[slot] = BitLimit(8 * self.comparer.X.d, 0)
        else:
            self.limits[slot] = self.comparer.bit_limit(
                limit, self.collector.wants_tie(slot, next_row), self.query_weights[slot]
            )

    cdef void _offer(self, int slot, int64_t row, int32_t differing, int32_t weight) noexcept nogil:
        """Offer a row, unless an earlier one of its block has brought the limit down too far."""
        cdef double limit = self.collector.limits[slot]
        if differing - (<int64_t>weight * self.limits[slot].slope >> 16) <= self.limits[slot].most:
            self.collector.offer(
                slot, row,
                exactly(self.comparer.key(differing, <int64_t>weight + self.query_weights[slot])),
            )
            if self.collector.limits[slot] != limit:
                self._tighten(slot, row + 1)

    cdef void _search_block(self, int64_t first, int n_rows) noexcept nogil:
        cdef const BitTiles* counting = (
            &tiles().bits if self.comparer.X.d <= NARROW_BYTES else quickest_bit_tiles()
        )
        cdef int32_t differing[BIT_BLOCK]
        cdef int32_t weights[BIT_BLOCK]
        cdef bint weighs = self.comparer.needs_weights
        cdef int slot, i
        for slot in range(self.collector.count):
            if self.limits[slot].most < 0:
                continue
            counting.count_bits(
                <const uint8_t*>row_values(self.comparer.X, first), self.comparer.X.values.stride,
                self.comparer.X.d, n_rows,
                <const uint8_t*>row_values(self.comparer.Q, self.collector.queries[slot]),
                differing, weights if weighs else NULL,
            )
            if weighs:
                for i in range(n_rows):
                    self._offer(slot, first + i, differing[i], weights[i])
            elif _any_up_to(differing, n_rows, self.limits[slot].most):
                for i from 0 <= i < n_rows by TESTED_ROWS:
                    self._offer_any(slot, first + i, min(TESTED_ROWS, n_rows - i), differing + i)

    cdef inline void _offer_any(
        self, int slot, int64_t first, int n_rows, const int32_t* differing
    ) noexcept nogil:
        """Offer those of a few rows that are within the limit."""
        cdef int i
        if _any_up_to(differing, n_rows, self.limits[slot].most):
            for i in range(n_rows):
                if differing[i] <= self.limits[slot].most:
                    self._offer(slot, first + i, differing[i], 0)


cdef inline bint _any_up_to(const int32_t* values, int count, int32_t most) noexcept nogil:
    """Compilers vectorise this on sign bits."""
    cdef int32_t signs = -1
    cdef int i
    for i in range(count):
        signs &= most - values[i]
    return signs >= 0


@cython.final
cdef class SpreadWalk(BitWalk):
    """Spreads each block out by digits, so that one instruction serves a vector of rows.

    It counts the set bits that a query shares with each row, so the query's zeros cost nothing.
    The slot after the last stands for a query of all ones, which gives the rows' weights.
    """

    cdef int width, n_runs  # bytes of a row, rounded up to whole squares; and runs of those
    cdef const BitTiles* spreading
    cdef int run_bytes  # of the planes of one run
    cdef Scratch padded, planes, digits, starts, overlaps
    cdef int16_t weights[BIT_BLOCK]

    def __init__(self, Collector collector not None, checkpoint):
        super().__init__(collector, checkpoint)
        cdef Py_ssize_t d = self.comparer.X.d, n_slots = collector.count + 1
        self.width, self.n_runs = (d + SQUARE - 1) // SQUARE * SQUARE, (d + RUN - 1) // RUN
        self.padded = Scratch(BIT_BLOCK * self.width)
        self.planes = Scratch(2 * BIT_BLOCK * self.width)
        memset(self.padded.data, 0, BIT_BLOCK * self.width)
        self.digits = Scratch((n_slots * 2 * d + 1) * sizeof(Digit))
        self.starts = Scratch((n_slots * self.n_runs + 1) * sizeof(int32_t))
        self.overlaps = Scratch(GROUP * BIT_BLOCK * sizeof(int16_t))

    cdef int run(self) except -1 nogil:
        cdef int64_t n_set = 0, n_bits = 8 * self.comparer.X.d * self.collector.count
        cdef int slot
        for slot in range(self.collector.count):
            n_set += self.comparer.query_weight(self.collector.queries[slot])
        self.spreading = &tiles().bits if SPARSE_BITS * n_set < n_bits else quickest_bit_tiles()
        self._list_digits()
        return BitWalk.run(self)

    cdef void _list_digits(self) noexcept nogil:
        """List the digits of each query that are not zero, run by run."""
        cdef Digit* listed = <Digit*>self.digits.data
        cdef int32_t* starts = <int32_t*>self.starts.data
        cdef int size = self.spreading.digit_bits, plane_bytes = (size + 7) // 8 * BIT_BLOCK
        cdef int n_listed = 0, run_bits = 8 * RUN, slot, bit, value
        self.run_bytes = run_bits // size * plane_bytes
        for slot in range(self.collector.count + 1):
            for bit from 0 <= bit < 8 * self.comparer.X.d by size:
                if bit % run_bits == 0:
                    starts[slot * self.n_runs + bit // run_bits] = n_listed
                value = self._byte(slot, bit // 8) | self._byte(slot, bit // 8 + 1) << 8
                value = value >> bit % 8 & (1 << size) - 1
                listed[n_listed] = Digit(bit % run_bits // size * plane_bytes, value)
                n_listed += value != 0
        starts[(self.collector.count + 1) * self.n_runs] = n_listed

    cdef inline int _byte(self, int slot, int column) noexcept nogil:
        if column >= self.comparer.X.d:
            return 0
        if slot == self.collector.count:
            return 255
        return <uint8_t>row_values(self.comparer.Q, self.collector.queries[slot])[column]

    cdef void _search_block(self, int64_t first, int n_rows) noexcept nogil:
        cdef int16_t* overlaps = <int16_t*>self.overlaps.data
        cdef int count = self.collector.count, group, run, slot
        self._spread(first, n_rows)
        for run in range(self.n_runs):
            self._add_overlaps(count, run, self.weights)
        for group from 0 <= group < count by GROUP:
            for run in range(self.n_runs):
                for slot in range(group, min(group + GROUP, count)):
                    if self.limits[slot].most >= 0:
                        self._add_overlaps(slot, run, overlaps + (slot - group) * BIT_BLOCK)
            for slot in range(group, min(group + GROUP, count)):
                if self.limits[slot].most >= 0:
                    self._offer_near(slot, first, n_rows, overlaps + (slot - group) * BIT_BLOCK)

    cdef void _spread(self, int64_t first, int n_rows) noexcept nogil:
        cdef const char* rows = row_values(self.comparer.X, first)
        cdef Py_ssize_t stride = self.comparer.X.values.stride, d = self.comparer.X.d, i
        # The tile reads whole squares, so it may read into the next row, but not beyond the last.
        if first + BIT_BLOCK + SQUARE > self.comparer.X.n:
            for i in range(n_rows):
                memcpy(self.padded.data + i * self.width, rows + i * stride, d)
            rows, stride = self.padded.data, self.width
        self.spreading.spread(<const uint8_t*>rows, stride, self.width, <uint8_t*>self.planes.data)

    cdef inline void _add_overlaps(self, int slot, int run, int16_t* overlaps) noexcept nogil:
        cdef const int32_t* start = <int32_t*>self.starts.data + slot * self.n_runs + run
        if run == 0 or start[1] > start[0]:
            self.spreading.add_overlaps(
                <uint8_t*>self.planes.data + run * self.run_bytes,
                <Digit*>self.digits.data + start[0], start[1] - start[0], run == 0, overlaps,
            )

    cdef inline void _offer_near(
        self, int slot, int64_t first, int n_rows, const int16_t* overlaps
    ) noexcept nogil:
        cdef uint64_t flags[BIT_BLOCK >> 3]  # a byte for each row
        cdef int32_t weight = self.query_weights[slot]
        cdef BitLimit limit = self.limits[slot]
        cdef int word, i
        if not tiles().flag_near(
            overlaps, self.weights, limit.most - weight, limit.slope, <uint8_t*>flags
        ):
            return
        for word in range(BIT_BLOCK // 8):
            while flags[word]:
                i = 8 * word + lowest_bit(flags[word]) // 8
                flags[word] &= flags[word] - 1
                if i < n_rows:
                    self._offer(
                        slot, first + i, self.weights[i] + weight - 2 * overlaps[i], self.weights[i]
                    )
