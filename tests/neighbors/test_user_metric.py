"""Searches by a user's function, and by the Manhattan distance, against SciPy's `cdist`."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from support import oracles, user_metrics
from support.user_metrics import BY_SCIPY_NAME, faulty, greatest_gap, hamming, rows

from fastrp import NeighborIndex, class_distances, nearest, nn_margin, rerank
from fastrp_ext.search.metrics import user_function_loop

NAMES = pytest.mark.parametrize("name", BY_SCIPY_NAME)
WEIGHT = 1.0


@NAMES
@pytest.mark.parametrize("count", [3, 20])
def test_searches_equal_cdist(name, count):
    X, Q = np.split(rows(name, 340, 19, np.random.default_rng(0)), [300])
    metric, table = BY_SCIPY_NAME[name], oracles.Table(X, Q, name)
    index, expected = NeighborIndex(X, metric=metric), oracles.best(table, count)
    assert index.metric == metric
    for m in 1, 3, 40:
        assert_array_equal(index.query(Q[:m], count), [part[:m] for part in expected])
    assert_array_equal(nearest(X, sparse.csr_array(Q), count, metric=metric, workers=1), expected)
    assert_array_equal(index.query(None, count), oracles.nearest(X, None, count, name))
    assert_array_equal(rerank(X, Q, np.tile(range(300), (40, 1)), count, metric=metric), expected)
    radius = expected[0][0, -1]
    oracles.assert_radius(index.query_radius(Q, radius), table, radius)
    table.keys[:, 1::2] = np.inf
    even = index.query(Q, count, where=np.arange(0, 300, 2))
    assert_array_equal(even, oracles.best(table, count))


@NAMES
def test_class_distances_equal_cdist(name):
    X, y = rows(name, 90, 19, np.random.default_rng(0)), np.arange(90) % 2
    metric, table = BY_SCIPY_NAME[name], cdist(X, X, name) + np.diag(np.full(90, np.inf))
    expected = np.transpose([table[:, y == label].min(axis=1) for label in (0, 1)])
    assert_array_equal(class_distances(X, y, metric=metric), expected)
    assert_array_equal(nn_margin(X, y, metric=metric), (expected[:, 0] - expected[:, 1]) / 2)


def test_a_plain_function_gets_the_row_first_and_the_globals_of_the_call(monkeypatch):
    def ahead(x, q):
        return WEIGHT * (x[0] - q[0])

    index = NeighborIndex([[1], [5], [2]], metric=ahead)
    monkeypatch.setitem(globals(), "WEIGHT", -2.0)
    assert_array_equal(nearest([[1], [5], [2]], [3], 2, metric=ahead), [[-4, 2], [1, 2]])
    assert_array_equal(index.query([3], 2), [[-2, -1], [0, 2]])
    assert index.query_radius([3], -1.5).indices.tolist() == [0]
    assert repr(index) == "<NeighborIndex of 3 points in 1 dimensions, ahead>"


def test_a_function_that_was_compiled_for_other_types():
    first = njit("f4(f4[::1], f4[::1])")(lambda x, q: abs(x[0] - q[0]))
    assert nearest([[1 + 2**-40]], [1], metric=first).distances == 2**-40


def test_further_parameters_keep_their_defaults():
    def weighted(x, q, weights=np.array([1.0, 10.0]), power=2):  # noqa: B008
        return weights[0] * abs(x[0] - q[0]) ** power + weights[1] * abs(x[1] - q[1]) ** power

    index = NeighborIndex([[0, 1], [3, 0]], metric=weighted)
    assert_array_equal(index.query([0, 0], 2), [[9, 10], [1, 0]])
    with pytest.raises(ValueError, match="returned inf"):  # found by calling it from Python
        NeighborIndex([[1e150, 0]], metric=lambda x, q, power=3: x[0] ** power).query([0, 0])


def test_an_index_changes_and_pickles_but_is_not_saved(tmp_path):
    X, Q = np.split(rows("hamming", 220, 9, np.random.default_rng(0)), [200])
    index = NeighborIndex(X[:150], metric=hamming)
    index.add(X[150:190]), index.add(sparse.csr_array(X[190:])), index.remove([3, 195])
    distances, places = oracles.nearest(X[index.ids], Q, 4, "hamming")
    for each in index, pickle.loads(pickle.dumps(index)):
        assert_array_equal(each.query(Q, 4), (distances, index.ids[places]))
    with pytest.raises(TypeError, match=r"metric=hamming is a function.*pickle the index"):
        index.save(tmp_path / "index.npz")
    assert not list(tmp_path.iterdir())


def test_stored_indexes_keep_their_metrics(monkeypatch):
    monkeypatch.setitem(sys.modules, "distances", user_metrics)  # as the pickle names it
    stored = Path(__file__).parent.parent / "stored" / "metrics1.pickle"
    by_name, by_function = pickle.loads(stored.read_bytes())  # each of [[0, 3], [2, 2], [9, 9]]
    assert_array_equal(by_name.query([0, 0], 2), [[3, 4], [0, 1]])
    assert_array_equal(by_function.query([0, 0], 2), [[2, 3], [1, 0]])
    assert by_function.metric is greatest_gap


def with_fault(fault, n=200):
    X = np.column_stack([np.arange(n), np.zeros(n)])
    X[n // 2 + 1, 1] = fault
    return X


@pytest.mark.parametrize(
    ("fault", "message", "cause"),
    [
        (1, r"raised KeyError\('no such row'\)", KeyError),
        (2, "raised IndexError.*", IndexError),
        (3, "returned NaN", type(None)),
        (4, "returned inf", type(None)),
    ],
)
def test_a_failure_names_the_rows(fault, message, cause):
    X, Q = with_fault(fault), with_fault(0)
    index = NeighborIndex(X, metric=faulty)
    for search in (
        lambda: index.query(Q),
        lambda: index.query(Q[0]),
        lambda: index.query_radius(Q, 1),
        lambda: nearest(X, Q, 20, metric=faulty),
        lambda: rerank(X, Q[:1], [[0, 101]], metric=faulty),
        lambda: class_distances(X, X[:, 0] % 2, Q, metric=faulty),
    ):
        with pytest.raises(
            ValueError, match=rf"faulty {message} for x=\[101.0, {fault}.0\]"
        ) as got:
            search()
        assert isinstance(got.value.__cause__, cause)


def test_fastmath_hides_no_failure():
    ratio = njit(lambda x, q: x[0] / q[0], fastmath=True)
    for value, message in (0, "NaN"), (1, "inf"):
        with pytest.raises(ValueError, match=f"returned {message}"):
            nearest(np.full((70, 1), value), np.zeros((20, 1)), metric=ratio)


def test_one_query_works_after_another_has_failed():
    index = NeighborIndex(with_fault(0), metric=faulty)
    with pytest.raises(ValueError, match=r"returned NaN for x=.* and q=\[7.0, 3.0\]"):
        index.query([7, 3])
    assert_array_equal(
        index._single_query.nearest(np.array([7.25, 0], "f4"), 2, recall=1), [[0.25, 0.75], [7, 8]]
    )


@pytest.mark.parametrize("count", [2, 20])
def test_a_row_that_is_filtered_out_or_removed_cannot_fail(count):
    X, Q = with_fault(1), with_fault(0)
    index, sound = NeighborIndex(X, metric=faulty), np.flatnonzero(X[:, 1] == 0)
    distances, places = oracles.nearest(X[sound], Q, count, "cityblock")
    assert_array_equal(index.query(Q, count, where=sound), (distances, sound[places]))
    index.remove([101])
    assert_array_equal(index.query(Q, count), (distances, sound[places]))
    distances, places = oracles.nearest(X[sound], None, count, "cityblock")
    assert_array_equal(index.query(None, count), (distances, sound[places]))
    assert index.query_radius(None, 1.5).nnz == 2 * (200 - 1 - 2)


def overwriting(x, q):
    x[0] = 0
    return 0.0


@pytest.mark.parametrize("function", [lambda x: 0.0, lambda x, q: x, overwriting, cdist, np.add])
def test_a_function_that_does_not_compile_is_refused(function):
    with pytest.raises(TypeError, match=f"Numba cannot compile metric={function.__name__}"):
        NeighborIndex(np.eye(3), metric=function)


def test_a_function_refuses_sparse_rows():
    with pytest.raises(TypeError, match="needs dense rows, but X is sparse"):
        nearest(sparse.eye_array(3), metric=hamming)


WEIGHTS = np.ones(3)


def weighted(x, q):
    return (WEIGHTS * np.abs(x - q)).sum()


def test_a_plain_function_is_compiled_again_only_when_what_it_reads_changes(monkeypatch):
    def distance(scale):
        return nearest([[1.0, 2, 0]], [0, 0, 0], metric=lambda x, q: scale * (x - q).sum())[0]

    def compilations():
        return user_function_loop._compile.cache_info().misses

    assert distance(1) == 3
    before = compilations()
    assert distance(1) == 3 and compilations() == before
    assert distance(2) == 6 and compilations() == before + 1
    assert nearest([[1, 2, 0]], [0, 0, 0], metric=weighted).distances == 3
    monkeypatch.setitem(globals(), "WEIGHTS", np.array([5.0, 1, 1]))
    assert nearest([[1, 2, 0]], [0, 0, 0], metric=weighted).distances == 7


def test_a_pickle_is_refused_if_its_function_has_changed(monkeypatch):
    X = [[1, 2, 0], [4, 4, 0]]
    stored = pickle.dumps(NeighborIndex(X, metric=weighted))
    assert pickle.loads(stored).query([0, 0, 1]).distances == 4
    with monkeypatch.context() as patch:  # no distance between the rows shows this change
        patch.setitem(globals(), "WEIGHTS", np.array([1.0, 1, 5]))
        with pytest.raises(ValueError, match="metric=weighted, or a variable that it reads, has"):
            pickle.loads(stored)
    monkeypatch.setattr(weighted, "__code__", (lambda x, q: (WEIGHTS * (x - q)).max()).__code__)
    with pytest.raises(ValueError, match="has changed since it was pickled"):
        pickle.loads(stored)


def mean_gap(x, q):
    return np.abs(x - q).sum() / x.size


def test_a_global_that_is_named_like_an_attribute_does_not_spoil_a_pickle(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "size", 100)
        stored = pickle.dumps(NeighborIndex([[1, 3]], metric=mean_gap))
    assert pickle.loads(stored).query([0, 0]).distances == 2


def test_code_is_not_reused_once_an_array_that_it_reads_in_place_is_edited():
    def distance(weights):
        return nearest([[1]], [0], metric=lambda x, q: weights[0] * abs(x[0] - q[0])).distances

    column = np.ones((3, 2))[:, 0]  # Numba copies no strided array
    assert distance(column) == 1
    column[0] = 5
    assert distance(np.ones(3)) == 1 and distance(column) == 5
