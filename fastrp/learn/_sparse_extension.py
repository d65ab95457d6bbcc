"""The Lipschitz extension of `_learning`, for sparse anchors.

Inner products bound each distance from below, which rules most anchors out. They cancel far from
the origin, so the exact kernel measures every distance that counts.
"""

from functools import partial

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block
from fastrp._core.numerics.row_blocks import cut, pieces, squared_norms
from fastrp._core.runtime.costs import NUMPY_PASSES, SPARSE_PRODUCT_TERM, in_seconds
from fastrp._core.runtime.team import Team
from fastrp._learning.linalg import sparse_product
from fastrp.neighbors import rerank

_QUERIES, _ANCHORS = 256, 1024  # compared at a time, so that their bounds take 2 MiB
# For rows of m entries, rounding moves |q|² + |x|² - 2 q·x and the exact sum apart by less than
# this times (m + 4)(|q|² + |x|²), and by less than _UNDERFLOW where squares underflow.
_ROUNDING = 8 * float(np.finfo(float).eps)
_UNDERFLOW = 1e-300


def raise_to_sparse_extension(
    best: Array, Q: Matrix, *, X: Matrix, anchors: Array, heights: Array, team: Team
) -> None:
    """Raise each best[i] to the largest heights[j] - |Q[i] - X[j]| for j in `anchors`."""
    for some in cut(anchors, _ANCHORS):
        points = row_block(X[some], 0, len(some), FLOAT64)
        tile = partial(_raise_tile, best, Q, points, points.T.tocsr(), heights[some])
        seconds = in_seconds(len(best) * len(some) * (SPARSE_PRODUCT_TERM + NUMPY_PASSES))
        team.split(tile, len(best), seconds, most=_QUERIES)


def _raise_tile(
    best: Array, Q: Matrix, points: Matrix, transposed: Matrix, heights: Array, rows: slice
) -> None:
    queries, best = sparse.csr_array(row_block(Q, rows.start, rows.stop, FLOAT64)), best[rows]
    ceilings = heights - _least_distances(queries, points, transposed)

    def measure(which: Array, anchors: Array) -> None:
        for pairs in pieces(np.arange(len(which)), queries):
            found = rerank(points, queries[which[pairs]], anchors[pairs, None], workers=1)
            np.maximum.at(best, which[pairs], heights[anchors[pairs]] - found.distances[:, 0])
        ceilings[which, anchors] = -np.inf

    unsettled = np.flatnonzero(ceilings.max(axis=1) > best)
    measure(unsettled, ceilings.argmax(axis=1)[unsettled])  # near the origin, no other is needed
    measure(*np.nonzero(ceilings > best[:, None]))


def _least_distances(queries: Matrix, points: Matrix, transposed: Matrix) -> Array:
    """Return a lower bound on the exact kernel's distance from each query to each point."""
    longest = max(np.diff(each.indptr).max() for each in (queries, points))
    kept = 1 - _ROUNDING * (int(longest) + 4)
    squares = -2 * sparse_product(queries, transposed)
    squares += kept * squared_norms(points) - _UNDERFLOW
    squares += kept * squared_norms(queries)[:, None]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
