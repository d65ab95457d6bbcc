"""The paths that awkward data takes. Each test checks the answer, and that its path was taken."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import oracles
from support.force_screen import force_screen, forced_index
from support.oracles import METRICS, SHAPES, Table, points

from fastrp import NeighborIndex, nearest
from fastrp._core.runtime import team
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._screens.float_tree import FloatTreeScreen
from fastrp.neighbors._screens.postings import PostingsScreen
from fastrp.neighbors._screens.scan import ScanScreen
from fastrp.neighbors._search import chunked, searcher

ALIKE = ["euclidean", "cosine"]  # the metrics under which a float tree is built


@pytest.fixture
def walked(monkeypatch):
    """The kinds of screen that were walked."""
    kinds = set()
    for kind in FloatTreeScreen, PostingsScreen, ScanScreen, CodeTreeScreen:

        def walk(self, *arguments, plain=kind.walk):
            kinds.add(type(self))
            plain(self, *arguments)

        monkeypatch.setattr(kind, "walk", walk)
    return kinds


@cache
def case(shape, d, dtype, metric, n=900):
    X, Q = np.split(points(shape, n + 60, d, np.random.default_rng(d)).astype(dtype), [n])
    X[7], Q[0], Q[1], Q[2] = 0, X[5], 0, 1000 * Q[2]
    return X, Q, Table(X, Q, metric)


def check_searches(index, Q, table):
    for count in 1, 5, 40:
        assert_array_equal(index.query(Q, count), oracles.best(table, count))
    radius = np.sort(table.distances[3])[10]  # a distance itself, so it tests the strictness too
    oracles.assert_radius(index.query_radius(Q, radius), table, radius)


@pytest.mark.parametrize("metric", ALIKE)
def test_a_float_tree_gives_the_oracles_answer(isa, metric, walked, monkeypatch):
    force_screen(monkeypatch, FloatTreeScreen.build)
    for number, shape in enumerate(SHAPES):
        X, Q, table = case(shape, (1, 2, 3, 4, 16)[number % 5], ("f4", "f8")[number % 2], metric)
        check_searches(NeighborIndex(X, metric=metric), Q, table)
    assert walked == {FloatTreeScreen}


@pytest.mark.parametrize("metric", ALIKE)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f8"])
def test_a_float_tree_of_any_type_finds_each_rows_others(metric, dtype, walked, monkeypatch):
    monkeypatch.setattr(team, "INLINE_SECONDS", 0)  # so that several threads build it
    X = np.random.default_rng(0).integers(0, 12, (700, 3)).astype(dtype)
    assert_array_equal(nearest(X, None, 6, metric=metric), oracles.nearest(X, None, 6, metric))
    assert walked == {FloatTreeScreen}


@pytest.mark.usefixtures("tiny_rows_allowed")
def test_a_float_tree_takes_values_of_every_magnitude(walked):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1100, 2)) * 10 ** rng.uniform(-170, 148, (1100, 1))
    X, Q = np.split(rows, [1000])
    check_searches(NeighborIndex(X), Q, Table(X, Q))
    assert walked == {FloatTreeScreen}


def test_towns_that_codes_cannot_resolve_get_a_float_tree(walked):
    rng = np.random.default_rng(0)
    X = rng.uniform(-90, 90, (60_000, 5))
    X[:50_000] = X[-4:].repeat(12_500, axis=0) + 1e-4 * rng.standard_normal((50_000, 5))
    Q = X[::2000] + 1e-5
    assert_array_equal(NeighborIndex(X).query(Q, 3), oracles.nearest(X, Q, 3))
    assert walked == {FloatTreeScreen}


@pytest.mark.parametrize("metric", METRICS)
def test_an_index_that_scans_gives_the_oracles_answer(isa, metric, walked, monkeypatch):
    force_screen(monkeypatch, ScanScreen.build)
    for number, shape in enumerate(SHAPES):
        X, Q, table = case(shape, (17, 70)[number % 3 == 0], ("f4", "f8")[number % 2], metric)
        check_searches(NeighborIndex(X, metric=metric), Q, table)
    assert walked == {ScanScreen}


@pytest.mark.parametrize("scale", [1e-30, 1e5, 1e25])
def test_a_scan_of_rows_on_two_scales(isa, scale, walked, monkeypatch):
    """The last scale's squares overflow float32, and the first's underflow."""
    force_screen(monkeypatch, ScanScreen.build)
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((340, 300)) * np.where(rng.random((340, 1)) < 0.5, scale, 1)
    X, Q = np.split(rows.astype("f4"), [300])
    check_searches(NeighborIndex(X), Q, Table(X, Q))
    assert walked == {ScanScreen}


@pytest.mark.parametrize("metric", METRICS)
def test_near_ties_among_rows_that_are_summed_in_pieces(isa, metric):
    """Rounding piles up fastest where all the terms are alike."""
    rng = np.random.default_rng(0)
    X = (1.1 + 1e-6 * rng.standard_normal((200, 5003))).astype("f4")
    Q = (0.3 + 1e-6 * rng.standard_normal((11, 5003))).astype("f4")
    assert_array_equal(nearest(X, Q, 3, metric=metric), oracles.best(Table(X, Q, metric), 3))


def test_far_queries_take_a_scan_and_the_others_the_tree(isa, walked):
    X, Q, _ = case("decaying", 20, "f4", "euclidean")
    Q = Q * np.logspace(0, 12, len(Q), dtype="f4")[:, None]
    check_searches(NeighborIndex(X), Q, Table(X, Q))
    assert walked == {ScanScreen, CodeTreeScreen}


@pytest.mark.parametrize("metric", METRICS)
def test_massive_ties_in_a_tree_go_to_the_lower_index(isa, metric, monkeypatch):
    """Each row has two ones of 40, so nearly all the rows are equally far from a query."""
    X = (np.eye(40)[:, None] + np.eye(40))[np.triu_indices(40, 1)].astype("f4")
    X = np.random.default_rng(0).permutation(X)
    Q = np.vstack([np.eye(40), np.zeros((30, 40)), -X[:30]])
    for in_bytes in False, True:
        index = forced_index(monkeypatch, X, False, in_bytes, metric)
        check_searches(index, Q, Table(X, Q, metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["isotropic", "ties", "duplicates", "clusters", "binary"])
def test_many_neighbours_in_one_piece_or_several(shape, metric, monkeypatch):
    X, Q, table = case(shape, 6, "f4", metric)
    assert_array_equal(nearest(X, Q, len(X), metric=metric), oracles.best(table, len(X)))
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 20_000)
    for count in 16, 300:  # the latter is more than a piece holds
        assert_array_equal(nearest(X, Q, count, metric=metric), oracles.best(table, count))
    assert_array_equal(nearest(X, None, 17, metric=metric), oracles.nearest(X, None, 17, metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["isotropic", "ties", "duplicates"])
@pytest.mark.parametrize("deviations", [2.5, 0, -2.5])
def test_a_guessed_limit_changes_nothing_even_if_too_low(shape, metric, deviations, monkeypatch):
    guesses, guess = [], searcher.Searcher._guess_limits
    monkeypatch.setattr(
        searcher.Searcher, "_guess_limits", lambda *a: guesses.append(guess(*a)) or guesses[-1]
    )
    monkeypatch.setattr(searcher, "_GUESS_DEVIATIONS", deviations)
    X, Q, table = case(shape, 30, "f4", metric)
    assert_array_equal(NeighborIndex(X, metric=metric).query(Q, 130), oracles.best(table, 130))
    too_low = guesses[0] < np.sort(table.keys)[:, 129]
    assert too_low.mean() < 0.2 if deviations > 0 else too_low.any()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["f4", "u1", "?"])
def test_dense_rows_of_few_entries_are_searched_as_sparse_ones(metric, dtype, walked):
    rng = np.random.default_rng(0)
    rows = (rng.random((340, 200)) < 0.01) * rng.integers(1, 4, (340, 200))
    X, Q = np.split(rows.astype(dtype), [300])
    assert_array_equal(nearest(X, Q, 5, metric=metric), oracles.nearest(X, Q, 5, metric))
    assert_array_equal(nearest(X, None, 5, metric=metric), oracles.nearest(X, None, 5, metric))
    assert walked == {PostingsScreen}


def test_rows_that_only_seem_mostly_zeros_stay_dense(walked):
    X = np.random.default_rng(0).standard_normal((256, 200))
    X[::4] = 0  # all that a glance sees
    assert_array_equal(nearest(X, None, 3), oracles.nearest(X, None, 3))
    assert PostingsScreen not in walked
