"""`where`, the groups, `inclusive`, `sort` and 1-D queries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.force_screen import force, forced_index, kind_of, two_kinds
from support.index_model import Model, random_filter
from support.oracles import METRICS, points

from fastrp import NeighborIndex, Projection, nearest
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._search import chunked, masking, searcher

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


@both_forms
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_nearest_under_random_filters(form, metric, seed, monkeypatch):
    rng = np.random.default_rng([seed, len(metric)])
    shape, d = [("duplicates", 3), ("ties", 12), ("duplicates", 20), ("binary", 9)][seed]
    X, Q = np.split(points(shape, 300, d, rng), [260])
    model = Model(X, metric)
    for m, piece_bytes in (None, 1e9), (None, 2e4), (1, 1e9), (12, 1e9), (12, 4e4), (40, 2e4):
        monkeypatch.setattr(chunked, "_PIECE_BYTES", piece_bytes)
        filter, count = random_filter(rng, len(X), m), int(rng.choice([1, 2, 20]))
        queries = m and form(Q[:m])
        found = nearest(form(X), queries, count, metric=metric, **filter)
        model.assert_nearest(found, queries, count, **filter)


@pytest.mark.parametrize("case", range(len(METRICS)), ids=METRICS)
@pytest.mark.parametrize("in_bytes", [False, True])
def test_masks_in_a_tree(isa, case, in_bytes, monkeypatch):
    """Copies of a row are in different groups, so a denied one stands for some that are not."""
    rng, metric = np.random.default_rng(case), METRICS[case]
    X, Q = np.split(points("duplicates", 1220, 20, rng), [1200])
    monkeypatch.setattr(masking, "_copy_pays", lambda *_: False)
    index = forced_index(monkeypatch, X, *two_kinds(case)[in_bytes], metric)
    model = Model(X, metric)
    assert kind_of(index)[1] == in_bytes
    for share, count in (0.5, 3), (0.01, 20):
        filter = {"where": rng.random(1200) < share, "groups": rng.integers(0, 3, 1200)}
        filter["query_groups"] = rng.integers(0, 4, 20)
        found = index.query(Q, count, **filter)
        model.assert_nearest(found, Q, count, **filter)
        radius = np.median(found.distances[:, 2])
        model.assert_radius(index.query_radius(Q, radius, **filter), Q, radius, **filter)


def test_filters_in_the_symmetric_search(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    X = points("duplicates", 900, 10, rng)
    force(monkeypatch, turned=False, in_bytes=False)
    monkeypatch.setattr(masking, "_copy_pays", lambda *_: False)
    monkeypatch.setattr(CodeTreeScreen, "self_join_pays", lambda *_: calls.append(1) or True)
    index, model = NeighborIndex(X[:700]), Model(X)
    index.add(X[700:])
    for each in index, model:
        each.remove(np.arange(0, 900, 7))
    filter = {"where": rng.random(900) < 0.7, "groups": np.argsort(X[:, 0]).argsort() // 200}
    model.assert_nearest(index.query(None, 4, **filter), None, 4, **filter)
    assert calls


def test_filters_with_guessed_limits(monkeypatch):
    rng, guesses, guess = np.random.default_rng(0), [], searcher.Searcher._guess_limits
    X, Q = np.split(rng.standard_normal((1030, 30)), [1000])
    monkeypatch.setattr(masking, "_copy_pays", lambda *_: False)
    monkeypatch.setattr(
        searcher.Searcher, "_guess_limits", lambda *a: guesses.append(1) or guess(*a)
    )
    index = NeighborIndex(X)
    for share in 0.8, 0.15:
        filter = {"where": rng.random(1000) < share, "groups": np.arange(1000) % 3}
        filter["query_groups"] = np.arange(30) % 4
        Model(X).assert_nearest(index.query(Q, 130, **filter), Q, 130, **filter)
    assert guesses


def test_a_scan_reports_each_copy_once():
    X = np.tile(np.random.default_rng(0).standard_normal((500, 40)), (2, 1))
    model, far, index = Model(X), 1000 * X[:1], NeighborIndex(X)
    model.assert_nearest(index.query(far, 4), far, 4)
    model.assert_radius(index.query_radius(far, 1e9), far, 1e9)
    model.assert_nearest(nearest(X, X[:20], 20), X[:20], 20)


@both_forms
@pytest.mark.parametrize("n_rows", [0, 3, 150])
def test_filters_with_a_projection(form, n_rows):
    rng, R = np.random.default_rng(0), Projection(12, 4, rng=0)
    X, Q = map(form, np.split(rng.standard_normal((210, 12), np.float32), [200]))
    filter = {"where": rng.permutation(200)[:n_rows], "groups": np.arange(200) % 3}
    filter["query_groups"] = np.arange(10) % 3
    Model(R(X)).assert_nearest(nearest(X, Q, 5, projection=R, **filter), R(Q), 5, **filter)
    for metric in "euclidean", "cosine":
        found = nearest(X, Q, 5, metric=metric, projection=R, n_candidates=200, **filter)
        Model(X, metric).assert_nearest(found, Q, 5, **filter)
    few = nearest(X, Q, 5, metric="cosine", projection=R, n_candidates=6, **filter).indices
    assert_array_equal(few < 0, found.indices < 0)
    assert np.isin(few, [-1, *filter["where"]]).all()


@pytest.mark.parametrize(
    ("groups", "query_groups"),
    [
        (["a", "bb", "a"], ["a", "z"]),
        (pd.Categorical(["a", "b", "a"]), np.array(["a", "aa"])),
        ([1, 2, 1], [1.0, 2.5]),
        (np.array([-1, 5, -1], np.int8), [-1, 2**70]),
        (np.array([2**63, 2**63 + 1, 2**63], np.uint64), np.array([2**63, 0], np.uint64)),
        (np.array([True, False, True]), pd.Series([1, 7])),
        (np.array([0, 1, 0], "M8[D]"), np.array([0, 1], "M8[ns]")),
        (np.array([0, 1, 0], "M8[ns]"), [pd.Timestamp(0), pd.Timestamp(2)]),
    ],
)
def test_groups_are_any_labels(groups, query_groups):
    found = nearest([[0], [1], [2]], [[0], [0]], 3, groups=groups, query_groups=query_groups)
    assert_array_equal(found.indices, [[1, -1, -1], [0, 1, 2]])


@pytest.mark.parametrize(
    "where",
    [[2, 1, 2], {1, 2}, range(1, 3), pd.Series([False, True, True], dtype=object), [[1], [2]]],
)
def test_where_is_a_mask_or_any_list(where):
    assert_array_equal(NeighborIndex([[0], [1], [2]]).query([0], 3, where=where)[1], [1, 2, -1])


def test_a_bad_value_is_named_by_its_row_of_x():
    X = np.ones((9000, 2))
    X[8000] = np.nan
    for where in [7, 8000], np.arange(7000, 9000), np.arange(9000) > 0:
        with pytest.raises(ValueError, match="NaN in row 8000"):
            nearest(X, X[:2], where=where)


@both_forms
@pytest.mark.parametrize("metric", METRICS)
def test_inclusive_and_sorted_radius(form, metric):
    X = points("ties", 150, 4, np.random.default_rng(0))
    X[:2] = [[3, 1, 1, 0], [-3, -1, -1, 0]]  # opposite rows, whose key may be rounded past its most
    index, model = NeighborIndex(form(X), metric=metric), Model(X, metric)
    for radius in 0, 1, 2, np.inf:
        for inclusive, sort in (True, True), (True, False), (False, True):
            graph = index.query_radius(None, radius, inclusive=inclusive, sort=sort)
            model.assert_radius(graph, None, radius, inclusive, sort)


@both_forms
def test_a_1d_query_gives_1d_results(form):
    X = points("ties", 50, 4, np.random.default_rng(0))
    index, q, groups = NeighborIndex(form(X)), X[7], ["a", "b"] * 25
    expected = np.array(index.query(X[7:8], 3, groups=groups, query_groups=["a"]))[:, 0]
    for one, label in (q, "a"), (q.tolist(), ["a"]), (sparse.coo_array(q), np.str_("a")):
        assert_array_equal(index.query(one, 3, groups=groups, query_groups=label), expected)
        assert_array_equal(nearest(form(X), one, 3, groups=groups, query_groups=label), expected)
    R = Projection(4, 2, rng=0)
    assert nearest(form(X), q, 3, projection=R, n_candidates=9).indices.shape == (3,)
    line, graph = index.query_radius(q, 3, sort=True), index.query_radius(X[7:8], 3, sort=True)
    assert line.shape == (50,)
    assert_array_equal((line.indices, line.data), (graph.indices, graph.data))


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ({"where": [True, False]}, "where is a mask of shape .2,., but the ids run from 0 to 2"),
        ({"where": [3]}, "where holds 3; use ids from 0 to 2"),
        ({"where": [-1]}, "where holds -1"),
        ({"where": [1, 0, 1]}, "where holds only 0 and 1, with repeats"),
        ({"where": [0.5]}, "where must be a boolean mask or integer ids"),
        ({"where": [[0, 1]]}, "where must be 1-D"),
        ({"groups": [0, 1, 2]}, "groups needs query_groups"),
        ({"query_groups": [0, 1]}, "query_groups needs groups"),
        ({"groups": [0, 1], "query_groups": [0, 1]}, "^groups must hold one label for each of 3"),
        ({"groups": [0, 1, 2], "query_groups": [0]}, "query_groups must hold one label"),
        ({"groups": [0, 1, 2], "query_groups": ["0", "1"]}, "use labels of one type"),
        ({"groups": [0, np.nan, 2], "query_groups": [0, 1]}, "groups lacks a label in row 1"),
        ({"Q": None, "groups": [0, 1, 2], "query_groups": [0, 1, 2]}, "drop query_groups"),
    ],
)
def test_bad_filters(filter, message):
    X, arguments = np.eye(3), {"Q": np.ones((2, 3))} | filter
    with pytest.raises((ValueError, TypeError), match=message):
        nearest(X, **arguments)
    with pytest.raises((ValueError, TypeError), match=message):
        NeighborIndex(X).query_radius(radius=1, **arguments)


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_few_queries_scan_a_copy_of_the_allowed_rows(share):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(20_000, 20)), rng.normal(size=(10, 20))
    rows = np.flatnonzero(rng.random(len(X)) < share)
    squares = np.square(Q[:, None] - X[rows]).sum(axis=2)
    assert_array_equal(nearest(X, Q, 3, where=rows).indices, rows[squares.argsort(axis=1)[:, :3]])
    X[rows[squares[0].argmin()]] = Q[0] = 1e-200  # whose squares underflow
    with pytest.raises(ValueError, match=f"in row {rows[squares[0].argmin()]};"):
        nearest(X, Q, 3, where=rows)
