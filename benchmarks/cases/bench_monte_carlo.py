"""Rows F1 to F3, W1 and W2."""

import numpy as np
import pytest

import fastrp
from benchmarks.harness.race import Contender
from benchmarks.rivals import blas


def agreement(estimate, samples):
    other = fastrp.Estimate(samples)
    errors = abs(estimate.value - other.value) / np.hypot(estimate.stderr, other.stderr)
    assert errors < 4
    return f"{errors:.1f} standard errors"


@pytest.fixture(scope="module")
def short_and_wide():
    """Points whose cosines with h lie around 0.1, so that the flip rate says something."""
    rng = np.random.default_rng(0)
    h = rng.standard_normal(10_000, np.float32)
    return rng.standard_normal((200, 10_000), np.float32) + h / 10, h


def test_F1_gaussian_flips(race, short_and_wide):
    X, h = short_and_wide
    rivals = {
        "NumPy, in the span of X": lambda: blas.gaussian_flips_in_span(X, h, 256, 1000),
        "NumPy, in every dimension": lambda: blas.gaussian_flips(X, h, 256, 1000),
        "drawing each R": Contender(lambda: blas.drawn_gaussian_flips(X, h, 256, 20), scale=50),
    }
    rate = race(lambda: fastrp.flip_rate(X, h, 256, rng=0), rivals)
    race.report("F1", "flips, gaussian", 1, agreement(rate, race.answer))
    for name, rival in race.rivals.items():
        if name != race.fastest():
            race.report("F1", "the same", None, agreement(rate, rival.result), rival=name)


def test_F2_sign_flips(race, short_and_wide):
    X, h = short_and_wide
    rate = race(
        lambda: fastrp.flip_rate(X, h, 256, "sign", rng=0),
        {"Numba, on bits": lambda: blas.sign_flips(X, h, 256, 1000)},
    )
    race.report("F2", "flips, sign", 8, agreement(rate, race.answer))


def test_F3_fashion_flips(race, fashion):
    X, y = fashion["X"], fashion["y"]
    h = X[y == 1].mean(axis=0) - X[y == 7].mean(axis=0)
    rate = race(
        lambda: fastrp.flip_rate(X, h, 64, rng=0),
        {"BLAS + Numba": lambda: blas.gaussian_flips(X, h, 64, 1000)},
    )
    race.report("F3", "flips, Fashion", 1, agreement(rate, race.answer))


def test_W1_secant_width(race, fashion):
    X = fashion["X64"][:10_000]
    width = race(
        lambda: fastrp.secant_width(X, rng=0),
        {"BLAS + Numba": lambda: blas.secant_width(X, 256)},
    )
    race.report("W1", "secant width", 7, agreement(width, race.answer))


def test_W2_gaussian_width(race):
    T = np.random.default_rng(1).standard_normal((1_000_000, 32), np.float32)
    width = race(
        lambda: fastrp.gaussian_width(T, rng=0),
        {"BLAS + Numba": lambda: blas.gaussian_width(T, 256)},
    )
    race.report("W2", "Gaussian width", 1.5, agreement(width, race.answer))
