"""`R[:, a:b]`, and the sketch of a Dask array that is built on it."""

import pickle
from itertools import pairwise

import dask.array as da
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastrp import Projection, nearest

D, K = 1500, 96
ENDS = [0, 1, 30, 255, 256, 700, 1279, D]  # on, before and far from the edges of any tile
KINDS = [
    ("gaussian", {}),
    ("sign", {}),
    ("sparse", {}),
    ("sparse", {"density": 1 / 3}),
    ("sjlt", {}),
    ("srht", {}),
]


@pytest.fixture(params=KINDS, ids=str)
def R(request):
    return Projection(D, K, request.param[0], rng=3, **request.param[1])


def rows(n, dtype=np.float64):
    return (9 * np.random.default_rng(0).random((n, D))).astype(dtype)


def test_a_part_has_the_columns_of_the_whole(R, isa):
    for a, b in pairwise(ENDS):
        assert_array_equal(R[:, a:b].matrix(), R.matrix()[:, a:b])
        assert_allclose(R[:, a:b].adjoint(np.eye(K)), R.matrix()[:, a:b])
        if R.density or R.nonzeros:
            assert_allclose(R[:, a:b].sparse_matrix().toarray(), R.matrix()[:, a:b])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("n", [1, 2, 37])
def test_each_block_is_projected_by_its_columns_in_any_layout(R, n, dtype, isa):
    X, M = rows(n, dtype), R.matrix()
    for a, b in pairwise(ENDS):
        block = X[:, a:b]
        Y = R[:, a:b](block)
        assert_allclose(Y, block @ M[:, a:b].T, atol=1e-3 if Y.dtype == np.float32 else 1e-11)
        assert_array_equal(R[:, a:b](np.asfortranarray(block)), Y)
        assert_array_equal(R[:, a:b](block[0].copy()), Y[0])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_the_blocks_of_sparse_rows_add_up(R, form):
    X = form(rows(20) * (rows(20) > 8))
    assert_allclose(sum(R[:, a:b](X[:, a:b]) for a, b in pairwise(ENDS)), R(X), atol=1e-11)


@pytest.mark.parametrize("kind", ["gaussian", "sign", "sparse", "sjlt", "srht"])
def test_the_last_columns_of_the_widest_matrix_need_no_others(kind):
    R = Projection(2**40, 16, kind, density=0.1 if kind == "sparse" else None, rng=0)
    x = rows(1)[0, :700]
    whole = sparse.csr_array((x, np.arange(2**40 - 700, 2**40), [0, 700]), (1, 2**40))
    assert_allclose(R[:, -700:](x), R(whole)[0], atol=1e-11)


def test_a_part_of_several_blocks_adds_them_up():
    R = Projection(300_000, 64, "srht", rng=0)
    X = np.random.default_rng(0).standard_normal((3, 200_001))
    padded = np.pad(X, [(0, 0), (77, 300_000 - 200_078)])
    assert_allclose(R[:, 77:200_078](X), R(padded), atol=1e-9)


def test_a_part_is_a_value(R):
    part = R[:, 100:900][:, 50:-100]
    assert part == R[:, 150:800] != R[:, 151:801] and R[:, :] == R != R[:, 1:]
    assert len({part, R[:, np.int64(150) : 800]}) == 1 and part.shape == (K, 650)
    assert eval(repr(part)) == pickle.loads(pickle.dumps(part)) == part
    state = part.__getstate__() | {"columns": (151, 801)}
    with pytest.raises(ValueError, match="damaged"):
        Projection.__new__(Projection).__setstate__(state)


def test_a_part_works_wherever_a_projection_does():
    part, X = Projection(D, K, "srht", rng=0)[:, 300:], rows(30)[:, 300:].copy()
    assert_array_equal(nearest(X, None, 2, projection=part), nearest(part(X), None, 2))
    assert_array_equal(part.signs(X).packed, np.packbits(part(X) > 0, axis=1))
    assert_array_equal(numba.njit(lambda R, x: R(x))(part, X[0]), part(X[0]))
    assert_array_equal(part(da.from_array(X, 7)).compute(), part(X))


@pytest.mark.parametrize(
    "key", [3, np.s_[:5], np.s_[:, 3], np.s_[1:, :], np.s_[:, [1, 2]], np.s_[:, :, :]], ids=str
)
def test_only_a_run_of_columns_can_be_cut(key):
    with pytest.raises(TypeError, match=r"only cut as R\[:, a:b\]"):
        Projection(9, 3)[key]


@pytest.mark.parametrize("columns", [np.s_[::2], np.s_[::-1], np.s_[4:4], np.s_[9:12]], ids=str)
def test_the_run_has_no_gaps_and_is_not_empty(columns):
    with pytest.raises(ValueError, match="consecutive columns of the 9"):
        Projection(9, 3)[:, columns]


@pytest.mark.parametrize("chunks", [-1, (400, 2), ((0, 700, 0, 800), (5, 0))], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_the_sketch_of_a_dask_array_is_lazy_and_equal(R, chunks, dtype):
    A = rows(5, dtype).T
    for given, lazy in (A, da.from_array(A, chunks)), (A[:, 0], da.from_array(A, chunks)[:, 0]):
        sketch, expected = R @ lazy, R @ given
        assert (type(sketch), sketch.shape, sketch.dtype) == (
            da.Array,
            expected.shape,
            expected.dtype,
        )
        assert_allclose(sketch.compute(), expected, atol=1e-3, strict=True)


def test_sparse_chunks_and_unknown_lengths_are_sketched():
    R, A = Projection(D, K, "sjlt", rng=0), rows(5).T
    lazy = da.from_array(A, (400, 5))
    for each in lazy.map_blocks(sparse.csr_array), lazy[lazy[:, 0] >= 0]:
        assert_allclose((R @ each).compute(), R @ A)


def test_a_bad_value_of_a_dask_array_is_named_by_its_row_in_the_whole():
    R, A = Projection(D, K, rng=0), rows(5).T
    A[1234, 2] = np.nan
    with pytest.raises(ValueError, match="1234"):
        (R @ da.from_array(A, 400)).compute()
