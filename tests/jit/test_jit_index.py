"""`index.query` in compiled code, against the oracle."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.force_links import force_links
from support.user_metrics import faulty

import fastrp.jit
from fastrp import NeighborIndex, Neighbors

fastrp.jit.register()


@numba.njit(nogil=True)
def query(index, x, n_neighbors):
    return index.query(x, n_neighbors)


@numba.njit(parallel=True)
def query_on_threads(index, Q, ids):
    for i in numba.prange(len(Q)):
        found = index.query(Q[i], n_neighbors=ids.shape[1])
        for place in range(ids.shape[1]):
            ids[i, place] = found.indices[place]


def rows_and_queries(d, n=700, m=6):
    return np.split(oracles.points("ties", n + m, d, np.random.default_rng(0)), [n])


def one_by_one(index, Q, count):
    return [np.array(part) for part in zip(*(query(index, q, count) for q in Q), strict=True)]


@pytest.mark.parametrize("metric", [*oracles.METRICS, "manhattan"])
@pytest.mark.parametrize("d", [3, 30])
def test_after_the_first_query_no_python_runs(isa, metric, d, monkeypatch):
    X, Q = rows_and_queries(d)
    index = NeighborIndex(X[:600].astype("f4"), metric=metric)
    index.add(X[600:])
    for count in 5, 40:
        assert type(query(index, Q[0], count)) is Neighbors
    monkeypatch.setattr(NeighborIndex, "query", None)
    for count in 1, 15, 16, 700:
        assert_array_equal(one_by_one(index, Q, count), oracles.nearest(X, Q, count, metric))


@numba.njit(parallel=True)
def query_at_a_recall(index, Q, count, recall):
    ids = np.empty((len(Q), count), np.int64)
    for i in numba.prange(len(Q)):
        ids[i] = index.query(Q[i], count, recall=recall).indices
    return ids


def test_a_tuned_index_answers_at_its_recall_and_refuses_any_other(monkeypatch):
    force_links(monkeypatch)
    X, Q = np.split(np.random.default_rng(0).integers(-99, 99, (1100, 20)), [1000])
    index = NeighborIndex(X)
    index.tune(0.8, 5, rng=0)
    index.remove([7])
    for count, recall in (5, 0.8), (2, 0.7), (5, None):
        found = query_at_a_recall(index, Q, count, recall)
        assert_array_equal(found, index.query(Q, count, recall=recall).indices)
        assert np.array_equal(found, index.query(Q, count).indices) == (recall is None)
    for count, recall, message in (
        (6, 0.8, "index.tune"),
        (5, 0.9, "index.tune"),
        (5, 0.0, "lie in"),
    ):
        with pytest.raises(ValueError, match=message):
            query_at_a_recall(index, Q, count, recall)


def test_an_index_with_a_function_answers_and_fails_as_from_python():
    index = NeighborIndex([[0, 0], [5, 0], [2, 0]], metric=faulty)
    for _ in range(2):  # the second time by the workspace that failed
        assert_array_equal(query(index, np.array([4.0, 0]), 2), [[1, 2], [1, 2]])
        with pytest.raises(ValueError, match="metric=faulty raised KeyError"):
            query(index, np.array([4.0, 1]), 2)


def test_what_the_kernel_declines_is_answered_by_python():
    X, Q = rows_and_queries(5, n=2500, m=2)
    assert_array_equal(one_by_one(NeighborIndex(X), Q, 2500), oracles.nearest(X, Q, 2500))
    index = NeighborIndex(sparse.csr_array(X))
    assert_array_equal(one_by_one(index, Q, 4), oracles.nearest(X, Q, 4))


def test_a_strided_row_of_integers_the_default_count_and_the_size():
    @numba.njit
    def describe(index, x):
        return index.query(x), len(index), index.shape

    X, Q = rows_and_queries(30)
    found, size, shape = describe(NeighborIndex(X), Q[0].astype(np.int16).repeat(2)[::2])
    assert_array_equal(found, [part[0] for part in oracles.nearest(X, Q[:1], 1)])
    assert (size, shape) == (700, (700, 30))


def test_threads_of_numba_and_of_python_share_an_index():
    X, Q = rows_and_queries(30, m=400)
    index, ids, expected = NeighborIndex(X), np.empty((400, 7), np.int64), oracles.nearest(X, Q, 7)
    query_on_threads(index, Q, ids)
    assert_array_equal(ids, expected[1])
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: one_by_one(index, Q, 7), range(3)):
            assert_array_equal(found, expected)
    Q[-1, 2] = np.nan
    with pytest.raises(ValueError, match="Q holds NaN"):
        query_on_threads(index, Q, ids)


@pytest.mark.parametrize(
    ("x", "count", "message"),
    [
        ([0, np.nan, 0], 1, "Q holds NaN"),
        ([0, 0, 2e150], 1, "magnitudes above 1e150"),
        ([0, 0], 1, "Q has 2 columns but X has 3"),
        ([], 1, "needs at least one column"),
        ([0, 0, 0], 0, "n_neighbors must be"),
        ([0, 0, 0], -5, "n_neighbors must be"),
        ([0, 0, 0], 4, "n_neighbors is 4 but X has only 3 rows"),
        ([0, 0, 0], 2**50, "but X has only 3 rows"),
    ],
)
def test_bad_input_raises(x, count, message):
    index = NeighborIndex(np.eye(3))
    assert query(index, np.eye(3)[1], 1).indices == [1]
    with pytest.raises(ValueError, match=message):
        query(index, np.array(x, float), count)


@pytest.mark.parametrize(("x", "count"), [(np.eye(3), 1), (np.ones(3), 1.0)])
def test_other_types_do_not_compile(x, count):
    with pytest.raises(TypingError, match="only a 1-D array of real numbers, or one point of"):
        query(NeighborIndex(np.eye(3)), x, count)


def test_compiled_code_keeps_the_index_as_it_was_passed():
    @numba.njit
    def again_and_again(index, x):
        for _ in range(2):
            yield index.query(x, 1).indices[0]

    index, x = NeighborIndex(np.eye(3)), np.array([0.0, 1, 0.5])
    answers, rows = again_and_again(index, x), weakref.ref(index._searcher.points.matrix)
    index.remove([1])
    assert query(index, x, 1).indices == [2]
    del index
    gc.collect()
    assert list(answers) == [1, 1]
    del answers
    assert rows() is None


def test_an_integer_that_float64_would_round_is_refused():
    index, search = (
        NeighborIndex([[0], [2**60]]),
        numba.njit(lambda index, x: index.query(x).indices[0]),
    )
    assert search(index, np.array([2**60])) == 1
    with pytest.raises(ValueError, match="float64 cannot hold exactly"):
        search(index, np.array([2**60 + 1]))
