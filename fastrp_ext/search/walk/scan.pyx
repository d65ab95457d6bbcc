"""One pass of the float tiles over dense rows, where an index would not repay itself."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport (
    DEPTH, LINE, MOST_DOTS, TYPE_F64, RealTiles, prefetch_to_second_level,
)
from fastrp_ext.core.memory cimport Scratch, View, input_view, view
from fastrp_ext.core.points cimport row_values
from fastrp_ext.search.collect.collectors cimport Collector, consider, may_qualify
from fastrp_ext.search.metrics.comparers cimport Comparer, Interval, Products
from fastrp_ext.search.walk.descent cimport scattering_step

import numpy as np

cdef enum:
    BLOCK = 96  # rows whose keys are bounded together; a multiple of every tile's height
    FETCHED_AHEAD = 4  # rows, which hides the wait for memory at the usual widths
    FETCHED_STEP = 64  # columns, where so few queries leave the scan waiting for memory
    SPAN_BYTES = 1 << 18  # of packed queries, which stay in the second-level cache
    ROWS_AN_OFFER = 16  # where more rows than one in so many are offered, an index does better

cdef double SAFE_SQUARES = 1e290  # under this, no float64 value is out of range
cdef double NARROW_SHARE = 1e-7  # of a key; so narrow an interval needs no estimate of its own


# Blocks come in a scattered order. Rows that are sorted would otherwise each displace the last.
cdef struct Block:
    int64_t first
    int count
    int64_t following  # the first row of the next one


@cython.final
cdef class Scan:
    """The queries of a comparer, less any `centre`, packed for the tiles.

    A sliver is as many rows of X as a tile takes at once, and a strip is as many queries. The rows
    need not have been checked. Threads may share a scan.
    """

    cdef Comparer comparer
    cdef const RealTiles* reals
    cdef object centre_owner
    cdef const char* centre
    cdef Scratch packed        # a row for each of very few queries; else strips, a column at a time
    cdef double[::1] squares   # of each query
    cdef Py_ssize_t m, d, ld, outputs
    cdef Py_ssize_t span       # columns that a whole block goes through before the next ones
    cdef double most_squares   # beyond this, a sum may have overflowed or a value be out of range
    cdef double rounding       # of a sum, with that of the centring and of the exact key

    def __init__(self, Comparer comparer not None, centre):
        self.comparer, self.reals, self.m = comparer, comparer.reals, comparer.Q.n
        self.d, self.most_squares = comparer.X.d, min(comparer.largest, SAFE_SQUARES)
        cdef Py_ssize_t size = self.reals.size, width = self.reals.width
        # An odd number of lines, so that rows do not compete for the same places in the cache.
        self.ld = (self.d * size // LINE + 1 | 1) * LINE // size
        Q = np.asarray(comparer.Q.matrix, np.float32 if size == 4 else np.float64, order="C")
        unrounded = Q
        if centre is not None:
            self.centre_owner = centre.astype(Q.dtype)
            self.centre = view(self.centre_owner).data
            if not np.abs(self.centre_owner).max() < np.sqrt(self.most_squares):
                self.most_squares = 0
            with np.errstate(over="ignore", invalid="ignore"):
                unrounded = np.subtract(Q, self.centre_owner, dtype=np.float64)
                Q = Q - self.centre_owner
        self.squares = np.einsum("ij,ij->i", unrounded, unrounded, dtype=np.float64)
        self.outputs = self.m if self.m <= MOST_DOTS else (self.m + width - 1) // width * width
        self._pack_queries(input_view(Q, self.reals.type, rows=self.m, cols=self.d))
        self.span = DEPTH * max(1, SPAN_BYTES // (DEPTH * self.outputs * size))
        # The strips add short sums together, so no term passes through nearly d roundings.
        cdef Py_ssize_t roundings = self.d
        if self.m > MOST_DOTS:
            roundings = min(self.d, DEPTH + self.d // FETCHED_STEP)
        self.rounding = 2 * (roundings + 8) * comparer.epsilon + 2 * self.d * DBL_EPSILON

    cdef _pack_queries(self, View Q):
        cdef const RealTiles* t = self.reals
        cdef Py_ssize_t first
        cdef Py_ssize_t values = self.outputs * (self.ld if self.m <= MOST_DOTS else self.d)
        self.packed = Scratch(values * t.size)
        with nogil:
            memset(self.packed.data, 0, values * t.size)
            if self.m <= MOST_DOTS:
                t.pack(Q.data, t.type, Q.stride, self.m, self.d, NULL, self.packed.data, self.ld)
            else:
                for first from 0 <= first < self.m by t.width:
                    t.transpose(
                        Q.data + first * Q.stride, Q.ld, min(t.width, self.m - first), self.d, 1,
                        self.packed.data + first * self.d * t.size, t.width,
                    )

    def run(
        self, Collector collector not None, int64_t start, int64_t stop, int64_t free_offers,
        checkpoint,
    ):
        """Search the rows from `start` to `stop` for all the queries, and say whether that worked.

        It gives up at a value that may be NaN or out of range, and once it has offered more rows
        than `free_offers` and a small share of those that it has passed.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Scratch sliver = self._new_sliver(), sums = self._new_sums()
        cdef double squares[BLOCK]
        cdef int64_t passed = 0, offers = 0
        cdef Block block = _first_block(start, stop)
        cdef bint working = np.max(self.squares) < self.most_squares
        with nogil:
            while working and passed < stop - start:
                working = self._multiply(block, sliver.data, sums.data, squares)
                if working:
                    offers += self._offer(collector, block, sums.data, squares, NULL)
                    passed += block.count
                    working = offers <= free_offers + passed * self.m // ROWS_AN_OFFER
                    interrupts.allow_after(block.count * self.d * (1 + self.m // 8))
                    block = _next_block(block, start, stop)
            if working:
                collector.finish(0, collector.count)
        return working

    def run_through(self, Collector collector not None, checkpoint):
        """Search all the rows, which are checked, and never give up."""
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Scratch sliver = self._new_sliver(), sums = self._new_sums()
        cdef double squares[BLOCK]
        cdef int64_t passed = 0, row, offers, n = self.comparer.X.n
        cdef Block block = _first_block(0, n)
        cdef int slot
        cdef const uint8_t[::1] later_copies = _later_copies(collector)
        cdef const uint8_t* skipped = NULL
        if later_copies is not None:
            skipped = &later_copies[0]
        cdef bint in_range = np.max(self.squares) < self.most_squares
        with nogil:
            while passed < n:
                if in_range and self._multiply(block, sliver.data, sums.data, squares):
                    offers = self._offer(collector, block, sums.data, squares, skipped)
                else:
                    offers = block.count * self.m
                    for row in range(block.first, block.first + block.count):
                        if not (skipped and skipped[row]):
                            for slot in range(self.m):
                                consider(collector, slot, row)
                interrupts.allow_after(self.d * (offers + block.count * (1 + self.m // 8)))
                passed += block.count
                block = _next_block(block, 0, n)
            collector.finish(0, collector.count)

    cdef Scratch _new_sliver(self):
        return Scratch(max(self.reals.height * DEPTH, self.ld) * self.reals.size)

    cdef Scratch _new_sums(self):
        return Scratch(BLOCK * self.outputs * self.reals.size)

    cdef bint _multiply(
        self, Block block, char* sliver, char* sums, double* squares
    ) noexcept nogil:
        """Set the products and the squares of some rows; say whether they are all in range."""
        cdef const RealTiles* t = self.reals
        cdef Py_ssize_t start
        cdef int count = block.count, done
        if self.m <= MOST_DOTS:
            for done in range(count):
                squares[done] = self._multiply_row(
                    block, done, sliver, sums + done * self.outputs * t.size
                )
        else:
            for done in range(count):
                squares[done] = 0
            for start from 0 <= start < self.d by self.span:
                for done from 0 <= done < count by t.height:
                    self._multiply_sliver(
                        block, done, start, sliver, sums + done * self.outputs * t.size,
                        squares + done,
                    )
        for done in range(count):
            if not squares[done] < self.most_squares:
                return False
        return True

    cdef inline double _multiply_row(
        self, Block block, int place, char* room, char* sums
    ) noexcept nogil:
        """Set one row's products with very few queries, and return its sum of squares."""
        cdef const RealTiles* t = self.reals
        cdef int64_t row = block.first + place
        cdef const char* x = row_values(self.comparer.X, row)
        self._fetch(block, place + FETCHED_AHEAD, 0, self.d)
        if self.centre or self.comparer.X.values.type != t.type:
            self._pack(row, 0, self.d, room)
            x = room
        if self.m > 1:
            return t.dots(self.m, self.d, x, self.packed.data, self.ld, False, 1, sums)
        if t.size == 4:  # `dots` would keep only two sums in flight
            (<float*>sums)[0] = t.dot(x, self.packed.data, self.d)
        else:
            (<double*>sums)[0] = t.dot(x, self.packed.data, self.d)
        return t.dot(x, x, self.d)

    cdef void _multiply_sliver(
        self, Block block, int place, Py_ssize_t start, char* sliver, char* sums, double* squares
    ) noexcept nogil:
        """Add to the products and the squares of some rows those of one span of the columns."""
        cdef const RealTiles* t = self.reals
        cdef Py_ssize_t column, output, depth, at, count
        cdef Py_ssize_t step = FETCHED_STEP if self.m <= 2 * t.width else DEPTH
        cdef char* row
        cdef double packed_squares
        cdef bint are_floats = self.comparer.X.values.type <= TYPE_F64  # else `pack` sums none
        cdef int64_t first = block.first + place
        cdef int rows = min(t.height, block.count - place), i
        for column from start <= column < min(start + self.span, self.d) by DEPTH:
            depth = min(DEPTH, self.d - column)
            for i in range(rows):
                row = sliver + i * DEPTH * t.size
                packed_squares = self._pack(first + i, column, depth, row)
                squares[i] += packed_squares if are_floats else t.dot(row, row, depth)
            # In short steps, between which the next sliver is asked for: all at once would stall.
            for at from 0 <= at < depth by step:
                count = min(step, depth - at)
                for i in range(rows):
                    self._fetch(block, place + t.height + i, column + at, count)
                for output from 0 <= output < self.m by t.width:
                    t.product(
                        rows, t.width, count, sliver + at * t.size, DEPTH,
                        self.packed.data + (output * self.d + (column + at) * t.width) * t.size,
                        column + at > 0, 1, sums + output * t.size, self.outputs,
                    )

    cdef inline double _pack(
        self, int64_t row, Py_ssize_t column, Py_ssize_t count, char* out
    ) noexcept nogil:
        cdef const View* x = &self.comparer.X.values
        cdef const char* centre = self.centre + column * self.reals.size if self.centre else NULL
        return self.reals.pack(
            x.data + row * x.stride + column * x.size, x.type, 0, 1, count, centre, out, 0
        )

    cdef inline void _fetch(
        self, Block block, int place, Py_ssize_t column, Py_ssize_t count
    ) noexcept nogil:
        """Prefetch part of a row. Places past the end of a block are in the following one."""
        cdef int64_t row = block.first + place if place < BLOCK else block.following + place - BLOCK
        cdef const View* x = &self.comparer.X.values
        cdef Py_ssize_t at
        if row < x.rows:
            for at from column * x.size <= at < (column + count) * x.size by LINE:
                prefetch_to_second_level(x.data + row * x.stride + at)

    cdef int _offer(
        self, Collector collector, Block block, const char* sums, const double* squares,
        const uint8_t* skipped,
    ) noexcept nogil:
        """Offer the rows whose bounds are within a query's limit, and return how many."""
        cdef double values[BLOCK]
        cdef double lengths[BLOCK]
        cdef Products products
        cdef int count = block.count, slot, i, at, offers = 0
        cdef int64_t row
        cdef bint backwards
        cdef double width
        products.count, products.first_row = count, block.first
        products.values, products.squares, products.lengths = values, squares, lengths
        products.rounding = self.rounding
        products.underflow = self.comparer.smallest
        products.width, products.width_per_square = INFINITY, 0
        for i in range(count):
            lengths[i] = sqrt(squares[i] + self.comparer.smallest)
        for slot in range(self.m):
            if self.reals.size == 4:
                for i in range(count):
                    values[i] = (<const float*>sums)[i * self.outputs + slot]
            else:
                for i in range(count):
                    values[i] = (<const double*>sums)[i * self.outputs + slot]
            products.query_squares = self.squares[slot]
            self.comparer.bound_keys(slot, &products)
            if not _any_within(values, count, collector.limits[slot]):
                continue
            backwards = values[count - 1] < values[0]  # sorted rows then come best first
            for i in range(count):
                at = count - 1 - i if backwards else i
                row = block.first + at
                if values[at] <= collector.limits[slot] and not (skipped and skipped[row]):
                    if not may_qualify(collector, slot, row):
                        continue
                    width = products.width + products.width_per_square * squares[at]
                    if width < NARROW_SHARE * values[at]:
                        collector.offer(slot, row, Interval(values[at], values[at] + width))
                    else:
                        consider(collector, slot, row)
                    offers += 1
        return offers


cdef inline bint _any_within(const double* values, int count, double limit) noexcept nogil:
    """Say whether a value is at most the limit. Usually none is, so the loop has no early exit."""
    cdef double found = 0
    cdef int i
    for i in range(count):
        found = 1 if values[i] <= limit else found
    return found != 0


cdef _later_copies(Collector collector):
    """Flag the rows that a collector reaches from their first copy, or return None if none is."""
    if collector.next_copy is None:
        return None
    flags = np.zeros(len(collector.next_copy) + 1, np.uint8)
    flags[collector.next_copy] = True  # the spare last one takes each -1
    return flags


cdef inline Block _first_block(int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t n_blocks = (stop - start + BLOCK - 1) // BLOCK
    cdef int64_t jump = scattering_step(n_blocks) % n_blocks * BLOCK
    return Block(start, min(BLOCK, stop - start), start + jump)


cdef inline Block _next_block(Block block, int64_t start, int64_t stop) noexcept nogil:
    """Take the same jump again, around a ring of all the blocks."""
    cdef int64_t ring = (stop - start + BLOCK - 1) // BLOCK * BLOCK, first = block.following
    cdef int64_t following = start + (2 * first - block.first - start + ring) % ring
    return Block(first, min(BLOCK, stop - first), following)
