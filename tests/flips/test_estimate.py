"""Estimate, and the coverage of its intervals."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from fastrp import Estimate, cosines, flip_probability, flip_rate


def covers(runs, mean, **options):
    intervals = np.array([Estimate(run, limits=(0, 1)).interval(**options) for run in runs])
    return (intervals[:, 0] <= mean) & (mean <= intervals[:, 1])


def test_estimate():
    samples = np.random.default_rng(0).standard_normal(9)
    estimate = Estimate(samples)
    assert float(estimate) == pytest.approx(samples.mean())
    assert estimate.stderr == pytest.approx(stats.sem(samples))
    symmetric = np.append(samples, -samples)
    students = stats.ttest_1samp(symmetric, 0).confidence_interval(0.9)
    assert_allclose(Estimate(symmetric).interval(0.9), students)
    assert_allclose(Estimate(symmetric, limits=(-9, 9)).interval(0.9, "student"), students)
    assert estimate.quantile(0.5) == np.median(samples)
    assert Estimate(samples * 1e200).stderr == pytest.approx(estimate.stderr * 1e200)
    with pytest.raises(ValueError, match="needs limits"):
        estimate.interval(method="betting")


@pytest.mark.parametrize(("hits", "n"), [(3, 100), (1, 2), (500, 1000), (999, 1000)])
def test_the_interval_of_a_count_inverts_the_chernoff_bound(hits, n):
    def excess(p):
        return n * (special.rel_entr(hits / n, p) + special.rel_entr(1 - hits / n, 1 - p)) - toll

    toll = np.log(2 / 0.05)
    ends = [optimize.brentq(excess, hits / n, end, xtol=1e-15) for end in (1e-15, 1 - 1e-15)]
    assert_allclose(Estimate(np.arange(n) < hits, limits=(0, 1)).interval(), ends, rtol=1e-8)


def test_the_best_stake_just_wins_at_each_end():
    samples, stakes = np.random.default_rng(0).beta(2, 9, 300) * 5 - 2, np.linspace(0, 1, 2001)
    low, high = Estimate(samples, limits=(-2, 3)).interval(0.9)
    for odds in (samples + 2) / (low + 2), (3 - samples) / (3 - high):
        wealth = np.prod(1 + np.outer(stakes, odds - 1), axis=1)
        assert wealth.max() == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize("n", [1, 2, 10, 60])
@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (0.01, 1), (0.5, 0), (0.3, 0.4)])
def test_exact_coverage_of_two_valued_trials(n, usual, rare):
    counts, chances = np.arange(n + 1), np.geomspace(1e-4, 0.9, 400)
    runs = [np.where(np.arange(n) < count, rare, usual) for count in counts]
    low, high = np.array([Estimate(run, limits=(0, 1)).interval() for run in runs]).T
    means = (usual + chances * (rare - usual))[:, None]
    weights = stats.binom.pmf(counts, n, chances[:, None])
    assert (weights * (means < low)).sum(axis=1).max() <= 0.025
    assert (weights * (means > high)).sum(axis=1).max() <= 0.025


@pytest.mark.parametrize(("a", "b", "n"), [(0.02, 2, 30), (0.002, 0.5, 300), (1, 0.05, 5)])
def test_coverage_of_skewed_trials_where_students_fails(a, b, n):
    runs = np.random.default_rng(0).beta(a, b, (200, n))
    assert covers(runs, a / (a + b)).mean() >= 0.95
    students = stats.ttest_1samp(runs, 0, axis=1).confidence_interval()
    assert np.mean((students.low <= a / (a + b)) & (a / (a + b) <= students.high)) < 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_without_limits_the_interval_allows_for_skew(sign):
    runs = sign * np.random.default_rng(0).chisquare(1, (2000, 20))
    low, high = np.transpose([Estimate(run).interval() for run in runs])
    students = stats.ttest_1samp(runs, 0, axis=1).confidence_interval()
    assert np.mean((students.low <= sign) & (sign <= students.high)) < 0.91
    assert np.mean((low <= sign) & (sign <= high)) > 0.94


@pytest.mark.parametrize("n", [1, 3, 50])
def test_one_finite_limit_proves_that_end(n):
    runs = np.random.default_rng(0).pareto(1.5, (300, n))  # of mean 2, with no variance
    low, high = np.transpose([Estimate(run, limits=(0, np.inf)).interval() for run in runs])
    assert np.mean(low <= 2) >= 0.975 and (low > 0).all() and (high == np.inf).all()
    assert Estimate(-runs[0], limits=(-np.inf, 0)).interval() == (-np.inf, -low[0])


def test_coverage_when_nearly_all_rows_flip_together_and_rarely():
    h, X = np.eye(30)[0], np.tile(np.eye(30)[:2].T @ [0.7, 1], (1000, 1))
    X[:2] = np.random.default_rng(0).standard_normal((2, 30))
    exact = flip_probability(cosines(X, h), 26).mean()
    runs = flip_rate(X, h, 26, n_trials=100 * 1000, rng=0).samples.reshape(100, -1)
    assert covers(runs, exact).mean() >= 0.95
    assert covers(runs, exact, method="student").mean() < 0.7


def test_the_interval_tends_to_the_width_of_a_normal_chernoff_bound():
    estimate = Estimate(np.random.default_rng(0).beta(2, 5, 20_000), limits=(0, 1))
    reach = np.sqrt(2 * np.log(2 / 0.05)) * estimate.stderr
    assert_allclose(np.subtract(estimate.interval(), estimate.value), [-reach, reach], rtol=0.02)


def test_no_flip_seen_is_not_no_flip_possible():
    rate = flip_rate([[1, 0.1]], [1, 0], 100, rng=0)
    assert rate.value == 0 and rate.interval() == pytest.approx((0, 1 - 0.025**0.001))
    assert repr(rate) == "FlipRate(0, 95% interval 0 to 0.00368, 1000 trials)"
    assert rate.interval(method="student") == (0, 1)


@pytest.mark.parametrize("samples", [[3], [0] * 50, [0.1] * 49, [0.3, 0.1 + 0.2]])
def test_no_spread_is_never_certainty(samples):
    assert Estimate(samples).interval() == (-np.inf, np.inf)
    assert "too few" in repr(Estimate(samples)) and "±" not in repr(Estimate(samples))


def test_stored_estimates_give_an_interval():
    files = (Path(__file__).parents[1] / "stored").glob("objects*.pickle")
    releases = [pickle.loads(file.read_bytes())["objects"] for file in files]
    with_estimates = [objects for objects in releases if "Estimate" in objects]
    assert with_estimates
    for objects in with_estimates:
        for name in (
            "Estimate",
            "Estimate with limits",
            "FlipRate",
            "UpperEstimate",
            "LowerEstimate",
        ):
            stored = pickle.loads(objects[name][0])
            low, high = stored.interval()
            assert low < stored.value < high
            assert (low, high) == Estimate(stored.samples, limits=stored.limits).interval()
