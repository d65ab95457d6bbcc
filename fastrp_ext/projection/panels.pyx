"""Products with matrices of 0 and +-1 that need no multiplication.

Rows of X are transposed into a panel, so that one vector addition serves many rows.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport (
    CHUNK, DIGITS, LINE, SHEET, SHEET_HEAD, TABLE_SIZE, TABLES, TYPE_F32, TYPE_F64, PanelTiles,
    RealTiles, prefetch, real_tiles, tiles,
)
from fastrp_ext.core.memory cimport ANY, Scratch, View, block_view, input_view, output_view
from fastrp_ext.core.packed cimport PackedMatrix

import numpy as np


cdef extern from "tiles.h":
    enum:  # base 2 has the most of both
        MOST_TABLES "TABLES(2)"
        WIDEST_SPAN "(TABLES(2) * DIGITS(2))"


cdef enum:
    GATHERED = 2048  # columns whose panel stays in the second-level cache
    CODE_STEP = 8  # the `gather` tile finds a line at its code over this
    UNPACKED = LINE // 4  # the rows, and the fewest columns, that `unpack` takes: a float32 line
    UNPACKED_SIZE = 2  # bytes in the widest integer that it takes
    FEW_ROWS = 2  # up to here, rows go one by one and not as a mostly empty panel
    LINE_BITS = 8  # that name a line in a lookup record
    PLACE_SHIFT = 56  # to a record's top byte, which holds the output's place in its sheet
    # Fortran order fills several panels at once, since longer runs come faster from memory.
    MOST_PANELS = 16
    LEAST_PANELS = 4  # even if they then fall out of the cache
    CACHED_PANEL_BYTES = 768 << 10  # of panels and sums that stay in the second-level cache
    MOST_PANEL_BYTES = 8 << 20  # and that a thread may hold, unless one alone takes more
    SCATTERED_LINES = 32  # `Scatter` has no panels, and reaches its sums in long runs too

GATHER_COLUMNS = GATHERED


cdef Py_ssize_t _panels_at_once(Py_ssize_t needed, Py_ssize_t bytes_each) noexcept:
    """Return how many of the `needed` panels to fill together. One pass over all is the best."""
    cdef Py_ssize_t count = needed
    if needed > MOST_PANELS:
        count = min(max(CACHED_PANEL_BYTES // bytes_each, <int>LEAST_PANELS), <int>MOST_PANELS)
    return max(1, min(count, MOST_PANEL_BYTES // bytes_each))


cdef class _PanelMatrix(PackedMatrix):
    """A k-by-d matrix M that is applied in turns of `step` columns.

    The first turn begins with `lead` columns of zeros.
    """

    cdef Py_ssize_t step, turns, lead

    cdef _set_shape(self, Py_ssize_t k, Py_ssize_t d, dtype, Py_ssize_t step):
        self.tiles = real_tiles(np.dtype(dtype).itemsize)
        self.k, self.d, self.step, self.height = k, d, step, self.tiles.panel.rows
        self.turns = (self.lead + d + step - 1) // step

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        """Add to the sums the terms of the panel, which holds the columns of one turn."""

    cdef Py_ssize_t workspace(self, Py_ssize_t rows) noexcept nogil:
        return self._sums_start(rows) + (
            self.k * self.tiles.size if rows <= FEW_ROWS else (self.k + CHUNK) * LINE
        )

    cdef inline Py_ssize_t _sums_start(self, Py_ssize_t rows) noexcept nogil:
        """Return the bytes of a panel and the zero line after it, in whole lines."""
        cdef Py_ssize_t size = self.step * (self.tiles.size if rows <= FEW_ROWS else <int>LINE)
        return (size + LINE - 1) // LINE * LINE + LINE

    cdef double multiply(
        self, const View* x, const View* y, double scale, char* workspace
    ) noexcept nogil:
        cdef char* panel = workspace
        cdef char* sums = panel + self._sums_start(x.rows)
        cdef char* widened = NULL if x.rows <= FEW_ROWS else sums + self.k * LINE
        cdef const PanelTiles* t
        cdef Py_ssize_t row = 0, turn
        cdef int rows
        cdef double squares = 0
        while row < x.rows:
            t = &self.tiles.single if x.rows - row <= FEW_ROWS else &self.tiles.panel
            rows = min(t.rows, x.rows - row)
            memset(sums, 0, self.k * t.rows * y.size)
            for turn in range(self.turns):
                squares += self._load(x, row, rows, t.rows, turn, widened, panel)
                self._add(t, panel, turn, sums)
            if t.rows == 1:
                self._store_row(sums, scale, y.data + row * y.stride)
            else:
                self.tiles.transpose(
                    sums, t.rows, self.k, rows, scale, y.data + row * y.stride, y.ld
                )
            row += rows
        return squares

    def apply_transposed(self, A, out, double scale=1):
        """Do `apply` for X = A.T, in whose rows the lines of the panels lie ready."""
        cdef const RealTiles* t = self.tiles
        cdef View a = input_view(A, ANY, rows=self.d, cols=ANY)
        cdef View y = output_view(out, t.type, rows=a.cols, cols=self.k)
        # An odd number of lines apart, so that the panels do not compete for places in the cache.
        cdef Py_ssize_t apart = ((self.step + 1 + self.k) | 1) * LINE, lanes = self.height
        cdef Py_ssize_t height = lanes * _panels_at_once((a.cols + lanes - 1) // lanes, apart)
        cdef Scratch scratch = Scratch(height // lanes * apart)
        cdef char* panels = scratch.data
        cdef char* sums = panels + (self.step + 1) * LINE
        cdef Py_ssize_t row, rows, count, turn, skipped, column, cols, end, p
        cdef double squares = 0
        with nogil:
            for row from 0 <= row < a.cols by height:
                rows = min(height, a.cols - row)
                count = (rows + lanes - 1) // lanes
                for p in range(count):
                    memset(sums + p * apart, 0, self.k * LINE)
                for turn in range(self.turns):
                    skipped = 0 if turn else self.lead
                    column = turn * self.step + skipped - self.lead
                    cols = min(self.step - skipped, self.d - column)
                    end = skipped + cols
                    squares += t.pack_lines(
                        a.data + column * a.stride + row * a.size, a.type, a.stride,
                        cols, rows, panels + skipped * LINE, lanes, apart // t.size,
                    )
                    for p in range(count):
                        memset(panels + p * apart, 0, skipped * LINE)
                        memset(panels + p * apart + end * LINE, 0, (self.step - end) * LINE)
                        self._add(&t.panel, panels + p * apart, turn, sums + p * apart)
                for p in range(count):
                    t.transpose(
                        sums + p * apart, lanes, self.k, min(lanes, rows - p * lanes), scale,
                        y.data + (row + p * lanes) * y.stride, y.ld,
                    )
        return squares

    cdef void _store_row(self, const char* sums, double scale, char* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.k):
            if self.tiles.type == TYPE_F32:
                (<float*>out)[j] = (<const float*>sums)[j] * <float>scale
            else:
                (<double*>out)[j] = (<const double*>sums)[j] * scale

    cdef double _load(
        self, const View* x, Py_ssize_t row, int rows, int lanes, Py_ssize_t turn,
        char* widened, char* panel,
    ) noexcept nogil:
        """Fill a panel of `lanes` rows for one turn, and return its sum of squares."""
        cdef const RealTiles* t = self.tiles
        cdef Py_ssize_t skipped = 0 if turn else self.lead
        cdef Py_ssize_t column = turn * self.step + skipped - self.lead
        cdef Py_ssize_t cols = min(self.step - skipped, self.d - column), i, at
        cdef const char* source = x.data + row * x.stride + column * x.size
        cdef bint is_narrow = x.type > TYPE_F64 and x.size <= UNPACKED_SIZE
        cdef double squares = 0
        if rows < lanes or cols < self.step:
            memset(panel, 0, self.step * lanes * t.size)
        panel += skipped * lanes * t.size
        if lanes == 1:
            return t.pack(source, x.type, 0, 1, cols, NULL, panel, 0)
        if x.type == t.type:
            squares = t.transpose(source, x.ld, rows, cols, 1, panel, lanes)
        elif is_narrow and rows == UNPACKED and cols >= UNPACKED:
            tiles().unpack(source, x.type, x.stride, cols, <float*>panel)
        else:
            for at from 0 <= at < cols by CHUNK:
                i = min(CHUNK, cols - at)
                t.pack(source + at * x.size, x.type, x.stride, rows, i, NULL, widened, i)
                squares += t.transpose(widened, i, rows, i, 1, panel + at * LINE, lanes)
        if self.step < CHUNK and column + 2 * self.step <= self.d:
            for i in range(rows):
                for at from 0 <= at < self.step * x.size by LINE:
                    prefetch(source + i * x.stride + self.step * x.size + at)
        return squares


cdef class Lookup(_PanelMatrix):
    """Entries +-1 (base 2) or 0 and +-1 (base 3), as indices into tables of signed sums."""

    cdef int base
    cdef readonly int span  # columns in a pass; a turn has two
    cdef Py_ssize_t words  # in a pass
    cdef Scratch records

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, dtype, int base):
        self.base, self.span = base, TABLES(base) * DIGITS(base)
        self._set_shape(k, d, dtype, step=2 * self.span)
        self.words = k + (k + SHEET - 1) // SHEET * SHEET_HEAD
        self.records = Scratch((d + self.span - 1) // self.span * self.words * sizeof(uint64_t))

    def put(self, part, Py_ssize_t first=0):
        """Store the float32 `part` as the columns of M from `first`, a multiple of `span`.

        Returns self.
        """
        cdef View source = block_view(part, TYPE_F32, self.k, self.d, first)
        cdef uint64_t* out = <uint64_t*>self.records.data + first // self.span * self.words
        cdef const float* entries
        cdef Py_ssize_t column, row
        cdef int rows, cols
        with nogil:
            for column from 0 <= column < source.cols by self.span:
                cols = min(self.span, source.cols - column)
                for row from 0 <= row < self.k by SHEET:
                    entries = <float*>source.data + row * source.ld + column
                    rows = min(SHEET, self.k - row)
                    if self.base == 2:  # a constant base lets the compiler unroll the digits
                        _write_sheet(2, entries, source.ld, rows, cols, out)
                    else:
                        _write_sheet(3, entries, source.ld, rows, cols, out)
                    out += SHEET_HEAD + rows
        return self

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        cdef const uint64_t* records = <uint64_t*>self.records.data + 2 * turn * self.words
        t.lookup(self.base, panel, records, self.k, sums)
        if turn * self.step + self.span < self.d:
            panel = <char*>panel + self.span * t.rows * self.tiles.size
            t.lookup(self.base, panel, records + self.words, self.k, sums)


cdef inline void _write_sheet(
    int base, const float* entries, Py_ssize_t ld, int rows, int cols, uint64_t* out
) noexcept nogil:
    """Write the head and the sorted records of one sheet, as tiles.h describes them."""
    cdef uint64_t records[SHEET]
    cdef int added[SHEET]
    cdef int starts[MOST_TABLES + 1]
    cdef int digits[WIDEST_SPAN]
    cdef uint16_t* runs = <uint16_t*>out
    cdef uint64_t plus, minus, line, positive
    cdef int j, g, c, value, count
    memset(runs, 0, SHEET_HEAD * sizeof(uint64_t))
    for c in range(WIDEST_SPAN):
        digits[c] = 1  # past the last column the panel holds zeros, so any digit will do
    for j in range(rows):
        for c in range(cols):
            digits[c] = <int>entries[j * ld + c]
        plus = minus = count = 0
        for g in range(TABLES(base)):
            value = 0
            for c in range(DIGITS(base) - 1, -1, -1):
                value = value * base + digits[g * DIGITS(base) + c]
            line = g * TABLE_SIZE(base) + (abs(value) >> (base == 2))
            positive = value >= 0  # a coin toss, so no branch
            plus = (plus << LINE_BITS * positive) | (line & -positive)
            minus = (minus << LINE_BITS * (1 - positive)) | (line & (positive - 1))
            count += positive
        records[j] = plus | (minus << LINE_BITS * count) | (<uint64_t>j << PLACE_SHIFT)
        added[j] = count
        runs[count] += 1
    starts[0] = SHEET_HEAD
    for c in range(MOST_TABLES):
        starts[c + 1] = starts[c] + runs[c]
    for j in range(rows):
        out[starts[added[j]]] = records[j]
        starts[added[j]] += 1


cdef class Gather(_PanelMatrix):
    """A few entries +-1 a column, given as `Variates.entries` lists them.

    Each turn has a run of columns for each row and sign. A zero line evens out its length.
    """

    cdef const uint32_t[::1] bounds  # of the runs
    cdef const uint16_t[::1] lines  # of the panel, times CODE_STEP

    def __cinit__(self, Py_ssize_t k, dtype, indptr, codes):
        cdef Py_ssize_t d = len(indptr) - 1, e
        self._set_shape(k, d, dtype, step=min(d, GATHERED))
        columns = np.repeat(np.arange(d, dtype=np.uint32), np.diff(indptr))
        runs = codes + 2 * k * (columns // self.step).astype(np.int64)
        counts = np.bincount(runs, minlength=2 * k * self.turns)
        bounds = np.concatenate([[0], np.cumsum(counts + counts % 2)]).astype(np.uint32)
        zero_line = CODE_STEP * self.step
        cdef uint16_t[::1] lines = np.full(bounds[len(counts)], zero_line, np.uint16)
        cdef uint32_t[::1] cursors = bounds.copy()
        cdef const uint32_t[::1] column_of = columns
        cdef const int64_t[::1] run_of = runs
        with nogil:
            for e in range(run_of.shape[0]):
                lines[cursors[run_of[e]]] = CODE_STEP * (column_of[e] % GATHERED)
                cursors[run_of[e]] += 1
        self.bounds, self.lines = bounds, lines

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        memset(<char*>panel + self.step * t.rows * self.tiles.size, 0, LINE)
        t.gather(panel, &self.lines[0], &self.bounds[2 * turn * self.k], self.k, sums)


cdef class Scatter(_PanelMatrix):
    """The same, entry by entry, for matrices so thin that most runs would be empty."""

    cdef const int64_t[::1] bounds  # of each turn's entries
    cdef const uint8_t[::1] columns  # of each entry, within its turn
    cdef const uint32_t[::1] codes

    def __cinit__(self, Py_ssize_t k, dtype, indptr, codes):
        cdef Py_ssize_t d = len(indptr) - 1, j
        self._set_shape(k, d, dtype, step=min(d, CHUNK))
        self.bounds = np.append(indptr[:d:CHUNK], len(codes))
        self.codes = codes.copy()  # without the room that they left unused
        cdef const int64_t[::1] starts = indptr
        cdef uint8_t[::1] columns = np.empty(len(codes) + 1, np.uint8)
        with nogil:
            for j in range(d):
                columns[starts[j]] = j % CHUNK  # if the column is empty, the next overwrites this
                if starts[j + 1] > starts[j] + 1:
                    memset(&columns[starts[j]], j % CHUNK, starts[j + 1] - starts[j])
        self.columns = columns

    def apply_transposed(self, A, out, double scale=1):
        """Do `apply` for X = A.T. Each row of A is added where it lies, and needs no panel."""
        cdef const RealTiles* t = self.tiles
        cdef View a = input_view(A, ANY, rows=self.d, cols=ANY)
        cdef View y = output_view(out, t.type, rows=a.cols, cols=self.k)
        cdef Py_ssize_t lines = min((a.cols + self.height - 1) // self.height, <int>SCATTERED_LINES)
        lines = max(1, min(lines, MOST_PANEL_BYTES // (self.k * LINE)))
        cdef Py_ssize_t height = lines * self.height, row, rows, turn
        cdef Scratch sums = Scratch(self.k * lines * LINE), widened = Scratch(CHUNK * lines * LINE)
        cdef double squares = 0
        with nogil:
            for row from 0 <= row < a.cols by height:
                rows = min(height, a.cols - row)
                memset(sums.data, 0, self.k * lines * LINE)
                for turn in range(self.turns):
                    squares += self._add_rows(&a, row, rows, turn, widened.data, sums.data, height)
                t.transpose(sums.data, height, self.k, rows, scale, y.data + row * y.stride, y.ld)
        return squares

    cdef double _add_rows(
        self, const View* a, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t turn, char* widened,
        char* sums, Py_ssize_t ld,
    ) noexcept nogil:
        """Add one turn's terms for some rows of X = A.T, and return their sum of squares."""
        cdef const RealTiles* t = self.tiles
        cdef Py_ssize_t cols = min(self.step, self.d - turn * self.step), lds = a.ld
        cdef const char* source = a.data + turn * self.step * a.stride + row * a.size
        cdef int64_t first = self.bounds[turn]
        if a.type != t.type:
            t.pack_lines(source, a.type, a.stride, cols, rows, widened, ld, self.height)
            source, lds = widened, ld
        return t.scatter_rows(
            source, lds, cols, rows, &self.columns[first], &self.codes[first],
            self.bounds[turn + 1] - first, sums, ld,
        )

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        cdef int64_t first = self.bounds[turn]
        t.scatter(
            panel, &self.columns[first], &self.codes[first], self.bounds[turn + 1] - first, sums
        )


cdef class Hadamard(_PanelMatrix):
    """The rows `picks` of a Hadamard matrix, on the columns from `first`, times `signs`.

    Only each chunk is transformed; the later stages are done for the picked rows alone.
    """

    cdef const int64_t[::1] picks
    cdef const uint8_t[:, ::1] sign_bytes  # each chunk's signs in the working type
    cdef Py_ssize_t first_chunk

    def __cinit__(self, picks, signs, Py_ssize_t first, dtype):
        self.first_chunk, self.lead = divmod(first, <int>CHUNK)
        self._set_shape(len(picks), len(signs), dtype, step=CHUNK)
        padded = np.zeros(self.turns * CHUNK, dtype)
        padded[self.lead:self.lead + len(signs)] = signs
        self.picks, self.sign_bytes = picks, padded.reshape(self.turns, CHUNK).view(np.uint8)

    cdef void _add(
        self, const PanelTiles* t, void* panel, Py_ssize_t turn, void* sums
    ) noexcept nogil:
        t.hadamard(
            panel, &self.sign_bytes[turn, 0], self.first_chunk + turn, &self.picks[0], self.k, sums
        )
