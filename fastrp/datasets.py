"""Synthetic data with a known structure, for testing a learner against the theory.

Each function returns a `Dataset` of n points in d dimensions.

Each call draws a new distribution as well as a sample of it, so for a test set draw more rows and
split them. The draws are NumPy's: a seed's data may change when NumPy's streams do, and its
last bits may depend on NumPy's BLAS and the number of its threads.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, as_vector
from fastrp._core.messages import quoted
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.memory import allocate
from fastrp._core.scalars import Rng, as_count, as_real, as_seed

__all__ = [
    "Dataset",
    "ErmTrap",
    "Minimax",
    "make_erm_trap",
    "make_low_rank",
    "make_manifold",
    "make_margin",
    "make_minimax",
    "make_spectrum",
]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A labelled sample.

    Attributes
    ----------
    X : ndarray or csr_array of shape (n, d), float64
    y : ndarray of shape (n,), each -1 or 1
    weights : ndarray of shape (d,)
        The unit normal of a best halfspace through the origin.
    """

    X: Matrix
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class ErmTrap(Dataset):
    """What `make_erm_trap` returns.

    Attributes
    ----------
    bad_weights : ndarray of shape (d,)
        A halfspace that is right on every point of the sample and wrong on every other.
    """

    bad_weights: Array

    def risk(self, weights: ArrayLike) -> float:
        """Return the exact 0-1 risk of a halfspace. For one learnt on R(X), pass `R.adjoint(w)`."""
        h = as_vector(weights, "weights", len(self.weights))
        return float(np.mean(h[0] + h[1:] <= 0))


@dataclass(frozen=True, eq=False)
class Minimax(Dataset):
    """What `make_minimax` returns.

    Attributes
    ----------
    bayes_risk : float
    """

    bayes_risk: float

    def excess_risk(self, weights: ArrayLike) -> float:
        """Return a halfspace's exact 0-1 risk less the Bayes risk. A score of 0 predicts +1."""
        h = as_vector(weights, "weights", len(self.weights))
        used = self.weights != 0
        wrong = np.mean((h[used] >= 0) != (self.weights[used] > 0))
        return float((1 - 2 * self.bayes_risk) * wrong)


def make_erm_trap(n: int, d: int, *, rng: Rng = None) -> ErmTrap:
    """Draw data on which a halfspace can have no training error and a risk near 1.

    Each point is y (e_0 + e_j) for a uniform j from 1 to d - 1 (Kabán and Reeve, Thm 1). The trap
    is sprung when d is far above n, and a random projection removes it. X is sparse.

    Examples
    --------
    >>> data = make_erm_trap(100, 100_000, rng=0)
    >>> bool((data.y * (data.X @ data.bad_weights) > 0).all())
    True
    >>> round(data.risk(data.bad_weights), 3), data.risk(data.weights)
    (0.999, 0.0)
    """
    n, d = _size(n, "n"), _size(d, "d", 2)
    draw = _generator(rng)
    y, seen = _signs(draw, n), draw.integers(1, d, n)
    columns = np.column_stack([np.zeros_like(seen), seen]).ravel()
    X = sparse.csr_array((np.repeat(y, 2), columns, 2 * np.arange(n + 1)), (n, d), dtype=float)
    good, bad = np.zeros(d), np.full(d, -2.0)
    bad[seen] = 0
    good[0] = bad[0] = 1
    return ErmTrap(X, y, good, bad)


def make_minimax(n: int, d: int, k: int, theta: float, *, rng: Rng = None) -> Minimax:
    """Draw compressible data on which no learner does well (Kabán and Reeve, Thm 6).

    The points are 0 or basis vectors, each with a slightly biased label. Averaged over the draw,
    every learner's excess risk is at least `bounds.minimax_risk(theta, n, k, d)`. X is sparse.

    Parameters
    ----------
    n, d, k : int, with k <= n <= d
    theta : float in [0, 1]
        At most this share of the mass lies outside a k-dimensional subspace.

    Examples
    --------
    >>> data = make_minimax(100, 200, 10, 0.1, rng=0)
    >>> round(data.bayes_risk, 4), data.excess_risk(data.weights)
    (0.4605, 0.0)
    """
    n = _size(n, "n")
    d, k = _size(d, "d", n), as_count(k, "k", 1, n)
    theta = as_real(theta, "theta", 0, 1, "[]")
    used, mass = (d, theta) if theta >= math.sqrt(k / n) else (k, 1.0)
    bias = min(1, math.sqrt(used / (mass * n))) / 4
    draw = _generator(rng)
    best = np.zeros(d)
    best[:used] = _signs(draw, used)
    rows = np.flatnonzero(draw.random(n) < mass)
    X = sparse.csr_array((np.ones(len(rows)), (rows, draw.integers(used, size=len(rows)))), (n, d))
    y = np.where(draw.random(n) < (1 + bias * (X @ best)) / 2, 1, -1)
    return Minimax(X, y, best / math.sqrt(used), (1 - mass * bias) / 2)


def make_low_rank(
    n: int, d: int, rank: int, theta: float = 0.0, *, noise: float = 0.0, rng: Rng = None
) -> Dataset:
    """Draw Gaussian points that lie in one random subspace, but for a share theta of them.

    Inliers and outliers alike have a mean squared norm of 1. `weights` lies in the subspace.

    Parameters
    ----------
    n, d : int
    rank : int, from 1 to d
    theta : float in [0, 1]
        The probability that a point is drawn from the whole space.
    noise : float in [0, 1/2]
        The probability that a label is flipped, and so the Bayes risk.

    Examples
    --------
    >>> int(np.linalg.matrix_rank(make_low_rank(50, 20, 3, rng=0).X))
    3
    """
    X = _empty(n, d)
    n, d = X.shape
    rank, theta = as_count(rank, "rank", 1, d), as_real(theta, "theta", 0, 1, "[]")
    draw = _generator(rng)
    basis = np.linalg.qr(draw.standard_normal(out=_empty(d, rank)))[0]
    for rows, _ in blocks(X):
        part = X[rows]
        part[:] = draw.standard_normal((len(part), rank)) @ basis.T / math.sqrt(rank)
        outside = draw.random(len(part)) < theta
        part[outside] = draw.standard_normal((outside.sum(), d)) / math.sqrt(d)
    return _labelled(X, basis[:, 0].copy(), noise, draw)


def make_spectrum(
    n: int, eigenvalues: ArrayLike, *, noise: float = 0.0, rng: Rng = None
) -> Dataset:
    """Draw centred Gaussian points whose covariance has the given eigenvalues.

    The eigenvectors are spread over all the coordinates, and `weights` is a random direction.

    Parameters
    ----------
    n : int
    eigenvalues : array_like of shape (d,)
    noise : float, as in `make_low_rank`

    Examples
    --------
    >>> X = make_spectrum(100_000, [9, 1, 0.1], rng=0).X
    >>> np.linalg.eigvalsh(X.T @ X / len(X)).round(1)
    array([0.1, 1. , 9. ])
    """
    from scipy.fft import dct

    values = as_vector(eigenvalues, "eigenvalues")
    if not values.any() or values.min() < 0:
        raise ValueError(f"eigenvalues must be at least 0 and not all 0, not {quoted(values)}.")
    X = _empty(n, len(values))
    draw = _generator(rng)
    signs = _signs(draw, len(values))
    for rows, block in blocks(X):
        along = draw.standard_normal(block.shape) * np.sqrt(values)
        X[rows] = dct(dct(along, norm="ortho") * signs, norm="ortho")  # a rotation, in O(d log d)
    return _labelled(X, _direction(draw, len(values)), noise, draw)


def make_margin(n: int, d: int, cosine: float, *, noise: float = 0.0, rng: Rng = None) -> Dataset:
    """Draw unit vectors whose normalised margin is exactly `cosine`, uniform otherwise.

    Parameters
    ----------
    n : int
    d : int, at least 2
    cosine : float in (0, 1]
    noise : float, as in `make_low_rank`

    Examples
    --------
    >>> data = make_margin(3, 50, 0.2, rng=0)
    >>> data.y * (data.X @ data.weights)
    array([0.2, 0.2, 0.2])
    """
    X = _empty(n, as_count(d, "d", 2))
    cosine = as_real(cosine, "cosine", 0, 1, "(]")
    draw = _generator(rng)
    weights = _direction(draw, X.shape[1])
    for rows, block in blocks(X):
        across = draw.standard_normal(block.shape)
        across -= np.outer(across @ weights, weights)
        across *= math.sqrt(1 - cosine**2) / np.linalg.norm(across, axis=1, keepdims=True)
        X[rows] = across + np.outer(cosine * _signs(draw, len(across)), weights)
    return _labelled(X, weights, noise, draw)


def make_manifold(
    n: int, d: int, dimension: int, *, curvature: float = 1.0, noise: float = 0.0, rng: Rng = None
) -> Dataset:
    """Draw unit vectors on a curved surface of the given intrinsic dimension.

    A uniform point t of the cube [-1, 1]^dimension goes to the sines and cosines of d / 2 random
    linear functions of t. The surface fills more linear dimensions as `curvature` grows.

    Parameters
    ----------
    n, d : int
    dimension : int, from 1 to d / 2
    curvature : float
        The standard deviation of those functions' coefficients, times the root of `dimension`.
    noise : float, as in `make_low_rank`

    Examples
    --------
    >>> make_manifold(500, 100, 2, rng=0).X.shape
    (500, 100)
    """
    X = _empty(n, as_count(d, "d", 2))
    waves = X.shape[1] // 2
    dimension = as_count(dimension, "dimension", 1, waves)
    spread = as_real(curvature, "curvature", 0, 1e6, "(]") / math.sqrt(dimension)
    draw = _generator(rng)
    frequencies = spread * draw.standard_normal(out=_empty(dimension, waves))
    X[:, -1] = 0  # an odd d leaves one column over
    for rows, block in blocks(X):
        angles = draw.uniform(-1, 1, (len(block), dimension)) @ frequencies
        X[rows, : 2 * waves] = np.hstack([np.sin(angles), np.cos(angles)]) / math.sqrt(waves)
    weights = np.zeros(X.shape[1])
    weights[:waves] = _direction(draw, waves)  # the sines are odd in t, so the classes balance
    return _labelled(X, weights, noise, draw)


def _generator(rng: Rng) -> np.random.Generator:
    # Without a key, the data would repeat the draws of the caller's own default_rng(seed).
    return np.random.default_rng(np.random.SeedSequence(as_seed(rng), spawn_key=(0xDA7A,)))


def _size(value: int, name: str, low: int = 1) -> int:
    """Return a count of which a few vectors fit in memory."""
    count = as_count(value, name, low)
    allocate((count, 8), FLOAT64, f"lower {name}")
    return count


def _empty(n: int, d: int) -> Array:
    return allocate((as_count(n, "n"), as_count(d, "d")), FLOAT64, "lower n or d")


def _signs(draw: np.random.Generator, n: int) -> Array:
    return 2 * draw.integers(2, size=n) - 1


def _direction(draw: np.random.Generator, d: int) -> Array:
    vector = draw.standard_normal(d)
    return vector / np.linalg.norm(vector)


def _labelled(X: Array, weights: Array, noise: float, draw: np.random.Generator) -> Dataset:
    flipped = draw.random(len(X)) < as_real(noise, "noise", 0, 0.5, "[]")
    return Dataset(X, np.where((X @ weights > 0) != flipped, 1, -1), weights)
