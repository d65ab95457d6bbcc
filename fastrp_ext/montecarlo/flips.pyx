"""S.T @ S @ h for one draw of a matrix S of 0 and +-1, and the count of flipped signs."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport SIGN_BATCH, real_tiles, tiles
from fastrp_ext.core.memory cimport Scratch, View, address, real, view

import numpy as np


def sign_grams(seeds, uint32_t purpose, Py_ssize_t k, columns, h, checkpoint):
    """Return S.T @ S @ h on the int64 `columns`, for the "sign" matrix of each uint64 seed."""
    cdef Py_ssize_t d = len(h) + (SIGN_BATCH - len(h) % SIGN_BATCH) % SIGN_BATCH, t, row
    padded = np.resize(columns, d), np.concatenate([h, np.zeros(d - len(h), h.dtype)])
    result = np.zeros((len(seeds), d), h.dtype)
    cdef View v = view(result)
    cdef Scratch scratch = Scratch(4 * d * sizeof(uint32_t))
    cdef uint32_t* words = <uint32_t*>scratch.data
    cdef const uint64_t* keys = <uint64_t*>address(seeds)
    cdef const int64_t* chosen = <int64_t*>address(padded[0])
    cdef const void* weights = address(padded[1])
    cdef double total = h.sum(dtype=np.float64)
    cdef Interrupts interrupts = Interrupts(checkpoint)
    with nogil:
        for t in range(v.rows):
            for row in range(0, k, 32):
                if row % 128 == 0:
                    tiles().words(keys[t], purpose, row // 128, chosen, d, words)
                real_tiles(v.size).sign_gram(
                    words + row % 128 // 32 * d, d, min(32, k - row), weights, total,
                    v.data + t * v.stride,
                )
                interrupts.allow_after(8 * d)
    return result[:, :len(h)]


def listed_gram(Py_ssize_t k, indptr, codes, h):
    """Return S.T @ S @ h for the columns that `Variates.entries` listed."""
    cdef Py_ssize_t d = len(h), j, e
    signed, result = np.zeros(2 * k), np.zeros(d)
    cdef double* u = <double*>address(signed)  # indexed by code: each entry, then its negative
    cdef double* v = <double*>address(result)
    cdef const double* weights = <double*>address(h)
    cdef const int64_t* lists = <int64_t*>address(indptr)
    cdef const uint32_t* listed = <uint32_t*>address(codes)
    with nogil:
        for j in range(d):
            for e in range(lists[j], lists[j + 1]):
                u[listed[e]] += weights[j]
        for j in range(k):
            u[2 * j] -= u[2 * j + 1]
            u[2 * j + 1] = -u[2 * j]
        for j in range(d):
            for e in range(lists[j], lists[j + 1]):
                v[j] += u[listed[e]]
    return result


def hadamard_transform(values):
    """Multiply a float64 vector, whose length is a power of two, by the Hadamard matrix."""
    cdef double* x = <double*>address(values)
    cdef Py_ssize_t size = len(values), half = 1, start, i
    with nogil:
        while half < size:
            start = 0
            while start < size:
                for i in range(start, start + half):
                    x[i], x[i + half] = x[i] + x[i + half], x[i] - x[i + half]
                start += 2 * half
            half *= 2


def tally(products, signs, along, slack, slopes, offsets, per_point, per_trial):
    """Count the flips among score[i, t] = products[i, t] + along[i] * slopes[t] + offsets[t].

    A score within `slack[i]` of 0 counts as 0. It flips unless it has the strict sign of
    `signs[i]`; a row whose sign is 0 is skipped.
    Adds to the int32 `per_point` and `per_trial`, and returns how many scores were 0.
    The other arrays have the type of `products`.
    """
    cdef View z = view(products)
    cdef void* vectors[5]
    for at, array in enumerate((signs, along, slopes, offsets, slack)):
        vectors[at] = address(array)
    cdef int* points = <int*>address(per_point)
    cdef int* trials = <int*>address(per_trial)
    cdef int64_t ties
    with nogil:
        if z.size == 4:
            ties = _tally(z, <float**>vectors, points, trials)
        else:
            ties = _tally(z, <double**>vectors, points, trials)
    return ties


cdef int64_t _tally(View z, real** vectors, int* per_point, int* per_trial) noexcept nogil:
    cdef const real* slopes = vectors[2]
    cdef const real* offsets = vectors[3]
    cdef const real* row
    cdef real sign, along, slack, score
    cdef Py_ssize_t i, t
    cdef int flips, zeros, flipped
    cdef int64_t ties = 0
    for i in range(z.rows):
        row, sign, along = <real*>z.data + i * z.ld, vectors[0][i], vectors[1][i]
        if sign == 0:
            continue
        flips = zeros = 0
        slack = vectors[4][i]
        for t in range(z.cols):
            score = (row[t] + along * slopes[t] + offsets[t]) * sign
            flipped = score <= slack
            per_trial[t] += flipped
            flips += flipped
            zeros += flipped & (score >= -slack)
        per_point[i] += flips
        ties += zeros
    return ties
