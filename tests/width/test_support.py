"""support_width, trial by trial against other methods, and in the mean against closed forms."""

import threading
from itertools import combinations

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from support.oracles import peak_bytes

from fastrp import Projection, gordon_dim, support_width
from fastrp._core.numerics.trial_products import normals

SEED = 3
PURPOSE = 12  # in docs/seeds.md
SETS = [("l1_ball", None), ("l2_ball", None), ("sparse_unit_vectors", 5), ("l1_descent_cone", 5)]


def directions(n_trials, d):
    G = np.empty((n_trials, d))
    normals(SEED, PURPOSE).fill(np.arange(d), 0, G)
    return G


def samples(support, d, nonzeros=None, n_trials=37, **options):
    found = support_width(support, d, nonzeros=nonzeros, n_trials=n_trials, rng=SEED, **options)
    return found.samples


def mean_and_reach(values):
    """Return the mean, and how far from it the truth may well lie."""
    return values.mean(), 3.5 * stats.sem(values)


@numba.njit
def cube(g):
    total = 0.0
    for value in g:
        total += abs(value)
    return total


@pytest.mark.parametrize("d", [1, 2, 17, 300])
def test_the_balls_give_the_dual_norms(isa, d):
    G = directions(37, d)
    assert_array_equal(samples("l1_ball", d), np.linalg.norm(G, np.inf, axis=1))
    assert_allclose(samples("l2_ball", d), np.linalg.norm(G, axis=1), rtol=1e-14)


@pytest.mark.parametrize(("d", "s"), [(1, 1), (9, 1), (9, 4), (9, 8), (9, 9)])
def test_sparse_unit_vectors_match_an_enumeration_of_the_supports(d, s):
    parts = directions(37, d)[:, list(combinations(range(d), s))]
    expected = np.linalg.norm(parts, axis=2).max(axis=1)
    assert_allclose(samples("sparse_unit_vectors", d, s), expected, rtol=1e-14)


@pytest.mark.parametrize(("d", "s"), [(1, 1), (2, 1), (3, 2), (20, 1), (20, 6), (20, 19), (20, 20)])
def test_the_descent_cone_matches_a_projection_onto_its_generators(d, s):
    """The cone is spanned by the steps from a point on the ℓ₁ sphere to the ball's corners."""
    point = (np.arange(d) < s) / s
    steps = (np.vstack([np.eye(d), -np.eye(d)]) - point).T
    expected = [np.linalg.norm(steps @ optimize.nnls(steps, g)[0]) for g in directions(37, d)]
    assert_allclose(samples("l1_descent_cone", d, s), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("support", "d", "nonzeros", "width"),
    [
        ("l2_ball", 10, None, 3.0843277598),
        ("l1_ball", 2, None, 2 / np.pi**0.5),
        ("l1_ball", 100, None, 2.7469576878),
        ("sparse_unit_vectors", 100, 1, 2.7469576878),
        ("sparse_unit_vectors", 10, 10, 3.0843277598),
        ("l1_descent_cone", 1, 1, 1 / (2 * np.pi) ** 0.5),  # a segment of length 1
        (cube, 30, None, 30 * (2 / np.pi) ** 0.5),
    ],
)
def test_closed_forms(support, d, nonzeros, width):
    mean, reach = mean_and_reach(samples(support, d, nonzeros, 20_000))
    assert abs(mean - width) < reach


def test_sparse_unit_vectors_have_the_mean_square_of_the_largest_normals():
    d, s = 200, 10

    def density(square):  # of a squared normal, times the chance that fewer than s others beat it
        return stats.chi2.pdf(square, 1) * stats.binom.cdf(s - 1, d - 1, stats.chi2.sf(square, 1))

    expected = d * integrate.quad(lambda square: square * density(square), 0, 60)[0]
    mean, reach = mean_and_reach(samples("sparse_unit_vectors", d, s, 10_000) ** 2)
    assert abs(mean - expected) < reach


@pytest.mark.parametrize("s", [20, 100, 500, 900])
def test_the_descent_cone_has_the_statistical_dimension_of_amelunxen_and_others(s):
    """They bound it by the least mean squared distance to a multiple of the subdifferential."""
    d = 1000

    def squared_distance(level):
        excess = 2 * ((1 + level**2) * stats.norm.sf(level) - level * stats.norm.pdf(level))
        return s * (1 + level**2) + (d - s) * excess

    upper = optimize.minimize_scalar(squared_distance, bounds=(0, 9)).fun
    mean, reach = mean_and_reach(samples("l1_descent_cone", d, s, 4000) ** 2)
    assert upper - 2 * (d / s) ** 0.5 - reach < mean < upper + reach
    assert reach < 0.015 * upper


@pytest.mark.parametrize(("d", "s", "dimension"), [(2, 1, 1), (6, 6, 5.5)])
def test_the_dimensions_of_a_quadrant_and_a_halfspace(d, s, dimension):
    mean, reach = mean_and_reach(samples("l1_descent_cone", d, s, 50_000) ** 2)
    assert abs(mean - dimension) < reach


def test_gordon_dim_keeps_the_length_of_every_sparse_vector():
    d, eps = 40, 0.4
    k = gordon_dim(support_width("sparse_unit_vectors", d, nonzeros=2, rng=0), eps)
    pairs = Projection(d, k, rng=0).matrix().T[list(combinations(range(d), 2))]
    worst = np.abs(np.linalg.svd(pairs, compute_uv=False) - 1).max()
    assert eps / 4 < worst < eps


@pytest.mark.parametrize(("support", "nonzeros"), [*SETS, (cube, None)])
@pytest.mark.parametrize("d", [5, 9001])
def test_a_trial_does_not_depend_on_the_others(support, nonzeros, d):
    many = samples(support, d, nonzeros, 70, workers=3)
    for n_trials in 1, 13:
        assert_array_equal(samples(support, d, nonzeros, n_trials, workers=1), many[:n_trials])


def test_a_function_is_compiled_and_cannot_read_past_its_vector():
    corner = np.array([3.0, 0, -4])

    def segment(g):
        g[0] = g[0] * corner[0] + g[1] * corner[1] + g[2] * corner[2]
        return max(g[0], 0)

    assert_allclose(samples(segment, 3), np.maximum(directions(37, 3) @ corner, 0))
    for form in segment, numba.njit(segment):
        with pytest.raises(IndexError):
            samples(form, 2)


def test_without_jit_any_function_runs_in_the_calling_thread():
    threads = set()

    def cube_by_linear_program(g):
        threads.add(threading.get_ident())
        return -optimize.linprog(-g, bounds=(-1, 1)).fun

    with pytest.raises(TypeError, match=r"cannot compile support.*jit=False"):
        samples(cube_by_linear_program, 6)
    assert_allclose(samples(cube_by_linear_program, 6, jit=False, workers=2), samples(cube, 6))
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize(("support", "nonzeros"), SETS)
def test_the_trials_are_never_held_together(support, nonzeros):
    d = 50_000
    _, peak = peak_bytes(lambda: samples(support, d, nonzeros, 64, workers=1))
    assert peak < 96 * d


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cube", 3), "support, if it is no function, must be one of 'l1_ball'"),
        ((np.eye(3), 3), "support, if it is no function"),
        (("l1_descent_cone", 3), "needs nonzeros"),
        (("sparse_unit_vectors", 3, 4), "nonzeros must be from 1 to 3"),
        (("l1_descent_cone", 3, 0), "nonzeros must be from 1 to 3"),
        (("l1_ball", 3, 1), "nonzeros=1 belongs to"),
        ((cube, 3, 1), "nonzeros=1 belongs to"),
        (("l2_ball", 0), "d must be"),
        (("l2_ball", 2**40), "more than memory holds"),
        ((lambda g: np.inf, 3), "gives inf in trial 0.*bounded"),
        ((lambda g: np.nan, 3), "gives nan in trial 0"),
        ((lambda g: g, 3), "value of support must be a real number"),
        ((lambda g: None, 3), "value of support must be a real number"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        samples(*arguments, jit=False)


def test_the_interval_allows_for_a_spike_that_few_trials_see():
    """The set is a ball and one far point, which decides one trial in 160."""

    def support(g):
        return max(np.sqrt(g[1:] @ g[1:]) / 10, 4 * g[0])

    normals = np.random.default_rng(0).standard_normal(10**6)
    lengths = np.sqrt(np.random.default_rng(1).chisquare(9999, 10**6))
    width = np.maximum(lengths / 10, 4 * normals).mean()
    runs = [support_width(support, 10_000, jit=False, n_trials=20, rng=seed) for seed in range(40)]
    low, high = np.transpose([run.interval() for run in runs])
    assert ((low <= width) & (width <= high)).all() and high.max() < 3 * width
