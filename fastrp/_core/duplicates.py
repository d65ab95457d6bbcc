"""Finds equal rows."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, row_block, working_type
from fastrp._core.blocks import pieces
from fastrp._core.parallel import Team
from fastrp_ext.core.points import Points

_VALUES = 1 << 18


def first_copies(X: Matrix, team: Team) -> Array:
    """Return for each row an equal one, the same for all its copies."""
    n = X.shape[0]
    hashes = np.empty(n, np.uint64)

    def tile(rows: slice) -> None:
        block = row_block(X, rows.start, rows.stop, working_type(X)).copy()
        if sparse.issparse(block):
            block.eliminate_zeros()
        else:
            block += 0.0  # -0.0 becomes 0.0, so that equal rows have equal bytes
        Points(block).hash_rows(0, block.shape[0], hashes[rows])

    team.split(tile, n, X.size * 5e-10, most=max(1, _VALUES * n // max(X.size, 1)))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    original = first[inverse]
    for rows in pieces(np.flatnonzero(original != np.arange(n)), X):
        collided = rows[(X[rows] != X[original[rows]]).sum(axis=1) > 0]
        original[collided] = collided
    return original
