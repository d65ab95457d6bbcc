import math
from threading import get_ident

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from support.oracles import KINDS

from fastrp import Estimate, Projection, bounds, cosines, flip_probability, flip_rate
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp_ext.montecarlo import chances

every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


@pytest.mark.parametrize(
    ("k", "c", "chance", "logarithm"),
    [
        (1, 0.5, 0.33333333333333, -1.0986122886681),
        (5, 0.3, 0.25665484568001, -1.3600231096553),
        (10, 0.1, 0.37857905455078, -0.97133036516367),
        (100, 0.01, 0.46027028569131, -0.77594138446531),
        (50, 0.5, 8.0267478300163e-5, -9.4301460215358),
        (256, 0.25, 2.4456287484532e-5, -10.618623218271),
        (16, 0.9, 1.8295733787134e-7, -15.514012837669),
        (1000, 0.5, 8.5343897108314e-65, -147.52392719522),
        (64, 0.999, 2.1016211448643e-88, -201.88477916282),
        (2000, 0.9, 0, -1665.3454782015),
        (100000, 0.2, 0, -2046.1659317174),
    ],
)
def test_flip_table(k, c, chance, logarithm):
    assert_allclose(flip_probability([c, -c], k), chance, rtol=1e-11)
    assert_allclose(flip_probability(c, k, log=True), logarithm, rtol=1e-11)


@pytest.mark.parametrize("k", [1, 2, 7, 300, 20_001, 10**6, 10**9])
def test_flip_probability_against_quadrature(k):
    """The law is a tail of Student's density, here in the variable v = -ln(1 - c²) k / 2."""
    for depth in 0.01, 1, 30, 400, 600, 690, 5000:
        c = min(np.sqrt(-np.expm1(-2 * depth / k)), 1 - 1e-15)
        with mpmath.workdps(30):
            start = -mpmath.log1p(-(mpmath.mpf(c) ** 2)) * k / 2

            def density(v, start=float(start)):
                return math.exp(-v) / math.sqrt(-math.expm1(-2 * (start + v) / k))

            tail = integrate.quad(density, 0, 80, epsabs=0, epsrel=1e-13)[0] * mpmath.exp(-start)
            exact = tail / k / mpmath.beta(mpmath.mpf(k) / 2, 0.5)
        assert_allclose(flip_probability(c, k), float(exact), rtol=1e-11, atol=1e-310)
        assert_allclose(flip_probability(c, k, log=True), float(mpmath.log(exact)), rtol=1e-11)


def test_one_worker_starts_no_thread(monkeypatch):
    threads, fill = set(), chances.fill_chances
    monkeypatch.setattr(chances, "fill_chances", lambda *a: threads.add(get_ident()) or fill(*a))
    bounds.halfspace_distortion(np.linspace(0, 1, 50_000), 9, workers=1)
    assert threads == {get_ident()}


def test_closed_forms_and_broadcasting():
    c = np.linspace(0, 1, 11)
    assert_allclose(flip_probability(c, [[1], [2]]), [np.arccos(c) / np.pi, (1 - c) / 2], 1e-13)
    assert flip_probability(1 + 1e-9, 5, log=True) == -np.inf


@both_forms
def test_cosines(isa, form):
    rng = np.random.default_rng(0)
    X, h = rng.standard_normal((50, 300)), rng.standard_normal(300)
    expected = X @ h / np.linalg.norm(X, axis=1) / np.linalg.norm(h)
    X[1] *= 1e-250
    X[2] = expected[2] = 0
    assert_allclose(cosines(form(X), h[None] * 1e140), expected, atol=1e-14)


def flips_of(X, h, intercept, projections):
    """Flips and ties by the definition; unscaled, so that whole numbers stay exact."""
    X, scores = np.asarray(X, float), []
    for R in projections:
        weight = R.nonzeros or R.shape[0] * (R.density or 1)
        S = (R.matrix() * weight**0.5).astype(np.float32).astype(float)  # variates are float32
        scores.append(X @ (S.T @ (S @ h)) + intercept * weight)
    scores = np.array(scores) * np.where(X @ h + intercept >= 0, 1, -1)
    return (scores <= 0) & X.any(axis=1), (scores == 0) & X.any(axis=1)


@both_forms
@pytest.mark.parametrize("kind", list(KINDS)[1:])
@pytest.mark.parametrize(("d", "k", "whole"), [(3, 4, True), (150, 141, True), (150, 37, False)])
@pytest.mark.parametrize("intercept", [0, 0.5])
def test_discrete_trials_really_draw_their_matrix(isa, form, kind, d, k, whole, intercept):
    rng = np.random.default_rng(0)
    X = (rng.integers(-2, 3, (60, d)) * (rng.random(d) < 0.8)).astype(np.int8)
    X[0] = 0
    h = rng.integers(1, 4, d) * (np.arange(d) % 5 != 1) if whole else rng.standard_normal(d)
    rate = flip_rate(form(X), h, k, **KINDS[kind], intercept=intercept, n_trials=41, rng=5)
    seeds = trial_seeds(5, Purpose.FLIP_TRIAL, 41)
    flips, ties = flips_of(X, h, intercept, (Projection(d, k, **KINDS[kind], rng=s) for s in seeds))
    assert_allclose(rate.samples, flips.mean(axis=1))
    assert_allclose(rate.per_point, flips.mean(axis=0))
    assert rate.tie_rate == pytest.approx(ties.mean())


@every_kind
@pytest.mark.parametrize("intercept", [0, -3])
def test_trials_have_the_law_of_plain_draws(options, intercept):
    rng = np.random.default_rng(0)
    h = rng.standard_normal(24)
    X = rng.standard_normal((80, 24)) + 2 * rng.standard_normal(24) + h / 2
    rate = flip_rate(X, h, 9, **options, intercept=[intercept], n_trials=1500, rng=0)
    projections = (Projection(24, 9, **options, rng=seed) for seed in range(1500))
    plain = Estimate(flips_of(X, h, intercept, projections)[0].mean(axis=1))
    spreads = [Estimate((each.samples - each.value) ** 2) for each in (rate, plain)]
    for ours, theirs in (rate, plain), spreads:
        assert abs(ours.value - theirs.value) < 3.5 * np.hypot(ours.stderr, theirs.stderr)
    assert stats.ks_2samp(rate.samples, plain.samples).pvalue > 1e-3


@both_forms
@pytest.mark.parametrize("scale", [np.float32(1), np.float32(2**120), np.float32(2**-120), 1e-200])
def test_gaussian_trials_follow_the_exact_law(isa, form, scale):
    rng = np.random.default_rng(0)
    h = rng.standard_normal(300)
    X = rng.standard_normal((30, 300)) + np.linspace(-0.5, 0.5, 30)[:, None] * h
    X[:, 200:] = 0
    exact = flip_probability(cosines(X, h), 12)
    rate = flip_rate(form(X.astype(np.float32) * np.array([scale])), h, 12, n_trials=4000, rng=0)
    assert (np.abs(rate.per_point - exact) < 4.5 * np.sqrt(exact * (1 - exact) / 4000)).all()
    assert rate.tie_rate == 0


def test_very_sparse_ties():
    e = np.eye(1, 5)
    rate = flip_rate(e, e, 50, "sparse", density=1 / 28, n_trials=5000, rng=0)
    assert rate.value == rate.tie_rate == pytest.approx((27 / 28) ** 50, abs=0.02)


@every_kind
def test_a_trial_depends_on_nothing_else(options):
    rng = np.random.default_rng(0)
    X, h = rng.standard_normal((3000, 40), np.float32), rng.standard_normal(40)
    many = flip_rate(X, h, 8, **options, n_trials=2100, rng=1)
    few = flip_rate(np.asfortranarray(X), h, 8, **options, n_trials=5, rng=1, workers=1)
    assert_array_equal(few.samples, many.samples[:5])
    alone = flip_rate(X[:2], h, 8, **options, n_trials=2100, rng=1)
    assert_array_equal(alone.per_point, many.per_point[:2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: flip_rate(X, [0, 0], 2), "h is all zeros"),
        (lambda X: cosines(X, [1, 2, 3]), r"h must have shape \(2,\)"),
        (lambda X: flip_rate(X, [1, np.nan], 2), "h holds NaN"),
        (lambda X: flip_rate(X, [1, 1], 2, intercept=np.inf), "intercept must lie"),
        (lambda X: flip_rate(X, [1, 1], 2, intercept=[1, 2]), "intercept must be a real"),
        (lambda X: flip_rate(X, [1, 1], 2, n_trials=0), "n_trials must be from 1"),
        (lambda X: flip_rate(X, [1, 1], 2, density=0.5), "belongs to kind='sparse'"),
        (lambda X: flip_probability(1.5, 2), r"cosine must lie in \[-1, 1\]"),
        (lambda X: flip_probability(np.nan, 2), "cosine holds NaN"),
        (lambda X: flip_probability(0.5, [2, 2.5]), "not 2.5"),
        (lambda X: Estimate([]), "samples must be 1-D"),
        (lambda X: Estimate([1, np.nan]), "NaN in row 1"),
        (lambda X: Estimate([1, 2]).interval(95), "level must lie"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.eye(2))


@both_forms
@pytest.mark.parametrize("kind", ["sign", "sjlt", "srht"])
def test_rounding_hides_no_tie(isa, form, kind):
    rng = np.random.default_rng(0)
    X, h = rng.random((200, 20)) < 0.2, rng.integers(-2, 3, 20)
    whole, scaled = (flip_rate(form(X), each, 2, kind, n_trials=99, rng=0) for each in (h, h * 0.1))
    assert_array_equal(scaled.samples, whole.samples)
    assert scaled.tie_rate == whole.tie_rate > 0
    seeds = trial_seeds(0, Purpose.FLIP_TRIAL, 99)
    vanish = [~(X @ np.sign(Projection(20, 2, kind, rng=s).matrix().T)).any(axis=1) for s in seeds]
    rate = flip_rate(form(X), rng.standard_normal(20), 2, kind, n_trials=99, rng=0)
    assert rate.tie_rate == pytest.approx(np.mean(vanish & X.any(axis=1)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("flaw", [None, "a copy", "a zero row", "a multiple of h"])
def test_a_few_long_rows_flip_as_the_law_says(flaw, dtype):
    rng = np.random.default_rng(0)
    h = rng.integers(-9, 10, 1500)
    X = (rng.integers(-9, 10, (70, 1500)) + np.arange(70)[:, None] * h // 70).astype(dtype)
    X[-1] = {None: X[-1], "a copy": X[0], "a zero row": 0, "a multiple of h": h}[flaw]
    rate = flip_rate(X, h, 3, n_trials=4000, rng=0)
    chances = flip_probability(cosines(X, h), 3) * X.any(axis=1)
    assert (np.abs(rate.per_point - chances) <= 4.5 * np.sqrt(chances / 4000)).all()
    assert flaw != "a copy" or rate.per_point[0] == rate.per_point[-1]
    assert_array_equal(flip_rate(X, h, 3, n_trials=9, rng=0, workers=3).samples, rate.samples[:9])


def test_a_few_long_rows_flip_together_as_short_ones_with_the_same_angles_do():
    """The spread of the trials' rates comes from the rows' inner products with each other."""
    rng = np.random.default_rng(0)
    short = (
        rng.standard_normal((41, 60)) + 2 * rng.standard_normal(60) * (np.arange(41) > 0)[:, None]
    )
    long = short @ np.linalg.qr(rng.standard_normal((2000, 60)))[0].T
    rates = [flip_rate(A[1:], A[0], 5, intercept=3, n_trials=5000, rng=0) for A in (short, long)]
    assert stats.ks_2samp(*(each.samples for each in rates)).pvalue > 1e-3
