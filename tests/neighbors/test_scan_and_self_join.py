"""The scan for few queries, and the search that uses each product for both of its rows."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import oracles
from support.force_screen import forced_index, two_kinds
from support.oracles import METRICS, SHAPES, points

from fastrp import class_distances, nearest
from fastrp._core.runtime import team
from fastrp.neighbors._screens.codes import self_join, tree
from fastrp.neighbors._search import chunked, per_class


@pytest.fixture
def scans(monkeypatch):
    """Whether each scan that was tried worked."""
    worked, scan = [], chunked.scan_nearest
    monkeypatch.setattr(chunked, "scan_nearest", lambda *a: worked.append(scan(*a)) or worked[-1])
    return worked


@pytest.fixture
def tournaments(monkeypatch):
    """The leaves of each tournament that was held."""
    held, hold = [], tree.hold_tournament
    monkeypatch.setattr(tree, "hold_tournament", lambda *a: held.append(a[1]) or hold(*a))
    return held


@cache
def scan_case(metric, d, dtype):
    X, Q = np.split(points("decaying", 2170, d, np.random.default_rng(0)).astype(dtype), [2100])
    return X, Q, oracles.nearest(X, Q, 3, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("d", "dtype"), [(3, "f8"), (33, "f4"), (290, "f4"), (40, "f2")])
def test_a_scan_gives_the_oracles_answer(isa, metric, d, dtype, scans):
    X, Q, expected = scan_case(metric, d, dtype)
    for m in 1, 2, 12, 13, 33, 70:
        assert_array_equal(nearest(X, Q[:m], 3, metric=metric), [part[:m] for part in expected])
    assert scans == [True] * 6


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_of_awkward_data_is_exact_or_gives_way(shape, metric, scans, monkeypatch):
    monkeypatch.setattr(team, "INLINE_SECONDS", 0)  # so that several tiles are merged
    X, Q = np.split(points(shape, 3020, 20, np.random.default_rng(0)).astype("f4"), [3000])
    Q[0], Q[1] = X[5], 0
    assert_array_equal(nearest(X, Q, 5, metric=metric), oracles.nearest(X, Q, 5, metric))
    assert len(scans) == 1


@pytest.mark.parametrize("m", [3, 20])
def test_a_scan_far_from_the_origin_is_centred(m, scans):
    X, Q = np.split(points("far", 20_000 + m, 8, np.random.default_rng(0)).astype("f4"), [20_000])
    assert_array_equal(nearest(X, Q), oracles.nearest(X, Q, 1))
    assert scans == [True]


def test_a_scan_gives_way_to_an_index_when_all_rows_tie(scans):
    assert (nearest(np.ones((20_000, 8)), np.zeros((20, 8)), 2).indices == [0, 1]).all()
    assert scans == [False]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("m", [1, 5, 20])
@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [(np.nan, "f4", "NaN"), (np.inf, "f2", "infinity"), (-2e150, "f8", "-2e\\+150")],
)
def test_a_scan_refuses_what_the_check_would(metric, m, value, dtype, message, scans):
    X = np.random.default_rng(0).standard_normal((3000, 20)).astype(dtype)
    X[2777, 19] = value
    with pytest.raises(ValueError, match=f"X holds {message} in row 2777"):
        nearest(X, X[:m], metric=metric)
    assert scans == [False]


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e30), ("f4", 1e-30), ("f8", 1e148)])
def test_values_whose_squares_leave_the_type_are_still_searched(dtype, scale):
    X = (scale * np.random.default_rng(0).standard_normal((3000, 5))).astype(dtype)
    for metric in METRICS:
        assert_array_equal(
            nearest(X, X[:4], 2, metric=metric), oracles.nearest(X, X[:4], 2, metric)
        )


def test_scans_of_several_pieces_and_of_classes(scans, monkeypatch):
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 200_000)
    monkeypatch.setattr(per_class, "_LARGEST_CLASS_BYTES", 0)
    X = np.random.default_rng(0).integers(0, 9, (8000, 6), np.uint8)
    y, table = np.arange(8000) % 2, np.sqrt(oracles.squared_distances(X, X[:9] + 0.5))
    assert_array_equal(nearest(X, X[:9] + 0.5, 4), oracles.nearest(X, X[:9] + 0.5, 4))
    expected = np.transpose([table[:, y == label].min(axis=1) for label in (0, 1)])
    assert_array_equal(class_distances(X, y, X[:9] + 0.5), expected)
    assert scans == [True] * 8


@cache
def graph(shape, metric):
    X = points(shape, 1100, 40, np.random.default_rng(0)).astype("f4")
    return X, oracles.nearest(X, None, 6, metric)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_products_used_both_ways_give_the_oracles_graph(
    isa, shape, metric, tournaments, monkeypatch
):
    monkeypatch.setattr(tree.CodeTreeScreen, "self_join_pays", lambda *_: True)
    X, expected = graph(shape, metric)
    for turned, in_bytes in two_kinds(SHAPES.index(shape) + (metric == "cosine")):
        index = forced_index(monkeypatch, X, turned, in_bytes, metric)
        assert_array_equal(index.query(None, 6, workers=1 + turned), expected)
    assert len(tournaments) == 2


def test_long_runs_of_leaves_and_many_neighbours(tournaments, monkeypatch):
    monkeypatch.setattr(self_join, "_FEW_NEIGHBORS", 100)
    X = np.random.default_rng(0).integers(0, 256, (9000, 30), np.uint8)
    exact = X.astype(np.float64)  # whole numbers, so no rounding
    squares = (exact**2).sum(axis=1)
    squared = squares[::9, None] + squares - 2 * exact[::9] @ exact.T
    squared[np.arange(1000), np.arange(0, 9000, 9)] = np.inf
    found = nearest(X, None, 100, workers=1)
    assert_array_equal([part[::9] for part in found], oracles.ranked(squared, 100))
    assert tournaments == [141]


def test_no_tournament_is_held_where_boxes_prune_or_rows_are_placed_as_queries(tournaments):
    rng = np.random.default_rng(0)
    nearest(rng.standard_normal((20_000, 3)))
    nearest(rng.standard_normal((3000, 40)), metric="inner_product")
    assert tournaments == []
