"""Distributions that are hard for one search or another. Each draws n rows of d float64 values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Distribution = Callable[[Generator, int, int], np.ndarray]


def normal(rng: Generator, n: int, d: int) -> np.ndarray:
    return rng.standard_normal((n, d))


def far_from_the_origin(rng: Generator, n: int, d: int) -> np.ndarray:
    return normal(rng, n, d) + 1000


def a_few_outliers(rng: Generator, n: int, d: int) -> np.ndarray:
    X = normal(rng, n, d)
    X[rng.integers(n, size=3)] *= 1e6
    return X


def two_scales(rng: Generator, n: int, d: int, share: float | None = None) -> np.ndarray:
    """A share of the rows, by default a random one, is 10⁵ times larger."""
    return normal(rng, n, d) * np.where(rng.random((n, 1)) < (share or rng.random()), 1e5, 1)


def log_normal(rng: Generator, n: int, d: int) -> np.ndarray:
    return np.exp(3 * normal(rng, n, d))


def cauchy(rng: Generator, n: int, d: int) -> np.ndarray:
    return rng.standard_cauchy((n, d))


def towns(rng: Generator, n: int, d: int) -> np.ndarray:
    """Twenty clusters of σ = 0.001 within ±90, and a fifth of the rows uniform there."""
    X = rng.uniform(-90, 90, (20, d))[rng.integers(20, size=n)] + 0.001 * normal(rng, n, d)
    rural = rng.random(n) < 0.2
    X[rural] = rng.uniform(-90, 90, (rural.sum(), d))
    return X


def near_copies(rng: Generator, n: int, d: int) -> np.ndarray:
    return normal(rng, 100, d)[rng.integers(100, size=n)] + 1e-5 * normal(rng, n, d)


def columns_in_any_units(rng: Generator, n: int, d: int) -> np.ndarray:
    return normal(rng, n, d) * 10 ** rng.uniform(-4, 4, d)


def missing_as_minus_9999(rng: Generator, n: int, d: int) -> np.ndarray:
    return np.where(rng.random((n, d)) < 0.05, -9999, normal(rng, n, d))


def a_curve(rng: Generator, n: int, d: int) -> np.ndarray:
    """Its rows come in order along it."""
    return np.sin(np.outer(np.linspace(0, 3, n), normal(rng, 1, d)) + normal(rng, 1, d))


def mostly_zeros(rng: Generator, n: int, d: int) -> np.ndarray:
    """Rounding leaves zeros of both signs."""
    return np.round(0.2 * normal(rng, n, d))


def bits(rng: Generator, n: int, d: int) -> np.ndarray:
    return (rng.random((n, d)) < 0.5).astype(float)


def one_hot(rng: Generator, n: int, d: int) -> np.ndarray:
    return (rng.integers(d, size=(n, 1)) == np.arange(d)).astype(float)


DISTRIBUTIONS: list[Distribution] = [
    normal,
    far_from_the_origin,
    a_few_outliers,
    two_scales,
    log_normal,
    cauchy,
    towns,
    near_copies,
    columns_in_any_units,
    missing_as_minus_9999,
    a_curve,
    mostly_zeros,
    bits,
    one_hot,
]
