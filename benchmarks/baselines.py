"""What a skilled NumPy user would write: blocked, float32, BLAS, in place."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow


def _closer(A: np.ndarray, B: np.ndarray, distance: float) -> np.ndarray:
    """Flag the pairs closer than `distance`, by one matrix product."""
    products = A @ B.T
    products -= np.einsum("ij,ij->i", B, B) / 2
    return products > (np.einsum("ij,ij->i", A, A)[:, None] - distance**2) / 2


def gamma_net(X: np.ndarray, gamma: float) -> np.ndarray:
    """Return the greedy net's rows. A block meets the members in batches, and sheds rows."""
    X = X - X.mean(axis=0)
    members, kept = np.empty_like(X), []
    for start in range(0, len(X), 1024):
        rows = np.arange(start, min(start + 1024, len(X)))
        for first in range(0, len(kept), 512):
            batch = members[first : min(first + 512, len(kept))]
            rows = rows[~_closer(X[rows], batch, gamma).any(axis=1)]
        close, covered = _closer(X[rows], X[rows], gamma), np.zeros(len(rows), bool)
        for i, row in enumerate(rows):
            if not covered[i]:
                covered |= close[i]
                members[len(kept)] = X[row]
                kept.append(row)
    return np.array(kept)


def fewest_drops(A: np.ndarray, B: np.ndarray, separation: float) -> int:
    """Return the size of a maximum matching of the conflicts, as a flow."""
    a, b, centre = len(A), len(B), A.mean(axis=0)
    A, B = A - centre, B - centre
    heads, degrees = [], []
    for start in range(0, a, 256):
        close = _closer(A[start : start + 256], B, separation)
        heads.append((np.flatnonzero(close) % b + a).astype(np.int32))
        degrees.append(np.count_nonzero(close, axis=1))
    source, sink = a + b, a + b + 1
    heads += [np.full(b, sink, np.int32), np.arange(a, dtype=np.int32)]
    indptr = np.cumsum(np.concatenate([[0], *degrees, np.ones(b, int), [a, 0]])).astype(np.int32)
    parts = np.ones(indptr[-1], np.int32), np.concatenate(heads), indptr
    return maximum_flow(sparse.csr_array(parts, (sink + 1, sink + 1)), source, sink).flow_value


def _flips(X: np.ndarray, h: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Return the share of rows that each row of V puts on the other side from h."""
    flips = np.zeros(len(V), np.int64)
    for start in range(0, len(X), 2048):
        block = X[start : start + 2048]
        scores = V @ block.T
        scores *= np.where(block @ h >= 0, 1, -1).astype(np.float32)
        flips += np.count_nonzero(scores <= 0, axis=1)
    return flips / len(X)


def gaussian_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Use the O(d) identity for RᵀRh."""
    from scipy.linalg.blas import sger

    rng, unit = np.random.default_rng(0), h / np.linalg.norm(h)
    V = rng.standard_normal((trials, len(h)), np.float32)
    along = np.sqrt(rng.chisquare(k, trials)).astype(np.float32) - V @ unit
    return _flips(X, h, sger(1, unit, along, a=V.T, overwrite_a=True).T)


def drawn_gaussian_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Draw each R, as the usual loop does."""
    rng = np.random.default_rng(0)
    draws = (rng.standard_normal((k, len(h)), np.float32) for _ in range(trials))
    return _flips(X, h, np.array([R @ h @ R for R in draws]))


def sign_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int, rows: int) -> np.ndarray:
    """Draw each R as bits B, so that R = 2 B - 1, some `rows` at a time."""
    bits, d, total = np.random.default_rng(0).bit_generator, len(h), h.sum()
    V, B = np.zeros((trials, d), np.float32), np.empty((rows, d), np.float32)
    for v in V:
        for _ in range(k // rows):
            B.ravel()[:] = np.unpackbits(bits.random_raw(B.size // 64).view(np.uint8))
            u = 2 * (B @ h) - total
            v += 2 * u @ B - u.sum()
    return _flips(X, h, V)


def gaussian_width(T: np.ndarray, trials: int) -> np.ndarray:
    G = np.random.default_rng(0).standard_normal((trials, T.shape[1]), np.float32)
    best, products = np.full(trials, -np.inf, np.float32), np.empty((trials, 4000), np.float32)
    for start in range(0, len(T), 4000):
        block = T[start : start + 4000]
        np.maximum(best, np.matmul(G, block.T, out=products[:, : len(block)]).max(axis=1), out=best)
    return best


def secant_width(X: np.ndarray, trials: int) -> np.ndarray:
    X = X - X.mean(axis=0)
    P = X @ np.random.default_rng(0).standard_normal((X.shape[1], trials), np.float32)
    norms, best = np.einsum("ij,ij->i", X, X), np.zeros(trials, np.float32)
    for start in range(0, len(X), 192):
        block = slice(start, start + 192)
        squared = norms[start:, None] + norms[block] - 2 * (X[start:] @ X[block].T)
        weights = np.where(squared > 1e-4 * norms[block], squared, np.inf) ** -0.5
        steps = np.empty_like(P[block])
        for own, weight in zip(P[start:], weights[:, :, None], strict=True):
            np.subtract(P[block], own, out=steps)
            steps *= weight
            np.maximum(best, np.abs(steps, out=steps).max(axis=0), out=best)
    return best
