"""The products that training uses in place of BLAS, against it."""

import ast
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastrp
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.runtime.team import Team
from fastrp._learning import linalg


@pytest.mark.parametrize("n", [1, 7, 300])
def test_products_and_whitening(n):
    A = np.random.default_rng(0).integers(-9, 10, (n, 270)).astype(float)  # so sums are exact
    for form in A, np.asfortranarray(A), sparse.csr_array(A):
        assert_array_equal(linalg.gram(form, Team(2)), A @ A.T)
        assert_array_equal(linalg.product(form, A[:5].T), A @ A[:5].T)
        assert_array_equal(linalg.product(form, A[0]), A @ A[0])
    damped = A @ A.T + np.eye(n)
    T = linalg.whitener(damped, 1)
    assert_allclose(T.T @ damped @ T, np.eye(n), atol=1e-9)


def test_moving_sparse_rows_centres_their_full_columns_and_keeps_the_rest_sparse():
    X = np.array([[1e9 + 1, 7, 0, 5], [1e9 + 2, 7, 3, 0], [1e9 + 9, 7, 0, 5]])
    rows = sparse.csr_array(X)
    moved = moved_block(rows, slice(0, 3), typical_row(rows))
    assert_array_equal(moved.toarray(), X - [1e9 + 2, 7, 0, 5])
    assert moved.nnz == 4


def test_the_learners_never_call_blas():
    """Its threads change bits and ignore `workers`, and no limit on them is ours to set.

    The one exception is the regulariser's eigendecomposition, which has a row for each unit.
    """
    to_blas = {"linalg", "optimize", "dot", "vdot", "vecdot", "inner", "matmul", "tensordot"}
    root = Path(fastrp.__file__).parent
    for file in root.glob("learn/*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            assert not isinstance(node, ast.MatMult), file
            assert not (isinstance(node, ast.Attribute) and node.attr in to_blas), file
            if isinstance(node, ast.ImportFrom) and not node.module.startswith("fastrp"):
                names = {*node.module.split("."), *(each.name for each in node.names)}
                if (file.name, names) == ("_regularized.py", {"scipy", "linalg", "eigh"}):
                    continue
                assert not names & {*to_blas, "threadpoolctl"}, file
