"""Each metric against its definition, bit for bit, and what an index holds."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import METRICS, SHAPES, assert_radius, points

from fastrp import NeighborIndex, nearest, rerank
from fastrp.learn import KNeighborsClassifier
from fastrp.neighbors._metrics import BY_NAME

NARROW = ["u1", "i1", "u2", "i2", "f2"]


def test_every_metric_has_an_oracle():
    assert (*METRICS, "manhattan", "hamming", "jaccard") == tuple(BY_NAME)


@pytest.mark.parametrize("metric", METRICS)
@given(
    shape=st.sampled_from(SHAPES),
    n=st.integers(2, 400),
    d=st.sampled_from([1, 2, 3, 15, 16, 17, 33, 150]),
    dtypes=st.tuples(*[st.sampled_from(["f4", "f8"])] * 2),
    forms=st.tuples(*[st.sampled_from([np.asarray, np.asarray, sparse.csr_array])] * 2),
    seed=st.integers(0, 999),
)
def test_every_search_equals_the_oracle(isa, metric, shape, n, d, dtypes, forms, seed):
    rng = np.random.default_rng(seed)
    both = points(shape, n + 30, d, rng)
    X, Q = forms[0](both[:n].astype(dtypes[0])), forms[1](both[n - 2 :].astype(dtypes[1]))
    count, index = rng.integers(1, min(n, 20)), NeighborIndex(X, metric=metric)
    table = oracles.Table(X, Q, metric)
    expected = oracles.best(table, count)
    assert_array_equal(index.query(Q, count), expected)
    assert_array_equal(nearest(X, Q[:3], count, metric=metric), [part[:3] for part in expected])
    assert_array_equal(index.query(None, count), oracles.nearest(X, None, count, metric))
    everything = np.tile(np.arange(n), (32, 1))
    assert_array_equal(rerank(X, Q, everything, count, metric=metric), expected)
    radius = expected[0][-1, -1]  # a distance that occurs, so the boundary is tested
    if metric != "cosine" or radius < 2:  # whose distances are clipped there
        assert_radius(index.query_radius(Q, radius), table, radius)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_rows_are_kept_as_they_came(isa, metric, dtype):
    rng = np.random.default_rng(0)
    if dtype == "f2":  # from subnormals to the largest
        X = np.ldexp(rng.uniform(-1, 1, (130, 530)), rng.integers(-22, 16, (130, 1))).astype(dtype)
    else:
        X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (130, 530), dtype, True)
    X, Q = np.split(X, [100])
    index = pickle.loads(pickle.dumps(NeighborIndex(X, metric=metric)))
    assert index.__getstate__()["points"].dtype == dtype
    for queries in Q, Q / 3.0:
        expected = oracles.nearest(X, queries, 4, metric)
        assert_array_equal(index.query(queries, 4), expected)
        assert_array_equal(nearest(X, queries, 4, metric=metric), expected)
    assert_array_equal(index.query(None, 4), oracles.nearest(X, None, 4, metric))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_cosine_ignores_powers_of_two_down_to_subnormal_rows(form):
    X = np.random.default_rng(0).integers(-99, 99, (200, 7)).astype(float)
    scaled = np.ldexp(X, np.resize([0, -1074, -600, -335, 400], (200, 1)))
    given = form(scaled.copy())
    assert_array_equal(
        nearest(given, None, 9, metric="cosine"), oracles.nearest(X, None, 9, "cosine")
    )
    assert_array_equal(oracles.dense(given), scaled)


def test_the_largest_products_come_first():
    found = nearest([[1, 0], [3, 1], [-2, 0], [0, 5]], [[2, 0]], 4, metric="inner_product")
    assert found.indices.tolist() == [[1, 0, 3, 2]]
    assert found.distances.tolist() == [[-6, -2, 0, 4]] and not np.signbit(found.distances[0, 2])


def test_rows_beyond_the_ceiling_on_norms_are_found():
    rng = np.random.default_rng(0)
    X, Q = rng.standard_normal((20_000, 6)), rng.standard_normal((300, 6))
    X[rng.integers(20_000, size=8)] *= 10.0 ** rng.uniform(0.5, 9, (8, 1))
    index, table = NeighborIndex(X, metric="inner_product"), oracles.Table(X, Q, "inner_product")
    assert index._searcher.points.norm_ceiling < 10
    assert_array_equal(index.query(Q, 5), oracles.best(table, 5))
    assert_radius(index.query_radius(Q, -40), table, -40)


def test_negative_distances_are_refused_where_they_make_no_sense():
    with pytest.raises(ValueError, match="radius must lie in"):
        NeighborIndex(np.eye(3), metric="cosine").query_radius(None, -1)
    with pytest.raises(ValueError, match="weights='distance' needs"):
        KNeighborsClassifier(1, metric="inner_product", weights="distance").fit(np.eye(2), [0, 1])
    model = KNeighborsClassifier(1, metric="inner_product").fit([[1, 0], [5, 1]], ["near", "long"])
    assert model.predict([[1, 0]]).tolist() == ["long"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("n", "d", "dtype"), [(60_000, 2, "f4"), (9000, 300, "f4"), (9000, 300, "u1")]
)
def test_an_index_holds_its_rows_and_little_more(metric, n, d, dtype):
    X = np.random.default_rng(0).normal(128, 30, (n, d)).clip(0, 255).astype(dtype)
    tracemalloc.start()
    try:
        index = NeighborIndex(X, metric=metric)
        gc.collect()  # without the GIL, this is what frees another thread's objects
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert index.shape == X.shape
    assert X.nbytes < held <= X.nbytes + 0.6 * 4 * X.size + 32 * n + 2**20


@pytest.mark.parametrize("d", [7, 37, 150, 2100])
@pytest.mark.parametrize("metric", METRICS)
def test_long_rows_of_float16_are_summed_as_they_lie(isa, metric, d):
    X, Q = np.split(np.random.default_rng(d).standard_normal((170, d)).astype("f2"), [150])
    index = NeighborIndex(X, metric=metric)
    for queries in None, Q, Q.astype("f4") + np.float32(1e-5):
        assert_array_equal(index.query(queries, 4), oracles.nearest(X, queries, 4, metric))
