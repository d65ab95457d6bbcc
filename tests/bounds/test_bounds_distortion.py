"""The distortion bounds: known values, simulations with NumPy's own matrices, and conditions."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

from fastrp import Estimate, Projection, bounds
from fastrp.bounds import _spectrum

POWER_LAW = np.arange(1, 61) ** -2.0


def gaussians(trials, k, d):
    return np.random.default_rng(0).standard_normal((trials, k, d)) / math.sqrt(k)


def xi(eigenvalues, k, p):
    first = (1 + math.sqrt((k - p) / (p - 1))) * math.sqrt(eigenvalues[k - p])
    return first + math.e * math.sqrt(k) / p * math.sqrt(sum(eigenvalues[k - p :]))


def lost(eigenvalues, R):
    """Return the second moment of what least squares cannot recover from Rx."""
    root = np.diag(np.sqrt(eigenvalues))
    basis = np.linalg.qr(root @ R.T)[0]
    return root @ (np.eye(len(root)) - basis @ basis.T) @ root


# The spectrum


@pytest.mark.parametrize("shape", [(40, 7), (7, 40), (1, 5), (5, 1)])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.coo_matrix, np.float32])
def test_spectrum_is_the_squared_singular_values(shape, form):
    X = np.random.default_rng(0).integers(1, 256, shape, dtype=np.uint8)
    found = bounds.spectrum(form(X))
    expected = np.linalg.svd(X.astype(float), compute_uv=False) ** 2 / len(X)
    assert_allclose(found.eigenvalues, expected, rtol=1e-10)
    assert (found.rank, found.d) == (min(shape), shape[1])
    assert found.trace == pytest.approx(expected.sum())


def test_rank_survives_rounding_a_huge_column_and_an_offset():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 5)) @ rng.standard_normal((5, 30))
    assert bounds.spectrum(X).rank == 5
    assert bounds.spectrum(X + 1e8).rank == 6
    assert bounds.spectrum(np.column_stack([X, 1e9 * rng.random(200)])).rank == 6
    assert bounds.spectrum(0 * X).rank == 0


@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
@pytest.mark.parametrize(
    "values", [np.arange(1, 81) ** -1.0, np.repeat([9, 4, 1, 0], [3, 6, 9, 62])]
)
def test_leading_eigenvalues_give_the_same_bound(monkeypatch, shape, values):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 80)))[0] for size in shape)
    X = left * np.sqrt(values * shape[0]) @ right.T
    monkeypatch.setattr(_spectrum, "_LARGEST_GRAM", 10)
    found = bounds.spectrum(X, 12)
    assert_allclose(found.eigenvalues, values[:12], rtol=1e-9)
    assert found.rest == pytest.approx(values[12:].sum())
    exact = bounds.spectral_distortion(values, 12).value
    assert bounds.spectral_distortion(found, 12).value == pytest.approx(exact)
    for p in range(2, 16):  # past what is known, it may only grow
        assert bounds.spectral_distortion(found, 17, p=p).value >= xi(values, 17, p) * (1 - 1e-9)


def test_spectrum_of_large_sparse_data_makes_no_square_matrix():
    n, d = 5000, 2**20
    heights = np.arange(1, n + 1) ** -0.5
    X = sparse.csr_array((heights, np.arange(n) * 200, np.arange(n + 1)), (n, d))
    bounds.spectrum(X[:2], 1)  # imports
    tracemalloc.start()
    found = bounds.spectrum(X, 6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found.eigenvalues, heights[:6] ** 2 / n)
    assert peak < 80e6  # the smaller Gram matrix would take 200 MB


def test_residual_approximates_the_mean_loss_of_least_squares():
    mean = np.mean([lost(POWER_LAW, R) for R in gaussians(200, 20, 60)], axis=0)
    assert_allclose(bounds.Spectrum(POWER_LAW).residual(20), np.diag(mean), rtol=0.15)
    assert not bounds.Spectrum(POWER_LAW).residual(60).any()


# Linear models and networks


def test_known_values():
    bound = bounds.spectral_distortion(POWER_LAW, 20)
    assert (round(bound.value, 5), bound.details["p"]) == (0.52389, 11)
    details = bounds.linear_distortion(1, POWER_LAW, 20, mimic="best").details
    assert (round(details["spectral"], 5), round(details["trace"], 5)) == (0.52389, 0.40354)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(1e-6, 1e6), min_size=5, max_size=30), st.data())
def test_spectral_bound_is_the_least_over_p(values, data):
    k = data.draw(st.integers(4, len(values) - 1))
    each = [xi(sorted(values, reverse=True), k, p) for p in range(2, k - 1)]
    assert bounds.spectral_distortion(values, k).value == pytest.approx(min(each))
    assert bounds.spectral_distortion(values, k, p=2).value == pytest.approx(each[0])


@pytest.mark.parametrize("values", [POWER_LAW, 0.5 ** np.arange(40), np.ones(40)])
@pytest.mark.parametrize("k", [3, 10, 25])
def test_every_candidate_covers_least_squares(values, k):
    residuals = np.array([np.diag(lost(values, R)) for R in gaussians(60, k, len(values))])
    worst = np.sqrt(residuals).mean(axis=0).max()  # over unit weights along the eigenvectors
    bound = bounds.linear_distortion(1, values, k, mimic="best")
    assert worst <= bound.value == min(bound.details.values())
    assert bounds.network_distortion(
        6, values, k, mimic="best", activation_lipschitz=0.25, lipschitz=2
    ).value == pytest.approx(3 * bound.value)


def test_only_the_best_gaussian_mimic_is_free_at_full_rank():
    values = [3, 2, 1, 0, 0]
    for bound in (bounds.linear_distortion, bounds.network_distortion, bounds.quadratic_distortion):
        assert bound(1, values, 3, mimic="best").value == 0
        assert bound(1, values, 2, mimic="best").value > 0
        assert bound(1, values, 5).value > 0
    assert bounds.linear_distortion(1, values, 5, "sign", mimic="best").value > 0
    assert bounds.halfspace_distortion(0.1, 3, rank=3).value == 0
    assert bounds.halfspace_distortion(0.1, 3, "sign", rank=3).value > 0
    signs = np.reshape(list(itertools.product([-1, 1], repeat=4)), (-1, 2, 2))
    assert np.mean(np.linalg.matrix_rank(signs) < 2) == 0.5  # the reason


@pytest.mark.parametrize("density", [1, 1 / 3, 1 / 28])
def test_second_moment_matches_an_enumeration_of_every_matrix(density):
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((4, 3)), rng.standard_normal((3, 2))
    patterns = np.reshape(list(itertools.product([-1, 0, 1], repeat=6)), (-1, 2, 3))
    chances = np.where(patterns, density / 2, 1 - density).prod(axis=(1, 2))
    errors = X @ (patterns.mT @ patterns / (2 * density) - np.eye(3)) @ W
    expected = chances @ np.mean(errors**2, axis=1)
    assert_allclose(bounds.second_moment(W, X, 2, "sparse", density=density), expected)
    found = bounds.second_moment(W[:, 0], sparse.csc_array(X), 2, "sparse", density=density)
    assert found == pytest.approx(expected[0])
    norm = np.linalg.norm(W[:, 0])
    bound = bounds.linear_distortion(norm, bounds.spectrum(X), 2, "sparse", density=density)
    assert math.sqrt(found) <= bound.value <= bound.details["trace"]


def test_heavy_tailed_entries_need_a_larger_constant():
    k, s = 50, 28
    hits = np.arange(k + 1)  # for h = x = e_0, h'R'Rx is s hits / k
    error = stats.binom.pmf(hits, k, 1 / s) @ np.abs(s * hits / k - 1)
    assert round(error, 3) == 0.589
    assert bounds.linear_distortion(1, [1], k).value == pytest.approx(0.2)
    assert error < bounds.linear_distortion(1, [1], k, "sparse", density=1 / s).value
    vanishes = stats.binom.pmf(0, k, 1 / 100)  # and then no mimic can help
    assert round(vanishes, 3) == 0.605
    assert (
        vanishes < bounds.linear_distortion(1, [1], k, "sparse", density=0.01, mimic="best").value
    )


@pytest.mark.parametrize("kind", ["gaussian", "sjlt", "srht"])
def test_least_squares_residual_has_its_closed_form(kind):
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((50, 16)) * np.arange(1, 17), rng.standard_normal((16, 3))
    projection = Projection(16, 5, kind, rng=0)
    R, S = projection.matrix(), X.T @ X / len(X)
    residual = np.trace(W.T @ (S - S @ R.T @ np.linalg.pinv(R @ S @ R.T) @ R @ S) @ W)
    bound = bounds.least_squares_distortion(W, X, projection, output_norm=2, lipschitz=3)
    assert bound.details["residual"] == pytest.approx(residual)
    assert bound.value == pytest.approx(6 * math.sqrt(residual))
    assert bounds.least_squares_distortion(W, X[:4], projection).value < 1e-9


# Halfspaces and quadratic models


@pytest.mark.parametrize("cosine", [0.1, 0.4, 0.8])
def test_halfspace_bound_is_exact_for_gaussians_and_covers_signs(cosine):
    R = gaussians(20000, 10, 2)
    x = np.array([cosine, math.sqrt(1 - cosine**2)])
    flips = Estimate(np.sum(R[..., 0] * (R @ x), axis=1) <= 0, limits=(0, 1))
    low, high = flips.interval(0.999)
    assert low < bounds.halfspace_distortion(cosine, 10).value < high
    R = np.sign(R)
    bound = bounds.halfspace_distortion([cosine, -cosine], 10, "sign")
    assert bound.value == pytest.approx(math.exp(-10 * cosine**2 / 8))
    assert np.mean(np.sum(R[..., 0] * (R @ x), axis=1) <= 0) < bound.value


def test_halfspace_bound_with_an_intercept_covers_the_worst_direction():
    # With h = x the score is chi2 / k + b, whose upper tail is the heaviest that there is.
    for k, margin in itertools.product([1, 10, 200], [0.1, 0.5, 1, 3]):
        flips = stats.chi2.sf(k * (1 + margin), k)
        assert flips < bounds.halfspace_distortion(margin, k, intercept=True).value


def test_quadratic_constant_must_be_eight():
    k = 100
    error = stats.chi2(k).expect(lambda q: abs((q / k) ** 2 - 1), lb=0, ub=400, points=[k])
    assert round(error, 4) == 0.2268
    assert [round(math.sqrt(4 / k**2 + c / k), 4) for c in (3, 5)] == [0.1744, 0.2245]
    assert round(bounds.quadratic_distortion(1, [1], k).value, 4) == 0.2835
    best = bounds.quadratic_distortion(2, np.ones(200), k, mimic="best", lipschitz=3)
    assert best.value == pytest.approx(2 * 3 * 200 / math.sqrt(98))


# Distances


def chi_mean(function, k):
    return stats.chi(k).expect(lambda r: function(r / math.sqrt(k)), lb=0, ub=60, points=[k**0.5])


def test_a_single_length_fluctuates():
    change = chi_mean(lambda r: abs(r - 1), 10)
    assert round(change, 3) == 0.178
    assert change < bounds.embedding_distortion(0, 10).value == pytest.approx(1.03 / math.sqrt(10))


def test_embedding_bound_covers_a_whole_subspace():
    singular = np.linalg.svd(gaussians(200, 50, 10), compute_uv=False)
    worst = np.abs(singular - 1).max(axis=1).mean()
    assert worst < bounds.embedding_distortion(stats.chi.mean(10), 50).value < 1.6 * worst


@pytest.mark.parametrize("c", [0.01, 1, 100])
def test_lipschitz_bound_has_no_units(c):
    # A = {c, -c} and h(x) = x / c: the best mimic falls short by what the projection shrinks.
    def bound(k):
        return bounds.lipschitz_distortion(1 / c, 2 * c, k, width=2 * c / math.sqrt(2 * math.pi))

    shortfalls = [chi_mean(lambda r: max(1 - r, 0), k) for k in (1, 10)]
    assert np.round(shortfalls, 3).tolist() == [0.369, 0.101]
    assert shortfalls[0] < bound(1).value  # not 0, although k = d
    assert shortfalls[1] < bound(10).value
    assert bound(10).value == pytest.approx((math.sqrt(2 / math.pi) + 0.74) / math.sqrt(10))


def test_neighbor_bound_takes_the_better_width():
    bound = bounds.neighbor_distortion(0.5, 2, 400, secant_width=3, width=1)
    assert bound.details == pytest.approx({"secant_width": 0.806, "width": 0.374})
    assert bound.value == pytest.approx(0.374)
    assert not bound.vacuous
    assert bounds.neighbor_distortion(0.5, 2, 4, width=1).vacuous


def test_low_rank_bound_scales_with_the_loss():
    assert bounds.low_rank_distortion(0.1, ceiling=3).value == pytest.approx(0.3)
    assert bounds.low_rank_distortion(1).vacuous


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.spectral_distortion(POWER_LAW, 20, "sign"), "only for kind='gaussian'"),
        (lambda: bounds.spectral_distortion(POWER_LAW, 3), "k of at least 4"),
        (lambda: bounds.spectral_distortion(POWER_LAW, 20, p=19), "p must be from 2 to 18"),
        (lambda: bounds.spectral_distortion(POWER_LAW, 20, p=1), "p must be from 2 to 18"),
        (lambda: bounds.spectral_distortion(np.eye(5), 4), r"bounds.spectrum\(X\)"),
        (lambda: bounds.linear_distortion(1, [1, -1], 4), "eigenvalues"),
        (lambda: bounds.linear_distortion(1, [], 4), "eigenvalues"),
        (lambda: bounds.linear_distortion(1, [1], 4, "srht"), "i.i.d. entries"),
        (lambda: bounds.linear_distortion(1, [1], 4, "sjlt"), "i.i.d. entries"),
        (lambda: bounds.linear_distortion(1, [1], 4, density=0.1), "density"),
        (lambda: bounds.linear_distortion(-1, [1], 4), "norm"),
        (lambda: bounds.linear_distortion(1, [1], 4, mimic="exact"), "mimic"),
        (lambda: bounds.linear_distortion(1e200, [1], 4, lipschitz=1e200), "overflows"),
        (lambda: bounds.quadratic_distortion(1, [1], 4, "sign"), "only for kind='gaussian'"),
        (lambda: bounds.low_rank_distortion(0.1, "sign"), "only for kind='gaussian'"),
        (lambda: bounds.low_rank_distortion(1.1), "theta"),
        (lambda: bounds.halfspace_distortion(0.5, 4, "sparse", density=0.1), "at least 1/3"),
        (lambda: bounds.halfspace_distortion(0.5, 4, "sparse"), "pass density"),
        (lambda: bounds.halfspace_distortion([0.5, 3], 4), r"\[-1, 1\]"),
        (lambda: bounds.halfspace_distortion([], 4), "empty"),
        (lambda: bounds.neighbor_distortion(1, 1, 4), "needs a Gaussian width"),
        (lambda: bounds.neighbor_distortion(0, 1, 4, width=1), "margin"),
        (lambda: bounds.neighbor_distortion(1, 1, 4, "sign", width=1), "only for kind"),
        (lambda: bounds.lipschitz_distortion(1, 1, 4, width=1, outliers=0.1), "bounded loss"),
        (lambda: bounds.embedding_distortion(Estimate([1, 2]), 4), r"\.interval\(\)"),
        (lambda: bounds.second_moment([1, 2], np.eye(3), 4), r"shape \(3,\)"),
        (lambda: bounds.least_squares_distortion([1], [[1]], np.eye(1)), "Projection"),
        (lambda: bounds.Spectrum([1], rest=1), "pass d"),
        (lambda: bounds.Spectrum([1], rest=1, d=5).residual(1), "every eigenvalue"),
        (lambda: bounds.spectrum([[1.0], [np.nan]]), "NaN in row 1"),
        (lambda: bounds.spectrum([[1e140]]), "rescale X"),
        (lambda: bounds.spectrum([[1e-200]]), "rescale X"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("bound_at", "guessing"),
    [
        (lambda k: bounds.halfspace_distortion(0.5, k, "sign"), 0.5),  # a coin
        (lambda k: bounds.embedding_distortion(4, k), 1),  # every length becomes 0
        (lambda k: bounds.neighbor_distortion(2, 1, k, width=1), 0.25),  # a margin of 0
        (lambda k: bounds.lipschitz_distortion(3, 2, k, width=9), 3),  # the middle of the range
        (lambda k: bounds.linear_distortion(3, [4] * 99, k), 6),  # a prediction of 0, from here on
        (lambda k: bounds.linear_distortion(3, [4] * 99, k, mimic="best"), 6),
        (lambda k: bounds.network_distortion(3, [4] * 99, k, activation_lipschitz=0.25), 1.5),
        (lambda k: bounds.quadratic_distortion(3, [4] * 9, k), 12),
        (lambda k: bounds.spectral_distortion([4] * 99, k), 2),
    ],
)
def test_a_bound_is_vacuous_until_it_beats_a_guess(bound_at, guessing):
    loose, tight = bound_at(8), bound_at(10_000)
    assert loose.guessing == pytest.approx(guessing) and loose.value < loose.ceiling
    assert loose.vacuous is True and tight.vacuous is False
