"""Each way through farthest-first and condensing, on inputs small enough for the plain versions."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import SHAPES, points

from fastrp import farthest_first, separated_subset
from fastrp.neighbors._screens import costs
from fastrp.nets import _farthest, _matching, _shortlists, _starts


@pytest.mark.parametrize("shape", [*SHAPES, "grid"])
@pytest.mark.parametrize("d", [1, 2, 4])
def test_threads_share_the_tree(shape, d, monkeypatch):
    rng = np.random.default_rng(d)
    X = rng.integers(0, 900 ** (1 / d), (900, d)) if shape == "grid" else points(shape, 900, d, rng)
    monkeypatch.setattr(costs, "FARTHEST_CENTRE", 1e11)
    monkeypatch.delattr(_farthest, "_LazyTraversal")
    expected = np.array(oracles.farthest_first(X, 5))
    for workers in 1, 3:
        assert_array_equal(farthest_first(X, start=5, workers=workers), expected)
        assert_array_equal(farthest_first(X, 333, start=5, workers=workers), expected[:, :333])
        gamma = expected[1, 200] or 1e-9
        enough = 1 + np.argmax(expected[1] < gamma)
        found = farthest_first(X, gamma=gamma, start=5, workers=workers)
        assert_array_equal(found, expected[:, :enough])


@pytest.mark.parametrize("scale", [1e-163, 1e149])
@pytest.mark.usefixtures("tiny_rows_allowed")
def test_the_tree_at_the_ends_of_the_range(scale):
    X = scale * np.random.default_rng(0).uniform(-9, 9, (300, 2))
    assert_array_equal(farthest_first(X), oracles.farthest_first(X, 0))


@pytest.mark.parametrize("shape", ["isotropic", "ties", "duplicates", "clusters"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_wait_at_many_levels(shape, form, monkeypatch):
    X = points(shape, 400, 12, np.random.default_rng(0))
    monkeypatch.setattr(_farthest, "SEQUENTIAL", 8)
    monkeypatch.setattr(_farthest, "_NARROWING", 3)
    expected = np.array(oracles.farthest_first(X, 0))
    assert_array_equal(farthest_first(form(X)), expected)
    assert_array_equal(farthest_first(form(X), 50), expected[:, :50])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", ["isotropic", "ties"])
def test_runs_of_starts_are_halved_many_times(metric, form, shape, monkeypatch):
    X = points(shape, 200, 3, np.random.default_rng(0))
    X[::19] = 0
    monkeypatch.setattr(_starts, "SEQUENTIAL", 8)
    for start in np.arange(150), np.argsort(X[:, 0]):  # the second leaves a far side uncovered
        expected = oracles.farthest_first(X, start, metric)
        assert_array_equal(farthest_first(form(X), start=start, metric=metric), expected)


@cache
def condensing_case(d, n_classes):
    """Half the rows are of one class, and some rows recur within and across classes."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, d))[rng.integers(900, size=1000)]
    y = rng.integers(1, n_classes, 1000) * (X[:, 0] + rng.standard_normal(1000) > 0)
    sweep = np.sqrt(np.quantile(oracles.squared_distances(X, X[:50]), [0.004, 0.03]))
    return X, y, sweep, [oracles.separated_subset(X, y, each) for each in sweep]


@pytest.mark.parametrize("n_classes", [2, 3, 300])
@pytest.mark.parametrize(("d", "form"), [(2, np.asarray), (30, np.asarray), (2, sparse.csr_array)])
@pytest.mark.parametrize(("longest", "budget"), [(99, 1e6), (3, 1e6), (99, 500), (99, 0)])
def test_condensing_with_any_share_of_lists(n_classes, d, form, longest, budget, monkeypatch):
    X, y, sweep, expected = condensing_case(d, n_classes)
    settings = {"_LONGEST": longest, "_FIXED_BYTES": budget, "_ROW_BYTES": 0, "_TILE": 50}
    for name, value in settings.items():
        monkeypatch.setattr(_shortlists, name, value)
    monkeypatch.setattr(_matching, "_LEAST_BLOCK", 300)
    monkeypatch.setattr(_matching, "_LISTING_SHARE", 0.5 if longest == 3 else 0)
    for kept, each in zip(separated_subset(form(X), y, sweep), expected, strict=True):
        assert_array_equal(kept, each)
