"""The searches' lines of the memory table in docs/promises.md, and their work under a limit.

The table's 64 MiB would hide a breach at these sizes. So the tests allow only what is needed here
whatever the number of rows, or they measure how the peak grows.
"""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.oracles import METRICS, peak_bytes, run_python

import fastrp
from fastrp import NeighborIndex, nearest
from fastrp.neighbors._search import chunked, searcher

FIXED = 6 << 20  # two threads' blocks, and the planner's sample


def build_limit(values_bytes, n):
    return 3 * values_bytes + 32 * n + FIXED


def held_and_peak(function):
    tracemalloc.start()
    try:
        kept = function()
        gc.collect()
        return kept, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("n", "d", "dtype"), [(700_000, 2, "f4"), (300_000, 9, "f8"), (100_000, 64, "u1")]
)
def test_a_dense_index(n, d, dtype, metric):
    X = (255 * np.random.default_rng(0).random((n, d), np.float32)).astype(dtype)
    X[1] = X[0]  # one copy costs a link for every row
    _, held, peak = held_and_peak(lambda: NeighborIndex(X, metric=metric, workers=2))
    assert peak <= build_limit(X.size * max(X.itemsize, 4), n)
    assert held <= X.nbytes + 0.6 * 4 * X.size + 32 * n


@pytest.mark.parametrize(
    ("call", "share"),
    [
        (lambda index, X: index.add(X[30_000:], workers=2), 1),
        (lambda index, X: index.remove(range(15_000), workers=2), 0.1),
        (lambda index, X: index.query(X[:3000], where=range(3000), workers=2), 0.02),
    ],
    ids=["add", "remove", "where"],
)
def test_changes_and_filters_cost_a_build_of_their_own_rows(call, share):
    X = np.random.default_rng(0).standard_normal((150_000, 32))
    index = NeighborIndex(X[:30_000])
    _, peak = peak_bytes(lambda: call(index, X))
    assert peak <= build_limit(share * X.nbytes, share * len(X)) + 16 * 30_000


@pytest.mark.parametrize(("d", "count"), [(3, 1), (64, 100), (20_000, 1)])
def test_single_queries_share_one_workspace(d, count):
    X = np.random.default_rng(0).standard_normal((200, d))
    index = NeighborIndex(X)
    _, held, _ = held_and_peak(lambda: [index.query(x, count) for x in X].clear())
    assert held <= 300_000 + 32 * d


def text(n, d, a_row=50):
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(0, 20_000 // a_row, (n, a_row)) * a_row + np.arange(a_row))
    indices, indptr = (columns * (d // 20_000)).ravel(), a_row * np.arange(n + 1)
    parts = rng.random(n * a_row, np.float32), indices.astype("i4"), indptr.astype("i4")
    return sparse.csr_array(parts, (n, d))


@pytest.mark.parametrize(
    ("d", "metric"),
    [*((20_000, each) for each in METRICS), (2**24, "euclidean"), (2**30, "cosine")],
)
def test_a_sparse_index(d, metric):
    X = text(50_000, d)
    _, peak = peak_bytes(lambda: NeighborIndex(X, metric=metric, workers=2))
    value_bytes = 8 if metric == "cosine" else 4
    assert peak <= build_limit(X.nnz * (value_bytes + 4), X.shape[0])


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_nearest_holds_one_piece_at_a_time(form, monkeypatch):
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 1 << 20)
    dense = np.random.default_rng(0).integers(0, 99, (200_000, 16))  # which must be converted
    X = dense if form == "dense" else text(60_000, 20_000)
    Q = X[:200]
    _, peak = peak_bytes(lambda: nearest(X, Q, workers=2))
    assert peak <= 3 * 2**20 + FIXED


def test_class_distances_hold_one_piece_at_a_time(monkeypatch):
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 1 << 20)
    X = np.random.default_rng(0).standard_normal((100_000, 32))
    y = np.arange(len(X)) % 2
    _, peak = peak_bytes(lambda: fastrp.class_distances(X, y, X[:200], workers=2))
    assert peak <= 3 * 2**20 + 32 * len(X) + FIXED


def test_queries_are_encoded_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(searcher, "_QUERY_BYTES", 1 << 20)
    Q = np.random.default_rng(0).integers(0, 99, (100_000, 32))
    index = NeighborIndex(Q[:100])
    (distances, indices), peak = peak_bytes(lambda: index.query(Q, workers=2))
    assert peak - distances.nbytes - indices.nbytes <= FIXED


def test_a_search_of_the_rows_themselves():
    X = np.random.default_rng(0).standard_normal((10_000, 64), np.float32)
    index = NeighborIndex(X)
    (distances, indices), peak = peak_bytes(lambda: index.query(None, 40, workers=2))
    codes, candidates = 0.6 * X.nbytes + 32 * len(X), 24 * indices.size
    assert peak - distances.nbytes - indices.nbytes <= codes + candidates + 2**22


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastrp.gamma_net(X, 0.01, workers=2),
        lambda X, y: fastrp.farthest_first(X, 300, workers=2),
        lambda X, y: fastrp.separated_subset(X, y % 2, 0.001, workers=2),
        lambda X, y: fastrp.separated_subset(X, y, 0.001, workers=2),
    ],
)
def test_nets_and_condensing(call):
    X = np.random.default_rng(0).random((40_000, 2), np.float32)
    y = np.arange(len(X)) % 3
    _, peak = peak_bytes(lambda: call(X, y))
    assert peak <= 3 * X.nbytes + 200 * len(X)


def test_a_sequence_of_nets():
    X, gammas = np.random.default_rng(0).random((40_000, 2), np.float32), np.linspace(0.1, 0.01, 12)
    _, peak = peak_bytes(lambda: fastrp.gamma_net(X, gammas, workers=2))
    assert peak <= 3 * X.nbytes + (200 + 24 * len(gammas)) * len(X)


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_pieces_shrink_to_the_memory_that_is_spare(leave_one_out, monkeypatch):
    X = np.random.default_rng(0).standard_normal((60_000, 3))
    Q = None if leave_one_out else X[:500] + 0.1
    expected, result_bytes = nearest(X, Q), 16 * len(X)
    monkeypatch.setattr(chunked, "_SMALL_BYTES", 0)
    monkeypatch.setattr(chunked, "_LEAST_PIECE_BYTES", 1 << 20)
    monkeypatch.setattr(searcher, "_QUERY_BYTES", 1 << 20)
    monkeypatch.setattr(chunked, "spare_memory", lambda: chunked._WORKSPACE_BYTES + (3 << 20))
    found, peak = peak_bytes(lambda: nearest(X, Q, workers=1))
    assert_array_equal(found, expected)
    assert peak <= (3 << 20) + 2 * result_bytes
    monkeypatch.setattr(chunked, "spare_memory", lambda: 0)
    assert_array_equal(nearest(X, Q), expected)  # the system may swap
    monkeypatch.setattr(chunked, "room_under_limits", lambda: 10**7)
    with pytest.raises(ValueError, match="more than memory holds, with 10 MB to spare"):
        nearest(X, Q)


def test_nearest_under_a_limit_on_address_space():
    printed = run_python("""
        import resource, numpy as np, psutil, fastrp
        X = np.random.default_rng(0).random((1_000_000, 64), np.float32)
        for spare in 250, 60, 20:
            limit = psutil.Process().memory_info().vms + (spare << 20)
            resource.setrlimit(resource.RLIMIT_AS, (limit, -1))
            try:
                found = fastrp.nearest(X, X[::4000]).indices[:, 0]
                print((found == np.arange(0, 10**6, 4000)).all())
            except ValueError as error:
                print(error)
    """)
    assert printed.startswith("True\nTrue\nSearching X needs")
