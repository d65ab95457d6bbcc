"""Rows of a dense or CSR matrix, and the one definition of the distance between two of them."""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from fastrp_ext.core.isa cimport prefetch, real_tiles
from fastrp_ext.core.memory cimport View, address, real, view

import numpy as np

ctypedef fused other_real:
    float
    double


@cython.final
cdef class Points:
    """Checked rows in a working type: a C-ordered array, or CSR with sorted, distinct indices.

    Under the cosine metric the rows have norm 1, but for the zero rows that `blank` flags.
    """

    def __cinit__(self, matrix, blank=None):
        self.matrix, self.blank = matrix, blank
        self.n, self.d = matrix.shape
        self.sparse = not isinstance(matrix, np.ndarray)
        cdef View values = view(matrix.data if self.sparse else matrix)
        self.data, self.stride, self.size = values.data, values.stride, values.size
        self.is_blank = <uint8_t*>address(blank)
        if self.sparse:
            self._arrays = np.asarray(matrix.indptr, np.int64), np.asarray(matrix.indices, np.int64)
            matrix.indptr, matrix.indices = self._arrays  # it is our own, so keep just one copy
            self.indptr = <int64_t*>address(self._arrays[0])
            self.indices = <int64_t*>address(self._arrays[1])

    def normalise(self, Py_ssize_t start, Py_ssize_t stop):
        """Scale some rows of float64 points to norm 1 in place, and flag the zero ones."""
        cdef Py_ssize_t i, j, count
        cdef double* x
        cdef double largest, norm
        cdef int exponent
        with nogil:
            for i in range(start, stop):
                x = <double*>_values(self, i, &count)
                largest = norm = 0
                for j in range(count):
                    largest = max(largest, fabs(x[j]))
                (<uint8_t*>self.is_blank)[i] = largest == 0
                if largest == 0:
                    continue
                if largest < 1e-100:  # its squares would underflow
                    frexp(largest, &exponent)
                    for j in range(count):
                        x[j] = ldexp(x[j], -exponent)
                for j in range(count):
                    norm += x[j] * x[j]
                norm = sqrt(norm)
                for j in range(count):
                    x[j] /= norm

    def hash_rows(self, Py_ssize_t start, Py_ssize_t stop, hashes):
        """Write a hash of the bytes of each of some rows into the uint64 `hashes`."""
        cdef uint64_t* out = <uint64_t*>address(hashes)
        cdef Py_ssize_t i, count
        cdef const char* x
        with nogil:
            for i in range(start, stop):
                x = _values(self, i, &count)
                out[i] = _hash(x, count * self.size, 0)
                if self.sparse:
                    out[i] = _hash(<char*>(self.indices + self.indptr[i]), 8 * count, out[i])

    def link_copies(self, hashes):
        """Return the first row of each set of equal rows, and each row's next copy or -1."""
        cdef Py_ssize_t mask = (2 << int(self.n).bit_length()) - 1, i, at
        slots, next_copy = np.full(mask + 1, -1, np.int32), np.full(self.n, -1, np.int64)
        first = np.ones(self.n, bool)
        cdef int* table = <int*>address(slots)
        cdef int64_t* following = <int64_t*>address(next_copy)
        cdef uint8_t* is_first = <uint8_t*>address(first)
        cdef const uint64_t* keys = <uint64_t*>address(hashes)
        with nogil:
            for i in range(self.n - 1, -1, -1):
                prefetch(table + (keys[max(i - 16, 0)] & mask))
                at = keys[i] & mask
                while table[at] >= 0:
                    if keys[table[at]] == keys[i] and _same(self, table[at], i):
                        following[i] = table[at]
                        is_first[table[at]] = False
                        break
                    at = (at + 1) & mask
                table[at] = i
        return np.flatnonzero(first), next_copy


cdef inline const char* _values(Points points, Py_ssize_t i, Py_ssize_t* count) noexcept nogil:
    if not points.sparse:
        count[0] = points.d
        return points.data + i * points.stride
    count[0] = points.indptr[i + 1] - points.indptr[i]
    return points.data + points.indptr[i] * points.size


cdef bint _same(Points points, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t count, other
    cdef const char* x = _values(points, i, &count)
    cdef const char* y = _values(points, j, &other)
    if count != other or memcmp(x, y, count * points.size):
        return False
    return not points.sparse or not memcmp(
        points.indices + points.indptr[i], points.indices + points.indptr[j], 8 * count
    )


cdef inline uint64_t _mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32


cdef inline uint64_t _hash(const char* data, Py_ssize_t size, uint64_t state) noexcept nogil:
    cdef uint64_t lanes[4]
    cdef uint64_t word
    cdef uint32_t half
    cdef Py_ssize_t at = 0
    cdef int lane
    lanes[0] = lanes[1] = lanes[2] = lanes[3] = 1
    while at + 32 <= size:
        for lane in range(4):
            memcpy(&word, data + at + 8 * lane, 8)
            lanes[lane] = _mix(lanes[lane], word)
        at += 32
    while at < size:
        memcpy(&half, data + at, 4)
        state = _mix(state + 1, half)
        at += 4
    for lane in range(4):
        state = _mix(state, lanes[lane])
    return state


cdef inline double _dense(const real* x, const other_real* q, Py_ssize_t d) noexcept nogil:
    cdef double total = 0, step
    cdef Py_ssize_t j
    for j in range(d):
        step = <double>x[j] - <double>q[j]
        total += step * step
    return total


cdef double _merged(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    """The same sum over the union of two rows' columns: the others would add exact zeros."""
    cdef int64_t a = X.indptr[row], b = Q.indptr[query]
    cdef int64_t a_end = X.indptr[row + 1], b_end = Q.indptr[query + 1]
    cdef double total = 0, step
    cdef int in_x, in_q
    while a < a_end and b < b_end:
        in_x, in_q = X.indices[a] <= Q.indices[b], Q.indices[b] <= X.indices[a]
        step = value_at(X.data, X.size, a) * in_x - value_at(Q.data, Q.size, b) * in_q
        total += step * step
        a += in_x
        b += in_q
    for a in range(a, a_end):
        step = value_at(X.data, X.size, a)
        total += step * step
    for b in range(b, b_end):
        step = value_at(Q.data, Q.size, b)
        total += step * step
    return total


cdef double _product(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    """The inner product of two float64 rows, in column order."""
    cdef Py_ssize_t x_count, q_count, a = 0, b = 0, step = 0
    cdef const double* x = <double*>_values(X, row, &x_count)
    cdef const double* q = <double*>_values(Q, query, &q_count)
    cdef double total = 0
    while a < x_count and b < q_count:
        if X.sparse:
            step = X.indices[X.indptr[row] + a] - Q.indices[Q.indptr[query] + b]
        if step == 0:
            total += x[a] * q[b]
        a += step <= 0
        b += step >= 0
    return total


cdef class Gauge:
    """Squared distances between rows of X and rows of Q, which are both dense or both sparse.

    `exact` is the definition: a float64 sum in column order. `rough` is far faster, and neither
    exceeds the other times `tolerance`.
    """

    def __cinit__(self, Points X, Points Q, *_):
        if X.sparse != Q.sparse or X.d != Q.d:
            raise ValueError("The kernel's points do not match.")
        self.X, self.Q, self.known = X, Q, -1
        cdef bint single = X.size == 4 and Q.size == 4
        cdef double epsilon = FLT_EPSILON if single else DBL_EPSILON
        self.tolerance = 1 + (4 if X.is_blank else 2) * (X.d + 8) * epsilon
        self.smallest = 1e-25 if single else 1e-280  # below this, lost underflows could matter
        if X.sparse or self.tolerance > 1.1:
            self.tolerance = 1

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        if self.known >= 0:
            return self.known
        if not self.X.is_blank:
            return self._sum(row, query)
        if self.X.is_blank[row] or self.Q.is_blank[query]:
            return 2  # a cosine of 0
        cdef double s = self._sum(row, query)
        # Near a right angle, the rounding of the norms would decide among orthogonal rows.
        return 2 - 2 * _product(self.X, row, self.Q, query) if fabs(s - 2) < 1e-6 else s

    cdef double _sum(self, int64_t row, int64_t query) noexcept nogil:
        if self.X.sparse:
            return _merged(self.X, row, self.Q, query)
        cdef const char* x = self.X.data + row * self.X.stride
        cdef const char* q = self.Q.data + query * self.Q.stride
        if self.X.size == self.Q.size == 4:
            return _dense(<const float*>x, <const float*>q, self.X.d)
        if self.X.size == self.Q.size:
            return _dense(<const double*>x, <const double*>q, self.X.d)
        if self.X.size == 8:
            x, q = q, x
        return _dense(<const float*>x, <const double*>q, self.X.d)

    cdef double rough(self, int64_t row, int64_t query) noexcept nogil:
        if self.tolerance == 1 or (
            self.X.is_blank and (self.X.is_blank[row] or self.Q.is_blank[query])
        ):
            return self.exact(row, query)
        cdef const char* x = self.X.data + row * self.X.stride
        cdef const char* q = self.Q.data + query * self.Q.stride
        cdef double s
        if self.X.size == self.Q.size:
            s = real_tiles(self.X.size).gap(x, q, self.X.d)
        elif self.X.size == 4:
            s = real_tiles(8).gap_to_float(<const float*>x, q, self.X.d)
        else:
            s = real_tiles(8).gap_to_float(<const float*>q, x, self.X.d)
        return s if self.smallest < s < INFINITY else self.exact(row, query)

    cdef bint within(self, int64_t row, int64_t query, double bound) noexcept nogil:
        """Whether the exact squared distance is under `bound`."""
        cdef double s = self.rough(row, query)
        if s * self.tolerance < bound or s >= bound * self.tolerance:
            return s < bound
        return self.exact(row, query) < bound
