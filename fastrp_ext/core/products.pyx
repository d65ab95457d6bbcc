"""Products with a dense matrix: of dense rows by the register tile, and of CSR rows."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport DEPTH, LINE, LONE_RUN, MOST_DOTS, RealTiles, prefetch, real_tiles
from fastrp_ext.core.memory cimport Scratch, View, address, real, view

import numpy as np

SPAN_DEPTH = DEPTH
FEW_OUTPUTS = MOST_DOTS

cdef enum:
    RESIDENT = 1 << 17  # bytes of strips that stay in the second-level cache while rows stream by
    SHALLOW = 64  # columns up to which calls and copies would cost more than the sums
    DOTTED = 2048  # columns of a few rows of M that stay in the second-level cache
    SLIVERS = 32  # slivers that share one load of those strips


cdef class Strips:
    """A k-by-d matrix M packed for the tile: by DEPTH columns, then by strips of a few rows.

    Fill it with `put`, which threads may call on different columns at once.
    """

    cdef const RealTiles* tiles
    cdef Scratch packed
    cdef Py_ssize_t k, d
    cdef readonly Py_ssize_t nbytes
    cdef readonly int height  # rows of X that the tile takes at once

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, dtype):
        self.tiles = real_tiles(np.dtype(dtype).itemsize)
        self.k, self.d, self.height = k, d, self.tiles.height
        self.nbytes = k * d * self.tiles.size
        self.packed = Scratch(self.nbytes)
        memset(self.packed.data + self.nbytes, 0, LINE)

    def put(self, part, Py_ssize_t first=0):
        """Store `part` as the columns of M from `first`, a multiple of DEPTH. Returns self."""
        cdef View source = view(part)
        cdef Py_ssize_t column, row = 0, depth, width, size = self.tiles.size
        with nogil:
            while row < self.k:
                width = min(self.tiles.width, self.k - row)
                for column from 0 <= column < source.cols by DEPTH:
                    depth = min(DEPTH, source.cols - column)
                    self.tiles.transpose(
                        source.data + row * source.stride + column * size, source.ld, width, depth,
                        1, self.packed.data + ((first + column) * self.k + row * depth) * size,
                        width,
                    )
                row += width
        return self

    def apply(self, X, out, double scale=1, centre=None):
        """Set out = scale * (X - centre) @ M.T, and return the sum of squares of X - centre."""
        return self._run(X, out, scale, centre, False)

    def distances(self, X, out, double scale=1):
        """Set out to scale times the squared distances from the rows of X to those of M."""
        self._run(X, out, scale, None, True)

    def span(self, X, ends, centre):
        """Widen the rows `ends[0]` and `ends[1]` to cover those of (X - centre) @ M.T.

        Needs d <= DEPTH and whole strips. Returns the sum of squares of X - centre.
        """
        cdef View x = view(X), y = view(ends)
        cdef const RealTiles* t = self.tiles
        cdef const void* shift = address(centre)
        cdef Scratch sliver = Scratch(t.height * DEPTH * t.size)
        cdef Py_ssize_t row = 0, strip, step = t.width * t.size
        cdef int rows
        cdef double squares = 0
        with nogil:
            while row < x.rows:
                rows = min(t.height, x.rows - row)
                squares += t.pack(
                    x.data + row * x.stride, x.type, x.stride, rows, self.d, shift, sliver.data,
                    DEPTH,
                )
                row += rows
                for strip in range(self.k // t.width):
                    prefetch(x.data + row * x.stride + strip * LINE)
                    t.span(
                        rows, self.d, sliver.data, self.packed.data + strip * step * self.d,
                        y.data + strip * step, y.ld,
                    )
        return squares

    cdef double _run(self, X, out, double scale, centre, bint differ) except? -1:
        cdef View x = view(X), y = view(out)
        if (x.cols, y.rows, y.cols, y.size) != (self.d, x.rows, self.k, self.tiles.size):
            raise ValueError("The kernel's arrays do not match.")
        cdef const char* shift = <char*>address(centre)
        cdef Scratch sliver = Scratch(self.height * DEPTH * self.tiles.size)
        cdef Py_ssize_t width = self.tiles.width, size = self.tiles.size
        cdef Py_ssize_t group = RESIDENT * 2 // (min(self.d, DEPTH) * size * width) * width
        # A narrow M is cheap to read again, so let X be read in the order it lies in memory.
        cdef Py_ssize_t band = self.height * (SLIVERS if self.k > 2 * width else 1)
        if self.d <= DEPTH:
            band = x.rows if self.k <= group else band
        cdef Py_ssize_t row = 0, column, first
        cdef double squares = 0
        with nogil:
            while row < x.rows:
                column = 0
                while x.rows == 1 and not differ and column + LONE_RUN * DEPTH <= self.d:
                    squares += self._lone(&x, y.data, column, shift, scale, sliver.data)
                    column += LONE_RUN * DEPTH
                while column < self.d:
                    first = 0
                    while first < self.k:
                        squares += self._band(
                            &x, &y, row, min(row + band, x.rows), column, first,
                            min(first + group, self.k), shift, scale, differ, sliver.data,
                        )
                        first += group
                    column += DEPTH
                row += band
        return squares

    cdef inline double _lone(
        self, const View* x, char* out, Py_ssize_t column, const char* shift, double scale,
        char* sliver,
    ) noexcept nogil:
        cdef const RealTiles* t = self.tiles
        cdef Py_ssize_t output = 0, count = LONE_RUN * DEPTH, at
        if shift:
            shift += column * t.size
        cdef double squares = t.pack(
            x.data + column * x.size, x.type, 0, 1, count, shift, sliver, 0
        )
        for at from 0 <= at < count * x.size by LINE:
            prefetch(x.data + (column + count) * x.size + at)
        while output < self.k:
            t.lone(
                min(t.width, self.k - output), sliver,
                self.packed.data + (column * self.k + output * DEPTH) * t.size, DEPTH * self.k,
                column > 0, scale if column + count == self.d else 1, out + output * t.size,
            )
            output += t.width
        return squares

    cdef inline double _band(
        self, const View* x, const View* y, Py_ssize_t row, Py_ssize_t stop, Py_ssize_t column,
        Py_ssize_t first, Py_ssize_t last, const char* shift, double scale, bint differ,
        char* sliver,
    ) noexcept nogil:
        """Add DEPTH columns' terms to the outputs from `first` to `last` of some rows."""
        cdef const RealTiles* t = self.tiles
        cdef Py_ssize_t depth = min(DEPTH, self.d - column), output, at
        cdef const char* source
        cdef const char* strip
        cdef char* target
        cdef int rows, width, ahead, fetched
        cdef double squares = 0
        if column + depth < self.d:
            scale = 1
        if shift:
            shift += column * t.size
        # With few strips and short rows, calls would cost more than sums, so take many rows.
        cdef bint flat = (
            self.k <= 3 * t.width and x.stride == depth * x.size and not shift and not differ
        )
        cdef bint in_place = flat and x.type == t.type and depth <= SHALLOW
        cdef Py_ssize_t lda = depth if flat else DEPTH, height = t.height * (DEPTH // lda)
        while row < stop:
            rows = min(height, stop - row)
            source = x.data + row * x.stride + column * x.size
            if flat and not in_place:
                squares += t.pack(source, x.type, 0, 1, rows * depth, NULL, sliver, 0)
            elif not flat:
                squares += t.pack(source, x.type, x.stride, rows, depth, shift, sliver, lda)
            ahead, fetched = 0 if flat else min(height, stop - row - rows), 0
            output = first
            if self.d <= SHALLOW and rows == t.height and not flat and not differ:
                t.shallow(
                    (last - first) // t.width, depth, sliver,
                    self.packed.data + first * depth * t.size, scale,
                    y.data + row * y.stride + first * t.size, y.ld,
                )
                output, ahead = last - (last - first) % t.width, 0
            while output < last:
                if fetched < ahead:  # a row of the next sliver arrives during each tile
                    for at from 0 <= at < depth * x.size by LINE:
                        prefetch(source + (rows + fetched) * x.stride + at)
                    fetched += 1
                width = min(t.width, last - output)
                strip = self.packed.data + (column * self.k + output * depth) * t.size
                target = y.data + row * y.stride + output * t.size
                (t.difference if differ else t.product)(
                    rows, width, depth, source if in_place else sliver, lda, strip, column > 0,
                    scale, target, y.ld,
                )
                output += width
            if in_place:  # only for the squares, now that the sums have hidden the wait for memory
                squares += t.pack(source, x.type, 0, 1, rows * depth, NULL, sliver, 0)
            row += rows
        return squares


cdef class Rows:
    """A matrix M of at most FEW_OUTPUTS rows, which would leave most of a strip's lanes idle.

    Columns lie across the lanes instead. It is filled and applied as `Strips` is.
    """

    cdef const RealTiles* tiles
    cdef Scratch stored
    cdef Py_ssize_t k, d, ld
    cdef readonly int height

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, dtype):
        self.tiles = real_tiles(np.dtype(dtype).itemsize)
        cdef Py_ssize_t size = self.tiles.size, j
        # An odd number of lines, so that the rows do not compete for the same places in the cache.
        self.k, self.d, self.ld, self.height = k, d, (d * size // LINE + 1 | 1) * LINE // size, 1
        self.stored = Scratch(k * self.ld * size)
        for j in range(k):
            memset(self.stored.data + (j * self.ld + d) * size, 0, (self.ld - d) * size)

    def put(self, part, Py_ssize_t first=0):
        """Store `part` as the columns of M from `first`."""
        cdef View v = view(part)
        cdef char* target = self.stored.data + first * self.tiles.size
        with nogil:
            self.tiles.pack(v.data, v.type, v.stride, self.k, v.cols, NULL, target, self.ld)

    def apply(self, X, out, double scale=1):
        """Set out = scale * X @ M.T, and return the sum of squares of X."""
        cdef View x = view(X), y = view(out)
        cdef const RealTiles* t = self.tiles
        if (x.cols, y.rows, y.cols, y.size) != (self.d, x.rows, self.k, t.size):
            raise ValueError("The kernel's arrays do not match.")
        cdef Scratch widened = Scratch(DOTTED * t.size)
        cdef Py_ssize_t band, column, row, depth
        cdef const char* source
        cdef double squares = 0
        with nogil:
            for band from 0 <= band < x.rows by SLIVERS:
                for column from 0 <= column < self.d by DOTTED:
                    depth = min(DOTTED, self.d - column)
                    for row in range(band, min(band + SLIVERS, x.rows)):
                        source = x.data + row * x.stride + column * x.size
                        if x.type != t.type:
                            t.pack(source, x.type, 0, 1, depth, NULL, widened.data, 0)
                            source = widened.data
                        squares += t.dots(
                            self.k, depth, source, self.stored.data + column * t.size, self.ld,
                            column > 0, scale if column + depth == self.d else 1,
                            y.data + row * y.stride,
                        )
        return squares


cdef class Columns:
    """A k-by-d matrix M stored a column at a time, for products with CSR rows."""

    cdef const RealTiles* tiles
    cdef Scratch stored
    cdef Py_ssize_t k
    cdef readonly Py_ssize_t nbytes

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, dtype):
        self.tiles = real_tiles(np.dtype(dtype).itemsize)
        self.k = k
        self.nbytes = k * d * self.tiles.size
        self.stored = Scratch(self.nbytes)
        memset(self.stored.data + self.nbytes, 0, LINE)

    def put(self, part, Py_ssize_t first=0):
        """Store `part` as the columns of M from `first`."""
        cdef View source = view(part)
        cdef Py_ssize_t column, size = self.tiles.size
        with nogil:
            for column in range(0, source.cols, 32):
                self.tiles.transpose(
                    source.data + column * size, source.ld, self.k, min(32, source.cols - column),
                    1, self.stored.data + (first + column) * self.k * size, self.k,
                )

    def apply(self, indptr, slots, values, out, double scale):
        """Set out = scale * X @ M.T for the rows that `indptr` cuts from `slots` and `values`."""
        cdef View y = view(out)
        cdef const int64_t* starts = <int64_t*>address(indptr)
        cdef const int32_t* columns = <int32_t*>address(slots)
        cdef const void* numbers = address(values)
        with nogil:
            self.tiles.combine(
                y.rows, starts, columns, numbers, self.stored.data, self.k, scale, y.data, y.ld
            )


cdef class ListedColumns:
    """The same for a matrix of 0 and +-1, given as `Variates.entries` lists it."""

    cdef object indptr, codes
    cdef readonly Py_ssize_t nbytes

    def __cinit__(self, indptr, codes):
        self.indptr, self.codes = indptr, codes
        self.nbytes = indptr.nbytes + codes.base.nbytes

    def apply(self, indptr, slots, values, out, double scale):
        """As `Columns.apply`."""
        cdef View y = view(out)
        cdef const int64_t* starts = <int64_t*>address(indptr)
        cdef const int32_t* columns = <int32_t*>address(slots)
        cdef const void* numbers = address(values)
        cdef const int64_t* lists = <int64_t*>address(self.indptr)
        cdef const uint32_t* codes = <uint32_t*>address(self.codes)
        with nogil:
            if y.size == 4:
                _spread[float](starts, columns, <float*>numbers, lists, codes, <float>scale, y)
            else:
                _spread[double](starts, columns, <double*>numbers, lists, codes, scale, y)


cdef void _spread(
    const int64_t* indptr, const int32_t* slots, const real* values, const int64_t* lists,
    const uint32_t* codes, real scale, View y,
) noexcept nogil:
    cdef Py_ssize_t i, e, c, end = indptr[y.rows]
    cdef real* out
    cdef real signed_value[2]
    for i in range(y.rows):
        out = <real*>y.data + i * y.ld
        memset(out, 0, y.cols * sizeof(real))
        for e in range(indptr[i], indptr[i + 1]):
            if e + 16 < end:
                prefetch(lists + slots[e + 16])
                prefetch(codes + lists[slots[e + 8]])
            signed_value[0], signed_value[1] = values[e], -values[e]
            for c in range(lists[slots[e]], lists[slots[e] + 1]):
                out[codes[c] >> 1] += signed_value[codes[c] & 1]
        for c in range(y.cols):
            out[c] *= scale
