"""Turns Philox words into the entries of each kind of matrix.

Everything here is a file format: docs/seeds.md specifies it, and golden values pin it.

A kind is drawn in one of two ways. Most have a method that draws a band of rows, which `_band`
calls. A kind with few entries is `listed`: it has a method that lists one column's entries, which
`entries` calls.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport DRAW_BATCH, TYPE_F32, TYPE_F64, parity, tiles
from fastrp_ext.core.memory cimport ANY, Scratch, View, output_view, real

import numpy as np


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef enum Sampler:
    GAUSSIAN
    SIGN
    THICK  # sparse, with a word for every entry
    THIN  # sparse, with a draw for every gap
    SJLT
    SRHT


cdef enum:
    BLOCK_WORDS = 4  # in a Philox block
    BLOCK_DRAWS = 2  # 64-bit draws in a block
    WORD_BITS = 32
    BLOCK_BITS = BLOCK_WORDS * WORD_BITS
    BAND = WORD_BITS  # rows drawn at a time, so that a band's signs lie in one word
    RUN = 12  # batches of columns drawn before they are written out, a row at a time
    STEP_CYCLES = 50  # to list an entry or to make a swap; several times more at the largest k
    FEW_NONZEROS = 16  # up to here, comparing a row with the earlier ones beats marking it
    VACANT = 0  # in the table of a shuffle, which holds only places from k on

cdef double THINNEST_THICK = 0.125  # the least density that has a word for every entry
cdef double TWO_TO_53 = 2.0**53

ROW_STEP = BLOCK_WORDS  # `fill` starts at a multiple of this row
LIST_ROOM = 1.1  # times the expected count of codes, so that `entries` seldom has to make more room


cdef inline void _gather(
    const int64_t* columns, Py_ssize_t count, int64_t* batch
) noexcept nogil:
    """Make a whole batch of up to `count` columns, padded with column 0."""
    cdef int c
    for c in range(DRAW_BATCH):
        batch[c] = columns[c] if c < count else 0


def words(uint64_t seed, uint32_t purpose, uint32_t block, const int64_t[::1] columns):
    """Return Philox's four words for each of the `columns`, in shape (4, len(columns))."""
    cdef Py_ssize_t start, count = columns.shape[0]
    result = np.empty((BLOCK_WORDS, count), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef int64_t batch[DRAW_BATCH]
    cdef uint32_t drawn[BLOCK_WORDS * DRAW_BATCH]
    cdef int w, c
    with nogil:
        for start from 0 <= start < count by DRAW_BATCH:
            _gather(&columns[start], count - start, batch)
            tiles().words(seed, purpose, block, batch, DRAW_BATCH, drawn)
            for w in range(BLOCK_WORDS):
                for c in range(min(DRAW_BATCH, count - start)):
                    out[w, start + c] = drawn[w * DRAW_BATCH + c]
    return result


@cython.final
cdef class _Streams:
    """The 64-bit draws of a batch of columns, made only as far as some column needs them."""

    cdef Scratch words
    cdef uint64_t seed
    cdef uint32_t purpose
    cdef Py_ssize_t blocks
    cdef int64_t columns[DRAW_BATCH]

    def __cinit__(self, uint64_t seed, uint32_t purpose, Py_ssize_t most):
        self.seed, self.purpose = seed, purpose
        cdef Py_ssize_t most_blocks = most // BLOCK_DRAWS + 1
        self.words = Scratch(most_blocks * BLOCK_WORDS * DRAW_BATCH * sizeof(uint32_t))

    cdef void start(self, const int64_t* columns, Py_ssize_t count) noexcept nogil:
        _gather(columns, count, self.columns)
        self.blocks = 0

    cdef inline const uint32_t* halves(self, Py_ssize_t i) noexcept nogil:
        """The low words of every column's draw i, and after them the high words."""
        cdef uint32_t* words = <uint32_t*>self.words.data
        while self.blocks <= i // BLOCK_DRAWS:
            tiles().words(
                self.seed, self.purpose, self.blocks, self.columns, DRAW_BATCH,
                words + self.blocks * BLOCK_WORDS * DRAW_BATCH,
            )
            self.blocks += 1
        return words + 2 * i * DRAW_BATCH

    cdef inline uint64_t draw(self, int column, Py_ssize_t i) noexcept nogil:
        cdef const uint32_t* words = self.halves(i) + column
        return words[0] | <uint64_t>words[DRAW_BATCH] << 32


cdef inline uint32_t _below(uint32_t low, uint32_t high, uint32_t bound) noexcept nogil:
    """The product of `bound` and the draw that has these two words, over 2**64."""
    return (<uint64_t>high * bound + (<uint64_t>low * bound >> 32)) >> 32


cdef _powers(double base, Py_ssize_t k):
    """Return the powers 0 to k of `base`, each the rounded product of the one before and `base`.

    They stop falling at 2**-53, well before the subnormal numbers, which are many times slower. A
    uniform draw is a multiple of that, so it compares with any smaller power in the same way.
    """
    cdef double[::1] powers = np.empty(k + 1)
    cdef Py_ssize_t i
    powers[0] = 1
    with nogil:
        for i in range(k):
            powers[i + 1] = max(powers[i] * base, 1 / TWO_TO_53)
    return powers


cdef _shuffle(uint64_t seed, uint32_t purpose, Py_ssize_t k, int64_t order):
    """Return the first k items after k steps of a Fisher-Yates shuffle of range(order).

    The later places that a swap has touched are kept in a hash table, at most half full. They are
    uniformly random, so their low bits serve as the hash.
    """
    cdef Py_ssize_t size = 2 << int(min(k, order - k)).bit_length(), i, at
    result = np.arange(k, dtype=np.int64)
    cdef int64_t[::1] items = result, later_places = np.full(size, VACANT, np.int64)
    cdef int32_t[::1] later_items = np.empty(size, np.int32)  # each came from one of the first k
    cdef Interrupts interrupts = Interrupts(None)
    cdef int64_t steps[DRAW_BATCH]
    cdef uint32_t drawn[BLOCK_WORDS * DRAW_BATCH]
    cdef uint64_t draw
    cdef int64_t other, item
    with nogil:
        for i in range(k):
            if i % DRAW_BATCH == 0:
                for at in range(DRAW_BATCH):
                    steps[at] = i + at
                tiles().words(seed, purpose, 1, steps, DRAW_BATCH, drawn)
                interrupts.allow_after(DRAW_BATCH * STEP_CYCLES)
            draw = drawn[i % DRAW_BATCH] | <uint64_t>drawn[DRAW_BATCH + i % DRAW_BATCH] << 32
            other = i + <int64_t>(<uint128>draw * <uint64_t>(order - i) >> 64)
            if other < k:
                items[i], items[other] = items[other], items[i]
                continue
            at = other & (size - 1)
            while later_places[at] != VACANT and later_places[at] != other:
                at = (at + 1) & (size - 1)
            item = other if later_places[at] == VACANT else later_items[at]
            later_places[at], later_items[at] = other, items[i]
            items[i] = item
    return result


def hadamard_order(d, k):
    """Return the order of the Hadamard matrix from which `srht` takes a k-by-d matrix."""
    return 1 << (max(d, k) - 1).bit_length()


@cython.final
cdef class Variates:
    """The unscaled entries of one k-by-d matrix, any part of which can be drawn by itself.

    Its methods number the columns from the matrix's column `first`.
    """

    cdef Sampler sampler
    cdef Py_ssize_t k
    cdef uint64_t seed
    cdef uint32_t purpose
    cdef readonly int64_t first
    cdef readonly bint listed  # whether `entries` applies
    cdef Py_ssize_t most_entries  # listed: in a column; for sjlt, exactly so many
    cdef double mean_entries  # listed: in a column
    cdef uint32_t threshold  # thick: an entry is not zero if half its word is below this
    cdef const double[::1] gap_chances  # thin: the chance of g zeros running, for each g
    cdef const int64_t[::1] picked_rows  # srht: of the Hadamard matrix

    def __cinit__(self, *, kind, d, k, seed, purpose, density, nonzeros, first):
        self.k, self.seed, self.purpose, self.first = k, seed, purpose, first
        if kind == "gaussian":
            self.sampler = GAUSSIAN
        elif kind == "sign":
            self.sampler = SIGN
        elif kind == "sparse" and density >= THINNEST_THICK:
            self.sampler = THICK
            self.threshold = round(density * 2**31)
        elif kind == "sparse":
            self.sampler, self.listed = THIN, True
            self.gap_chances = _powers(1 - density, k)
            self.most_entries, self.mean_entries = k, k * (1 - self.gap_chances[1])
        elif kind == "sjlt":
            self.sampler, self.listed = SJLT, True
            self.most_entries, self.mean_entries = nonzeros, nonzeros
        elif kind == "srht":
            self.sampler = SRHT
            self.picked_rows = _shuffle(seed, purpose, k, hadamard_order(d, k))
        else:
            raise ValueError(f"Variates has no sampler for kind={kind!r}.")

    @property
    def picks(self):
        """The rows of the Hadamard matrix that `srht` keeps."""
        return self.picked_rows.base

    def signs(self, columns):
        """Return the signs that `srht` gives the int64 `columns`, as +1 and -1."""
        drawn = words(self.seed, self.purpose, 0, self._in_matrix(columns))
        return 1 - 2 * (drawn[0] & 1).astype(np.int8)

    cdef const int64_t[::1] _in_matrix(self, const int64_t[::1] columns):
        return np.add(columns, self.first) if self.first else columns

    def fill(self, const int64_t[::1] columns, Py_ssize_t first_row, out, double scale=1):
        """Write scale * variate for the `columns` and the rows from `first_row` into `out`.

        `first_row` is a multiple of ROW_STEP, and `out` is float32 or float64.
        """
        cdef int real_type = TYPE_F32 if out.itemsize == sizeof(float) else TYPE_F64
        cdef View target = output_view(out, real_type, rows=ANY, cols=columns.shape[0])
        if first_row % BLOCK_WORDS or not 0 <= first_row <= self.k - target.rows:
            raise ValueError(f"Cannot draw {target.rows} of {self.k} rows from row {first_row}.")
        if self.listed:
            self._fill_from_lists(columns, first_row, out, scale)
            return
        columns = self._in_matrix(columns)
        with nogil:
            if self.sampler == GAUSSIAN and real_type == TYPE_F32:
                _fill_normals[float](self, &columns[0], first_row, target, <float>scale)
            elif self.sampler == GAUSSIAN:
                _fill_normals[double](self, &columns[0], first_row, target, scale)
            elif real_type == TYPE_F32:
                _fill_from_bands[float](self, &columns[0], first_row, target, <float>scale)
            else:
                _fill_from_bands[double](self, &columns[0], first_row, target, scale)

    cdef _fill_from_lists(self, columns, Py_ssize_t first_row, out, double scale):
        indptr, codes = self.entries(columns)
        places = np.repeat(np.arange(len(columns)), np.diff(indptr))
        rows = (codes >> 1).astype(np.int64) - first_row
        kept = (rows >= 0) & (rows < len(out))
        out[:] = 0
        out[rows[kept], places[kept]] = np.where(codes[kept] & 1, -scale, scale)

    cdef void _band(
        self, const int64_t* batch, Py_ssize_t row, int rows, float* out
    ) noexcept nogil:
        """Set out[i * DRAW_BATCH + c] to the variate in row `row + i` of column `batch[c]`.

        `row` is a multiple of BLOCK_WORDS. The rows lie within one BAND of the matrix, and `out`
        has room for them up to a multiple of BLOCK_WORDS.
        """
        if self.sampler == SIGN:
            self._sign_band(batch, row, rows, out)
        elif self.sampler == THICK:
            self._thick_band(batch, row, rows, out)
        elif self.sampler == SRHT:
            self._hadamard_band(batch, row, rows, out)

    cdef inline void _block(
        self, uint32_t block, const int64_t* batch, uint32_t* drawn
    ) noexcept nogil:
        """Set drawn[w * DRAW_BATCH + c] to word w of one block of column `batch[c]`."""
        tiles().words(self.seed, self.purpose, block, batch, DRAW_BATCH, drawn)

    cdef inline void _sign_band(
        self, const int64_t* batch, Py_ssize_t row, int rows, float* out
    ) noexcept nogil:
        """A bit for each entry."""
        cdef uint32_t drawn[BLOCK_WORDS * DRAW_BATCH]
        cdef uint32_t* word = drawn + row % BLOCK_BITS // WORD_BITS * DRAW_BATCH
        cdef int i, c, bit
        self._block(row // BLOCK_BITS, batch, drawn)
        for i in range(rows):
            bit = row % WORD_BITS + i
            for c in range(DRAW_BATCH):
                out[i * DRAW_BATCH + c] = 1 - <int>(word[c] >> bit << 1 & 2)

    cdef inline void _thick_band(
        self, const int64_t* batch, Py_ssize_t row, int rows, float* out
    ) noexcept nogil:
        """A word for each entry: bit 0 gives the sign, and the rest say whether it is zero."""
        cdef uint32_t drawn[BLOCK_WORDS * DRAW_BATCH]
        cdef int i, c
        for i from 0 <= i < rows by BLOCK_WORDS:
            self._block((row + i) // BLOCK_WORDS, batch, drawn)
            for c in range(BLOCK_WORDS * DRAW_BATCH):
                out[i * DRAW_BATCH + c] = (
                    -<int>(drawn[c] >> 1 < self.threshold) & (1 - <int>(drawn[c] << 1 & 2))
                )

    cdef inline void _hadamard_band(
        self, const int64_t* batch, Py_ssize_t row, int rows, float* out
    ) noexcept nogil:
        """The picked rows of the Hadamard matrix, times a sign for each column."""
        cdef uint32_t drawn[BLOCK_WORDS * DRAW_BATCH]
        cdef const int64_t* picks = &self.picked_rows[row]
        cdef int i, c, bit
        self._block(0, batch, drawn)
        for i in range(rows):
            for c in range(DRAW_BATCH):
                bit = parity(picks[i] & batch[c]) ^ drawn[c]
                out[i * DRAW_BATCH + c] = 1 - 2 * (bit & 1)

    def entries(self, const int64_t[::1] columns, checkpoint=None):
        """Return (indptr, codes) for the `columns`; a code is 2 * row + is_negative."""
        if not self.listed:
            raise ValueError("This kind of matrix does not list its entries.")
        columns = self._in_matrix(columns)
        cdef Py_ssize_t count = columns.shape[0], start = 0, used = 0, room
        cdef Py_ssize_t most_a_batch = DRAW_BATCH * self.most_entries
        cdef _Streams streams = _Streams(self.seed, self.purpose, self.most_entries)
        indptr = np.zeros(count + 1, np.int64)
        codes = np.empty(0, np.uint32)
        cdef uint8_t[::1] taken = np.zeros(self.k, np.uint8)
        cdef int64_t[::1] bounds = indptr
        cdef uint32_t[::1] out
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef bint by_batches = self.sampler == SJLT and self.most_entries <= FEW_NONZEROS
        cdef int c
        while start < count:
            room = used + int(LIST_ROOM * self.mean_entries * (count - start)) + most_a_batch
            codes, earlier = np.empty(room, np.uint32), codes
            codes[:used] = earlier[:used]
            out = codes
            with nogil:
                while start < count and used + most_a_batch <= room:
                    streams.start(&columns[start], count - start)
                    if by_batches:
                        self._choose_for_batch(streams, &out[used])
                        interrupts.allow_after(most_a_batch * STEP_CYCLES)
                    for c in range(min(DRAW_BATCH, count - start)):
                        if by_batches:
                            used += self.most_entries
                        else:
                            used += self._list(streams, c, &taken[0], &out[used])
                            interrupts.allow_after((1 + used - bounds[start + c]) * STEP_CYCLES)
                        bounds[start + c + 1] = used
                    start += DRAW_BATCH
        return indptr, codes[:used]

    cdef inline Py_ssize_t _list(
        self, _Streams streams, int c, uint8_t* taken, uint32_t* out
    ) noexcept nogil:
        """Write the codes of one column, and return their count."""
        if self.sampler == SJLT:
            return self._choose(streams, c, taken, out)
        return self._skip(streams, c, out)

    cdef void _choose_for_batch(self, _Streams streams, uint32_t* out) noexcept nogil:
        """Do `_choose` for all the columns of a batch, in loops that the compiler vectorises."""
        cdef uint32_t rows[FEW_NONZEROS][DRAW_BATCH]
        cdef uint32_t is_taken[DRAW_BATCH]
        cdef const uint32_t* words
        cdef uint32_t top
        cdef int nonzeros = self.most_entries, i, earlier, c
        for i in range(nonzeros):
            words, top = streams.halves(i), self.k - nonzeros + i
            for c in range(DRAW_BATCH):
                rows[i][c] = _below(words[c] >> 1 << 1, words[DRAW_BATCH + c], top + 1)
                is_taken[c] = 0
            for earlier in range(i):
                for c in range(DRAW_BATCH):
                    is_taken[c] |= rows[earlier][c] == rows[i][c]
            for c in range(DRAW_BATCH):
                rows[i][c] = top if is_taken[c] else rows[i][c]
            for c in range(DRAW_BATCH):
                out[c * nonzeros + i] = 2 * rows[i][c] + (words[c] & 1)

    cdef Py_ssize_t _choose(
        self, _Streams streams, int c, uint8_t* taken, uint32_t* out
    ) noexcept nogil:
        """Floyd's sample of `nonzeros` distinct rows."""
        cdef Py_ssize_t nonzeros = self.most_entries, i, top, row
        cdef uint64_t draw
        for i in range(nonzeros):
            draw = streams.draw(c, i)
            top = self.k - nonzeros + i
            row = _below(<uint32_t>draw >> 1 << 1, draw >> 32, top + 1)
            if taken[row]:
                row = top
            taken[row] = 1
            out[i] = 2 * row + (draw & 1)
        for i in range(nonzeros):
            taken[out[i] >> 1] = 0
        return nonzeros

    cdef Py_ssize_t _skip(self, _Streams streams, int c, uint32_t* out) noexcept nogil:
        """Geometric gaps, by bisection in the table of their tail probabilities."""
        cdef const double* chances = &self.gap_chances[0]
        cdef Py_ssize_t found = 0, row = 0, gap, span, half
        cdef uint64_t draw
        cdef double uniform
        while row < self.k:
            draw = streams.draw(c, found)
            uniform = <int64_t>(draw >> 11) / TWO_TO_53
            if uniform < chances[self.k - row]:
                break
            gap, span = 0, self.k
            while span > 1:
                half = span >> 1
                gap += half & -<Py_ssize_t>(uniform < chances[gap + half])
                span -= half
            out[found] = 2 * (row + gap) + (draw & 1)
            found += 1
            row += gap + 1
        return found


cdef void _fill_normals(
    Variates variates, const int64_t* columns, Py_ssize_t first_row, View out, real scale
) noexcept nogil:
    """Whole blocks of float32 are drawn in place, and the rest pass through a buffer."""
    cdef float drawn[BLOCK_WORDS * RUN * DRAW_BATCH]
    cdef int64_t last[DRAW_BATCH]
    cdef Py_ssize_t whole = out.cols - out.cols % DRAW_BATCH, row, start
    cdef int cols, i, c
    cdef uint32_t block
    cdef real* lines
    _gather(columns + whole, out.cols - whole, last)
    for row from 0 <= row < out.rows by BLOCK_WORDS:
        lines, block, start = <real*>out.data + row * out.ld, (first_row + row) // BLOCK_WORDS, 0
        if real is float and row + BLOCK_WORDS <= out.rows:
            tiles().normals(
                variates.seed, variates.purpose, block, columns, whole, scale, <float*>lines, out.ld
            )
            start = whole
        while start < out.cols:
            cols = min(RUN * DRAW_BATCH, whole - start) if start < whole else out.cols - whole
            tiles().normals(
                variates.seed, variates.purpose, block, columns + start if start < whole else last,
                max(cols, <int>DRAW_BATCH), 1, drawn, RUN * DRAW_BATCH,
            )
            for i in range(min(BLOCK_WORDS, out.rows - row)):
                for c in range(cols):
                    lines[i * out.ld + start + c] = drawn[i * RUN * DRAW_BATCH + c] * scale
            start += cols


cdef void _fill_from_bands(
    Variates variates, const int64_t* columns, Py_ssize_t first_row, View out, real scale
) noexcept nogil:
    cdef float bands[RUN][BAND * DRAW_BATCH]
    cdef int64_t batch[DRAW_BATCH]
    cdef Py_ssize_t done = 0, start
    cdef int rows, cols, i, b, c
    cdef real* line
    while done < out.rows:
        rows, start = min(BAND - (first_row + done) % BAND, out.rows - done), 0
        while start < out.cols:
            cols = min(RUN * DRAW_BATCH, out.cols - start)
            for b in range((cols + DRAW_BATCH - 1) // DRAW_BATCH):
                _gather(columns + start + b * DRAW_BATCH, cols - b * DRAW_BATCH, batch)
                variates._band(batch, first_row + done, rows, bands[b])
            for i in range(rows):
                line = <real*>out.data + (done + i) * out.ld + start
                for b in range(cols // DRAW_BATCH):
                    for c in range(DRAW_BATCH):
                        line[b * DRAW_BATCH + c] = bands[b][i * DRAW_BATCH + c] * scale
                for c in range(cols - cols % DRAW_BATCH, cols):
                    line[c] = bands[c // DRAW_BATCH][i * DRAW_BATCH + c % DRAW_BATCH] * scale
            start += cols
        done += rows
