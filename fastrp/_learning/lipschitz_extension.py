"""The least Lipschitz extension of values at some points (Kabán and Reeve, 2024, Lemma 23).

Each point z, an anchor, is the apex of the cone u -> height(z) - constant |z - u|. The extension is
the upper envelope of the cones.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block
from fastrp._core.inputs.sparse_copies import snapshot_rows
from fastrp._core.numerics.row_blocks import BLOCK, cut
from fastrp._core.runtime.costs import DIFFERENCE_TERM, in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp_ext.core.products import Strips

# The queries and anchors that are compared at a time. Their distances take 512 KiB, so the
# passes over them stay in cache.
_TILE = 256
_PAIR_TERMS = 60  # the root, the cone and the maximum of one pair, counted as coordinates


class _Cones(NamedTuple):
    """The anchors that are compared with a tile of queries at a time."""

    heights: Array
    highest: float
    squared_distances: Callable[[Matrix], Array]  # from each of some float64 rows to each anchor


def raise_to_extension(
    best: Array, Q: Matrix, *, X: Array, anchors: Array, heights: Array, constant: float, team: Team
) -> None:
    """Raise each best[i] to the largest heights[j] - constant |Q[i] - X[j]| for j in `anchors`.

    X is dense. A row skips the anchors that are no higher than its best so far, so falling
    heights are fastest.
    """
    terms_a_pair = X.size // X.shape[0] + _PAIR_TERMS
    steps_held = max(1, BLOCK // (_TILE * terms_a_pair))  # bounds both the memory and a tile's time
    for held in cut(anchors, _TILE * steps_held):
        checkpoint()
        groups = [
            _Cones(heights[some], heights[some].max(), _distances_to(X[some]))
            for some in cut(held, _TILE)
        ]
        cost = len(best) * len(held) * terms_a_pair * DIFFERENCE_TERM
        tile = partial(_raise_tile, best, Q, groups, constant)
        team.split(tile, len(best), in_seconds(cost, FLOAT64.itemsize), most=_TILE)


def _raise_tile(best: Array, Q: Matrix, groups: list[_Cones], constant: float, rows: slice) -> None:
    open_rows = np.arange(rows.start, rows.stop)
    queries = row_block(snapshot_rows(Q, rows), 0, len(open_rows), FLOAT64)
    for cones, highest_left in zip(groups, _highest_from_each(groups), strict=True):
        still_open = best[open_rows] < highest_left
        if not still_open.any():
            return
        if not still_open.all():
            open_rows, queries = open_rows[still_open], queries[still_open]
        depths = cones.squared_distances(queries)
        np.sqrt(depths, out=depths)
        if constant != 1:  # saves a pass
            depths *= constant
        depths -= cones.heights
        best[open_rows] = np.maximum(best[open_rows], -depths.min(axis=1))


def _highest_from_each(groups: list[_Cones]) -> Array:
    """Return, for each group, the greatest height in it or in any later one."""
    return np.maximum.accumulate([cones.highest for cones in reversed(groups)])[::-1]


def _distances_to(points: Array) -> Callable[[Matrix], Array]:
    """Return the function from a block of float64 rows to their squared distances to `points`."""
    n, d = points.shape
    points = row_block(points, 0, n, FLOAT64)
    packed = Strips(n, d, FLOAT64).put(points)

    def squared_distances(rows: Matrix) -> Array:
        out = np.empty((rows.shape[0], n))
        packed.distances(rows.toarray() if sparse.issparse(rows) else rows, out)
        return out

    return squared_distances
