"""A hyperplane's normal vector, and the lengths of rows and their cosines with it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, as_vector
from fastrp._core.inputs.column_names import ColumnNames, check_column_names, column_names
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.costs import NUMPY_PASSES, in_seconds
from fastrp._core.runtime.team import Team
from fastrp_ext.core.products import Strips

_COPIED = 1 << 18  # values that a thread normalises at a time


def weight_names(weights: Any, *, by_row: bool = False) -> ColumnNames:
    """Return the features' names in some weights: their rows' if `by_row` or for one column."""
    shape: tuple[int, ...] = getattr(weights, "shape", ())
    if by_row or (shape[1:] == (1,) and shape[0] > 1):
        return column_names(weights.T) if hasattr(weights, "iloc") else None
    return column_names(weights)


def normal_vector(h: Any, d: int, names: ColumnNames) -> tuple[Array, int]:
    """Return h times 2**-e, with its largest entry near 1, and e. `names` are those of X."""
    vector = as_vector(h, "h", d)
    check_column_names(weight_names(h), names, "h", "X")
    if not vector.any():
        raise ValueError("h is all zeros, so it defines no hyperplane; pass a normal vector.")
    exponent = math.frexp(np.abs(vector).max())[1]
    return np.ldexp(vector, -exponent), exponent


def row_lengths(X: Matrix) -> Array:
    """Return the norm of each row of an array or CSR matrix, even if its squares underflow."""
    return np.concatenate([(unit_rows(block) * block).sum(axis=1) for _, block in blocks(X)])


def row_cosines(X: Matrix, h: Array, team: Team) -> Array:
    """Return the cosine of each row of a checked X with h, whose largest entry is near 1."""
    n, d = X.shape
    unit = h / math.sqrt(np.square(h).sum())
    X = X.tocsr() if sparse.issparse(X) else X
    packed = None if sparse.issparse(X) else Strips(1, d, FLOAT64).put(unit)
    result = np.empty((n, 1))

    def tile(rows: slice) -> None:
        directions = unit_rows(X, rows)
        if packed is None:
            result[rows, 0] = directions @ unit
        else:
            packed.apply(directions, result[rows])
        advance(rows.stop - rows.start)

    seconds = in_seconds(X.size * NUMPY_PASSES)
    with team.bar("Cosines", n) as advance:
        team.split(tile, n, seconds, most=max(1, n * _COPIED // max(X.size, 1)))
    return result.ravel().clip(-1, 1)
