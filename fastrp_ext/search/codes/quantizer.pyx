"""Integer codes whose distances bound the true ones from below, as docs/exact-search.md proves.

A point is centred, scaled, pulled into a ball of radius RADIUS, perhaps rotated onto some axes,
and rounded to int16 or, stage by stage, to int8. Its record is a row of int32 words:

    int16  bias | tails | coordinates
    int8   bias | error | tails | coordinates | int16 head, for the boxes | a query's further words

Each stage but the last has a tail, which bounds the norm of what follows it. A score is the bias,
plus the error times the query's length, plus the inner product of the two codes. Those terms are
under 2**29, 2**29 and 2**28.2 in magnitude, and a floor is at least -2**30, so all fit an int32.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, ceil, floor, sqrt
from libc.stdint cimport INT16_MAX, INT32_MAX, int8_t, int16_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport (
    BIAS_WORD, BOX, DEPTH, ERROR_WORD, RUN_UNDO, RUN_WORDS, STAGE_UNDO, WEIGHT, WEIGHT_TWICE,
    Rounded, tiles,
)
from fastrp_ext.core.memory cimport ANY, View, input_view

import numpy as np

cdef enum:
    _RADIUS = 16000
    LONGEST_BYTES = 17000  # a code that rounding makes longer than this is replaced by zeros
    LEAST_BIAS = -(1 << 29)
    NO_FLOOR = -(1 << 30)

cdef double HALF_UNIT = 0.51  # what rounding to int16 moves a coordinate by, in float32 arithmetic

RADIUS = _RADIUS
MAX_COORDINATES = 1 << 18  # rounding more of them to int16 could add over 256 to a norm
ERROR, LOWEST_BIAS = ERROR_WORD, LEAST_BIAS


@cython.final
cdef class Quantizer:
    """Makes records, from the numbers that the code screen's `Encoding` describes."""

    def __init__(
        self, *, centre, double scale, stops, steps=None, gain=None, double drift=0,
        bint queries_share_steps=False,
    ):
        """If `queries_share_steps`, their records can serve as rows too, but give no thresholds.

        Each step's square must then be a whole number, up to rounding.
        """
        cdef Py_ssize_t d = len(centre), h = stops[len(stops) - 1]
        self.centre, self.scale, self.gain = centre, scale, max(gain or 1, 1)
        self.stops = np.array([0, *stops], np.intp)
        self.steps, self.bytes = steps, steps is not None
        self.queries_share_steps = queries_share_steps
        self.head_column = 0 if gain is None else h
        _lay_out(self)
        self.rounding = 4 * (d + 64) * DBL_EPSILON
        # A turned coordinate is off by its float32 sum's error; any other, by one rounding.
        cdef double terms = 1 if gain is None else min(d, DEPTH) + d // DEPTH + 4
        cdef double turning = terms * 2.0**-24 * LONGEST_CODE
        self.drift = 2 * drift * scale
        cdef double before = 0.01 + LONGEST_CODE * self.rounding + self.drift
        self.error = before + (turning + (0 if self.bytes else HALF_UNIT)) * sqrt(h)
        self.box_error = before + (turning + HALF_UNIT) * sqrt(self.boxed)

    def confine(self, X, const double[::1] factors, float[:, ::1] out, double[::1] relative_norms):
        """Write the rows of X times any `factors`, centred, scaled and in the ball, into `out`.

        `relative_norms` gets each row's norm over the radius, before it was pulled in.
        """
        cdef View x = input_view(X, ANY, len(out), len(self.centre))
        cdef Scratch scratch = Scratch(x.cols * sizeof(double))
        cdef Py_ssize_t i
        with nogil:
            for i in range(x.rows):
                relative_norms[i] = self.confine_row(
                    x.data + i * x.stride, x.type, 1 if factors is None else factors[i],
                    <double*>scratch.data, out.shape[1], &out[i, 0],
                )

    cdef double confine_row(
        self, const char* x, int type, double factor, double* room, Py_ssize_t width, float* out
    ) noexcept nogil:
        """Write one row's first `width` values, and return its relative norm. `room` is scratch."""
        cdef Py_ssize_t d = len(self.centre)
        cdef double squares = tiles().centre_row(x, type, d, factor, &self.centre[0], room)
        cdef double relative_norm = sqrt(squares) * (self.scale / _RADIUS)
        if relative_norm < INFINITY:
            tiles().narrow_row(room, width, self.scale / max(relative_norm, 1.0), out)
        else:  # as when another thread has written a NaN, which must never reach the integers
            memset(out, 0, width * sizeof(float))
        return relative_norm

    def round(
        self, const float[:, ::1] coordinates, int32_t[:, ::1] records, *, bint as_queries,
        const double[::1] penalties=None,
    ):
        """Fill `records` from the `coordinates`.

        A penalty counts as part of its row's squared distance from every query. A row whose penalty
        is negative is never ruled out.
        """
        cdef Py_ssize_t i
        cdef int32_t* record
        cdef double lowered
        with nogil:
            for i in range(len(coordinates)):
                record = &records[i, 0]
                self.round_row(&coordinates[i, 0], record, records.shape[1], as_queries)
                if penalties is not None:
                    lowered = record[BIAS_WORD] - floor(penalties[i] * self.scale * self.scale / 2)
                    record[BIAS_WORD] = (
                        UNSCREENED if penalties[i] < 0 else <int32_t>max(lowered + 1, LEAST_BIAS)
                    )

    cdef void round_row(
        self, const float* coordinates, int32_t* record, Py_ssize_t stride, bint is_query
    ) noexcept nogil:
        """Fill one record of `stride` words."""
        if not self.bytes:
            memset(record + self.words - 1, 0, (stride - self.words + 1) * sizeof(int32_t))
            self._round_pairs(coordinates, record)
        elif not self._round_bytes(coordinates, record, is_query, False):
            self._round_bytes(coordinates, record, is_query, True)

    cdef void _round_pairs(self, const float* coordinates, int32_t* record) noexcept nogil:
        cdef const int16_t* code
        cdef int s, j, squares = 0
        _round_to_int16(coordinates, self.stops[self.n_stages], <int16_t*>(record + self.head))
        for s in range(self.n_stages - 1, -1, -1):
            if self.stages[s].tail:
                record[self.stages[s].tail] = (<int>sqrt(squares) + 1) << 16
            code = <int16_t*>(record + self.stages[s].first)
            for j in range(2 * self.stages[s].count):
                squares += code[j] * code[j]
        record[BIAS_WORD] = -(squares >> 1)

    cdef bint _round_bytes(
        self, const float* coordinates, int32_t* record, bint is_query, bint to_zero
    ) noexcept nogil:
        """Fill a record, with zeros if `to_zero`. Say whether its code is short enough to use."""
        cdef double squares = 0, squared_error = 0, step, divisor, tail
        cdef const float* stage
        cdef int32_t* extra
        cdef Rounded rounded
        cdef int s, count, weight
        for s in range(self.n_stages):  # in order, since each pads into what follows it
            stage, count = coordinates + self.stops[s], self.stops[s + 1] - self.stops[s]
            step = divisor = self.steps[s]
            extra = record + self.stages[s].extra if is_query else NULL
            if is_query:
                divisor = tiles().least_step(stage, count)
                if self.queries_share_steps:
                    weight = <int>(step * step + 0.5)
                else:  # it takes a step of its own, whose product with the rows' is whole
                    weight = <int>min(ceil(divisor * self.steps[s]) + (divisor == 0), INT16_MAX)
                    step = weight / <double>self.steps[s]
                divisor = max(divisor, step)
                extra[WEIGHT], extra[WEIGHT_TWICE] = weight, weight | weight << 16
            rounded = tiles().round_bytes(
                stage, count, INFINITY if to_zero else divisor, step,
                <int8_t*>(record + self.stages[s].first), extra + RUN_UNDO if is_query else NULL,
            )
            if is_query:
                extra[STAGE_UNDO] = rounded.undo
            squares += step * step * rounded.squares
            record[self.stages[s].tail] = <int32_t>min(squares, INT32_MAX)  # replaced below
            squared_error += rounded.squared_error
        # The error was summed in float32, which loses far less than is added here.
        cdef double error = ceil(sqrt(squared_error) * 1.0001 + 0.1)
        for s in range(self.n_stages - 1):
            tail = min(sqrt(squares - record[self.stages[s].tail]) + 1, INT16_MAX)
            record[self.stages[s].tail] = <int32_t>tail << 16 | <int32_t>error
        record[ERROR_WORD] = <int32_t>error  # nothing follows the last stage
        record[BIAS_WORD] = <int32_t>ceil((error * error - squares) / 2) + 1
        memset(record + self.head, 0, BOX * sizeof(int16_t))
        _round_to_int16(coordinates + self.head_column, self.boxed, <int16_t*>(record + self.head))
        return squares <= <double>LONGEST_BYTES * LONGEST_BYTES

    cdef Thresholds thresholds(
        self, double squared_limit, int32_t bias, int32_t error, double relative_norm,
        double outermost,
    ) noexcept nogil:
        """Return the thresholds of a query whose record has this `bias` and, if bytes, `error`.

        `outermost` is the largest relative norm among the references.
        """
        if squared_limit < 0:
            return Thresholds(INT32_MAX, 0, -1)
        cdef double squared = squared_limit * (1 + self.rounding) * self.scale * self.scale
        cdef double beyond, drifted, tighter
        if relative_norm > 1:  # the query lay outside the ball, which accounts for some distance
            beyond = relative_norm * (1 - self.rounding) - outermost**2 * (1 + self.rounding)
            drifted = (sqrt(squared) + self.drift) ** 2  # the identity is about points as placed
            tighter = (drifted - (relative_norm - 1) * beyond * _RADIUS * _RADIUS) / relative_norm
            if tighter < squared:
                squared = max(tighter, 0.0)
        cdef Thresholds found = Thresholds(NO_FLOOR, INT16_MAX, INT32_MAX)
        cdef double distance = sqrt(squared) * self.gain, own_error = error if self.bytes else 0
        cdef double length = distance + 2 * self.box_error
        if length < INT16_MAX:
            found.box_limit = <int32_t>(length * length) + 1
        length = distance + 2 * self.error + own_error
        if length < INT16_MAX:
            found.length = <int32_t>length + 1
            found.floor = <int32_t>((own_error * own_error - length * length) / 2) - bias - 2
        return found


cdef _lay_out(Quantizer quantizer):
    """Decide where each part of a record lies."""
    cdef int n_stages = len(quantizer.stops) - 1, a_word = 4 if quantizer.bytes else 2
    cdef int first_tail = (ERROR_WORD if quantizer.bytes else BIAS_WORD) + 1, s
    cdef int word = first_tail + n_stages - 1
    quantizer.n_stages, quantizer.stages_owner = n_stages, Scratch(n_stages * sizeof(Stage))
    cdef Stage* stages = <Stage*>quantizer.stages_owner.data
    for s in range(n_stages):
        if quantizer.stops[s] % a_word:
            raise ValueError("A stage of the screen must start on a whole word.")
        stages[s].first, stages[s].extra = word, 0
        stages[s].count = (quantizer.stops[s + 1] - quantizer.stops[s] + a_word - 1) // a_word
        stages[s].tail = first_tail + s if s < n_stages - 1 else first_tail - 1
        word += stages[s].count
    quantizer.stages, quantizer.words = stages, word
    quantizer.head = word if quantizer.bytes else stages[0].first
    quantizer.boxed = min(quantizer.stops[n_stages], BOX)
    word = max(word, quantizer.head + BOX // 2)  # the tiles read a query's head whole
    quantizer.row_stride = word if quantizer.bytes else quantizer.words
    for s in range(n_stages if quantizer.bytes else 0):
        stages[s].extra = word
        word += RUN_UNDO + (stages[s].count + RUN_WORDS - 1) // RUN_WORDS
    # `score_records` may read a whole vector, which is at most a run, from the last word of bytes.
    quantizer.stride = max(word, quantizer.words + RUN_WORDS) if quantizer.bytes else word


cdef inline void _round_to_int16(
    const float* coordinates, Py_ssize_t count, int16_t* code
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):  # a cast rounds positive numbers down, and can be vectorised
        code[j] = <int16_t>(<int>(coordinates[j] + <float>(LONGEST_CODE + 0.5)) - LONGEST_CODE)


def least_steps(const float[:, ::1] coordinates, Py_ssize_t start, Py_ssize_t stop):
    """Return for each row the step that it would take as a query, in a stage of these columns."""
    result = np.empty(len(coordinates), np.float32)
    cdef float[::1] steps = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(len(coordinates)):
            steps[i] = tiles().least_step(&coordinates[i, start], stop - start)
    return result
