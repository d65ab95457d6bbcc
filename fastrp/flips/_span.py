"""Few long rows and h, as short rows with the same inner products.

A Gaussian projection has the same law in every orthonormal basis. So the trials need draws only in
the span of the rows and h, and the Cholesky factor of their Gram matrix gives coordinates there.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from fastrp._core.inputs.arrays import Array, contiguous
from fastrp._core.numerics.products import apply_block
from fastrp._core.numerics.trial_products import Operand
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.flips._sides import Sides
from fastrp_ext.core.products import Strips

# The Gram matrix of so many rows costs a quarter of the default trials. The choice cannot depend on
# their number, since a trial is the same whatever that is.
_MOST_ROWS = 512
_LEAST_COLUMNS, _LEAST_COLUMNS_A_ROW = 1024, 4  # with fewer, little would be saved
_PIECES = 8  # of the columns, for the threads. The count is fixed, since it decides the last bits
_PANEL = 64  # columns of the Gram matrix that are found at a time, from the diagonal down
# Each row must have this share of its square outside the span of the earlier ones, which is
# thousands of times what rounding can change in float32.
_LEAST_NEW_SHARE = 1e-3
_LEAST_SQUARE = 1e-25  # of a row, so that none of its products that matter has underflowed


def in_span(sides: Sides, h: Array, team: Team) -> tuple[Sides, Array]:
    """Return the points and h in fewer coordinates, or as they are where that is of no use."""
    points, d = sides.points, len(h)
    is_wide = d >= max(_LEAST_COLUMNS, _LEAST_COLUMNS_A_ROW * points.n)
    if points.sparse or points.n > _MOST_ROWS or not is_wide:
        return sides, h
    gram = np.zeros((points.n + 1, points.n + 1))
    gram[:, 0] = np.square(h).sum(), *sides.along
    pieces = [slice(*ends) for ends in pairwise(np.linspace(0, d, _PIECES + 1).astype(int))]
    with np.errstate(invalid="ignore"):
        for part in team.map(partial(_lower_gram, points), pieces):
            gram[1:, 1:] += part
    if not (np.isfinite(gram).all() and gram.diagonal().min() >= _LEAST_SQUARE):
        return sides, h
    try:
        coordinates = np.linalg.cholesky(gram)  # which reads only the lower triangle
    except np.linalg.LinAlgError:
        return sides, h
    if (np.square(coordinates.diagonal()) < _LEAST_NEW_SHARE * gram.diagonal()).any():
        return sides, h
    short = Operand(coordinates[1:].astype(points.dtype), points.dtype)
    return sides._replace(points=short), coordinates[0]


def _lower_gram(points: Operand, columns: slice) -> Array:
    """Return a matrix whose lower triangle has the rows' inner products in some columns."""
    X, gram = points.X[:, columns], np.zeros((points.n, points.n), points.dtype)
    for start in range(0, points.n, _PANEL):
        checkpoint()
        panel = slice(start, start + _PANEL)
        rows = contiguous(X[panel], points.dtype)
        packed = Strips(len(rows), X.shape[1], points.dtype).put(rows)
        apply_block(packed, X[start:], gram[start:, panel], 1)
    return gram
