"""The certificates against exact arithmetic, and against samples whose risk is known."""

import math
import pickle
import runpy
from fractions import Fraction
from functools import cache
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

from fastrp import bounds, project


def binomial_log_cdf(errors, n, p):
    """Sum every term, in arbitrary precision."""
    with mpmath.workdps(30):
        p = mpmath.mpf(p)
        term = total = (1 - p) ** n
        for j in range(errors):
            term *= (n - j) * p / ((j + 1) * (1 - p))
            total += term
        return float(mpmath.log(total))


def halfspace_in_integers(errors, n, freedom, delta):
    ghosts, pooled = 8 * n, 9 * n
    patterns = sum(math.comb(pooled, i) for i in range(freedom + 1))
    for total in range(errors, ghosts + errors):
        ways = sum(
            math.comb(total, j) * math.comb(pooled - total, n - j) for j in range(errors + 1)
        )
        if 2 * patterns * Fraction(ways, math.comb(pooled, n)) <= delta:
            return (total - errors) / ghosts
    return 1.0


def test_holdout_known_values():
    assert bounds.holdout(40, 2000).value == pytest.approx(0.025956, abs=5e-7)
    assert bounds.holdout(40, 2000, n_choices=20).value == pytest.approx(0.030473, abs=5e-7)


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-12, 1e-14, 1e-300])
@pytest.mark.parametrize("n", [50, 10**6, 10**12])
def test_holdout_without_errors_has_a_closed_form(n, delta):
    expected = -math.expm1(math.log(delta) / n)
    assert bounds.holdout(0, n, delta=delta).value == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("errors", "n"), [(1, 9), (40, 2000), (5000, 20000), (10**8, 10**9)])
@pytest.mark.parametrize("delta", [1e-13, 1e-14, 1e-60])  # the method changes at e^-30
def test_holdout_is_the_beta_quantile(errors, n, delta):
    expected = stats.beta.isf(delta, errors + 1, n - errors)
    found = bounds.holdout(errors, n, delta=delta).value
    assert found >= expected * (1 - 1e-9)
    assert found - errors / n == pytest.approx(expected - errors / n, rel=1e-3)


@pytest.mark.parametrize(
    ("n", "k", "errors", "plain", "relaxed", "eight_choices"),
    [
        (12000, 20, 240, 0.0589, 0.0617, 0.0592),
        (12000, 100, 120, 0.1008, 0.1065, 0.1010),
        (60000, 50, 3000, 0.0860, 0.0884, 0.0861),
    ],
)
def test_halfspace_known_values(n, k, errors, plain, relaxed, eight_choices):
    bound = bounds.halfspace(errors, n, k)
    assert round(bound.value, 4) == plain
    assert round(bounds.halfspace(errors, n, k, n_choices=8).value, 4) == eight_choices

    def excess(p):  # Chernoff's relaxation of the same tail
        rate = errors / n
        return n * (special.rel_entr(rate, p) + special.rel_entr(1 - rate, 1 - p)) - nats

    nats = bound.details["nats"]
    total = math.ceil(9 * n * optimize.brentq(excess, errors / n, 0.9))
    assert round((total - errors) / (8 * n), 4) == relaxed


@pytest.mark.parametrize("n", [1, 7, 60])
@pytest.mark.parametrize("k", [1, 3, 70])
@pytest.mark.parametrize("intercept", [False, True])
def test_halfspace_matches_integer_arithmetic(n, k, intercept):
    for errors in {0, 1, n // 3, n - 1, n}:
        expected = halfspace_in_integers(errors, n, k + intercept, Fraction(1, 20))
        assert bounds.halfspace(errors, n, k, intercept=intercept).value == expected


@pytest.mark.parametrize(
    ("n", "kept", "classes", "errors", "whole", "split"),
    [
        (12000, 50, 2, 240, 0.0754, 0.0347),
        (12000, 200, 2, 120, 0.1269, 0.0368),
        (60000, 2000, 10, 3600, 0.3454, 0.2143),
    ],
)
def test_compression_known_values(n, kept, classes, errors, whole, split):
    bound = bounds.sample_compression(errors, n, kept, classes)
    assert round(bound.value, 4) == whole
    nats = math.log(math.comb(n, kept) * classes**kept * kept * (kept + 1) * 20)
    assert binomial_log_cdf(errors, n - kept, bound.value) == pytest.approx(-nats, rel=1e-9)

    errors, n = errors * 5 // 6, n * 5 // 6
    bound = bounds.split_compression(errors, n, kept, classes, n_choices=20)
    assert round(bound.value, 4) == split
    nats = math.log(classes**kept * 400)
    assert binomial_log_cdf(errors, n, bound.value) == pytest.approx(-nats, rel=1e-9)


def test_huge_counts_tend_to_the_error_rate():
    n = 10**12
    for bound in (
        bounds.holdout(n // 10, n, n_choices=10**400),
        bounds.halfspace(n // 10, n, 10**5),
        bounds.sample_compression(n // 10, n, 10**5, 10),
    ):
        assert 0.1 < bound.value < 0.101


def test_nothing_learnt_is_vacuous():
    for bound in (
        bounds.holdout(5, 5),
        bounds.halfspace(0, 100, 10**30),
        bounds.halfspace(100, 100, 2),
        bounds.sample_compression(0, 10, 10, 2),
        bounds.split_compression(0, 10, 5000, 2),
    ):
        assert bound.value == 1
        assert bound.vacuous
        assert "vacuous" in repr(bound)
        assert "vacuous" in str(bound)


def test_a_certificate_that_guessing_matches_is_vacuous():
    for two_classes in (
        bounds.holdout(480, 1000),
        bounds.halfspace(300, 1000, 50),
        bounds.sample_compression(300, 1000, 30, 2),
        bounds.split_compression(400, 1000, 50, 2),
        bounds.separable_risk(2000, 229),
    ):
        assert 0.5 < two_classes.value < 1 and two_classes.vacuous
    assert not bounds.holdout(480, 1000, guessing=0.9).vacuous
    assert not bounds.sample_compression(300, 1000, 30, 10).vacuous
    assert not bounds.split_compression(400, 1000, 50, 10).vacuous
    for uneven in (
        bounds.holdout(40, 1000, guessing=0.05),
        bounds.halfspace(40, 1000, 2, guessing=0.05),
        bounds.sample_compression(40, 1000, 2, 2, guessing=0.05),
        bounds.split_compression(40, 1000, 2, 2, guessing=0.05),
    ):
        assert uneven.value < 0.2 and uneven.vacuous


def test_a_bound_shows_its_parts():
    bound = pickle.loads(pickle.dumps(bounds.halfspace(np.int64(24), 1200, 5, delta=0.01)))
    assert sum(bound.terms.values()) == pytest.approx(float(bound))
    assert bound.terms["error_rate"] == 0.02
    assert bound.confidence == 0.99
    assert bound.vacuous is False


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.holdout(11, 10), "errors must be from 0 to 10, not 11"),
        (lambda: bounds.holdout(0.02, 10), "errors must be an integer"),
        (lambda: bounds.holdout(0, 0), "n must be from 1"),
        (lambda: bounds.holdout(0, 10**13), "n must be from 1"),
        (lambda: bounds.holdout(1, 10, delta=0), "delta"),
        (lambda: bounds.holdout(1, 10, delta=math.nan), "delta"),
        (lambda: bounds.holdout(1, 10, n_choices=0), "n_choices"),
        (lambda: bounds.halfspace(1, 10, 0), "k must be at least 1"),
        (lambda: bounds.halfspace(1, 10, 2, intercept=0.3), "True or False"),
        (lambda: bounds.sample_compression(6, 10, 5, 2), "errors must be from 0 to 5"),
        (lambda: bounds.sample_compression(0, 10, 11, 2), "n_prototypes"),
        (lambda: bounds.split_compression(0, 10, 3, 0), "n_classes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_trousers_against_sneakers_is_certified():
    examples = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "_data.py"))
    if not examples["DEBIAN_FOLDER"].is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    X, y, *_ = examples["fashion_mnist"]()
    kept = (y == 1) | (y == 7)
    X, y = project(X[kept], 20, rng=0) / 255, np.where(y[kept] == 7, 1, -1)
    scores = LogisticRegression(max_iter=1000).fit(X, y).decision_function(X)
    assert bounds.halfspace(np.sum(y * scores <= 0), len(y), 20).value < 0.05


# Coverage. Each learner below overfits, so that its error rate alone is no bound.


@pytest.mark.parametrize("delta", [0.05, 0.3])
def test_holdout_coverage_is_exact(delta):
    n = 200
    limits = np.array([bounds.holdout(errors, n, delta=delta).value for errors in range(n + 1)])
    risks = np.minimum(limits + 1e-9, 1)[:, None]  # the worst ones: just above a limit
    failure = (stats.binom.pmf(np.arange(n + 1), n, risks) * (limits < risks)).sum(axis=1)
    assert failure.max() == pytest.approx(delta, rel=1e-5)


def test_holdout_covers_the_best_of_many():
    best = np.random.default_rng(0).binomial(500, 0.2, (4000, 20)).min(axis=1)
    paid = np.array([bounds.holdout(e, 500, n_choices=20).value for e in range(150)])
    unpaid = np.array([bounds.holdout(e, 500).value for e in range(150)])
    assert np.mean(paid[best] < 0.2) <= 0.05
    assert np.mean(unpaid[best] < 0.2) > 0.4


def test_halfspace_covers_a_gaussian_mixture():
    rng = np.random.default_rng(1)
    n, k = 300, 8
    mean = np.eye(k)[0]
    limit = cache(lambda errors: bounds.halfspace(errors, n, k, intercept=False).value)
    rates, risks, limits = [], [], []
    for _ in range(300):
        signed = mean + rng.standard_normal((n, k))  # label times point
        tried = signed.mean(axis=0) + 0.15 * rng.standard_normal((100, k))
        errors = (tried @ signed.T <= 0).sum(axis=1)
        h = tried[errors.argmin()]
        rates.append(errors.min() / n)
        risks.append(special.ndtr(-h @ mean / np.linalg.norm(h)))
        limits.append(limit(errors.min()))
    assert np.mean(np.greater(risks, rates)) > 0.8
    assert np.mean(np.greater(risks, limits)) <= 0.05
    assert max(limits) < 0.55


@pytest.mark.parametrize("split", [False, True])
def test_compression_covers_a_noisy_threshold(split):
    rng = np.random.default_rng(2)
    n, kept, noise = 600, 15, 0.35
    certify = bounds.split_compression if split else bounds.sample_compression
    limit = cache(lambda errors: certify(errors, n, kept, 2).value)
    rates, risks, limits = [], [], []
    for _ in range(300):
        x = rng.random(n)
        y = (x > 0.5) ^ (rng.random(n) < noise)
        prototypes = np.sort(rng.random(kept) if split else x[:kept])
        edges = np.concatenate([[0], (prototypes[1:] + prototypes[:-1]) / 2, [1]])
        cells = np.searchsorted(edges, x) - 1
        votes = np.bincount(cells, 2.0 * y - 1, kept) > 0
        wrong = (votes[cells] != y)[0 if split else kept :]
        right_of_half = np.diff(np.maximum(edges, 0.5))
        mislabelled = np.where(votes, np.diff(edges) - right_of_half, right_of_half).sum()
        rates.append(wrong.mean())
        risks.append(noise + (1 - 2 * noise) * mislabelled)
        limits.append(limit(wrong.sum()))
    assert np.mean(np.greater(risks, rates)) > 0.6
    assert np.mean(np.greater(risks, limits)) <= 0.05
    assert max(limits) < 0.75
