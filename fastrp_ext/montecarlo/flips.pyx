"""S.T @ S @ h for one draw of a matrix S of 0 and +-1, and the count of flipped signs."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport SIGN_BATCH, RealTiles, real_tiles, tiles
from fastrp_ext.core.memory cimport Scratch, View, input_view, output_view, real

import numpy as np

cdef enum:
    BLOCK_WORDS = 4  # in a Philox block
    WORD_BITS = 32  # a sign takes one bit, so this many rows of S share a word
    BLOCK_BITS = BLOCK_WORDS * WORD_BITS
    CYCLES_A_WORD = 8  # roughly, to draw and use one; it only paces the checks for Ctrl-C


def sign_grams(const uint64_t[::1] seeds, uint32_t purpose, Py_ssize_t k, columns, h, checkpoint):
    """Return S.T @ S @ h on the int64 `columns`, for the "sign" matrix of each seed."""
    cdef const RealTiles* t = real_tiles(h.itemsize)
    cdef Py_ssize_t d = (len(h) + SIGN_BATCH - 1) // SIGN_BATCH * SIGN_BATCH, trial, row
    cdef const int64_t[::1] padded_columns = np.resize(columns, d)
    padded_h = np.concatenate([h, np.zeros(d - len(h), h.dtype)])
    result = np.zeros((seeds.shape[0], d), h.dtype)
    cdef View weights = input_view(padded_h, t.type, rows=1, cols=d)
    cdef View out = output_view(result, t.type, rows=seeds.shape[0], cols=d)
    cdef Scratch scratch = Scratch(BLOCK_WORDS * d * sizeof(uint32_t))
    cdef uint32_t* words = <uint32_t*>scratch.data
    cdef double total = h.sum(dtype=np.float64)
    cdef Interrupts interrupts = Interrupts(checkpoint)
    with nogil:
        for trial in range(out.rows):
            for row from 0 <= row < k by WORD_BITS:
                if row % BLOCK_BITS == 0:
                    tiles().words(
                        seeds[trial], purpose, row // BLOCK_BITS, &padded_columns[0], d, words
                    )
                t.sign_gram(
                    words + row % BLOCK_BITS // WORD_BITS * d, d, min(WORD_BITS, k - row),
                    weights.data, total, out.data + trial * out.stride,
                )
                interrupts.allow_after(CYCLES_A_WORD * d)
    return result[:, :len(h)]


def listed_gram(
    Py_ssize_t k, const int64_t[::1] indptr, const uint32_t[::1] codes, const double[::1] h
):
    """Return S.T @ S @ h for the columns that `Variates.entries` listed."""
    cdef Py_ssize_t d = h.shape[0], j, e
    if indptr.shape[0] != d + 1:
        raise ValueError(f"A kernel was given {indptr.shape[0] - 1} columns for {d} weights.")
    result = np.zeros(d)
    cdef double[::1] u = np.zeros(2 * k)  # S @ h, indexed by code: each entry, then its negative
    cdef double[::1] v = result
    with nogil:
        for j in range(d):
            for e in range(indptr[j], indptr[j + 1]):
                u[codes[e]] += h[j]
        for j in range(k):
            u[2 * j] -= u[2 * j + 1]
            u[2 * j + 1] = -u[2 * j]
        for j in range(d):
            for e in range(indptr[j], indptr[j + 1]):
                v[j] += u[codes[e]]
    return result


def hadamard_transform(double[::1] values):
    """Multiply a vector, whose length is a power of two, by the Hadamard matrix, in place."""
    cdef double* x = &values[0]
    cdef Py_ssize_t size = values.shape[0], half = 1, start, i
    if size & (size - 1):
        raise ValueError(f"There is no Hadamard transform of {size} values.")
    with nogil:
        while half < size:
            start = 0
            while start < size:
                for i in range(start, start + half):
                    x[i], x[i + half] = x[i] + x[i + half], x[i] - x[i + half]
                start += 2 * half
            half *= 2


def tally(
    const real[:, ::1] products, const real[::1] signs, const real[::1] along,
    const real[::1] slack, const real[::1] slopes, const real[::1] offsets, int[::1] per_point,
    int[::1] per_trial,
):
    """Count the flips among score[i, t] = products[i, t] + along[i] * slopes[t] + offsets[t].

    A score within `slack[i]` of 0 counts as 0. It flips unless it has the strict sign of
    `signs[i]`; a row whose sign is 0 is skipped. Trials past those of `per_trial` are padding.
    Adds to `per_point` and `per_trial`, and returns how many scores were 0.
    """
    cdef Py_ssize_t n = products.shape[0], trials = per_trial.shape[0], i
    if not n == signs.shape[0] == along.shape[0] == slack.shape[0] == per_point.shape[0]:
        raise ValueError("A kernel's arrays differ in their number of points.")
    if trials > min(products.shape[1], slopes.shape[0], offsets.shape[0]):
        raise ValueError("A kernel's arrays differ in their number of trials.")
    cdef int64_t all_ties = 0
    cdef int ties
    with nogil:
        for i in range(n):
            if signs[i] != 0:
                per_point[i] += real_tiles(sizeof(real)).tally(
                    &products[i, 0], &slopes[0], &offsets[0], trials, signs[i], along[i], slack[i],
                    &per_trial[0], &ties,
                )
                all_ties += ties
    return all_ties
