import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances
from support import oracles
from support.oracles import METRICS, assert_radius, peak_bytes, points

import fastrp
from examples._data import DEBIAN_FOLDER, fashion_mnist
from fastrp import NeighborIndex, Projection, nearest, rerank
from fastrp.neighbors._index import radius as radius_module
from fastrp.neighbors._search import chunked, searcher

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


def test_far_from_the_origin(isa):
    q = np.full(2, 1e4, np.float32)
    X = q + np.float32([(100, 100), (4, 6), (1, 2), (0, 0)])
    distances, indices = nearest(X, np.tile(q, (64_000, 1)), 4)
    assert (indices == [3, 2, 1, 0]).all() and (distances == np.sqrt([0, 5, 52, 20000])).all()


def test_close_points(isa):
    X = np.float32([[1.0] * 1000, [1.001] * 1000])
    assert_allclose(nearest(X).distances, 0.0316242, rtol=3e-6)


@both_forms
@pytest.mark.parametrize(
    ("dtype", "power"), [("f4", 83), ("f4", -83), ("f4", 125), ("f8", 490), ("f8", -530)]
)
@pytest.mark.usefixtures("tiny_rows_allowed")
def test_extreme_scale(isa, form, dtype, power):
    X = np.random.default_rng(0).standard_normal((300, 9)).astype(dtype)
    found = nearest(form(np.ldexp(X, power)), None, 3)
    assert_array_equal(found, oracles.nearest(np.ldexp(X, power), None, 3))
    assert power == -530 or np.array_equal(found.indices, nearest(X, None, 3).indices)


@both_forms
def test_ties_and_duplicates(form):
    axes = form([[1, 0], [0, 1], [-1, 0], [0, -1]])
    assert nearest(axes, [[0, 0]], 2).indices.tolist() == [[0, 1]]
    assert nearest(form([[0], [0], [5]])).indices.ravel().tolist() == [1, 0, 0]
    graph = NeighborIndex(form([[0], [0], [5]])).query_radius(None, 5)
    assert graph.indices.tolist() == [1, 0] and graph.data.tolist() == [0, 0]


@both_forms
def test_many_copies_of_one_point(form):
    X = form(np.ones((100_000, 8), np.float32))
    assert (nearest(X, None, 2).indices[2:] == [0, 1]).all()
    assert (nearest(X, X * 2).indices == 0).all()


def test_batch_size_and_threads_change_nothing():
    X, Q = np.split(points("decaying", 13_000, 30, np.random.default_rng(0)), [3000])
    index, R = NeighborIndex(X), Projection(30, 8, rng=0)
    whole = index.query(Q, 3, workers=1)
    assert_array_equal(index.query(Q[:5], 3), [part[:5] for part in whole])
    with ThreadPoolExecutor(4) as pool:
        for found, Y in pool.map(lambda _: (index.query(Q, 3), R(Q)), range(8)):
            assert_array_equal(found, whole)
            assert_array_equal(Y, R(Q, workers=1))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", ["memmap", "csc", "coo"])
def test_pieces_change_nothing(metric, form, tmp_path, monkeypatch):
    X = np.random.default_rng(0).integers(0, 3, (500, 6), np.uint8)
    expected = NeighborIndex(X, metric=metric).query(None, 70)
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", "r") if form == "memmap" else sparse.csr_array(X).asformat(form)
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 4000)
    monkeypatch.setattr(searcher, "_QUERY_BYTES", 30_000)
    assert_array_equal(nearest(X, None, 70, metric=metric), expected)


def test_radius_with_long_rows_in_several_batches(monkeypatch):
    X = points("duplicates", 700, 3, np.random.default_rng(0))
    monkeypatch.setattr(searcher, "_QUERY_BYTES", 20_000)
    table = oracles.Table(X, X)
    np.fill_diagonal(table.distances, np.inf)
    for radius in 0, 0.5, np.inf:
        assert_radius(NeighborIndex(X).query_radius(None, radius), table, radius)


def test_radius_is_refused_once_the_count_is_too_large(monkeypatch):
    monkeypatch.setattr(radius_module, "memory_limit", lambda: 10**6)
    with pytest.raises(ValueError, match="matches, more than memory"):
        NeighborIndex(np.zeros((1000, 2))).query_radius(None, 1)


@both_forms
def test_cosine_is_scikit_learns(isa, form):
    rng = np.random.default_rng(0)
    X, Q = rng.standard_normal((300, 20)), rng.standard_normal((40, 20))
    X[5] = Q[7] = 0
    table = cosine_distances(Q, X)
    X[9] *= 1e-200
    index = NeighborIndex(form(X), metric="cosine")
    distances, indices = index.query(form(Q), 300)
    assert_array_equal(indices, table.argsort(axis=1, kind="stable"))
    assert_allclose(distances, np.sort(table, axis=1), atol=1e-14)
    assert_allclose(index.query_radius(Q, 0.7).toarray(), table * (table < 0.7), atol=1e-14)
    assert_array_equal(index.query(Q, 2).indices, indices[:, :2])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.float32, np.int16, np.asfortranarray, sparse.coo_array])
@pytest.mark.parametrize("m", [2, 60])
def test_rerank(metric, form, m):
    rng = np.random.default_rng(0)
    X, Q = rng.integers(-2, 3, (200, 5)), rng.integers(-2, 3, (m, 5))
    candidates = rng.integers(-1, 200, (m, 30))
    found = rerank(form(X), Q, candidates, 4, metric=metric)
    for q, offered, distances, indices in zip(Q, candidates, *found, strict=True):
        rows = np.unique(offered[offered >= 0])
        expected = nearest(X[rows], [q], 4, metric=metric)
        assert_array_equal(indices, rows[expected.indices[0]])
        assert_array_equal(distances, expected.distances[0])


@both_forms
def test_projection_and_candidates(form):
    X, Q = np.split(points("decaying", 550, 60, np.random.default_rng(0)), [500])
    X, Q, R = form(X), form(Q), Projection(60, 8, rng=0)
    assert_array_equal(nearest(X, Q, 3, projection=R), oracles.nearest(R(X), R(Q), 3))
    lists = oracles.nearest(R(X), R(Q), 20)[1]
    assert_array_equal(nearest(X, Q, 3, projection=R, n_candidates=20), rerank(X, Q, lists, 3))
    everything = nearest(X, None, 3, projection=R, n_candidates=10**6)
    assert_array_equal(everything, oracles.nearest(X, None, 3))


@both_forms
@pytest.mark.parametrize("projection", [None, Projection(12, 4, rng=0)])
def test_class_distances(isa, form, projection):
    rng = np.random.default_rng(0)
    X, Q = map(form, np.split(points("duplicates", 450, 12, rng), [400]))
    y = np.append(rng.integers(0, 3, 399), 7)
    space = projection or (lambda points: points)
    for queries in Q, None:
        table = np.sqrt(oracles.squared_distances(space(X), space(X if queries is None else Q)))
        if queries is None:
            np.fill_diagonal(table, np.inf)
        expected = np.transpose([table[:, y == c].min(axis=1) for c in (0, 1, 2, 7)])
        assert_array_equal(fastrp.class_distances(X, y, queries, projection=projection), expected)
        margin = (table[:, y == 0].min(axis=1) - table[:, y > 0].min(axis=1)) / 2
        assert_array_equal(fastrp.nn_margin(X, y > 0, queries, projection=projection), margin)


def test_labels_as_users_hold_them():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((50, 3)), rng.integers(0, 2, 50)
    words = np.array(["no", "yes"])[y]
    for labels in (
        y + 1,
        y > 0,
        y[:, None],
        words,
        list(words),
        pd.Categorical(words, ["yes", "no"]),
    ):
        assert_array_equal(fastrp.nn_margin(X, labels), fastrp.nn_margin(X, 2 * y - 1))
        assert_array_equal(fastrp.separated_subset(X, labels, 1), fastrp.separated_subset(X, y, 1))


@both_forms
@pytest.mark.parametrize("metric", METRICS)
def test_an_index_owns_its_points_and_pickles(form, metric):
    X = form(np.random.default_rng(0).standard_normal((200, 5)))
    index = NeighborIndex(X, metric=metric)
    expected = nearest(X, None, 2, metric=metric)
    X *= 0
    with pytest.raises(ValueError, match="Q holds NaN in row 0"):
        index.query(np.full((1, 5), np.nan))
    for copy in index, pickle.loads(pickle.dumps(index)):
        assert_array_equal(copy.query(None, 2), expected)
        assert (copy.shape, copy.metric) == ((200, 5), metric)


def test_a_radius_graph_has_the_indices_that_scipy_needs():
    graph = NeighborIndex([[0], [1], [5]]).query_radius(None, 2)
    assert graph.indices.dtype == graph.indptr.dtype == np.int32
    assert sparse.csgraph.shortest_path(graph)[0].tolist() == [0, 1, np.inf]


def test_hashed_text_is_never_densified():
    rng = np.random.default_rng(0)
    parts = rng.random(300_000, np.float32), rng.integers(0, 2**20, 300_000), 60 * np.arange(5001)
    X = sparse.csr_array(parts, (5000, 2**20))
    Y = fastrp.project(X, 512, "sjlt", rng=0)
    (found, width, ratios), peak = peak_bytes(
        lambda: (nearest(X), fastrp.secant_width(X, rng=0), fastrp.distance_ratios(X, Y))
    )
    assert peak < 400e6
    norms = X.astype(float).multiply(X).sum(axis=1)
    table = norms - 2 * (X[:50].astype(float) @ X.T).toarray() + 99 * np.eye(50, 5000)
    assert_array_equal(found.indices[:50, 0], table.argmin(axis=1))
    assert 4.8 < width.value < np.sqrt(2 * np.log(5000 * 4999))
    assert 0.7 < ratios[0] < 1 < ratios[1] < 1.3


def test_empty_queries():
    index, none = NeighborIndex(np.eye(3)), np.empty((0, 3))
    for found in index.query(none, 2), nearest(np.eye(3), none, 2):
        assert found.distances.shape == found.indices.shape == (0, 2)
    assert index.query_radius(none, 1).shape == (0, 3)
    assert fastrp.class_distances(np.eye(3), [0, 1, 1], none).shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: nearest(X, X, 3), "only 2 rows"),
        (lambda X: nearest(X, None, 2), "1 other rows"),
        (lambda X: nearest(X[:0], X), "X has 0 rows"),
        (lambda X: nearest(X, X[:, :1]), "apply the same projection"),
        (lambda X: nearest(X, X.ravel()), "reshape"),
        (lambda X: nearest(X, metric="l1"), "'euclidean', 'cosine'"),
        (lambda X: nearest(X, n_candidates=1), "needs projection="),
        (lambda X: nearest(X, projection=X), "must be a Projection"),
        (lambda X: nearest(X, projection=Projection(3, 2)), "projection takes 3"),
        (lambda X: NeighborIndex(X).query_radius(X, -1), "radius must lie in"),
        (lambda X: rerank(X, X, [[0], [2]]), "candidates holds 2"),
        (lambda X: rerank(X, X, [[0.0], [1.0]]), "integer"),
        (lambda X: rerank(X, X, [[0, 1], [1, 1]], 2), "row 1 of candidates has only 1"),
        (lambda X: rerank(X, None, [[0], [1]]), "Q must be an array"),
        (lambda X: fastrp.nn_margin(X, [1, "1"]), "y mixes labels"),
        (lambda X: fastrp.nn_margin(X, [1, [2]]), "y is not rectangular"),
        (lambda X: fastrp.nn_margin(X, [1, 1]), "two classes, not 1"),
        (lambda X: fastrp.class_distances(X, [1]), "each of 2 rows"),
        (lambda X: fastrp.class_distances(X, ["a", np.nan]), "lacks a label in row 1"),
        (lambda X: fastrp.class_distances(X, pd.array([pd.NA, "a"])), "lacks a label in row 0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.eye(2))


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist():
    X, y, Q, answers = fashion_mnist()
    distances, indices = nearest(X, Q)
    assert (y[indices[:, 0]] == answers).sum() == 8497
    exact, some = X.astype(np.float64), Q[::50].astype(np.float64)  # whole numbers: no rounding
    squared = (
        (some**2).sum(axis=1)[:, None] - 2 * some @ exact.T + np.einsum("ij,ij->i", exact, exact)
    )
    assert_array_equal(indices[::50, 0], squared.argmin(axis=1))
    assert_array_equal(distances[::50, 0], np.sqrt(squared.min(axis=1)))
    projected = nearest(X, Q, projection=Projection(784, 64, rng=0)).indices[:, 0]
    assert 0.815 < (y[projected] == answers).mean() < 0.835


@both_forms
def test_orthogonal_rows_tie_under_the_cosine(form):
    X = (np.random.default_rng(0).random((200, 30)) < 0.1) * 1.0
    index, shared = NeighborIndex(form(X), metric="cosine"), X @ X.T > 0
    distances, indices = index.query(form(X), 200)
    assert_array_equal(indices[distances == 1], np.nonzero(~shared)[1])
    assert index.query_radius(form(X), 1).nnz == shared.sum()
