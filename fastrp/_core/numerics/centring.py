"""Moves rows next to the origin, where sums of their squares no longer cancel."""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block
from fastrp._core.numerics.used_columns import without_empty_columns

_SAMPLE = 100  # dense rows, at least, whose medians are typical: outliers do not move them


def typical_row(X: Matrix) -> Matrix:
    """Return a float64 row in the middle of an array or CSR matrix, to subtract from its rows.

    It holds medians. They are the data's own values, so a constant column becomes exactly 0, and
    whole numbers stay whole. For sparse X it covers only the columns that most rows store, so
    subtracting it at most doubles the entries; in no other can the mean exceed the spread.
    """
    n, d = X.shape
    if not sparse.issparse(X):
        return _medians(X[:: max(1, n // _SAMPLE)])[None]
    columns, used = without_empty_columns(X)
    full = np.flatnonzero(2 * np.bincount(used.indices, minlength=len(columns)) > n)
    medians = _medians(used[:, full].toarray())
    return sparse.csr_array((medians, columns[full], [0, len(full)]), (1, d))


def _medians(rows: Array) -> Array:
    return np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2].astype(FLOAT64)


def moved_block(X: Matrix, rows: slice, origin: Matrix) -> Matrix:
    """Return some rows of X less a `typical_row` in the same form, as a new float64 matrix."""
    block = row_block(X, rows.start, rows.stop, FLOAT64)
    return block - (origin[np.zeros(block.shape[0], int)] if sparse.issparse(X) else origin)
