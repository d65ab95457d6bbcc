"""Turns Philox words into the entries of each kind of matrix.

Everything here is a file format: docs/seeds.md specifies it, and golden values pin it.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from fastrp_ext.core.isa cimport DRAW_BATCH, parity, tiles
from fastrp_ext.core.memory cimport Scratch, View, address, real, view

import numpy as np

cdef enum:
    GAUSSIAN
    SIGN
    THICK  # sparse, with a word for every entry
    THIN  # sparse, with a draw for every gap
    SJLT
    SRHT
    BAND = 32  # rows drawn at a time, where any rows can be drawn by themselves
    RUN = 12  # batches of columns drawn before they are written out, a row at a time

cdef double THINNEST_THICK = 0.125


cdef inline void _gather(
    const int64_t* columns, Py_ssize_t count, int64_t* batch
) noexcept nogil:
    cdef int c
    for c in range(DRAW_BATCH):
        batch[c] = columns[c] if c < count else 0


def words(uint64_t seed, uint32_t purpose, uint32_t block, columns):
    """Return Philox's four words for each of the int64 `columns`, in shape (4, len(columns))."""
    cdef Py_ssize_t start, count = len(columns)
    result = np.empty((4, count), np.uint32)
    cdef const int64_t* chosen = <int64_t*>address(columns)
    cdef uint32_t* out = <uint32_t*>address(result)
    cdef int64_t batch[DRAW_BATCH]
    cdef uint32_t drawn[4 * DRAW_BATCH]
    cdef int w, c
    with nogil:
        for start from 0 <= start < count by DRAW_BATCH:
            _gather(chosen + start, count - start, batch)
            tiles().words(seed, purpose, block, batch, DRAW_BATCH, drawn)
            for w in range(4):
                for c in range(min(DRAW_BATCH, count - start)):
                    out[w * count + start + c] = drawn[w * DRAW_BATCH + c]
    return result


cdef class _Streams:
    """The 64-bit draws of a batch of columns, made only as far as some column needs them."""

    cdef Scratch words
    cdef uint64_t seed
    cdef uint32_t purpose
    cdef Py_ssize_t blocks
    cdef int64_t columns[DRAW_BATCH]

    def __cinit__(self, uint64_t seed, uint32_t purpose, Py_ssize_t most):
        self.seed, self.purpose = seed, purpose
        self.words = Scratch((most // 2 + 1) * 4 * DRAW_BATCH * sizeof(uint32_t))

    cdef void start(self, const int64_t* columns, Py_ssize_t count) noexcept nogil:
        _gather(columns, count, self.columns)
        self.blocks = 0

    cdef inline uint64_t draw(self, int column, Py_ssize_t i) noexcept nogil:
        cdef uint32_t* words = <uint32_t*>self.words.data
        while self.blocks <= i // 2:
            tiles().words(
                self.seed, self.purpose, self.blocks, self.columns, DRAW_BATCH,
                words + self.blocks * 4 * DRAW_BATCH,
            )
            self.blocks += 1
        words += 2 * i * DRAW_BATCH + column
        return words[0] | <uint64_t>words[DRAW_BATCH] << 32


cdef inline uint64_t _below(uint64_t draw, uint64_t bound) noexcept nogil:
    """The top 64 bits of draw * bound, for a bound up to 2**32."""
    return ((draw >> 32) * bound + ((<uint64_t><uint32_t>draw * bound) >> 32)) >> 32


cdef class Variates:
    """The unscaled entries of one k-by-d matrix, any part of which can be drawn by itself."""

    cdef int kind
    cdef Py_ssize_t k, nonzeros
    cdef uint64_t seed
    cdef uint32_t purpose, threshold
    cdef object _stay  # thin: the chance of g zeros running, for each g
    cdef const double* stay
    cdef readonly object picks  # srht: the rows of the Hadamard matrix
    cdef const int64_t* _picks
    cdef readonly bint listed  # whether `entries` applies

    def __cinit__(self, kind, d, k, seed, purpose, density, nonzeros):
        self.k, self.seed, self.purpose = k, seed, purpose
        if kind == "sparse" and density >= THINNEST_THICK:
            self.kind = THICK
            self.threshold = round(density * 2**31)
        elif kind == "sparse":
            self.kind = THIN
            self._stay = np.concatenate([[1.0], np.cumprod(np.full(k, 1 - density))])
            self.stay = <double*>address(self._stay)
        elif kind == "sjlt":
            self.kind = SJLT
            self.nonzeros = nonzeros
        elif kind == "srht":
            self.kind = SRHT
            self.picks = self._shuffle(1 << (max(d, k) - 1).bit_length())
            self._picks = <int64_t*>address(self.picks)
        else:
            self.kind = GAUSSIAN if kind == "gaussian" else SIGN
        self.listed = self.kind == THIN or self.kind == SJLT

    def _shuffle(self, order):
        """The first k steps of a Fisher-Yates shuffle of range(order)."""
        low, high = words(self.seed, self.purpose, 1, np.arange(self.k))[:2].astype(np.uint64)
        moved, picks = {}, []
        for i, draw in enumerate((low | high << 32).tolist()):
            j = i + (draw * (order - i) >> 64)
            picks.append(moved.get(j, j))
            moved[j] = moved.get(i, i)
        return np.array(picks, np.int64)

    def signs(self, columns):
        """Return the signs that `srht` gives the int64 `columns`, as +1 and -1."""
        return 1 - 2 * (words(self.seed, self.purpose, 0, columns)[0] & 1).astype(np.int8)

    def fill(self, columns, Py_ssize_t first_row, out, double scale=1):
        """Write scale * variate for the int64 `columns` and the rows from `first_row` into `out`.

        `first_row` is a multiple of 4.
        """
        cdef View target = view(out)
        cdef const int64_t* chosen = <int64_t*>address(columns)
        if self.listed:
            indptr, codes = self.entries(columns)
            places = np.repeat(np.arange(len(columns)), np.diff(indptr))
            rows = (codes >> 1).astype(np.int64) - first_row
            kept = (rows >= 0) & (rows < target.rows)
            out[:] = 0
            out[rows[kept], places[kept]] = np.where(codes[kept] & 1, -scale, scale)
            return
        with nogil:
            if self.kind == GAUSSIAN and target.size == 4:
                _fill_normals[float](self, chosen, first_row, target, <float>scale)
            elif self.kind == GAUSSIAN:
                _fill_normals[double](self, chosen, first_row, target, scale)
            elif target.size == 4:
                _fill[float](self, chosen, first_row, target, <float>scale)
            else:
                _fill[double](self, chosen, first_row, target, scale)

    cdef void _band(
        self, const int64_t* batch, Py_ssize_t row, int rows, float* out
    ) noexcept nogil:
        """Draw up to BAND rows of a batch of columns, within one band of the matrix."""
        cdef uint32_t drawn[4 * DRAW_BATCH]
        cdef uint32_t* word
        cdef int i, c, bit
        if self.kind == SIGN:
            tiles().words(self.seed, self.purpose, row // 128, batch, DRAW_BATCH, drawn)
            word = drawn + row % 128 // 32 * DRAW_BATCH
            for i in range(rows):
                bit = row % 32 + i
                for c in range(DRAW_BATCH):
                    out[i * DRAW_BATCH + c] = 1 - <int>(word[c] >> bit << 1 & 2)
        elif self.kind == THICK:
            for i in range(0, rows, 4):
                tiles().words(self.seed, self.purpose, (row + i) // 4, batch, DRAW_BATCH, drawn)
                for c in range(4 * DRAW_BATCH):
                    out[i * DRAW_BATCH + c] = (
                        -<int>(drawn[c] >> 1 < self.threshold) & (1 - <int>(drawn[c] << 1 & 2))
                    )
        else:
            tiles().words(self.seed, self.purpose, 0, batch, DRAW_BATCH, drawn)
            for i in range(rows):
                for c in range(DRAW_BATCH):
                    bit = parity(self._picks[row + i] & batch[c]) ^ drawn[c]
                    out[i * DRAW_BATCH + c] = 1 - 2 * (bit & 1)

    def entries(self, columns):
        """Return (indptr, codes) for the int64 `columns`; a code is 2 * row + is_negative."""
        cdef Py_ssize_t count = len(columns), start = 0, used = 0, room
        cdef Py_ssize_t most = self.nonzeros if self.kind == SJLT else self.k
        cdef double usual = self.nonzeros if self.kind == SJLT else self.k * (1 - self.stay[1])
        cdef _Streams streams = _Streams(self.seed, self.purpose, most)
        cdef const int64_t* chosen = <int64_t*>address(columns)
        taken_array = np.zeros(self.k, np.uint8)
        indptr = np.zeros(count + 1, np.int64)
        codes = np.empty(0, np.uint32)
        cdef uint8_t* taken = <uint8_t*>address(taken_array)
        cdef int64_t* ends = <int64_t*>address(indptr) + 1
        cdef uint32_t* out
        cdef int c
        while start < count:
            room = used + <Py_ssize_t>(1.1 * usual * (count - start)) + DRAW_BATCH * most
            codes, earlier = np.empty(room, np.uint32), codes
            codes[:used] = earlier[:used]
            out = <uint32_t*>address(codes)
            with nogil:
                while start < count and used + DRAW_BATCH * most <= room:
                    streams.start(chosen + start, count - start)
                    for c in range(min(DRAW_BATCH, count - start)):
                        if self.kind == SJLT:
                            used += self._choose(streams, c, taken, out + used)
                        else:
                            used += self._skip(streams, c, out + used)
                        ends[start + c] = used
                    start += DRAW_BATCH
        return indptr, codes[:used]

    cdef Py_ssize_t _choose(
        self, _Streams streams, int c, uint8_t* taken, uint32_t* out
    ) noexcept nogil:
        """Floyd's sample of `nonzeros` distinct rows."""
        cdef Py_ssize_t i, top, row
        cdef uint64_t draw
        for i in range(self.nonzeros):
            draw = streams.draw(c, i)
            top = self.k - self.nonzeros + i
            row = _below(draw >> 1 << 1, top + 1)
            if taken[row]:
                row = top
            taken[row] = 1
            out[i] = 2 * row + (draw & 1)
        for i in range(self.nonzeros):
            taken[out[i] >> 1] = 0
        return self.nonzeros

    cdef Py_ssize_t _skip(self, _Streams streams, int c, uint32_t* out) noexcept nogil:
        """Geometric gaps, by bisection in the table of their tail probabilities."""
        cdef Py_ssize_t found = 0, row = 0, gap, span, half
        cdef uint64_t draw
        cdef double uniform
        while row < self.k:
            draw = streams.draw(c, found)
            uniform = <int64_t>(draw >> 11) / 9007199254740992.0
            if uniform < self.stay[self.k - row]:
                break
            gap, span = 0, self.k
            while span > 1:
                half = span >> 1
                gap += half & -<Py_ssize_t>(uniform < self.stay[gap + half])
                span -= half
            out[found] = 2 * (row + gap) + (draw & 1)
            found += 1
            row += gap + 1
        return found


cdef void _fill_normals(
    Variates variates, const int64_t* columns, Py_ssize_t first_row, View out, real scale
) noexcept nogil:
    """Whole blocks of float32 are drawn in place, and the rest pass through a buffer."""
    cdef float drawn[4 * RUN * DRAW_BATCH]
    cdef int64_t last[DRAW_BATCH]
    cdef Py_ssize_t whole = out.cols - out.cols % DRAW_BATCH, row, start
    cdef int cols, i, c
    cdef uint32_t block
    cdef real* lines
    _gather(columns + whole, out.cols - whole, last)
    for row from 0 <= row < out.rows by 4:
        lines, block, start = <real*>out.data + row * out.ld, (first_row + row) // 4, 0
        if real is float and row + 4 <= out.rows:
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
            for i in range(min(4, out.rows - row)):
                for c in range(cols):
                    lines[i * out.ld + start + c] = drawn[i * RUN * DRAW_BATCH + c] * scale
            start += cols


cdef void _fill(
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
