"""The rivals' short Numba loops. None holds the GIL, and the race's warm-up compiles them."""

from __future__ import annotations

import numpy as np
from numba import njit, prange

loop = njit(nogil=True, fastmath=True)
parallel_loop = njit(parallel=True, fastmath=True)

_SECANT_ROWS = 64  # their products with 256 trials stay in the L2 cache
_WIDTH_ROWS = 96  # measured faster than 24 and 256
_SCAN_RUN = 64  # scores that are compared at once, as vectors, before any is looked at alone


@loop
def count_flips(scores: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Count, for each column, the scores whose sign is not that of their row's side."""
    flips = np.zeros(scores.shape[1], np.int32)
    for i in range(len(scores)):
        side = sides[i] >= 0
        for trial in range(len(flips)):
            flips[trial] += (scores[i, trial] >= 0) != side
    return flips


@loop
def add_sign_rows(words: np.ndarray, h: np.ndarray, v: np.ndarray) -> None:
    """Add RᵀRh to v. h and v have 32 rows, and bit b of word w is the sign for their [b, w]."""
    for row in range(len(words)):
        u = np.float32(0)
        for bit in range(32):
            mask = np.uint32(1 << bit)
            for w in range(words.shape[1]):
                entry = h[bit, w]
                u += entry if np.uint32(words[row, w] & mask) else -entry
        for bit in range(32):
            mask = np.uint32(1 << bit)
            for w in range(words.shape[1]):
                v[bit, w] += u if np.uint32(words[row, w] & mask) else -u


@loop
def greatest_products(T: np.ndarray, G: np.ndarray) -> np.ndarray:
    """Return the greatest entry in each column of T @ G."""
    best = T[0] @ G
    for start in range(0, len(T), _WIDTH_ROWS):
        products = T[start : start + _WIDTH_ROWS] @ G
        for i in range(len(products)):
            for trial in range(len(best)):
                best[trial] = max(best[trial], products[i, trial])
    return best


@loop
def _scan_secants(X: np.ndarray, norms: np.ndarray, P: np.ndarray, start: int) -> np.ndarray:
    """Scan the secants from one block of rows to the rows from there on."""
    best, stop = np.zeros(P.shape[1], np.float32), min(start + _SECANT_ROWS, len(X))
    weights = X[start:] @ X[start:stop].T
    for j in range(len(weights)):
        for i in range(stop - start):
            squared = norms[start + j] + norms[start + i] - np.float32(2) * weights[j, i]
            apart = squared > np.float32(1e-4) * norms[start + i]
            weights[j, i] = np.float32(1) / np.sqrt(squared) if apart else np.float32(0)
    last = stop - start - 1
    for j in range(len(weights)):
        own = P[start + j]
        for i in range(0, stop - start, 4):  # four pairs share each load and store of `best`
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            w0, w1, w2, w3 = weights[j, i], weights[j, i1], weights[j, i2], weights[j, i3]
            for t in range(len(best)):
                step0, step1 = abs(P[start + i, t] - own[t]), abs(P[start + i1, t] - own[t])
                step2, step3 = abs(P[start + i2, t] - own[t]), abs(P[start + i3, t] - own[t])
                best[t] = max(best[t], step0 * w0, step1 * w1, step2 * w2, step3 * w3)
    return best


@parallel_loop
def scan_secants(X: np.ndarray, norms: np.ndarray, P: np.ndarray) -> np.ndarray:
    """Return, for each block of rows and column of P, the greatest |Pᵢ - Pⱼ| / |Xᵢ - Xⱼ|."""
    n_blocks = -(-len(X) // _SECANT_ROWS)
    best = np.empty((n_blocks, P.shape[1]), np.float32)
    for turn in prange(n_blocks):
        block = np.int64(turn) // 2  # long and short scans alternate, which evens the threads out
        block = n_blocks - 1 - block if turn % 2 else block
        best[turn] = _scan_secants(X, norms, P, block * _SECANT_ROWS)
    return best


@loop
def _insert(keys: np.ndarray, indices: np.ndarray, key: float, index: int) -> None:
    """Put an entry in its place in a sorted list, and drop the last one."""
    at = len(keys) - 1
    while at and keys[at - 1] > key:
        keys[at], indices[at] = keys[at - 1], indices[at - 1]
        at -= 1
    keys[at], indices[at] = key, index


@loop
def keep_nearest(
    products: np.ndarray, halves: np.ndarray, first: int, keys: np.ndarray, indices: np.ndarray
) -> None:
    """Merge the keys `halves - products`, of the rows from `first` on, into each query's list."""
    for q in range(len(products)):
        for start in range(0, len(halves), _SCAN_RUN):
            run, own = products[q, start : start + _SCAN_RUN], halves[start : start + _SCAN_RUN]
            limit, any_closer = keys[q, -1], False
            for j in range(len(run)):
                any_closer |= own[j] - run[j] < limit
            if any_closer:
                for j in range(len(run)):
                    if own[j] - run[j] < keys[q, -1]:
                        _insert(keys[q], indices[q], own[j] - run[j], first + start + j)


@loop
def uncovered(products: np.ndarray, halves: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Flag the rows in which no entry of `products - halves` passes the row's limit."""
    flags = np.empty(len(products), np.bool_)
    for i in range(len(products)):
        covered = False
        for j in range(len(halves)):
            covered |= products[i, j] - halves[j] > limits[i]
        flags[i] = not covered
    return flags


@loop
def greedy_members(products: np.ndarray, halves: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Flag, in order, each row that no flagged row before it covers."""
    flags = np.ones(len(products), np.bool_)
    for i in range(len(products)):
        if flags[i]:
            for j in range(i + 1, len(products)):
                flags[j] &= products[i, j] - halves[j] <= limits[i]
    return flags


@loop
def matching_size(indptr: np.ndarray, heads: np.ndarray, n_heads: int) -> int:
    """Augment along breadth-first paths from each free row, until a whole pass finds none."""
    n = len(indptr) - 1
    head_of, row_of, queue = np.full(n, -1), np.full(n_heads, -1), np.empty(n, np.int64)
    size, before, by_degree = 0, -1, np.argsort(np.diff(indptr))
    while size > before:
        before, reached_from = size, np.full(n_heads, -1, np.int32)
        for root in by_degree[head_of[by_degree] < 0]:
            queue[0], done, queued, free = root, 0, 1, -1
            while done < queued and free < 0:
                row, done = queue[done], done + 1
                for head in heads[indptr[row] : indptr[row + 1]]:
                    if reached_from[head] < 0:
                        reached_from[head] = row
                        if row_of[head] < 0:
                            free = head
                            break
                        queue[queued], queued = row_of[head], queued + 1
            size += free >= 0
            while free >= 0:
                row = reached_from[free]
                row_of[free] = row
                head_of[row], free = free, head_of[row]
    return size
