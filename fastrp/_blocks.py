"""Walks over the rows of a matrix in blocks, so that no float64 copy of it is ever whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._arrays import (
    FLOAT64,
    Array,
    Matrix,
    as_matrix,
    as_points,
    check_rows,
    check_values,
    row_block,
)
from fastrp._dense_product import apply_block
from fastrp._parallel import checkpoint
from fastrp_ext.products import Strips

BLOCK = 1 << 20  # values held at a time


def as_rows(X: Any, name: str) -> Matrix:
    """Return X, fully checked, as an ndarray that was not copied or as CSR."""
    X = as_matrix(X, name)
    if sparse.issparse(X):
        return as_points(X, name)
    check_rows(X, name, 1)
    check_values(X, name)
    return X


def blocks(X: Matrix, width: int = 1, dtype: DTypeLike = FLOAT64) -> Iterator[tuple[slice, Matrix]]:
    """Yield (rows, X[rows]), few enough that `width` more values a row fit in a block too."""
    n, d = X.shape
    stored = X.nnz // n if sparse.issparse(X) else d
    step = max(1, BLOCK // max(stored, width))
    for start in range(0, n, step):
        checkpoint()
        yield slice(start, min(start + step, n)), row_block(X, start, start + step, dtype)


def multiplier(W: Array) -> Callable[[Matrix], Array]:
    """Return block -> block @ W in float64, on one thread."""
    d, m = W.shape
    packed = Strips(m, d, FLOAT64).put(np.ascontiguousarray(W.T, np.float64))

    def multiply(block: Matrix) -> Array:
        if sparse.issparse(block):
            return block @ W
        out = np.empty((len(block), m))
        apply_block(packed, block.astype(np.float64, copy=False), out, 1.0)
        return out

    return multiply


def squared_norms(X: Matrix) -> Array:
    """Return each row's sum of squares, in float64."""
    return np.concatenate([(block * block).sum(axis=1) for _, block in blocks(X)])
