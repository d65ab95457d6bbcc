"""Products with matrices of 0 and +-1 that need no multiplication.

Rows of X are transposed into a panel, so that one vector addition serves many rows.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

from fastrp_ext.isa cimport (
    CHUNK, GROUPS, LINE, TYPE_F32, TYPE_F64, PanelTiles, RealTiles, prefetch, real_tiles,
)
from fastrp_ext.memory cimport Scratch, View, address, view

import numpy as np


cdef class _PanelMatrix:
    """A k-by-d matrix M that is applied `step` columns at a time."""

    cdef const RealTiles* tiles
    cdef Py_ssize_t k, d
    cdef readonly Py_ssize_t nbytes, step
    cdef readonly int height  # rows of X in a panel

    cdef _shape(self, Py_ssize_t k, Py_ssize_t d, dtype, Py_ssize_t step):
        self.tiles = real_tiles(np.dtype(dtype).itemsize)
        self.k, self.d, self.step, self.height = k, d, step, self.tiles.panel.rows
        return (d + step - 1) // step

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        """Add to the sums the terms of the panel, which holds the columns from turn * step."""

    def apply(self, X, out, double scale=1):
        """Set out = scale * X @ M.T, and return the sum of squares of X."""
        cdef View x = view(X), y = view(out)
        if (x.cols, y.rows, y.cols, y.size) != (self.d, x.rows, self.k, self.tiles.size):
            raise ValueError("The kernel's arrays do not match.")
        cdef Scratch scratch = Scratch((2 * self.step + self.k) * LINE)
        cdef char* panel = scratch.data
        cdef char* sums = panel + self.step * LINE
        cdef char* widened = sums + self.k * LINE
        cdef const PanelTiles* t
        cdef Py_ssize_t row = 0, turn
        cdef int rows
        cdef double squares = 0
        with nogil:
            while row < x.rows:
                t = &self.tiles.single if x.rows - row <= 2 else &self.tiles.panel
                rows = min(t.rows, x.rows - row)
                memset(sums, 0, self.k * t.rows * y.size)
                for turn in range((self.d + self.step - 1) // self.step):
                    squares += self._load(&x, row, rows, t.rows, turn * self.step, widened, panel)
                    self._add(t, panel, turn, sums)
                if t.rows == 1:
                    self._store_row(sums, scale, y.data + row * y.stride)
                else:
                    self.tiles.transpose(
                        sums, t.rows, self.k, rows, scale, y.data + row * y.stride, y.ld
                    )
                row += rows
        return squares

    cdef void _store_row(self, const char* sums, double scale, char* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.k):
            if self.tiles.size == 4:
                (<float*>out)[j] = (<const float*>sums)[j] * <float>scale
            else:
                (<double*>out)[j] = (<const double*>sums)[j] * scale

    cdef double _load(
        self, const View* x, Py_ssize_t row, int rows, int lanes, Py_ssize_t column,
        char* widened, char* panel,
    ) noexcept nogil:
        cdef const RealTiles* t = self.tiles
        cdef Py_ssize_t cols = min(self.step, self.d - column), i, at
        cdef const char* source = x.data + row * x.stride + column * x.size
        cdef double squares
        if rows < lanes or cols < self.step:
            memset(panel, 0, self.step * lanes * t.size)
        if lanes == 1:
            return t.pack(source, x.type, 0, 1, cols, NULL, panel, 0)
        if x.type == (TYPE_F32 if t.size == 4 else TYPE_F64):
            squares = t.transpose(source, x.ld, rows, cols, 1, panel, lanes)
        else:
            t.pack(source, x.type, x.stride, rows, cols, NULL, widened, self.step)
            squares = t.transpose(widened, self.step, rows, cols, 1, panel, lanes)
        if self.step < CHUNK and column + 3 * self.step <= self.d:
            for i in range(rows):
                for at from 0 <= at < self.step * x.size by LINE:
                    prefetch(source + i * x.stride + 2 * self.step * x.size + at)
        return squares


cdef class Lookup(_PanelMatrix):
    """Entries +-1 (base 2) or 0 and +-1 (base 3), as indices into tables of signed sums."""

    cdef int base, digits
    cdef Scratch codes

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, dtype, int base):
        self.base = base
        self.digits = 5 if base == 2 else 3
        self.nbytes = self._shape(k, d, dtype, GROUPS * self.digits) * k * GROUPS
        self.codes = Scratch(self.nbytes)

    def put(self, part, Py_ssize_t first=0):
        """Store the float32 `part` as the columns of M from `first`, a multiple of `step`."""
        cdef View source = view(part)
        cdef Py_ssize_t turn, j, cols
        cdef uint8_t* codes = <uint8_t*>self.codes.data + first // self.step * self.k * GROUPS
        cdef const float* entries
        cdef int digit[GROUPS * 5]
        cdef int* v
        cdef int g, c
        with nogil:
            for turn in range((source.cols + self.step - 1) // self.step):
                cols = min(self.step, source.cols - turn * self.step)
                memset(digit, 0, sizeof(digit))
                for j in range(self.k):
                    entries = <float*>source.data + j * source.ld + turn * self.step
                    for c in range(cols):
                        digit[c] = <int>entries[c] + 1
                    for g in range(GROUPS):
                        v = digit + g * self.digits
                        if self.base == 2:
                            codes[g] = 4 * (v[0] + 2 * v[1] + 4 * v[2] + 8 * v[3] + 16 * v[4])
                        else:
                            codes[g] = 8 * (v[0] + 3 * v[1] + 9 * v[2])
                    codes += GROUPS

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        t.lookup(self.base, panel, <uint8_t*>self.codes.data + turn * self.k * GROUPS, self.k, sums)


cdef class Scatter(_PanelMatrix):
    """A few entries +-1 a column, given as `Variates.entries` lists them."""

    cdef Scratch entries, bounds  # each chunk's positive entries, then its negative ones

    def __cinit__(self, Py_ssize_t k, dtype, indptr, codes):
        cdef Py_ssize_t turns = self._shape(k, len(indptr) - 1, dtype, CHUNK)
        self.nbytes = len(codes) * sizeof(uint32_t) + (2 * turns + 1) * sizeof(int64_t)
        self.entries = Scratch(len(codes) * sizeof(uint32_t))
        self.bounds = Scratch((2 * turns + 1) * sizeof(int64_t))
        cdef const int64_t* lists = <int64_t*>address(indptr)
        cdef const uint32_t* listed = <uint32_t*>address(codes)
        cdef uint32_t* entries = <uint32_t*>self.entries.data
        cdef int64_t* bounds = <int64_t*>self.bounds.data
        cdef Py_ssize_t turn, column, stop, e
        cdef int64_t cursor[2]
        with nogil:
            for turn in range(turns):
                stop = min(self.d, (turn + 1) * CHUNK)
                cursor[0], cursor[1] = lists[turn * CHUNK], lists[stop]
                for e in range(cursor[0], lists[stop]):
                    cursor[1] -= listed[e] & 1
                bounds[2 * turn], bounds[2 * turn + 1] = cursor[0], cursor[1]
                for column in range(turn * CHUNK, stop):
                    for e in range(lists[column], lists[column + 1]):
                        entries[cursor[listed[e] & 1]] = (listed[e] >> 1) * CHUNK + column % CHUNK
                        cursor[listed[e] & 1] += 1
            bounds[2 * turns] = lists[self.d]

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        cdef const int64_t* at = <int64_t*>self.bounds.data + 2 * turn
        t.scatter(panel, <uint32_t*>self.entries.data + at[0], at[1] - at[0], at[2] - at[1], sums)


cdef class Hadamard(_PanelMatrix):
    """The rows `picks` of a Hadamard matrix, on the columns from `first`, times `signs`.

    Only each chunk is transformed; the later stages are done for the picked rows alone.
    """

    cdef object arrays
    cdef const char* signs
    cdef const int64_t* picks
    cdef Py_ssize_t first_chunk

    def __cinit__(self, picks, signs, Py_ssize_t first, dtype):
        padded = np.zeros(self._shape(len(picks), len(signs), dtype, CHUNK) * CHUNK, dtype)
        padded[:len(signs)] = signs
        self.arrays = picks, padded
        self.picks, self.signs = <int64_t*>address(picks), <char*>address(padded)
        self.first_chunk = first // CHUNK
        self.nbytes = padded.nbytes + picks.nbytes

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        t.hadamard(
            panel, self.signs + turn * CHUNK * self.tiles.size, self.first_chunk + turn, self.picks,
            self.k, sums,
        )
