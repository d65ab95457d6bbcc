"""Norms of rows, and rows scaled to norm 1, with the same bits on every CPU."""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block, some_rows
from fastrp._core.runtime.costs import EXACT_TERM, in_seconds
from fastrp._core.runtime.team import Team
from fastrp_ext.core.points import Points, measure_norms

TINY = 1e-100  # a row with no larger value is scaled up, or its smaller squares would underflow
LIFT = 600  # by 2 to this power: the least float64 then has a normal square, and TINY a finite one


def row_norms(points: Points, team: Team) -> Array:
    """Return the root of each row's sum of squares, which is taken in column order in float64."""
    norms, seconds = np.empty(points.n), in_seconds(points.matrix.size * EXACT_TERM)
    team.split(lambda rows: measure_norms(points, rows.start, norms[rows]), points.n, seconds)
    return norms


def without_tiny_rows(points: Points, team: Team) -> tuple[Matrix, Array]:
    """Return the matrix and its norms; or, if rows are tiny, a copy with them exactly scaled up."""
    X, norms = points.matrix, row_norms(points, team)
    if X.dtype != FLOAT64:
        return X, norms
    suspects = np.flatnonzero(norms < TINY * points.d)
    if len(suspects) == 0:
        return X, norms
    largest = abs(X[suspects]).max(axis=1)
    largest = largest.toarray().ravel() if points.sparse else largest
    tiny = suspects[(largest > 0) & (largest < TINY)]
    if len(tiny) == 0:
        return X, norms
    X, powers = X.copy(), np.zeros(points.n, np.intc)
    powers[tiny] = LIFT
    np.ldexp(_values(X), _for_each_value(X, powers), out=_values(X))
    return X, row_norms(Points(X), team)


def unit_rows(X: Matrix, rows: slice | None = None) -> Matrix:
    """Return a float64 copy of some rows of a checked matrix, each of norm 1 unless it is zero."""
    block = X if rows is None else some_rows(X, rows)
    block = row_block(block, 0, block.shape[0], FLOAT64).copy()
    block, norms = without_tiny_rows(Points(block), Team(1))
    norms[norms == 0] = 1
    np.divide(_values(block), _for_each_value(block, norms), out=_values(block))
    return block


def _values(X: Matrix) -> Array:
    return X.data if sparse.issparse(X) else X


def _for_each_value(X: Matrix, of_rows: Array) -> Array:
    return np.repeat(of_rows, np.diff(X.indptr)) if sparse.issparse(X) else of_rows[:, None]
