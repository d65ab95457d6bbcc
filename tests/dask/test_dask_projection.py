import dask
import dask.array as da
import numpy as np
import pytest
from support.lazy_arrays import SMALL_BATCHES, UNEVEN, normal, same, tied

import fastrp
import fastrp.dask
from fastrp import Projection

pytestmark = pytest.mark.filterwarnings("error::FutureWarning")


@pytest.mark.parametrize("kind", ["gaussian", "sign", "sparse", "sjlt", "srht"])
@pytest.mark.parametrize("chunks", [-1, (7, -1), (33, 5), (UNEVEN, (0, 30, 7))])
def test_projection_has_the_local_bits(kind, chunks):
    X, R = normal(100, 37).astype(np.float32), Projection(37, 9, kind, rng=1)
    lazy = da.from_array(X, chunks)
    assert R(lazy).chunks == (lazy.chunks[0], (9,))
    same(R(lazy).compute(), R(X))


@pytest.mark.parametrize("given", [bool, np.uint8, np.int64, np.float16, ">f4", object])
@pytest.mark.parametrize("dtype", [None, np.float32, np.float64])
def test_projection_has_the_local_type(given, dtype):
    X = abs(tied(20, 6)).astype(given)
    lazy = fastrp.project(da.from_array(X, (7, 4)), 3, rng=0, dtype=dtype)
    expected = fastrp.project(X, 3, rng=0, dtype=dtype)
    assert lazy.dtype == expected.dtype
    same(lazy.compute(), expected)


def test_projection_of_one_point_or_none():
    X, R = normal(1, 20), Projection(20, 3, rng=0)
    same(R(da.from_array(X[0], 6)).compute(), R(X[0]))
    same(R(da.from_array(X[:0], 6)).compute(), R(X[:0]))


def test_tall_column_chunks_are_cut_before_they_are_joined():
    X, R = normal(100, 20), Projection(20, 3, rng=0)
    with dask.config.set(SMALL_BATCHES):
        lazy = R(da.from_array(X, (-1, 1)))
    assert lazy.chunks[0] == (25,) * 4
    same(lazy.compute(), R(X))
