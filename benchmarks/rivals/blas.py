"""What a skilled user would write: blocked float32 NumPy on every thread, and short Numba loops."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from benchmarks.rivals import numba_loops
from benchmarks.rivals.threads import blocks, on_threads, one_blas_thread, shares

Fill = Callable[[np.ndarray, int], None]  # fills a float32 array with normals, from a seed

_NORMALS_BLOCK = 1 << 17  # normals made at a time, so that each step finds them in the L2 cache


def _generator(seed: int) -> np.random.Generator:
    """SFC64 is the fastest of NumPy's sources of bits."""
    return np.random.Generator(np.random.SFC64(seed))


def ziggurat(out: np.ndarray, seed: int) -> None:
    """Fill `out` by NumPy's own method."""
    _generator(seed).standard_normal(out=out, dtype=np.float32)


def box_muller(out: np.ndarray, seed: int) -> None:
    """Fill `out`, whose size is even, by NumPy's vectorised logarithm, sine and cosine."""
    bits, flat = _generator(seed).bit_generator, out.reshape(-1)
    for block in blocks(len(flat), _NORMALS_BLOCK):
        radii, angles = pair = flat[block].reshape(2, -1)
        pair[:] = bits.random_raw(len(radii)).view(np.int32).reshape(2, -1)
        np.abs(radii, out=radii)
        np.maximum(radii, 0.5, out=radii)
        radii *= 2.0**-31
        np.log(radii, out=radii)
        radii *= -2
        np.sqrt(radii, out=radii)
        angles *= np.pi * 2.0**-31
        cosines = np.cos(angles)
        np.sin(angles, out=angles)
        angles *= radii
        radii *= cosines


def normals(shape: tuple[int, int], fill: Fill) -> np.ndarray:
    """Draw a matrix, a share of its rows on each thread."""
    M = np.empty(shape, np.float32)
    on_threads(lambda rows: fill(M[rows], rows.start), shares(len(M)))
    return M


def sparse_gaussian_image(X: sparse.csr_array, k: int, fill: Fill) -> np.ndarray:
    """Draw Rᵀ, in the order that SciPy's product reads it, and project X."""
    M, Y = normals((X.shape[1], k), fill), np.empty((X.shape[0], k), np.float32)
    on_threads(lambda rows: np.multiply(X[rows] @ M, k**-0.5, out=Y[rows]), blocks(len(Y), 4096))
    return Y


def half_norms(X: np.ndarray) -> np.ndarray:
    """Return half of each row's squared norm."""
    return np.concatenate(on_threads(lambda rows: np.vecdot(X[rows], X[rows]), shares(len(X)))) / 2


def nearest_by_blocks(X: np.ndarray, halves: np.ndarray, Q: np.ndarray, count: int) -> np.ndarray:
    """Find the least of `halves - Q @ X.T`. Each thread takes a share of X, a tile at a time."""
    n_queries, n_rows = (512, 512) if X.shape[1] < 256 else (1024, 2048)  # measured at 32 and 384

    def search(share: slice) -> tuple[np.ndarray, np.ndarray]:
        keys = np.full((len(Q), count), np.finfo(np.float32).max)  # fast math has no infinity
        indices = np.zeros(keys.shape, np.int64)
        own, own_halves = X[share], halves[share]
        for some in blocks(len(Q), n_queries):
            for rows in blocks(len(own), n_rows):
                products, first = Q[some] @ own[rows].T, share.start + rows.start
                numba_loops.keep_nearest(
                    products, own_halves[rows], first, keys[some], indices[some]
                )
        return keys, indices

    keys, indices = map(np.hstack, zip(*on_threads(search, shares(len(X))), strict=True))
    return np.take_along_axis(indices, keys.argsort(axis=1)[:, :count], axis=1)


def nearest_at_once(X: np.ndarray, halves: np.ndarray, Q: np.ndarray, count: int) -> np.ndarray:
    """Do the same by one product, which suits a few queries."""
    keys = halves - Q @ X.T
    indices = keys.argpartition(count - 1, axis=1)[:, :count]
    return np.take_along_axis(indices, np.take_along_axis(keys, indices, 1).argsort(axis=1), 1)


def gamma_net(X: np.ndarray, gamma: float) -> np.ndarray:
    """Return the greedy net's rows. A block meets the members in batches, and sheds rows."""
    X = X - X.mean(axis=0)
    halves = half_norms(X)
    limits = halves - np.float32(gamma**2 / 2)
    members, member_halves = np.empty_like(X), np.empty_like(halves)
    kept: list[int] = []

    def shed(rows: np.ndarray) -> np.ndarray:
        for batch in blocks(len(kept), 512):
            products = X[rows] @ members[batch].T
            rows = rows[numba_loops.uncovered(products, member_halves[batch], limits[rows])]
        return rows

    for block in blocks(len(X), 2048):
        rows = np.arange(block.start, block.stop)
        rows = np.concatenate(on_threads(shed, [rows[share] for share in shares(len(rows))]))
        with one_blas_thread():  # BLAS's own threads would go on spinning through the next block
            rows = rows[numba_loops.greedy_members(X[rows] @ X[rows].T, halves[rows], limits[rows])]
        new = slice(len(kept), len(kept) + len(rows))
        members[new], member_halves[new] = X[rows], halves[rows]
        kept += rows.tolist()
    return np.array(kept)


def fewest_drops(A: np.ndarray, B: np.ndarray, separation: float) -> int:
    """Return the size of a maximum matching of the pairs closer than `separation`."""
    centre = A.mean(axis=0)
    A, B = A - centre, B - centre
    halves, limits = half_norms(B), half_norms(A) - np.float32(separation**2 / 2)

    def find(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        products = A[rows] @ B.T
        products -= halves
        close = products > limits[rows, None]
        return (np.flatnonzero(close) % len(B)).astype(np.int32), np.count_nonzero(close, axis=1)

    found = on_threads(find, blocks(len(A), 128))
    heads, degrees = map(np.concatenate, zip(*found, strict=True))
    return numba_loops.matching_size(np.concatenate([[0], degrees.cumsum()]), heads, len(B))


def _flips(X: np.ndarray, h: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Return the share of rows that each row of V puts on the other side from h."""

    def count(rows: slice) -> np.ndarray:
        return numba_loops.count_flips(X[rows] @ V.T, X[rows] @ h)

    cut = max(shares(len(X)), blocks(len(X), 2048), key=len)
    return sum(on_threads(count, cut)) / len(X)


def gaussian_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Use the O(d) identity for RᵀRh."""
    V, unit = np.empty((trials, len(h)), np.float32), h / np.linalg.norm(h)
    lengths = np.sqrt(_generator(trials).chisquare(k, trials)).astype(np.float32)

    def draw(some: slice) -> None:
        box_muller(V[some], some.start)
        V[some] += np.outer(lengths[some] - V[some] @ unit, unit)

    on_threads(draw, blocks(trials, 50))
    return _flips(X, h, V)


def gaussian_flips_in_span(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Do the same in the span of h and X, which has fewer dimensions if X has few rows."""
    rows = np.vstack([h, X])
    with one_blas_thread():
        grams = on_threads(lambda part: rows[:, part] @ rows[:, part].T, shares(len(h)))
        coordinates = np.linalg.cholesky(sum(grams))
    return gaussian_flips(coordinates[1:], coordinates[0], k, trials)


def drawn_gaussian_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Draw each R, as the usual loop does."""

    def trial(seed: int) -> np.ndarray:
        R = np.empty((k, len(h)), np.float32)
        box_muller(R, seed)
        return R @ h @ R

    return _flips(X, h, np.array(on_threads(trial, range(trials))))


def sign_flips(X: np.ndarray, h: np.ndarray, k: int, trials: int) -> np.ndarray:
    """Draw each R as bits, and never unpack them. k must be even."""
    n_words = 32 * -(-len(h) // 1024)  # a multiple of the compiled loop's step
    padded = np.pad(h, (0, 32 * n_words - len(h))).reshape(32, n_words)
    V = np.zeros((trials, 32, n_words), np.float32)

    def draw(some: slice) -> None:
        bits = _generator(some.start).bit_generator
        for v in V[some]:
            words = bits.random_raw(k * n_words // 2).view(np.uint32)
            numba_loops.add_sign_rows(words.reshape(k, n_words), padded, v)

    on_threads(draw, shares(trials))
    return _flips(X, h, V.reshape(trials, -1)[:, : len(h)])


def gaussian_width(T: np.ndarray, trials: int) -> np.ndarray:
    """Return each trial's greatest product with a row."""
    G = _generator(0).standard_normal((T.shape[1], trials), np.float32)
    parts = on_threads(lambda share: numba_loops.greatest_products(T[share], G), shares(len(T)))
    return np.max(parts, axis=0)


def secant_width(X: np.ndarray, trials: int) -> np.ndarray:
    """Return each trial's greatest product with a unit secant."""
    X = X - X.mean(axis=0)
    with one_blas_thread():
        P = X @ _generator(0).standard_normal((X.shape[1], trials), np.float32)
        return numba_loops.scan_secants(X, np.vecdot(X, X), P).max(axis=0)
