"""Rows scaled to norm 1."""

from __future__ import annotations

import numpy as np

from fastrp._core.arrays import FLOAT64, Matrix, row_block
from fastrp_ext.core.points import Points, normalise


def unit_rows(X: Matrix, rows: slice | None = None) -> Matrix:
    """Return a float64 copy of some rows of a checked matrix, each of norm 1 unless it is zero."""
    rows = rows or slice(0, X.shape[0])
    points = Points(row_block(X, rows.start, rows.stop, FLOAT64).copy())
    normalise(points, 0, points.n, np.empty(points.n, bool))
    return points.matrix
