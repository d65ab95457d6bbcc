"""One query at a time takes a path of its own, which keeps its workspaces between calls."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.force_screen import encoding_of, forced_index, two_kinds
from support.index_model import Model
from support.oracles import METRICS, SHAPES, points

import fastrp.neighbors
from fastrp import NeighborIndex
from fastrp.neighbors._index.single_query import SingleQuerySearch
from fastrp.neighbors._screens import brute_force
from fastrp.neighbors._screens.codes import base, planning


@pytest.fixture
def only_single(monkeypatch):
    monkeypatch.setattr(fastrp.neighbors, "nearest_at_recall_in", None)
    monkeypatch.setattr(base, "_TOO_FAR", np.inf)  # as for compiled code


@pytest.fixture
def workspaces(monkeypatch):
    """The number of neighbours for which each workspace was made."""
    made, make = [], SingleQuerySearch.new_workspace
    monkeypatch.setattr(
        SingleQuerySearch, "new_workspace", lambda *a: made.append(a[2]) or make(*a)
    )
    return made


def one_by_one(index, Q, count):
    return [np.array(part) for part in zip(*(index.query(q, count) for q in Q), strict=True)]


def assert_exact(index, Q, table, counts=(7, 1, 40, 16)):
    for count in counts:
        assert_array_equal(one_by_one(index, Q, count), oracles.best(table, count))


@cache
def case(shape, d, dtype, metric, n=1100):
    rng = np.random.default_rng(d)
    X, like = np.split(points(shape, n + 5, d, rng).astype(dtype), [n])
    unlike = rng.standard_normal((4, d)) * [[0.01], [10], [1e4], [1e8]]
    Q = np.vstack([like, X[:2], like[:1] * 3, unlike, np.zeros((1, d))], dtype=dtype)
    return X, Q, oracles.Table(X, Q, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_every_kind_of_code_gives_the_oracles_answer(isa, number, metric, only_single, monkeypatch):
    X, Q, table = case(SHAPES[number], *[(5, "f8"), (41, "f4")][number % 2], metric)
    turned, in_bytes = two_kinds(number // 2)[(number + len(metric) + len(isa)) % 2]
    assert_exact(forced_index(monkeypatch, X, turned, in_bytes, metric), Q, table)


def test_long_rows_are_turned_in_pieces(only_single, monkeypatch):
    X, Q, table = case("decaying", 300, "f4", "euclidean")
    assert_exact(forced_index(monkeypatch, X, True, False), Q, table)


def test_gaps_are_closed(only_single, monkeypatch):
    X, Q, table = case("groups", 6, "f8", "euclidean", n=3000)
    index = forced_index(monkeypatch, X, False, False)
    assert encoding_of(index).gaps
    assert_exact(index, Q, table)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["ties", "duplicates", "far"])
def test_few_columns_few_rows_and_scans(isa, shape, metric, only_single, monkeypatch):
    monkeypatch.setattr(planning.Survey, "floats_resolve_more", lambda self: True)
    for d, n, counts in (3, 1100, (7, 40)), (20, 300, (3, 300)), (2, 6, (6, 1)):
        X, Q, table = case(shape, d, "f4", metric, n)
        assert_exact(NeighborIndex(X, metric=metric), Q, table, counts)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "power"), [("f4", -120), ("f4", 60), ("f8", -700), ("f8", 480)])
def test_tiny_and_huge_queries(metric, dtype, power, only_single):
    X, Q, _ = case("decaying", 24, dtype, metric)
    Q = np.ldexp(Q[:5], power)
    assert_exact(NeighborIndex(X, metric=metric), Q, oracles.Table(X, Q, metric), [3])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [3, 24])
def test_an_index_that_is_grown_shrunk_and_loaded(metric, d, only_single, tmp_path):
    rng = np.random.default_rng(0)
    X, Q = np.split(points("ties", 2006, d, rng), [2000])
    index, model = NeighborIndex(X[:1400].astype("i1"), metric=metric), Model(X[:1400], metric)
    for rows in X[1400:1800].astype("f4"), X[1800:1980] + 1e-9, X[1980:]:
        gone = rng.choice(model.ids, len(model.ids) // 8, replace=False)
        for each in index, model:
            each.remove(gone)
            each.add(rows)
        assert_exact(index, Q, model.table(Q))
    assert len(index._contents.segments) > 1
    index.save(tmp_path / "index.npz")
    assert_exact(NeighborIndex.load(tmp_path / "index.npz"), Q.astype("f4"), model.table(Q))


def test_a_query_may_come_in_any_form(only_single):
    X = np.random.default_rng(0).integers(0, 9, (300, 6))
    index, q, expected = NeighborIndex(X), X[7], oracles.nearest(X, X[7:8], 4)
    unaligned = np.frombuffer(b"\0" + q.astype("f8").tobytes(), offset=1)
    forms = [q.tolist(), q.astype("f4").repeat(2)[::2], unaligned]
    for form in [*forms, *map(q.astype, ["u1", "i8", "f2", ">f4", "g", object])]:
        found = index.query(form, np.int8(4))
        assert_array_equal(found, [part[0] for part in expected])
        assert (found.distances.dtype, found.indices.dtype) == (np.float64, np.int64)
    assert_array_equal(index.query(q[None], 4), expected, strict=True)


def test_what_the_path_declines_is_still_answered():
    X = np.random.default_rng(0).standard_normal((3000, 4))
    expected = oracles.nearest(X, X[:1], 2500)
    assert_array_equal(NeighborIndex(X).query(X[:1], 2500), expected)
    expected = [part[:, :5] for part in expected]
    assert_array_equal(NeighborIndex(X).query(sparse.csr_array(X[:1]), 5), expected)
    assert_array_equal(NeighborIndex(sparse.csr_array(X)).query(X[:1], 5), expected)


def test_a_query_too_far_for_float32_sums_is_left_to_the_scan():
    X = np.random.default_rng(0).standard_normal((8200, 32), np.float32)
    index, far = NeighborIndex(X), X[:1] * np.float32(1e6)
    search = index._single_query.nearest
    assert search(far, 3, recall=1) is None
    assert search(far / 1000, 3, recall=1) and search(far.astype("f8"), 3, recall=1)
    assert_array_equal(index.query(far, 3), oracles.nearest(X, far, 3))


def test_a_refused_query_gives_its_workspace_back(workspaces):
    index = NeighborIndex(np.eye(20))
    for value, message in (np.nan, "NaN"), (-np.inf, "infinity"), (2e150, "2e\\+150"):
        with pytest.raises(ValueError, match=f"Q holds {message} in row 0"):
            index.query(np.append(np.zeros(19), value))
    assert index.query(np.eye(20)[3], 2).indices.tolist() == [3, 0]
    assert workspaces == [1]


def test_a_long_query_can_be_stopped_and_the_next_one_works(workspaces, monkeypatch):
    def interrupt_once():
        if not stops:
            stops.append(True)
            raise KeyboardInterrupt

    stops, X = [], np.random.default_rng(0).integers(0, 256, (600_000, 16), np.uint8)
    for module in base, brute_force:
        monkeypatch.setattr(module, "checkpoint", interrupt_once)
    index = NeighborIndex(X, metric="manhattan")
    with pytest.raises(KeyboardInterrupt):
        index.query(X[5])
    assert_array_equal(index.query(X[77]), [[0], [77]])
    assert workspaces == [1]


@pytest.mark.parametrize("n", [70, 2100, 5000])
def test_rows_are_not_lost_among_the_leaves_that_are_held_back(isa, n, only_single, monkeypatch):
    """There are fewer such leaves than can be held, and more; and many rows tie."""
    monkeypatch.setattr(planning, "_forecast_pays", lambda *_: False)
    X, Q, table = case("binary", 26, "f4", "euclidean", n)
    index = NeighborIndex(X)
    assert not encoding_of(index).ordered and encoding_of(index).steps is None
    assert_exact(index, Q, table, [1, 2, 15, 64, 65])


def test_threads_share_an_index_with_at_most_a_workspace_each(workspaces):
    X, Q, table = case("isotropic", 41, "f4", "euclidean")
    index = NeighborIndex(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: one_by_one(index, Q, 7), range(100)):
            assert_array_equal(found, oracles.best(table, 7))
    assert 1 <= len(workspaces) <= 4


def test_a_workspace_does_not_keep_removed_rows_alive():
    index = NeighborIndex(np.eye(20))
    index.query(np.ones(20))
    rows = weakref.ref(index._searcher.points.matrix)
    index.remove(range(10))
    assert rows() is None
