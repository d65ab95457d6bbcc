"""Nearest neighbours in plain NumPy, for comparison."""

from __future__ import annotations

import numpy as np


def nearest(X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return each query's nearest row, by blocks of float32 matrix products."""
    X, Q = np.asarray(X, np.float32), np.asarray(Q, np.float32)
    halves = np.einsum("ij,ij->i", X, X) / 2
    best, found = np.full(len(Q), -np.inf, np.float32), np.zeros(len(Q), np.int64)
    for start in range(0, len(Q), 512):
        rows = slice(start, start + 512)
        for first in range(0, len(X), 4096):
            scores = Q[rows] @ X[first : first + 4096].T
            scores -= halves[first : first + 4096]
            places = scores.argmax(axis=1)
            tops = scores[np.arange(len(places)), places]
            better = tops > best[rows]
            best[rows][better], found[rows][better] = tops[better], first + places[better]
    return found
