"""The risk bounds and target dimensions: known values, the corrected formulas, and conditions."""

import math
from math import log, sqrt

import numpy as np
import pytest
from scipy import stats

from fastrp import Estimate, bounds

N, K, DELTA = 10**9, 24, 0.02


def dev(a):
    return sqrt(log(a) / (2 * N))


def theorem(form, distortion, twice_rademacher, ceiling):
    """Thms 2 and 4 of Kabán and Reeve, without the baseline."""
    if form == "compressive":
        spread = min(distortion / DELTA, distortion + ceiling * sqrt(log(1 / DELTA) / 2))
        return spread + twice_rademacher + 4 * ceiling * dev(3 / DELTA)
    deviation = 3 * dev(2 / DELTA) if form == "uniform" else 4 * dev(3 / DELTA)
    return 2 * distortion + twice_rademacher + ceiling * deviation


@pytest.mark.parametrize("form", ["compressive", "uniform", "erm"])
@pytest.mark.parametrize("distortion", [1e-4, 0.2])  # either side of the minimum in Thm 2
def test_theorems_and_corollaries(form, distortion):
    shared = {"baseline": 0.125, "delta": DELTA}
    plain = {**shared, "form": form, "intercept": False}
    rate = sqrt(K / N)
    network = bounds.network_risk(
        distortion, N, K, lipschitz=2, activation_ceiling=5, ceiling=3, **plain
    )
    for bound, twice_rademacher, ceiling in [
        (getattr(bounds, f"{form}_risk")(distortion, 0.01, N, ceiling=3, **shared), 0.02, 3),
        (bounds.halfspace_risk(distortion, N, K, **plain), 62 * rate, 1),
        (bounds.halfspace_risk(distortion, N, K - 1, form=form, **shared), 62 * rate, 1),
        (bounds.linear_risk(distortion, N, K, ceiling=3, **plain), 184 * 3 * rate, 3),
        (network, 368 * 2 * 5 * rate, 3),
        (bounds.quadratic_risk(distortion, N, K, ceiling=3, **plain), 552 * sqrt(300 / N), 3),
    ]:
        expected = 0.125 + theorem(form, distortion, twice_rademacher, ceiling)
        assert bound.value == pytest.approx(expected)
        assert sum(bound.terms.values()) == bound.value
        assert bound.confidence == 1 - DELTA * (2 if form == "compressive" else 1)
        assert bound.vacuous == (expected >= (0.5 if "Cor 15" in bound.source else ceiling))


def test_risk_scales_with_the_loss():
    def excess(unit):
        return bounds.compressive_risk(0.002 * unit, 0.01 * unit, 1000, ceiling=unit).value

    assert excess(0.01) == pytest.approx(0.01 * excess(1))


@pytest.mark.parametrize(
    ("n", "k", "errors", "expected"),
    [(12000, 20, 240, 2.65), (12000, 100, 120, 5.74), (60000, 50, 3000, 1.87)],
)
def test_the_halfspace_corollary_is_vacuous_where_the_certificate_is_not(n, k, errors, expected):
    bound = bounds.halfspace_risk(0, n, k, form="uniform", baseline=errors / n)
    assert round(bound.value, 2) == expected
    assert bound.vacuous
    assert not bounds.halfspace(errors, n, k).vacuous


@pytest.mark.parametrize(("kind", "density", "beta"), [("gaussian", None, 2), ("sparse", 0.1, 9)])
def test_perceptron_risk_and_its_dimension(kind, density, beta):
    constants = {"lipschitz": 2, "activation_lipschitz": 0.25, "density": density}

    def risk(k, **options):
        return bounds.perceptron_risk(
            0.01, 3, N, k, kind, output_l1=4, intercept=False, delta=DELTA, **constants, **options
        )

    expected = theorem("compressive", 0.015 * sqrt(beta / K), 368 * 2 * 5 * sqrt(K / N), 1)
    assert risk(K).value == pytest.approx(expected)
    assert (risk(K, rank=K).terms["distortion"] == 0) == (kind == "gaussian")
    k = bounds.network_dim(0.01, 3, 0.0007, kind, **constants)
    assert risk(k).terms["distortion"] <= 0.0007 / DELTA < risk(k - 1).terms["distortion"]


@pytest.mark.parametrize("form", ["compressive", "uniform", "erm"])
def test_neighbor_and_lipschitz_risk(form):
    drawn = 7.0 if form == "compressive" else None
    shared = {"form": form, "delta": DELTA, "projected_diameter": drawn}
    rate = N ** (-1 / 5)
    bound = bounds.neighbor_risk(0.5, 2, N, 4, secant_width=3, **shared)
    twice_rademacher = 56 * 2 * (drawn or 2 * (1 + 3 / 2)) * rate
    assert bound.value == pytest.approx(theorem(form, 2 * 4.03, twice_rademacher, 1))
    for constant in (1e-4, 3):  # either side of the maximum
        bound = bounds.lipschitz_risk(
            constant, 2, N, 4, width=1.5, outliers=0.01, lipschitz=2, ceiling=5, **shared
        )
        twice_rademacher = 56 * max(2 * constant * (drawn or 3.5), 5 / 4) * rate + 0.05
        distortion = 2 * constant * (1.5 + 0.74) / 2 + 0.05
        assert bound.value == pytest.approx(theorem(form, distortion, twice_rademacher, 5))


def test_neighbor_risk_is_vacuous_for_every_k_at_sixty_thousand_rows():
    for k in (2, 3, 5, 10, 100, 10**6):  # in the unit ball, with a margin of 1
        assert bounds.neighbor_risk(1, 2, 60000, k, secant_width=0, form="uniform").value > 2.8


def test_regularized_risk_and_its_penalty():
    bound = bounds.regularized_risk(0.05, 0.01, N, weight=0.1, delta=DELTA, ceiling=2)
    assert bound.value == pytest.approx(0.12 + 8 * dev(40 / DELTA), rel=1e-12)
    assert bound.details["penalty"] == pytest.approx(0.1 + 6 * dev(40 / DELTA), rel=1e-12)


def test_unprojected_rademacher():
    sure = bounds.unprojected_rademacher(bounds.low_rank_distortion(0.25), 0.125)
    assert (sure.value, sure.confidence, sure.vacuous) == (0.375, 1, False)
    sampled = bounds.unprojected_rademacher(0.25, 0.125, N, delta=DELTA, ceiling=2)
    assert sampled.terms["deviation"] == pytest.approx(2 * dev(1 / DELTA))
    assert sampled.confidence == 1 - DELTA
    assert bounds.unprojected_rademacher(0.25, 0.25).vacuous


def test_separable_and_lower_bounds_known_values():
    assert bounds.separable_dim(20000) == 229
    assert round(bounds.separable_risk(20000, 229).value, 5) == 0.14157
    assert round(bounds.minimax_risk(0.1, 100, 10, 200).value, 5) == 0.01301
    assert not bounds.bad_erm_risk(100, 1001).vacuous
    assert bounds.bad_erm_risk(2000, 1001).vacuous


@pytest.mark.parametrize("n", [2000, 20000, 10**6, 10**9])
def test_separable_risk_follows_from_the_halfspace_certificate(n):
    for k in (bounds.separable_dim(n), max(n // 20, bounds.separable_dim(n))):
        proven = bounds.halfspace(0, n, k, intercept=False, delta=0.025)
        assert proven.value <= bounds.separable_risk(n, k).value


def test_network_output_dim():
    def needed(path_norm, tolerance):
        return bounds.network_output_dim(
            path_norm, 2, tolerance, n_units=10, n=100, activation_lipschitz=0.25
        )

    k = needed(4, 0.5)
    assert k == math.ceil(8 * log(2000 / 0.05) * 16)
    assert needed(4 * 64, 0.5 * 64) == k  # the output's units do not matter
    assert needed(4, 100) == math.ceil(8 * log(2000 / 0.05))
    # A unit parallel to a point has the heaviest tails: those of a chi-squared variable.
    assert 1000 * (stats.chi2.sf(1.25 * k, k) + stats.chi2.cdf(0.75 * k, k)) < 0.05


def test_clipped_ridge_functions_need_a_single_valley():
    # (1 + sin(w x)) / 2 is Lipschitz, yet on these points it fits any labels.
    x = 2 * np.pi * 1024.0 ** np.arange(1, 5)
    for labels in np.ndindex(2, 2, 2, 2):
        w = np.sum((0.75 - 0.5 * np.array(labels)) / 1024.0 ** np.arange(1, 5))
        assert np.allclose((1 + np.sin(w * x)) / 2, labels, atol=1e-4)
    exact = 12 * sqrt(20 * (log(6.5) + 1))  # the constant of Lemma 17, before rounding up
    assert round(exact, 2) == 90.94
    assert bounds.linear_risk(0, 1, 1, intercept=False).terms["rademacher"] >= 2 * exact
    assert bounds.linear_risk(0, 33857, 1, intercept=False).terms["rademacher"] / 2 < 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.compressive_risk(0, 0, 10, delta=0.5), r"delta must lie in \(0, 0.5\)"),
        (lambda: bounds.uniform_risk(0, 0, 10, delta=1), "delta"),
        (lambda: bounds.uniform_risk(0, 0, 0), "n must be"),
        (lambda: bounds.uniform_risk(0, 0, 10, baseline=2), "baseline"),
        (lambda: bounds.uniform_risk(0, 0, 10, ceiling=math.inf), "ceiling"),
        (lambda: bounds.uniform_risk(0, Estimate([0.1, 0.2]), 10), "bounds the truth"),
        (lambda: bounds.erm_risk(bounds.holdout(0, 9), 0, 10), "sure upper bound"),
        (lambda: bounds.erm_risk(bounds.bad_erm_risk(1, 9), 0, 10), "sure upper bound"),
        (lambda: bounds.regularized_risk(0, 0, 10, weight=0), "weight"),
        (lambda: bounds.halfspace_risk(0, 10, 2, form="a"), "form"),
        (lambda: bounds.perceptron_risk(1, 1, 10, 2, "srht"), "i.i.d. entries"),
        (lambda: bounds.neighbor_risk(1, 1, 10, 1, width=1, form="erm"), "k must be from 2"),
        (lambda: bounds.neighbor_risk(1, 1, 10, 2, width=1), "projected_diameter"),
        (lambda: bounds.lipschitz_risk(1, 1, 10, 2, "sign", width=1), "only for kind='gaussian'"),
        (lambda: bounds.separable_risk(20000, 228), "k of at least 229"),
        (lambda: bounds.separable_risk(200, 201), "at most n=200"),
        (lambda: bounds.separable_risk(20000, 229, "sparse", density=0.01), "at least 1/3"),
        (lambda: bounds.minimax_risk(0.1, 300, 10, 200), "k <= n <= d"),
        (lambda: bounds.network_dim(1, 1, 0), "tolerance"),
        (lambda: bounds.network_dim(1e100, 1e100, 1e-100), "raise tolerance"),
        (lambda: bounds.network_output_dim(1, 1, 1, "sjlt", n_units=1, n=1), "i.i.d."),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
