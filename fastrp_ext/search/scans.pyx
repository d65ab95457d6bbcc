"""One pass of the float tiles over dense rows, for queries too few to repay an index."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport (
    DEPTH, LINE, MOST_DOTS, TYPE_F64, RealTiles, prefetch_to_second_level,
)
from fastrp_ext.core.memory cimport Scratch, View, view
from fastrp_ext.core.points cimport row_values
from fastrp_ext.search.collectors cimport Collector, consider
from fastrp_ext.search.comparers cimport Comparer, Products

import numpy as np

cdef enum:
    BLOCK = 48  # rows whose keys are bounded together; a multiple of every tile's height
    FETCHED_AHEAD = 4  # rows, which hides the wait for memory at the usual widths
    FETCHED_STEP = 32  # columns, where so few queries leave the scan waiting for memory
    ROWS_AN_OFFER = 16  # where more rows than one in so many are offered, an index does better

cdef double SAFE_SQUARES = 1e290  # under this, no float64 value is out of range


@cython.final
cdef class Scan:
    """The queries of a comparer, perhaps `centred`, packed for the tiles.

    The rows of X need not have been checked. Threads may share a scan.
    """

    cdef Comparer comparer
    cdef const RealTiles* reals
    cdef object centre_owner
    cdef const char* centre
    cdef Scratch packed        # a row for each of very few queries; else strips, a column at a time
    cdef double[::1] squares   # of each query
    cdef Py_ssize_t m, d, ld, outputs
    cdef double most_squares   # beyond which a sum may have overflowed, or a value be out of range

    def __init__(self, Comparer comparer not None, bint centred):
        self.comparer, self.reals, self.m = comparer, comparer.reals, comparer.Q.n
        self.d, self.most_squares = comparer.X.d, min(comparer.largest, SAFE_SQUARES)
        cdef Py_ssize_t size = self.reals.size, width = self.reals.width
        # An odd number of lines, so that rows do not compete for the same places in the cache.
        self.ld = (self.d * size // LINE + 1 | 1) * LINE // size
        Q = comparer.Q.matrix.astype(np.float32 if size == 4 else np.float64)
        if centred:  # on the first query
            self.centre_owner = Q[0].copy()
            self.centre = view(self.centre_owner).data
            if not np.abs(Q[0]).max() < np.sqrt(self.most_squares):
                self.most_squares = 0
            with np.errstate(over="ignore"):
                Q -= self.centre_owner
        self.squares = np.einsum("ij,ij->i", Q, Q, dtype=np.float64)
        if self.m <= MOST_DOTS:
            self.outputs, packed = self.m, np.pad(Q, [(0, 0), (0, self.ld - self.d)])
        else:
            self.outputs = (self.m + width - 1) // width * width
            strips = np.pad(Q, [(0, self.outputs - self.m), (0, 0)]).reshape(-1, width, self.d)
            packed = np.ascontiguousarray(strips.swapaxes(1, 2))
        self.packed = Scratch(packed.nbytes)  # on a cache line, and with a spare one after it
        memcpy(self.packed.data, view(packed.ravel()).data, packed.nbytes)

    def run(
        self, Collector collector not None, int64_t start, int64_t stop, int64_t free_offers,
        checkpoint,
    ):
        """Search the rows from `start` to `stop` for all the queries, and say whether that worked.

        It gives up at a value that may be NaN or out of range, and once it has offered more rows
        than `free_offers` and a small share of those that it has passed.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Scratch sliver = Scratch(max(self.reals.height * DEPTH, self.ld) * self.reals.size)
        cdef Scratch sums = Scratch(BLOCK * self.outputs * self.reals.size)
        cdef double squares[BLOCK]
        cdef int64_t first = start, offers = 0
        cdef int count
        cdef bint working = np.max(self.squares) < self.most_squares
        with nogil:
            while working and first < stop:
                count = min(BLOCK, stop - first)
                working = self._multiply(first, count, sliver.data, sums.data, squares)
                if working:
                    offers += self._offer(collector, first, count, sums.data, squares)
                    first += count
                    working = offers <= free_offers + (first - start) * self.m // ROWS_AN_OFFER
                    interrupts.allow_after(count * self.d * (1 + self.m // 8))
            if working:
                collector.finish(0, collector.count)
        return working

    cdef bint _multiply(
        self, int64_t first, int count, char* sliver, char* sums, double* squares
    ) noexcept nogil:
        """Set the products and the squares of some rows; say whether they are all in range."""
        cdef const RealTiles* t = self.reals
        cdef int done, rows
        if self.m <= MOST_DOTS:
            for done in range(count):
                squares[done] = self._multiply_row(
                    first + done, sliver, sums + done * self.outputs * t.size
                )
        else:
            for done from 0 <= done < count by t.height:
                rows = min(t.height, count - done)
                self._multiply_sliver(
                    first + done, rows, sliver, sums + done * self.outputs * t.size, squares + done
                )
        for done in range(count):
            if not squares[done] < self.most_squares:
                return False
        return True

    cdef inline double _multiply_row(self, int64_t row, char* room, char* sums) noexcept nogil:
        """Set one row's products with very few queries, and return its sum of squares."""
        cdef const RealTiles* t = self.reals
        cdef const char* x = row_values(self.comparer.X, row)
        self._fetch(row + FETCHED_AHEAD, 0, self.d)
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
        self, int64_t first, int rows, char* sliver, char* sums, double* squares
    ) noexcept nogil:
        cdef const RealTiles* t = self.reals
        cdef Py_ssize_t column, output, depth, at, count
        cdef Py_ssize_t step = FETCHED_STEP if self.m <= 2 * t.width else DEPTH
        cdef char* row
        cdef double packed_squares
        cdef bint are_floats = self.comparer.X.values.type <= TYPE_F64  # else `pack` sums none
        cdef int i
        for i in range(rows):
            squares[i] = 0
        for column from 0 <= column < self.d by DEPTH:
            depth = min(DEPTH, self.d - column)
            for i in range(rows):
                row = sliver + i * DEPTH * t.size
                packed_squares = self._pack(first + i, column, depth, row)
                squares[i] += packed_squares if are_floats else t.dot(row, row, depth)
            # In short steps, between which the next sliver is asked for: all at once would stall.
            for at from 0 <= at < depth by step:
                count = min(step, depth - at)
                for i in range(rows):
                    self._fetch(first + t.height + i, column + at, count)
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

    cdef inline void _fetch(self, int64_t row, Py_ssize_t column, Py_ssize_t count) noexcept nogil:
        cdef const View* x = &self.comparer.X.values
        cdef Py_ssize_t at
        if row < x.rows:
            for at from column * x.size <= at < (column + count) * x.size by LINE:
                prefetch_to_second_level(x.data + row * x.stride + at)

    cdef int _offer(
        self, Collector collector, int64_t first, int count, const char* sums, const double* squares
    ) noexcept nogil:
        """Offer the rows whose bounds are within a query's limit, and return how many."""
        cdef double values[BLOCK]
        cdef uint8_t is_exact[BLOCK]
        cdef Products products
        cdef int slot, i, offers = 0
        products.count, products.first_row, products.all_integers = count, first, False
        products.values, products.is_exact, products.squares = values, is_exact, squares
        products.rounding = 2 * (self.d + 8) * self.comparer.epsilon  # with that of the centring
        products.underflow = self.comparer.smallest
        for slot in range(self.m):
            if self.reals.size == 4:
                for i in range(count):
                    values[i] = (<const float*>sums)[i * self.outputs + slot]
            else:
                for i in range(count):
                    values[i] = (<const double*>sums)[i * self.outputs + slot]
            products.query_squares = self.squares[slot]
            self.comparer.bound_keys(slot, &products)
            for i in range(count):
                if values[i] <= collector.limits[slot]:
                    consider(collector, slot, first + i)
                    offers += 1
        return offers
