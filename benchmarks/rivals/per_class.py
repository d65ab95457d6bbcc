"""The rivals for many classes: blocked float32 NumPy on every thread, and short Numba loops."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.rivals.blas import half_norms
from benchmarks.rivals.numba_loops import loop
from benchmarks.rivals.threads import blocks, on_threads

_QUERIES, _ROWS = 256, 512  # a block of their products stays in the L2 cache
_SCAN_RUN = 64  # products that are compared at once, as vectors, before any is looked at alone


@loop
def _lower_minima(
    products: np.ndarray, halves: np.ndarray, codes: np.ndarray, least: np.ndarray
) -> None:
    """Lower each class's row of `least` to `halves - products`. Queries lie across the lanes."""
    for i in range(len(products)):
        line, own, half = least[codes[i]], products[i], halves[i]
        for q in range(len(line)):
            line[q] = min(line[q], half - own[q])


def class_distances(X: np.ndarray, y: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return each query's distance to the nearest row of each class, in float32."""
    classes, codes = np.unique(y, return_inverse=True)
    halves, distances = half_norms(X), np.empty((len(classes), len(Q)), np.float32)

    def some_queries(part: slice) -> None:
        queries = np.ascontiguousarray(Q[part].T)
        least = np.full((len(classes), queries.shape[1]), np.finfo(np.float32).max)
        for rows in blocks(len(X), _ROWS):
            _lower_minima(X[rows] @ queries, halves[rows], codes[rows], least)
        least += np.vecdot(Q[part], Q[part]) / 2
        np.sqrt(2 * np.maximum(least, 0), out=distances[:, part])

    on_threads(some_queries, blocks(len(Q), _QUERIES))
    return distances.T


@loop
def _close_pairs(products: np.ndarray, halves: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return the places at which `products - halves` passes the row's limit."""
    pairs, count = np.empty((products.size, 2), np.int32), 0
    for i in range(len(products)):
        for start in range(0, len(halves), _SCAN_RUN):
            run, own = products[i, start : start + _SCAN_RUN], halves[start : start + _SCAN_RUN]
            any_close = False
            for j in range(len(run)):
                any_close |= run[j] - own[j] > limits[i]
            if any_close:
                for j in range(len(run)):
                    pairs[count, 0], pairs[count, 1] = i, start + j
                    count += run[j] - own[j] > limits[i]
    return pairs[:count].copy()


def blas_pairs(X: np.ndarray, radius: float) -> np.ndarray:
    """List the pairs of rows closer than `radius`, the lower row first. Half are multiplied."""
    halves = half_norms(X)
    limits, cut = halves - np.float32(radius**2 / 2), blocks(len(X), _ROWS)

    def from_block(at: int) -> np.ndarray:
        own, found = cut[at], []
        for other in cut[at:]:
            places = _close_pairs(X[own] @ X[other].T, halves[other], limits[own])
            found.append(np.add(places, [own.start, other.start]))
        return np.concatenate(found)

    pairs = np.concatenate(on_threads(from_block, range(len(cut))))
    return pairs[pairs[:, 0] < pairs[:, 1]]


def tree_pairs(X: np.ndarray, radius: float) -> np.ndarray:
    """Do the same with a k-d tree."""
    return cKDTree(X, balanced_tree=False).query_pairs(radius, output_type="ndarray")


@loop
def greedy_subset(pairs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pair each row with the lowest unpaired one of another class; return the rows left over."""
    heads, links = np.full(len(y), -1), np.empty(len(pairs), np.int64)
    for at in range(len(pairs)):
        links[at], heads[pairs[at, 0]] = heads[pairs[at, 0]], at
    paired = np.zeros(len(y), np.bool_)
    for row in range(len(y)):
        partner, at = len(y), -1 if paired[row] else heads[row]
        while at >= 0:
            other, at = pairs[at, 1], links[at]
            if other < partner and not paired[other] and y[other] != y[row]:
                partner = other
        if partner < len(y):
            paired[row] = paired[partner] = True
    return np.flatnonzero(~paired)
