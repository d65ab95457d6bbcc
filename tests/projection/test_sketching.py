"""Fortran order, `R @ A`, and the sparse products that take the columns in turn."""

from unittest.mock import Mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.oracles import KINDS, dense, peak_bytes

from fastrp import Projection
from fastrp.projection import _cache, _column_order
from fastrp.projection._plan import plan_for

every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:About .* were projected to zero")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("method", "d", "k", "options"),
    [
        ("dots", 2101, 3, {}),
        ("strips", 5, 2, {}),
        ("strips", 64, 2100, {}),
        ("strips", 531, 45, {}),
        ("lookup", 127, 300, {"kind": "sign"}),
        ("lookup", 73, 513, {"kind": "sparse", "density": 1 / 3}),
        ("gather", 2063, 90, {"kind": "sjlt"}),
        ("scatter", 61, 257, {"kind": "sjlt"}),
        ("scatter", 700, 300, {"kind": "sparse", "density": 1e-3}),
        ("hadamard", 527, 90, {"kind": "srht"}),
    ],
)
def test_fortran_order_has_the_bits_of_c_order(isa, method, d, k, options, dtype):
    R, rng = Projection(d, k, **options, rng=2), np.random.default_rng(0)
    assert plan_for(R._spec, np.dtype(dtype)).method.name == method
    X = rng.standard_normal((531, d), dtype)  # more rows than a method takes at once
    F, Y = np.asfortranarray(X), R(X)
    for rows in slice(None), slice(1, 2), slice(3, 5), slice(7, 24), slice(None, None, -3):
        assert_array_equal(R(F[rows], workers=1), Y[rows], strict=True)
    assert_array_equal(R(np.asfortranarray(X[:, ::-1])[:, ::-1], workers=3), Y)
    for other in "u1", "i2", "f2", "f4", "f8", "i4", "i8", "u8":
        C = np.abs(20 * X[: 300 if other == "u1" else 19]).astype(other)
        assert_array_equal(R(np.asfortranarray(C), dtype=dtype), R(C, dtype=dtype))
    for row, column in (0, 0), (530, d - 1), (200, np.abs(R.matrix()).sum(axis=0).argmin()):
        broken = F.copy("F")
        broken[row, column] = np.nan
        with pytest.raises(ValueError, match=f"X holds NaN in row {row};"):
            R(broken)


@every_kind
def test_fortran_order_is_not_copied(options):
    F, R = np.ones((20_000, 40), np.float32).T, Projection(20_000, 20, **options, rng=0)
    R(F)  # so that R is in the cache
    assert peak_bytes(lambda: R(F, workers=1))[1] < F.nbytes / 4


@every_kind
@pytest.mark.parametrize("m", [3, 70])
def test_a_sketch_in_several_blocks_has_the_bits_of_a_projection(options, m):
    A = np.random.default_rng(0).integers(-99, 99, (66_000, m), np.int16)
    R = Projection(66_000, 50, **options, rng=1)
    expected = R(np.ascontiguousarray(A.T)).T
    assert_array_equal(R @ A, expected, strict=True)
    assert_array_equal(R @ A.astype(">f4"), expected, strict=True)  # converted a part at a time


@every_kind
def test_a_sketch_is_the_product_with_the_matrix(isa, options):
    rng, R = np.random.default_rng(0), Projection(900, 40, **options, rng=1)
    A = rng.standard_normal((900, 21)) * (rng.random((900, 21)) < 0.1)
    expected = R.matrix() @ A
    layouts = np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame
    for form in *layouts, sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array:
        found = R @ form(A)
        assert type(found) is np.ndarray
        assert_allclose(found, expected, atol=1e-12, strict=True)
    for vector in A[:, 4], pd.Series(A[:, 4]), sparse.coo_array(A[:, 4]):
        assert_allclose(R @ vector, expected[:, 4], atol=1e-12, strict=True)
    assert_array_equal(R @ A[:, 4], (R @ A)[:, 4])
    assert_array_equal(R @ A[:, :0].astype("u1"), np.empty((40, 0), np.float32), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
@pytest.mark.parametrize("options", [{"nonzeros": 1}, {}, {"kind": "sparse", "density": 0.02}])
def test_csc_read_as_it_lies_has_the_bits_of_csr(monkeypatch, options, dtype):
    rng, R = np.random.default_rng(0), Projection(3000, 30, **{"kind": "sjlt"} | options, rng=1)
    indptr = np.sort(rng.integers(0, 5000, 3001))  # with empty rows, and repeats within a row
    indptr[[0, -1]] = 0, 5000
    values = (9 * rng.standard_normal(5000)).astype(dtype)
    A = sparse.csr_array((values, rng.integers(0, 200, 5000), indptr), (3000, 200))
    before, expected = A.copy(), R(A.T.tocsr()).T
    assert _column_order.suits_csc(R._spec, expected.T)
    assert_allclose(expected, R.matrix() @ dense(A), atol=1e-3)
    monkeypatch.setattr(_column_order, "_PART_ENTRIES", 700)
    assert_array_equal(R @ A, expected, strict=True)
    assert_array_equal(A.data, before.data)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["gaussian", "sign", "srht"])
def test_keeping_the_sums_has_the_bits_of_keeping_the_matrix(isa, monkeypatch, kind, dtype):
    rng, R = np.random.default_rng(0), Projection(20_000, 53, kind, rng=1)
    X = sparse.random(70, 20_000, density=0.01, format="csr", dtype=dtype, random_state=rng)
    expected, spy = R(X), Mock(wraps=_column_order.multiply_by_bands)
    monkeypatch.setattr(_column_order, "multiply_by_bands", spy)
    monkeypatch.setattr(_column_order, "_CACHED_MATRIX", 0)
    monkeypatch.setattr(_cache, "LIMIT", 0)
    _cache.clear()
    for workers in 1, 4:
        assert_array_equal(R(X, workers=workers), expected)
    assert [call.args[-1] for call in spy.call_args_list] == [2, 1]  # lines in a band


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_array])
@pytest.mark.parametrize("kind", ["gaussian", "sjlt"])
def test_bad_values_are_named_as_they_lie_in_a(form, kind):
    R, A = Projection(500, 9, kind, rng=0), np.ones((500, 30), np.float32)
    A[400, 2] = A[123, 29] = np.nan
    with pytest.raises(ValueError, match="A holds NaN in row 123;"):
        R @ form(A)
    with pytest.raises(ValueError, match="A holds NaN in row 400;"):
        R @ A[:, 2]
    A[:] = 1
    A[:, 7] = np.sign(R.matrix()[0]) * 3e38
    with pytest.raises(ValueError, match=r"Column 7 of A overflows float32.*convert A to float64"):
        R @ form(A)


def test_what_cannot_be_sketched_is_refused():
    R = Projection(6, 2, rng=0)
    for A, message in [
        (np.ones((4, 6)), r"A has shape \(4, 6\) but the projection takes 6 rows.*call R\(A\)"),
        (sparse.eye_array(5), r"A has shape \(5, 5\)"),
        (np.ones(5), r"A has shape \(5,\)"),
        (np.ones((6, 2, 2)), r"A has shape \(6, 2, 2\)"),
        (3, r"A has shape \(\)"),
        (np.ones(6, complex), "A must hold real numbers"),
        (R, "A must be an array"),
        (da.ones((5, 2)), r"A has shape \(5, 2\)"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            R @ A


def test_lost_columns_point_to_sjlt():
    with pytest.warns(UserWarning, match="of the columns were projected to zero.*sjlt") as caught:
        Projection(2000, 20, "sparse", rng=0) @ sparse.eye_array(2000)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.csr_matrix])
def test_a_projection_on_the_right_is_its_adjoint(form):
    R, Y = Projection(6, 2, rng=0), np.arange(8.0).reshape(4, 2)
    assert_allclose(form(Y) @ R, Y @ R.matrix(), atol=1e-12, strict=True)
    with pytest.raises(ValueError, match=r"Y needs 2 columns.*call R\(X\)"):
        form(np.ones((4, 6))) @ R


def test_numpy_makes_no_array_of_a_projection():
    R, A = Projection(6, 2, rng=0), np.ones((6, 3))
    for call in lambda: np.matmul(R, A), lambda: A * R, lambda: R + A:
        with pytest.raises(TypeError, match="Projection"):
            call()
