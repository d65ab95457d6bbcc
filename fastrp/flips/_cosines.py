"""The cosines of the rows of X with one vector."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from fastrp._core.arrays import FLOAT64, Array, Matrix
from fastrp._core.directions import unit_rows
from fastrp._core.parallel import Team
from fastrp_ext.core.products import Strips

_VALUE_SECONDS = 4e-9  # roughly, to copy, normalise and multiply one value of X
_COPIED = 1 << 18  # values that a thread normalises at a time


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

    with team.bar("Cosines", n) as advance:
        team.split(tile, n, X.size * _VALUE_SECONDS, most=max(1, n * _COPIED // max(X.size, 1)))
    return result.ravel().clip(-1, 1)
