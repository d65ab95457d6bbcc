"""S.T @ S @ h for one draw of a matrix S of 0 and +-1, and the count of flipped signs."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastrp_ext.isa cimport DRAW_BATCH, tiles
from fastrp_ext.memory cimport Scratch, View, address, real, view

import numpy as np

def sign_gram(uint64_t seed, uint32_t purpose, Py_ssize_t k, columns, h):
    """Return S.T @ S @ h on the int64 `columns` for kind "sign", eight rows to a table lookup."""
    cdef Py_ssize_t d = len(columns), padded = d + DRAW_BATCH
    result = np.zeros(d)
    cdef Scratch scratch = Scratch(4 * padded * sizeof(uint32_t))
    cdef uint32_t* planes = <uint32_t*>scratch.data  # each column's word w, for w in turn
    cdef const int64_t* chosen = <int64_t*>address(columns)
    cdef const double* weights = <double*>address(h)
    cdef double* v = <double*>address(result)
    cdef int64_t batch[DRAW_BATCH]
    cdef uint32_t drawn[4 * DRAW_BATCH]
    cdef Py_ssize_t block, start, w
    memset(batch, 0, sizeof(batch))
    with nogil:
        for block in range((k + 127) // 128):
            for start from 0 <= start < d by DRAW_BATCH:
                if start + DRAW_BATCH <= d:
                    tiles().words(seed, purpose, block, chosen + start, drawn)
                else:
                    memcpy(batch, chosen + start, (d - start) * sizeof(int64_t))
                    tiles().words(seed, purpose, block, batch, drawn)
                for w in range(4):
                    memcpy(planes + w * padded + start, drawn + w * DRAW_BATCH, 4 * DRAW_BATCH)
            for w in range(min(4, (k - 128 * block + 31) // 32)):
                _add_plane(planes + w * padded, d, k - 128 * block - 32 * w, weights, v)
    return result


cdef void _add_plane(
    const uint32_t* words, Py_ssize_t d, Py_ssize_t rows, const double* h, double* v
) noexcept nogil:
    """Add the terms of up to 32 rows, whose signs are the bits of a word for each column."""
    cdef double tables[4][256]
    cdef double u[8]
    cdef double* table
    cdef double weight
    cdef Py_ssize_t j
    cdef int byte, bit, i, half
    cdef uint32_t word
    memset(tables, 0, sizeof(tables))
    for j in range(d):  # the weight of the columns that share each pattern of eight signs
        word, weight = words[j], h[j]
        for byte in range(4):
            tables[byte][word >> 8 * byte & 255] += weight
    for byte in range(4):
        table = tables[byte]
        for bit in range(7, -1, -1):  # fold the table in half for each entry of S @ h
            half, weight = 1 << bit, 0
            for i in range(half):
                weight += table[i] - table[i + half]
                table[i] += table[i + half]
            u[bit] = weight if 8 * byte + bit < rows else 0
        table[0] = 0
        for bit in range(8):  # unfold it into all the signed sums of those entries
            half = 1 << bit
            for i in range(half):
                table[i + half] = table[i] - u[bit]
                table[i] += u[bit]
    for j in range(d):
        word = words[j]
        v[j] += (tables[0][word & 255] + tables[1][word >> 8 & 255]) + (
            tables[2][word >> 16 & 255] + tables[3][word >> 24]
        )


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


def tally(products, signs, along, slopes, offsets, per_point, per_trial):
    """Count the flips among score[i, t] = products[i, t] + along[i] * slopes[t] + offsets[t].

    A score flips unless it has the strict sign of `signs[i]`; a row whose sign is 0 is skipped.
    Adds to the int32 `per_point` and `per_trial`, and returns how many scores were 0.
    The other arrays have the type of `products`.
    """
    cdef View z = view(products)
    cdef void* vectors[4]
    for at, array in enumerate((signs, along, slopes, offsets)):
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
    cdef real sign, along, score
    cdef Py_ssize_t i, t
    cdef int flips, zeros, flipped
    cdef int64_t ties = 0
    for i in range(z.rows):
        row, sign, along = <real*>z.data + i * z.ld, vectors[0][i], vectors[1][i]
        if sign == 0:
            continue
        flips = zeros = 0
        for t in range(z.cols):
            score = (row[t] + along * slopes[t] + offsets[t]) * sign
            flipped = score <= 0
            per_trial[t] += flipped
            flips += flipped
            zeros += score == 0
        per_point[i] += flips
        ties += zeros
    return ties
