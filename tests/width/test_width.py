from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_digits
from support import oracles
from support.oracles import SHAPES, peak_bytes, points

import fastrp
from examples._data import DEBIAN_FOLDER, fashion_mnist
from fastrp import distance_ratios, gaussian_width, gordon_dim, jl_dim, secant_width
from fastrp._core.numerics.trial_products import normals
from fastrp._core.seeds import Purpose
from fastrp.width import _secants

CIRCLE = np.exp(2j * np.pi * np.arange(3000) / 3000).view(float).reshape(-1, 2)


def directions(seed, purpose, n_trials, d):
    G = np.empty((n_trials, d))
    normals(seed, purpose).fill(np.arange(d), 0, G)
    return G


def ellipsoid():
    sphere = np.random.default_rng(0).standard_normal((20_000, 3))
    return sphere / np.linalg.norm(sphere, axis=1, keepdims=True) * [3, 2, 1]


@pytest.mark.parametrize(
    ("function", "X", "width"),
    [
        (gaussian_width, CIRCLE, (np.pi / 2) ** 0.5),
        (gaussian_width, np.vstack([np.eye(2), -np.eye(2)]), 2 / np.pi**0.5),
        (gaussian_width, np.vstack([np.eye(100), -np.eye(100)]), 2.7469576878),
        (gaussian_width, [[1, 1], [4, 5]], 5 / (2 * np.pi) ** 0.5),
        (gaussian_width, [[7, 8]], 0),
        (gaussian_width, ellipsoid(), 3.3530808),
        (secant_width, np.arange(30)[:, None] * [1, 2, 3], 0.7978845608),
        (secant_width, np.eye(100), 3.5462729296),
        (secant_width, CIRCLE[::25], (np.pi / 2) ** 0.5),
    ],
)
def test_closed_forms(isa, function, X, width):
    estimate = function(X, n_trials=8000, rng=0)
    assert abs(estimate.value - width) <= 3.5 * estimate.stderr
    runs = estimate.samples.reshape(200, 40)
    low, high = np.transpose([fastrp.Estimate(run).interval() for run in runs])
    assert np.mean((low <= width) & (width <= high)) > 0.9
    low, high = estimate.interval()
    assert 0.9 * width <= low <= width <= high <= 1.1 * width


def test_the_ball_in_ten_dimensions():
    """The trials' own directions are the points of the sphere that matter."""
    G = directions(0, Purpose.GAUSSIAN_WIDTH, 4000, 10)
    sphere = np.vstack([G, -G]) / np.tile(np.linalg.norm(G, axis=1), 2)[:, None]
    estimate = gaussian_width(sphere, n_trials=4000, rng=0)
    assert abs(estimate.value - 3.0843277598) < 3.5 * estimate.stderr


@given(
    shape=st.sampled_from(SHAPES),
    size=st.sampled_from([*product([12, 65, 280], [2, 9, 33]), (12, 260), (65, 260)]),
    dtype=st.sampled_from(["f4", "f8"]),
    form=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    n_trials=st.sampled_from([1, 33, 70]),
)
def test_every_trial_equals_the_oracle(isa, shape, size, dtype, form, n_trials):
    n, d = size
    X = points(shape, n, d, np.random.default_rng(n + d)).astype(dtype)
    tolerance = 1e-4 if dtype == "f4" else 1e-8
    products = (oracles.dense(X) - X[0]) @ directions(3, Purpose.GAUSSIAN_WIDTH, n_trials, d).T
    found = gaussian_width(form(X), n_trials=n_trials, rng=3).samples
    assert_allclose(found, np.ptp(products, axis=0) / 2, rtol=tolerance)
    products = oracles.secants(X) @ directions(3, Purpose.SECANT_WIDTH, n_trials, d).T
    found = secant_width(form(X), n_trials=n_trials, rng=3).samples
    assert_allclose(found, np.abs(products).max(axis=0), atol=3 * tolerance)

    Y = X[:, :2] * 3 + X[:, -2:]
    before, after = (oracles.squared_distances(Z, Z) for Z in (X, Y))
    ratios = np.sqrt(after[before > 0] / before[before > 0])
    assert_allclose(distance_ratios(form(X), form(Y)), (ratios.min(), ratios.max()), rtol=1e-9)


@cache
def sorted_case(shape):
    """Enough rows to be sorted, and the oracle's first trials on them."""
    X = points(shape, 1700, 4, np.random.default_rng(0)).astype(np.float32)
    X[1] = np.nextafter(X[0], 9)
    products = oracles.secants(X) @ directions(0, Purpose.SECANT_WIDTH, 4, 4).T
    return X, np.abs(products).max(axis=0)


@pytest.mark.parametrize("shape", ["decaying", "outliers", "duplicates"])
def test_skipping_pairs_changes_nothing(isa, shape):
    X, largest = sorted_case(shape)
    many = secant_width(X, n_trials=300, rng=0).samples
    assert_array_equal(secant_width(X, n_trials=4, rng=0, workers=1).samples, many[:4])
    assert_allclose(many[:4], largest, atol=3e-4)
    many = gaussian_width(X, n_trials=300, rng=0).samples
    assert_array_equal(gaussian_width(X, n_trials=4, rng=0, workers=1).samples, many[:4])


@pytest.mark.parametrize(("dtype", "error"), [("f4", 1e-4), ("f8", 1e-10)])
def test_skipping_pairs_is_right_in_every_trial(isa, dtype, error):
    """The last leaf and the last batch of trials are both short."""
    X = np.random.default_rng(0).standard_normal((203, 12)).astype(dtype)
    products = oracles.secants(X) @ directions(0, Purpose.SECANT_WIDTH, 150, 12).T
    found = secant_width(X, n_trials=150, rng=0).samples
    assert_allclose(found, np.abs(products).max(axis=0), atol=error)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("dtype", "power"), [("f4", 83), ("f4", -83), ("f4", 126), ("f8", 490), ("f8", -900)]
)
def test_extreme_scale(form, dtype, power):
    X = np.random.default_rng(0).uniform(-3, 3, (80, 9)).astype(dtype)
    plain, scaled = form(X), form(np.ldexp(X, power))
    assert_array_equal(secant_width(scaled, rng=0).samples, secant_width(plain, rng=0).samples)
    expected = np.ldexp(gaussian_width(plain, rng=0).samples, power)
    assert_allclose(gaussian_width(scaled, rng=0).samples, expected, rtol=1e-5)
    assert_allclose(distance_ratios(plain, scaled), 2.0**power, rtol=1e-12)


def test_pairs_too_close_to_square():
    X = np.array([[0, 0], [1e-200, 0], [0, 1]])
    ratios = distance_ratios(X, X * [7, 1])
    assert_allclose([*ratios, ratios.low, ratios.high], [1, 7, 1, 7])
    expected = secant_width([[0, 0], [1e-9, 0], [0, 1]], rng=0).samples
    assert_allclose(secant_width(X, rng=0).samples, expected, atol=1e-8)


def test_many_copies_of_one_point():
    X = np.vstack([np.ones((100_000, 3)), [[0, 0, 0], [1, 0, 2]]])
    assert_allclose(secant_width(X, rng=0).samples, secant_width(X[-3:], rng=0).samples)
    assert distance_ratios(X, 2 * X) == (2, 2)


def test_target_dimensions():
    assert (jl_dim(60_000, 0.2), gordon_dim(5, 0.2)) == (2424, 1571)
    assert (
        jl_dim(60_000, 0.2, kind="sign")
        == jl_dim(60_000, 0.2, 0.05, "sparse", density=1 / 3)
        == 2885
    )
    for n, eps in (2, 0.9), (1000, 0.1), (100, 0.004):
        k = jl_dim(n, eps) * np.array([0.9999, 1.0001]) - [1, 0]
        risk = (
            n * (n - 1) / 2 * (stats.chi2.cdf(k * (1 - eps), k) + stats.chi2.sf(k * (1 + eps), k))
        )
        assert risk[1] <= 0.05 < risk[0]


@pytest.mark.parametrize("n_trials", [1, 3, 10, 100])
def test_intervals_of_widths_cover_with_few_trials(n_trials):
    pair, mean_size = [[0, 0], [3, 4]], (2 / np.pi) ** 0.5
    for function, width in (gaussian_width, 2.5 * mean_size), (secant_width, mean_size):
        runs = [function(pair, n_trials=n_trials, rng=seed) for seed in range(100)]
        low, high = np.transpose([run.interval() for run in runs])
        assert np.mean((low <= width) & (width <= high)) >= 0.95
    reach = np.sqrt(2 * np.log(2 / 0.05) / n_trials)  # for unit vectors
    assert_allclose(high, [run.value + reach for run in runs])


@pytest.mark.parametrize("eps", [0.001, 0.2, 0.9])
@pytest.mark.parametrize("delta", [0.05, 1e-305])
def test_the_secants_never_ask_for_more_than_any_points_would(eps, delta):
    X = np.random.default_rng(0).standard_normal((300, 40))
    for rows in X[:2], X[:, :1], X:
        k = gordon_dim(secant_width(rows, n_trials=8, rng=0), eps, delta)
        assert k <= jl_dim(len(rows), eps * (2 - eps), delta)


def test_gordon_dim_takes_the_lesser_of_two_bounds():
    width = secant_width(np.random.default_rng(0).standard_normal((300, 40)), rng=0)
    ks = gordon_dim(width, 0.2) - np.arange(2)
    risk = 300 * 299 / 2 * (stats.chi.cdf(0.8 * ks**0.5, ks) + stats.chi.sf(1.2 * ks**0.5, ks))
    assert risk[0] <= 0.05 < risk[1]
    twins = gaussian_width(np.ones((10**6, 1)), rng=0)  # of width 0, however many they are
    assert gordon_dim(0, 0.2) < gordon_dim(twins, 0.2) < 300 < stats.norm.isf(2.5e-8) ** 2 / 0.08


def test_gordon_dim_keeps_its_promise_on_digits():
    X = load_digits().data[:600]
    width = secant_width(X, rng=0)
    k = gordon_dim(width, 0.3)
    for seed in range(20):
        low, high = distance_ratios(X, fastrp.project(X, k, rng=seed))
        assert 0.7 < low < 1 < high < 1.3


@pytest.mark.parametrize(
    ("dtype", "apart", "itemsize"),
    [("f4", 0, 4), ("i1", 0, 4), ("f8", 0, 8), ("f4", 1e4, 8)],
    ids=["float32", "int8", "float64", "too close for float32"],
)
def test_secant_width_holds_256_numbers_a_row(dtype, apart, itemsize):
    """A second array of products, or float64 in place of float32, would pass the limit."""
    n = 3000
    X = (30 * np.random.default_rng(0).standard_normal((n, 32))).astype(dtype)
    X[::2] += X.dtype.type(30 * apart)
    _, peak = peak_bytes(lambda: secant_width(X, rng=0, workers=1))
    assert 256 * itemsize * n < peak < (256 * itemsize + 100) * n + itemsize * 2**19


def test_secant_width_of_many_trials_holds_one_pass_at_a_time(monkeypatch):
    monkeypatch.setattr(_secants, "_PRODUCTS", 512 * 1000)
    X = np.random.default_rng(0).standard_normal((1000, 32), np.float32)
    _, peak = peak_bytes(lambda: secant_width(X, n_trials=2048, rng=0, workers=1))
    assert peak < 4 * 512 * 1000 + 2**21


def test_secant_width_of_long_rows_never_copies_them_all():
    X = np.random.default_rng(0).integers(-99, 99, (400, 2**15), np.int8)  # 50 MiB as float32
    _, peak = peak_bytes(lambda: secant_width(X, n_trials=1, rng=0, workers=1))
    assert peak < 40 * 2**20


def test_secant_width_of_sparse_rows_holds_a_few_copies():
    n, stored = 300, 1000
    columns = np.random.default_rng(0).integers(0, 2**10, (n, stored)) + 2**10 * np.arange(stored)
    X = sparse.csr_array((np.ones(n * stored), columns.ravel() % 5000, stored * np.arange(n + 1)))
    X.sum_duplicates()
    X.resize(n, 2**30)
    _, peak = peak_bytes(lambda: secant_width(X, n_trials=32, rng=0, workers=1))
    assert peak < 100 * X.nnz + 256 * 8 * n + 2**21


@pytest.mark.huge
@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_all_of_fashion_mnist_in_bounded_memory():
    X = fashion_mnist()[0]
    width, peak = peak_bytes(lambda: secant_width(X, rng=0))
    assert peak < 400e6 and 4 < width.value < 6.63


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: secant_width([[1, 2]]), "at least 2"),
        (lambda: secant_width([[0.0], [-0.0], [0.0]]), "two distinct rows"),
        (lambda: secant_width(sparse.csr_array((3, 2))), "two distinct rows"),
        (lambda: distance_ratios([[1], [1]], [[1], [2]]), "two distinct rows"),
        (lambda: distance_ratios([[1], [2]], [[1]]), "Y has 1 rows"),
        (lambda: distance_ratios([[0], [1e-300]], [[0], [1e100]]), "overflows"),
        (lambda: gaussian_width(np.empty((0, 2))), "T has 0 rows"),
        (lambda: gaussian_width([[1e150], [1.00001e150]]), "row 1"),
        (lambda: jl_dim(100, 1e-10), "larger eps"),
        (lambda: jl_dim(100, 1), "eps must lie"),
        (lambda: jl_dim(100, 0.1, kind="sparse"), "at least 1/3"),
        (lambda: jl_dim(100, 0.1, kind="srht"), "No explicit dimension"),
        (lambda: gordon_dim(-1, 0.1), "width must lie"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_zeros_written_differently_are_equal():
    assert distance_ratios([[0.0, 1], [-0.0, 1], [3, 5]], [[0], [0], [5]]) == (1, 1)
    X = sparse.csr_array(([1.0, 0, 1, 3], [0, 1, 0, 1], [0, 2, 3, 4]))
    assert_allclose(distance_ratios(X, X.toarray()), 1)
