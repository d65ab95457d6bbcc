"""Integer codes whose distances bound the true ones from below. docs/architecture.md has the proof.

A point is centred, scaled, pulled into a ball of radius RADIUS, perhaps turned onto a few axes,
and rounded to int16. Its record is a row of int32 words: minus half the code's squared norm,
the norm of what follows each stage but the last, then the coordinates in pairs.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int16_t, int32_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport BOX, DEPTH, real_tiles
from fastrp_ext.core.memory cimport View, view

cdef enum:
    _RADIUS = 16000
    LONGEST_CODE = 1 << 14  # the radius, with room for the axes' gain and for rounding

RADIUS = _RADIUS
MAX_COORDINATES = 1 << 18  # rounding more of them could add over 256 to a norm


@cython.final
cdef class Quantizer:
    """Makes records, from the numbers that `fastrp.neighbors._encoding.Encoding` describes."""

    def __init__(self, *, centre, double scale, stops, gain, double drift):
        cdef Py_ssize_t d = len(centre), h = stops[len(stops) - 1]
        self.centre, self.scale, self.gain = centre, scale, gain or 1
        self.n_stages = self.head = self.words = len(stops)
        self.stages_owner = Scratch(self.n_stages * sizeof(Stage))
        self.stages = <Stage*>self.stages_owner.data
        cdef int s
        for s in range(self.n_stages):
            self.stages[s].first, self.stages[s].fresh = self.words, s == 0
            self.words = self.head + (stops[s] + 1) // 2
            self.stages[s].count = self.words - self.stages[s].first
            self.stages[s].tail = (s + 1) % self.n_stages
        self.stride = max(self.words, self.head + BOX // 2)
        self.rounding = 4 * (d + 64) * DBL_EPSILON
        # Each coordinate is off by half a unit, and a turned one by its float32 sum's error too.
        turning = 0 if gain is None else (min(d, DEPTH) + d // DEPTH + 4) * 2.0**-24 * LONGEST_CODE
        self.error = (0.51 + turning) * sqrt(h) + 0.01 + LONGEST_CODE * self.rounding
        self.error += 2 * drift * scale

    def confine(self, X, float[:, ::1] out, double[::1] relative_norms):
        """Write the rows of X, centred, scaled and pulled into the ball, into `out`.

        `relative_norms` gets each row's norm over the radius, before the pull.
        """
        cdef View x = view(X)
        cdef Scratch scratch = Scratch(x.cols * sizeof(double))
        cdef double* centred = <double*>scratch.data
        cdef double squares, factor
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(x.rows):
                squares = real_tiles(8).pack(
                    x.data + i * x.stride, x.type, 0, 1, x.cols, &self.centre[0], centred, 0
                )
                relative_norms[i] = sqrt(squares) * (self.scale / _RADIUS)
                factor = self.scale / max(relative_norms[i], 1.0)
                for j in range(out.shape[1]):
                    out[i, j] = <float>(centred[j] * factor)

    def round(self, const float[:, ::1] coordinates, int32_t[:, ::1] records):
        """Fill `records` from the `coordinates`."""
        cdef Py_ssize_t i, j
        cdef int32_t* record
        cdef int16_t* code
        cdef const float* row
        cdef int s, squares
        with nogil:
            for i in range(len(coordinates)):
                record, row = &records[i, 0], &coordinates[i, 0]
                memset(record + self.words - 1, 0, 4 * (self.stride - self.words + 1))
                code = <int16_t*>(record + self.head)
                for j in range(coordinates.shape[1]):
                    code[j] = <int16_t>(<int>(row[j] + <float>16384.5) - 16384)
                squares = 0
                for s in range(self.n_stages - 1, -1, -1):
                    code = <int16_t*>(record + self.stages[s].first)
                    for j in range(2 * self.stages[s].count):
                        squares += code[j] * code[j]
                    record[s] = <int>sqrt(squares) + 1 if s else -(squares >> 1)

    cdef void thresholds(
        self, double squared_limit, const int32_t* record, double relative_norm, double outermost,
        int32_t* floor, int32_t* box_limit,
    ) noexcept nogil:
        """Turn a query's limit on the squared distance into limits on scores and on boxes.

        `outermost` is the largest relative norm among the references.
        """
        if squared_limit < 0:
            floor[0], box_limit[0] = INT32_MAX, -1
            return
        cdef double squared = squared_limit * (1 + self.rounding) * self.scale * self.scale
        cdef double beyond, tighter
        if relative_norm > 1:  # it lay outside the ball: take off what that alone accounts for
            beyond = relative_norm * (1 - self.rounding) - outermost**2 * (1 + self.rounding)
            tighter = (squared - (relative_norm - 1) * beyond * _RADIUS * _RADIUS) / relative_norm
            if tighter < squared:
                squared = max(tighter, 0.0)
        cdef double length = sqrt(squared) * self.gain + 2 * self.error
        if length < 2 * LONGEST_CODE:
            box_limit[0] = <int32_t>(length * length) + 1
            floor[0] = -record[0] - box_limit[0] // 2 - 2
        else:
            floor[0], box_limit[0] = INT32_MIN, INT32_MAX
