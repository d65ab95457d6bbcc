"""`Bits`, `R.signs` and queries by bits in compiled code."""

import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastrp.jit
from fastrp import Bits, NeighborIndex, Projection

fastrp.jit.register()
X, R = np.random.default_rng(0).standard_normal((400, 30)), Projection(30, 77, rng=0)


@numba.njit
def signs(R, x):
    return R.signs(x)


@numba.njit
def query(index, bits, row):
    return index.query(bits[row], 3), len(bits), bits.shape, bits.packed[row, 0]


@numba.njit(parallel=True)
def sketch_and_query(R, index, Q):
    ids = np.empty((len(Q), 3), np.int64)
    for i in numba.prange(len(Q)):
        ids[i] = index.query(R.signs(Q[i]), 3).indices
    return ids


def test_signs_are_those_of_python():
    for x in X[0], X[1].astype("f4"), 0 * X[0]:
        bits = signs(R, x)
        assert type(bits) is Bits and bits.shape == (77,)
        assert_array_equal(bits.packed, R.signs(x).packed)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_after_the_first_query_no_python_runs(metric, monkeypatch):
    bits = R.signs(X)
    index = NeighborIndex(bits, metric=metric)
    expected = index.query(R.signs(X + 0.5), 3).indices
    assert_array_equal(sketch_and_query(R, index, X + 0.5), expected)
    found, references = index.query(bits[7], 3), sys.getrefcount(bits.packed)
    monkeypatch.setattr(NeighborIndex, "query", None)
    answer, *others = query(index, bits, 7)
    assert_array_equal(answer, found)
    assert others == [400, (400, 77), bits.packed[7, 0]]
    afterwards = sys.getrefcount(bits.packed)  # outside the assertion, which holds one more
    assert afterwards == references


def test_bits_that_do_not_suit_the_index_are_refused():
    bits = R.signs(X)
    with pytest.raises(ValueError, match="Q has 80 bits a row"):
        query(NeighborIndex(bits, metric="hamming"), Bits(bits.packed), 0)
    with pytest.raises(TypeError, match="Q is Bits"):
        query(NeighborIndex(np.ones((5, 77))), bits, 0)
