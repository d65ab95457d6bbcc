"""Every kind of code rules out no true neighbour, on data made to break its bound."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import oracles
from support.force_screen import encoding_of, force, forced_index, kind_of, two_kinds
from support.oracles import METRICS, SHAPES, assert_radius, points

import fastrp
from fastrp import NeighborIndex
from fastrp._core.runtime.team import Team
from fastrp.neighbors._screens.codes import planning
from fastrp_ext.search.codes.quantizer import RADIUS


def assert_exact(index, Q, table):
    """The nearest rows are the oracle's, and so are those within a radius that is just reached."""
    expected = oracles.best(table, 7)
    assert_array_equal(index.query(Q, 7), expected)
    radius = np.nextafter(np.sort(expected[0][:, -1])[len(Q) // 3], np.inf)
    assert_radius(index.query_radius(Q, radius), table, radius)


@cache
def case(shape, d, dtype, metric):
    rng = np.random.default_rng(d)
    both = points(shape, 1530, d, rng).astype(dtype)
    X, like = both[:1500], both[1500:]
    unlike = rng.standard_normal((14, d)) * 10.0 ** rng.integers(-2, 9, (14, 1))
    Q = np.vstack([like, X[:10], like[:10] * 3, unlike, np.zeros((1, d))], dtype=dtype)
    return X, Q, oracles.Table(X, Q, metric)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("d", "dtype", "metric"),
    [
        (5, "f8", "euclidean"),
        (41, "f4", "euclidean"),
        (300, "f4", "euclidean"),
        (70, "f4", "cosine"),
        (70, "f8", "inner_product"),
    ],
)
def test_every_kind_of_code_gives_the_oracles_answer(isa, shape, d, dtype, metric, monkeypatch):
    X, Q, table = case(shape, d, dtype, metric)
    for turned, in_bytes in two_kinds(SHAPES.index(shape) + d):
        assert_exact(forced_index(monkeypatch, X, turned, in_bytes, metric), Q, table)


def hostile(name, n, d, rng):
    X, signs = rng.standard_normal((n, d)), rng.choice([-1.0, 1.0], (n, d))
    pairs = np.arange(d) // 2 == rng.integers(d // 2, size=(n, 1))
    return {
        # Every run has the largest norm, and a query that is a row has the largest sum with it.
        "saturating sums": signs[rng.integers(n // 4, size=n)] + 1e-3 * X,
        "one sign": np.sign(X[:, :1]) * (1 + 0.01 * X),
        "saturating pairs": pairs * np.sign(X[:, :1]) + 1e-3 * X,
        "clipped outliers": X + 60 * pairs * (rng.random((n, 1)) < 0.015),
        "one half of each run": X * (np.arange(d) % 4 < 2) + 1e-4 * signs,
        "norms far apart": X * np.exp(3 * rng.standard_normal((n, 1))),
    }[name]


HOSTILE = [
    "saturating sums", "one sign", "saturating pairs", "clipped outliers", "one half of each run",
    "norms far apart",
]  # fmt: skip


@cache
def hostile_case(name, d):
    rng = np.random.default_rng(0)
    X, like = np.split(hostile(name, 1020, d, rng), [1000])
    longest = X[np.abs(X).max(axis=1).argsort()[-10:]]
    Q = np.vstack([like, X[:10], -X[:5], longest * 0.99, like[:5] * 1.4, like[:5] * 1e3])
    return X, Q, oracles.Table(X, Q)


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize(("d", "turned"), [(18, False), (64, False), (70, True), (270, False)])
def test_bytes_hold_whatever_their_steps(isa, name, d, turned, monkeypatch):
    """Small steps clip and shrink every row, and large ones round the rows to a few values."""
    (X, Q, table), chosen = hostile_case(name, d), planning.byte_steps
    for factor in 1, 0.3, 0.02, 30, 1000:
        monkeypatch.setattr(planning, "byte_steps", lambda *given, f=factor: chosen(*given) * f)
        assert_exact(forced_index(monkeypatch, X, turned, True), Q, table)


def test_errors_that_point_straight_away_from_each_other(isa, monkeypatch):
    """Rows on one line, between two steps, so that the triangle inequality has no slack."""
    X = np.linspace(-1, 1, 3001)[:, None] * np.ones(32)
    Q = X[::29] + 3e-4
    assert_exact(forced_index(monkeypatch, X, False, True), Q, oracles.Table(X, Q))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "power"), [("f4", -120), ("f4", 60), ("f8", -400), ("f8", 480)])
def test_tiny_and_huge_norms(isa, metric, dtype, power, monkeypatch):
    rng = np.random.default_rng(0)
    X, Q = np.split(points("decaying", 730, 24, rng).astype(dtype), [700])
    X[::2], Q[:20] = np.ldexp(X[::2], power), np.ldexp(Q[:20], power)
    for rows in X, np.ldexp(X[1::2].repeat(2, axis=0) + np.eye(700, 24, dtype=dtype), power):
        force(monkeypatch, False, True)
        assert_exact(NeighborIndex(rows, metric=metric), Q, oracles.Table(rows, Q, metric))


@pytest.mark.parametrize("n_neighbors", [1, 40, 600])
def test_rows_that_wait_are_not_lost_when_their_room_is_full(isa, n_neighbors, monkeypatch):
    """On a sphere about the queries, nearly every row is within the allowance for rounding."""
    rng = np.random.default_rng(0)
    X, Q = rng.standard_normal((3000, 48)), 0.01 * rng.standard_normal((9, 48))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    found = forced_index(monkeypatch, X, False, True).query(Q, n_neighbors)
    assert_array_equal(found, oracles.nearest(X, Q, n_neighbors))


@cache
def nets_case():
    X, y = points("decaying", 1500, 20, np.random.default_rng(0)), np.arange(1500) % 3
    subsets = [(labels, oracles.separated_subset(X, labels, 0.5)) for labels in (y, y > 0)]
    return X, oracles.gamma_net(X, 0.45), oracles.farthest_first(X, 0), subsets


@pytest.mark.parametrize(("turned", "in_bytes"), [(False, True), (True, True), (True, False)])
def test_nets_and_condensing_on_data_that_prunes(isa, turned, in_bytes, monkeypatch):
    X, net, traversal, subsets = nets_case()
    forced_index(monkeypatch, X, turned, in_bytes)
    assert_array_equal(fastrp.gamma_net(X, 0.45).indices, net)
    assert_array_equal(fastrp.farthest_first(X), traversal)
    for labels, expected in subsets:
        assert_array_equal(fastrp.separated_subset(X, labels, 0.5), expected)


@cache
def tight_cluster_case(d, dtype, power, metric):
    """Most rows share a code, and lie on a grid a few units in the last place apart."""
    rng = np.random.default_rng(0)
    near = 1 + 4 * np.finfo(dtype).eps * rng.integers(-9, 10, (940, d))
    both = np.where(rng.random((940, 1)) < 0.7, near, rng.standard_normal((940, d)))
    both[[5, 905]] = 0
    both[-5:] *= 30
    X, Q = np.split(np.ldexp(both, power).astype(dtype), [900])
    return X, Q, oracles.Table(X, Q, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("d", "dtype", "power"),
    [(3, "f4", 0), (37, "f4", 0), (37, "f8", 0), (9, "f2", 0), (9, "f4", 83), (9, "f4", -52)],
)
def test_leaves_that_get_the_difference_screen(isa, d, dtype, power, metric):
    X, Q, table = tight_cluster_case(d, dtype, power, metric)
    assert_exact(NeighborIndex(X, metric=metric), Q, table)


@pytest.mark.parametrize(
    ("shape", "d", "kind"),
    [
        ("isotropic", 200, (False, True)),
        ("isotropic", 6, (False, False)),
        ("decaying", 100, (True, False)),
        ("clusters", 100, (True, False)),
    ],
)
def test_the_encoding_is_chosen_from_the_data(shape, d, kind):
    assert kind_of(NeighborIndex(points(shape, 6000, d, np.random.default_rng(0)))) == kind


@pytest.mark.parametrize("d", [384, 600])
def test_a_slowly_falling_spectrum_gets_bytes_on_more_than_the_leading_axes(d):
    rng = np.random.default_rng(0)
    X = np.sin(rng.standard_normal((40_000, 20), "f4") @ rng.normal(0, 0.37, (20, d)).astype("f4"))
    index = NeighborIndex(X)
    assert kind_of(index) == (True, True) and encoding_of(index).stops[-1] > 256
    assert_array_equal(index.query(X[:2] + 0.1, 3), oracles.nearest(X, X[:2] + 0.1, 3))


def test_wide_data_prunes_without_a_square_matrix():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2100, 6), np.float32) @ rng.standard_normal((6, 3000), np.float32)
    index = NeighborIndex(X)
    assert kind_of(index)[0]
    assert_array_equal(index.query(X[:5] + 1, 3), oracles.nearest(X, X[:5] + 1, 3))


def test_far_groups_keep_their_resolution(isa):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5)) + 1e7 * rng.integers(0, 3, (3000, 1))
    index = NeighborIndex(X)
    codes = index._searcher.screen.encode(index._searcher.points, Team(1)).records
    assert len(np.unique(codes, axis=0)) > 2900
    Q = np.vstack([X[:200] * 1.000001, rng.uniform(-1e7, 3e7, (50, 1)) + X[:50] % 1])
    assert_array_equal(index.query(Q, 3), oracles.nearest(X, Q, 3))


def test_the_leading_axes_are_kept_for_queries_that_leave_the_rows_subspace():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 8), np.float32) @ rng.standard_normal((8, 128), np.float32)
    index, Q = NeighborIndex(X), 3 * rng.standard_normal((20, 128), np.float32)
    assert kind_of(index)[0]
    assert encoding_of(index).stops[-1] == 128
    assert_array_equal(index.query(Q, 3), oracles.nearest(X, Q, 3))


def test_the_ball_of_the_inner_product_has_room_for_its_penalties():
    X = np.random.default_rng(0).standard_normal((3000, 64), np.float32) + 100
    index = NeighborIndex(X, metric="inner_product")
    squares = np.square(X, dtype=np.float64).sum(axis=1)
    assert encoding_of(index).scale ** 2 * (squares.max() - np.median(squares)) < RADIUS**2
    assert_array_equal(index.query(X[:20], 3), oracles.nearest(X, X[:20], 3, "inner_product"))


def test_a_few_huge_rows_among_tiny_ones_give_no_warning():
    X = 1e-105 * np.random.default_rng(0).standard_normal((3000, 64))
    X[::75] *= 1e165
    found = NeighborIndex(X, metric="inner_product").query(X[:5], 3)
    assert_array_equal(found, oracles.nearest(X, X[:5], 3, "inner_product"))
