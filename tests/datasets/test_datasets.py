"""Each data set has the structure that it claims."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from fastrp import Estimate, Projection, bounds, datasets

MAKERS = [
    partial(datasets.make_erm_trap, d=60),
    partial(datasets.make_minimax, d=60, k=5, theta=0.5),
    partial(datasets.make_low_rank, d=60, rank=3, theta=0.1),
    partial(datasets.make_spectrum, eigenvalues=np.ones(60)),
    partial(datasets.make_margin, d=60, cosine=0.1),
    partial(datasets.make_manifold, d=60, dimension=2),
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_seed_fixes_the_data(make):
    first, again, other = make(40, rng=1), make(40, rng=1), make(40, rng=2)
    assert (first.X.shape, first.X.dtype) == ((40, 60), np.float64)
    assert set(first.y) == {-1, 1}
    assert np.linalg.norm(first.weights) == pytest.approx(1)
    assert abs(first.X - again.X).max() == 0 < abs(first.X - other.X).max()
    assert_array_equal(first.y, again.y)
    with pytest.raises(ValueError, match=r"more than memory holds|n must be"):
        make(10**15)


@pytest.mark.parametrize("make", MAKERS[2:])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_noise_is_the_risk_of_the_weights(make, noise):
    data = make(4000, noise=noise, rng=0)
    assert np.mean(data.y * (data.X @ data.weights) <= 0) == pytest.approx(noise, rel=0.12)
    assert abs(data.y.mean()) < 0.06


def test_erm_trap_risk_is_the_error_over_the_whole_support():
    n, d = 30, 100
    data = datasets.make_erm_trap(n, d, rng=0)
    support = np.eye(d)[0] + np.eye(d)[1:]
    signed = data.X.toarray() * data.y[:, None]
    assert all((support == row).all(axis=1).any() for row in signed)
    assert (signed @ data.bad_weights > 0).all()
    unseen = 1 - len(np.unique(signed, axis=0)) / (d - 1)
    assert data.risk(data.bad_weights) == pytest.approx(unseen)
    assert unseen >= bounds.bad_erm_risk(n, d).value
    h = np.random.default_rng(0).integers(-2, 3, d)
    assert data.risk(h) == np.mean(support @ h <= 0)


def test_projection_escapes_the_trap():
    n, d = 3000, 30000
    data = datasets.make_erm_trap(n, d, rng=0)
    k = bounds.separable_dim(n)
    R = Projection(d, k, rng=0)
    w = np.linalg.lstsq(R(data.X), data.y)[0]
    assert (data.y * (R(data.X) @ w) > 0).all()  # so it is an ERM
    assert (
        data.risk(R.adjoint(w)) <= bounds.separable_risk(n, k).value < data.risk(data.bad_weights)
    )


@pytest.mark.parametrize(("theta", "used", "mass"), [(0.1, 10, 1.0), (0.6, 200, 0.6)])
def test_majority_vote_stays_above_the_minimax_bound(theta, used, mass):
    n, k, d = 100, 10, 200
    bias = min(1, math.sqrt(used / (mass * n))) / 4
    seen = np.arange(n + 1)  # times that one point is drawn
    losing = stats.binom.cdf((seen - 1) // 2, seen, (1 + bias) / 2)
    tied = stats.binom.pmf(seen / 2, seen, (1 + bias) / 2)
    exact = mass * bias * stats.binom.pmf(seen, n, mass / used) @ (losing + tied / 2)
    assert theta != 0.1 or round(exact, 5) == 0.03181
    draws = [datasets.make_minimax(n, d, k, theta, rng=seed) for seed in range(600)]
    low, high = Estimate([data.excess_risk(data.y @ data.X) for data in draws]).interval(0.999)
    assert bounds.minimax_risk(theta, n, k, d).value < low < exact < high
    X = sparse.vstack([data.X for data in draws])
    assert X.sum() / X.shape[0] == pytest.approx(mass, abs=0.01)
    assert X.indices.max() == used - 1
    errors = [np.mean(np.where(data.X @ data.weights >= 0, 1, -1) != data.y) for data in draws]
    assert np.mean(errors) == pytest.approx(draws[0].bayes_risk, abs=0.007)


def test_low_rank_data_leaves_the_subspace_at_rate_theta():
    X = datasets.make_low_rank(3000, 40, 4, 0.1, rng=0).X
    for rows in X[:40].reshape(-1, 5, 40):  # find five rows that span only four dimensions
        _, singular, basis = np.linalg.svd(rows, full_matrices=False)
        if singular[4] < 1e-12:
            break
    outside = np.linalg.norm(X - X @ basis[:4].T @ basis[:4], axis=1) > 1e-9
    assert outside.mean() == pytest.approx(0.1, abs=0.02)
    assert_allclose([np.mean(X[part] ** 2) * 40 for part in (outside, ~outside)], 1, rtol=0.05)


def test_spectrum_is_as_asked_and_not_along_the_axes():
    values = np.append(0.5 ** np.arange(12), np.zeros(20))
    X = datasets.make_spectrum(20000, values, rng=0).X
    assert_allclose(bounds.spectrum(X).eigenvalues, values, rtol=0.05)
    assert 0 < np.mean(X**2, axis=0).min() < np.mean(X**2, axis=0).max() < 0.5


def test_margin_is_exact():
    data = datasets.make_margin(500, 30, 0.3, rng=0)
    assert_allclose(np.linalg.norm(data.X, axis=1), 1)
    assert_allclose(data.y * (data.X @ data.weights), 0.3)


@pytest.mark.parametrize("dimension", [1, 3])
def test_manifold_is_curved_but_locally_flat(dimension):
    X = datasets.make_manifold(1500, 41, dimension, curvature=2, rng=0).X
    assert_allclose(np.linalg.norm(X, axis=1), 1)
    first, second = np.sort(2 - 2 * X @ X.T, axis=1)[:, 1:3].T
    # The log ratio of the two nearest distances is exponential, with the dimension as its rate.
    assert 2 / np.mean(np.log(second / first)) == pytest.approx(dimension, rel=0.12)
    assert np.linalg.matrix_rank(X) > 3 * dimension


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.make_erm_trap(5, 1), "d must be at least 2"),
        (lambda: datasets.make_erm_trap(5, 9).risk([1, 2]), r"shape \(9,\)"),
        (lambda: datasets.make_minimax(50, 20, 5, 0.1), "d must be at least 50"),
        (lambda: datasets.make_minimax(5, 20, 6, 0.1), "k must be from 1 to 5"),
        (lambda: datasets.make_low_rank(5, 3, 4), "rank"),
        (lambda: datasets.make_spectrum(5, [1, -1]), "eigenvalues"),
        (lambda: datasets.make_spectrum(5, []), "eigenvalues"),
        (lambda: datasets.make_margin(5, 3, 0), "cosine"),
        (lambda: datasets.make_margin(5, 3, 0.5, noise=0.6), "noise"),
        (lambda: datasets.make_manifold(5, 5, 3), "dimension must be from 1 to 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
