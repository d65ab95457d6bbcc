"""Orthonormal axes, without LAPACK, which would start threads and leave them spinning."""

from libc.math cimport sqrt
from libc.string cimport memset

cdef enum:
    LANES = 16  # independent sums, which the compiler turns into vectors
    ATTEMPTS = 3  # a row that still mostly cancels after these depends on the earlier ones

cdef float MOSTLY_CANCELLED = 0.01  # with less than this share left, rounding spoils the rest
cdef float NOTHING_LEFT = 1e-30


def orthonormalise(float[:, ::1] rows):
    """Run Gram-Schmidt on the rows in place. One that depends on earlier rows becomes 0."""
    cdef float* row
    cdef const float* earlier
    cdef float overlap, before, after, factor
    cdef Py_ssize_t i, e, j, d = rows.shape[1]
    cdef int _attempt
    with nogil:
        for i in range(len(rows)):
            row = &rows[i, 0]
            for _attempt in range(ATTEMPTS):
                before = _dot(row, row, d)
                for e in range(i):
                    earlier = &rows[e, 0]
                    overlap = _dot(row, earlier, d)
                    for j in range(d):
                        row[j] -= overlap * earlier[j]
                after = _dot(row, row, d)
                factor = 1 / sqrt(after) if after > NOTHING_LEFT else 0
                for j in range(d):
                    row[j] *= factor
                if after >= MOSTLY_CANCELLED * before:
                    break
            else:
                memset(row, 0, d * sizeof(float))


cdef inline float _dot(const float* a, const float* b, Py_ssize_t count) noexcept nogil:
    cdef float sums[LANES]
    cdef float total = 0
    cdef Py_ssize_t j, lane, whole = count - count % LANES
    memset(sums, 0, sizeof(sums))
    for j from 0 <= j < whole by LANES:
        for lane in range(LANES):
            sums[lane] += a[j + lane] * b[j + lane]
    for j in range(whole, count):
        total += a[j] * b[j]
    for lane in range(LANES):
        total += sums[lane]
    return total
