"""The Manhattan distance against its definition, bit for bit, on each route that it can take."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import SHAPES, assert_radius, points

from fastrp import NeighborIndex, nearest, rerank


def assert_searches(X, Q, count=5):
    index, table = NeighborIndex(X, metric="manhattan"), oracles.Table(X, Q, "manhattan")
    expected = oracles.best(table, count)
    assert_array_equal(index.query(Q, count), expected)
    for m in 1, 3, Q.shape[0]:
        found = nearest(X, Q[:m], count, metric="manhattan")
        assert_array_equal(found, [part[:m] for part in expected])
        assert_array_equal(index.query(Q[:m], count), found)
    assert_array_equal(rerank(X, Q, expected[1][:, ::-1], count, metric="manhattan"), expected)
    radius = expected[0][-1, -1]  # a distance that occurs, so the boundary is tested
    assert_radius(index.query_radius(Q, radius), table, radius)
    return type(index._searcher.screen).__name__


@pytest.mark.parametrize("d", [1, 7, 8, 33, 530])  # around a vector's width, and in two pieces
@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f4", "f8"), ("f8", "f8"), ("i1", "f4")])
def test_the_tiles_give_the_bits_of_the_definition(isa, d, dtypes):
    both = 20 * np.random.default_rng(d).standard_normal((170, d))
    assert (
        assert_searches(both[:150].astype(dtypes[0]), both[148:].astype(dtypes[1])) == "BruteForce"
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "d", "screen"),
    [(900, 3, "FloatTreeScreen"), (4200, 5, "CodeTreeScreen"), (300, 20, "BruteForce")],
)
def test_awkward_rows_on_each_screen(shape, n, d, screen):
    both = points(shape, n + 20, d, np.random.default_rng(0)).astype("f4")
    assert assert_searches(both[:n], both[n - 2 :], count=20 if d == 5 else 5) == screen


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 5e37), ("f4", 1e-42), ("f8", 1e-310)])
@pytest.mark.parametrize("d", [2, 20])
def test_sums_and_squares_that_leave_the_type(dtype, scale, d):
    both = (scale * np.random.default_rng(0).standard_normal((420, d))).astype(dtype)
    assert_searches(both[:400], both[400:])


def test_rows_too_wide_for_a_leaf():
    both = np.random.default_rng(0).standard_normal((32, 4100), np.float32)
    assert_searches(both[:20], both[20:])


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_sparse_rows_give_the_bits_of_dense_ones(form):
    both = sparse.random(330, 64, density=0.03, random_state=0).toarray() * np.resize([1, -3], 64)
    assert_searches(form(both[:300]), sparse.csc_array(both[298:]).tocsr())
    X = both[:300]
    found = nearest(form(X), None, 4, metric="manhattan")
    assert_array_equal(found, oracles.nearest(X, None, 4, "manhattan"))


@pytest.mark.parametrize(("d", "form"), [(2, np.array), (20, np.array), (20, sparse.csr_array)])
def test_an_index_changes_and_is_stored(d, form, tmp_path):
    X, Q = np.split(np.random.default_rng(0).standard_normal((820, d), np.float32), [800])
    index = NeighborIndex(form(X[:600]), metric="manhattan")
    for start in range(600, 800, 50):
        index.add(X[start : start + 50])
    index.remove(np.arange(0, 800, 7))
    index.save(tmp_path / "index.npz")
    distances, places = oracles.nearest(X[index.ids], Q, 3, "manhattan")
    for each in (
        index,
        NeighborIndex.load(tmp_path / "index.npz"),
        pickle.loads(pickle.dumps(index)),
    ):
        assert each.metric == "manhattan"
        assert_array_equal(each.query(Q, 3), (distances, index.ids[places]))
        assert_array_equal(each.query(Q[0], 3), (distances[0], index.ids[places[0]]))
