"""The linear algebra that stands in for BLAS and LAPACK, against them."""

import ast
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import eigh_tridiagonal

import fastrp
from fastrp._core import algebra
from fastrp._core.offsets import moved_block, typical_row
from fastrp._core.parallel import Team


def symmetric(n, shape):
    B = np.random.default_rng(n).standard_normal((n, n))
    return {
        "full": B + B.T,
        "rank 2": B[:, :2] @ B[:, :2].T,
        "diagonal": np.diag(np.arange(n) % 3.0),
        "zero": 0 * B,
        "graded": (B + B.T) * np.outer(*[np.logspace(0, -160, n)] * 2),
    }[shape]


@pytest.mark.parametrize("n", [1, 2, 3, 33, 70])  # around a panel of reflections
@pytest.mark.parametrize("shape", ["full", "rank 2", "diagonal", "zero", "graded"])
def test_eigenvalues_and_solutions_match_lapack(n, shape):
    A = symmetric(n, shape)
    expected, B = np.linalg.eigvalsh(A), np.cos(np.arange(2.0 * n)).reshape(n, 2)
    values, vectors = algebra.eigh(A)
    assert_allclose(values, expected, atol=1e-12)
    assert_allclose(vectors * values @ vectors.T, A, atol=1e-12)
    assert_allclose(vectors.T @ vectors, np.eye(n), atol=1e-13)
    top, axes = algebra.Tridiagonal(A).leading(5)
    assert_allclose(top, expected[::-1][:5], atol=1e-12)
    assert_allclose(A @ axes, axes * top, atol=1e-12)
    assert_allclose(axes.T @ axes, np.eye(len(top)), atol=1e-12)
    for unit in 1e-200, 1e200:
        form = algebra.Tridiagonal(A * unit)
        assert_allclose(form.eigenvalues() / unit, expected, atol=1e-12)
        solution = form.outward(form.solve(99 * unit, form.inward(B))) * unit
        assert_allclose(solution, np.linalg.solve(A + 99 * np.eye(n), B), atol=1e-15)


def test_leading_eigenvectors_of_a_large_matrix_even_if_the_quick_driver_fails(monkeypatch):
    def failing(*bands, lapack_driver):
        if lapack_driver == "stemr":
            raise np.linalg.LinAlgError
        return eigh_tridiagonal(*bands, lapack_driver=lapack_driver)

    A = symmetric(270, "full")  # over two applied panels, and with rows for the dots tile
    monkeypatch.setattr(algebra, "eigh_tridiagonal", failing)
    top, axes = algebra.Tridiagonal(A, Team(2)).leading(9, Team(2))
    assert_allclose(top, np.linalg.eigvalsh(A)[::-1][:9])
    assert_allclose(A @ axes, axes * top, atol=1e-11)


@pytest.mark.parametrize("n", [1, 7, 300])
def test_products_and_whitening(n):
    A = np.random.default_rng(0).integers(-9, 10, (n, 270)).astype(float)  # so sums are exact
    for form in A, np.asfortranarray(A), sparse.csr_array(A):
        assert_array_equal(algebra.gram(form, Team(2)), A @ A.T)
        assert_array_equal(algebra.product(form, A[:5].T), A @ A[:5].T)
        assert_array_equal(algebra.product(form, A[0]), A @ A[0])
    damped = A @ A.T + np.eye(n)
    T = algebra.whitener(damped, 1)
    assert_allclose(T.T @ damped @ T, np.eye(n), atol=1e-9)


def test_moving_sparse_rows_centres_their_full_columns_and_keeps_the_rest_sparse():
    X = np.array([[1e9 + 1, 7, 0, 5], [1e9 + 2, 7, 3, 0], [1e9 + 9, 7, 0, 5]])
    rows = sparse.csr_array(X)
    moved = moved_block(rows, slice(0, 3), typical_row(rows))
    assert_array_equal(moved.toarray(), X - [1e9 + 2, 7, 0, 5])
    assert moved.nnz == 4


def test_the_learners_never_call_blas():
    """Its threads change bits and ignore `workers`, and no limit on them is ours to set."""
    to_blas = {"linalg", "optimize", "dot", "vdot", "vecdot", "inner", "matmul", "tensordot"}
    root = Path(fastrp.__file__).parent
    for file in root.glob("learn/*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            assert not isinstance(node, ast.MatMult), file
            assert not (isinstance(node, ast.Attribute) and node.attr in to_blas), file
            if isinstance(node, ast.ImportFrom) and not node.module.startswith("fastrp"):
                names = {*node.module.split("."), *(each.name for each in node.names)}
                assert not names & {*to_blas, "threadpoolctl"}, file
