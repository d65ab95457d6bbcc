"""Integer codes whose distances bound the true ones from below. docs/architecture.md has the proof.

A point is centred, scaled, pulled into a ball of radius RADIUS, perhaps turned onto a few axes,
and rounded to int16. Its record is a row of int32 words: minus half the code's squared norm,
the norm of what follows each stage but the last, then the coordinates in pairs.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int16_t, int32_t, int64_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport BOX, DEPTH, real_tiles
from fastrp_ext.core.memory cimport Scratch, View, address, view

import numpy as np

cdef enum:
    _RADIUS = 16000  # with rounding, norms stay under 2**14

RADIUS = _RADIUS
MAX_COORDINATES = 1 << 18  # rounding more of them could add over 256 to a norm


@cython.final
cdef class Coder:
    """Makes records with `stops[-1]` coordinates, screened in stages that end at `stops`.

    `gain` bounds the spectral norm of the axes; it is None if points are not turned.
    `drift` bounds how far rounding has already moved the points that it is given.
    """

    def __cinit__(self, centre, double scale, stops, gain=None, double drift=0):
        cdef Py_ssize_t d = len(centre), h = stops[len(stops) - 1]
        self.n_stages = self.head = len(stops)
        pairs = [0] + [(stop + 1) // 2 for stop in stops]
        stages = np.array(
            [
                (self.head + pairs[s], pairs[s + 1] - pairs[s], (s + 1) % self.n_stages, s == 0)
                for s in range(self.n_stages)
            ],
            np.intc,
        )
        self._arrays = centre, stages
        self.centre, self.stages = <double*>address(centre), <Stage*>address(stages)
        self.words = self.head + (h + 1) // 2
        self.stride = max(self.words, self.head + BOX // 2)
        self.scale, self.gain = scale, gain or 1
        self.rounding = 4 * (d + 64) * DBL_EPSILON
        # Each coordinate is off by half a unit, and a turned one by its float32 sum's error too.
        turning = 0 if gain is None else (min(d, DEPTH) + d // DEPTH + 4) * 2.0**-24 * 16384
        self.error = (0.51 + turning) * sqrt(h) + 0.01 + 16384 * self.rounding
        self.error += 2 * drift * scale

    def confine(self, X, out, stretches):
        """Write the rows of X, centred, scaled and pulled into the ball, into the float32 `out`.

        `stretches` gets each row's norm over the radius, before the pull.
        """
        cdef View x = view(X), y = view(out)
        cdef double* stretch = <double*>address(stretches)
        cdef Scratch scratch = Scratch(x.cols * sizeof(double))
        cdef double* centred = <double*>scratch.data
        cdef double squares, factor
        cdef float* row
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(x.rows):
                squares = real_tiles(8).pack(
                    x.data + i * x.stride, x.type, 0, 1, x.cols, self.centre, centred, 0
                )
                stretch[i] = sqrt(squares) * (self.scale / _RADIUS)
                factor = self.scale / max(stretch[i], 1.0)
                row = <float*>y.data + i * y.ld
                for j in range(y.cols):
                    row[j] = <float>(centred[j] * factor)

    def round(self, coordinates, records):
        """Fill `records` from the float32 `coordinates`."""
        cdef View u = view(coordinates), out = view(records)
        cdef Py_ssize_t i, j
        cdef int32_t* record
        cdef int16_t* code
        cdef const float* row
        cdef int s, squares
        with nogil:
            for i in range(u.rows):
                record, row = <int32_t*>out.data + i * out.ld, <float*>u.data + i * u.ld
                memset(record + self.words - 1, 0, 4 * (self.stride - self.words + 1))
                code = <int16_t*>(record + self.head)
                for j in range(u.cols):
                    code[j] = <int16_t>(<int>(row[j] + <float>16384.5) - 16384)
                squares = 0
                for s in range(self.n_stages - 1, -1, -1):
                    code = <int16_t*>(record + self.stages[s].first)
                    for j in range(2 * self.stages[s].count):
                        squares += code[j] * code[j]
                    record[s] = <int>sqrt(squares) + 1 if s else -(squares >> 1)

    cdef void thresholds(
        self, double limit, const int32_t* record, double stretch, double outermost,
        int32_t* floor, int32_t* reach,
    ) noexcept nogil:
        """Turn a query's limit on the squared distance into limits on scores and on boxes.

        `outermost` is the largest stretch among the references.
        """
        if limit < 0:
            floor[0], reach[0] = INT32_MAX, -1
            return
        cdef double squared = (limit + 1e-290) * (1 + self.rounding) * self.scale * self.scale
        cdef double beyond, tighter
        if stretch > 1:  # the query lay outside the ball: take off what that alone accounts for
            beyond = stretch * (1 - self.rounding) - outermost * outermost * (1 + self.rounding)
            tighter = (squared - (stretch - 1) * beyond * _RADIUS * _RADIUS) / stretch
            if tighter < squared:
                squared = max(tighter, 0.0)
        cdef double length = sqrt(squared) * self.gain + 2 * self.error
        if length < 32768:
            reach[0] = <int32_t>(length * length) + 1
            floor[0] = -record[0] - reach[0] // 2 - 2
        else:
            floor[0], reach[0] = INT32_MIN, INT32_MAX


def close_gaps(points, bounds, starts, lengths, places):
    """Move each coordinate of the float64 `points` to its place once the gaps are cut out.

    Column j keeps the intervals bounds[j] to bounds[j + 1], if any. Interval i runs from starts[i]
    for lengths[i], and goes to places[i]. The first reaches down without end.
    """
    cdef View v = view(points)
    cdef const int64_t* first = <int64_t*>address(bounds)
    cdef const double* start = <double*>address(starts)
    cdef const double* length = <double*>address(lengths)
    cdef const double* place = <double*>address(places)
    cdef Py_ssize_t i, j, at, count
    cdef double* x
    with nogil:
        for i in range(v.rows):
            x = <double*>v.data + i * v.ld
            for j in range(v.cols):
                at, count = first[j], first[j + 1] - first[j]
                if count == 0:
                    continue
                while count > 1:
                    at += count // 2 * (start[at + count // 2] <= x[j])
                    count -= count // 2
                x[j] = place[at] + min(x[j] - start[at], length[at])


def orthonormalise(rows):
    """Run Gram-Schmidt on float32 rows in place. One that depends on earlier rows becomes 0."""
    cdef View v = view(rows)
    cdef float* row
    cdef const float* earlier
    cdef float overlap, before, after
    cdef Py_ssize_t i, e, j
    cdef int _attempt
    with nogil:
        for i in range(v.rows):
            row = <float*>v.data + i * v.ld
            for _attempt in range(3):  # again while most of the row cancels
                before = _dot(row, row, v.cols)
                for e in range(i):
                    earlier = <float*>v.data + e * v.ld
                    overlap = _dot(row, earlier, v.cols)
                    for j in range(v.cols):
                        row[j] -= overlap * earlier[j]
                after = _dot(row, row, v.cols)
                overlap = 1 / sqrt(after) if after > 1e-30 else 0
                for j in range(v.cols):
                    row[j] *= overlap
                if after >= 0.01 * before:
                    break
            else:
                memset(row, 0, v.cols * sizeof(float))


cdef inline float _dot(const float* a, const float* b, Py_ssize_t count) noexcept nogil:
    cdef float sums[16]
    cdef float total = 0
    cdef Py_ssize_t j, lane
    memset(sums, 0, sizeof(sums))
    for j in range(0, count - 15, 16):
        for lane in range(16):
            sums[lane] += a[j + lane] * b[j + lane]
    for j in range(count - count % 16, count):
        total += a[j] * b[j]
    for lane in range(16):
        total += sums[lane]
    return total
