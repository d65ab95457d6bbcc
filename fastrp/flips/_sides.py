"""Which side of the hyperplane each point starts on, and how exactly the trials must work."""

import math
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs import arrays
from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.numerics.trial_products import Operand
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.flips._geometry import row_lengths

_TIE = 1e-12  # a score under this share of its usual size is a zero that was rounded
# Sums of X's squares between which its products stay far from the ends of float32's range.
_LEAST_SQUARES, _MOST_SQUARES = 1e-40, 1e40

# The sample of X that shows whether it lies on a grid: small, so that it costs next to nothing.
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 16, 128
_FEW_BITS = 12  # half of float32's, so a continuous value rarely has so few
_MOST_DISTINCT = 0.95  # values on a grid have at most this share of distinct magnitudes,
_LEAST_SHORT = 0.05  # or more than this share of few bits


class Sides(NamedTuple):
    """The points and their places relative to the hyperplane, in the type that the trials use."""

    points: Operand
    signs: Array  # of h·x + intercept; 0 for a zero row, which never flips
    along: Array  # h·x
    slack: Array  # a score within this of 0 is a tie


def original_sides(X: Matrix, h: Array, intercept: float, spec: MatrixSpec, team: Team) -> Sides:
    """Check the values of X, and place its rows in float64."""
    exact = Operand(X, FLOAT64)
    along, squares = exact.times(h, team)
    if exact.sparse or not squares < arrays.SAFE_SQUARES:
        arrays.check_values(X, "X")
    X, slack = exact.X, np.zeros(exact.n)
    # With entries 0 and ±1, values on a grid can tie; float64 tells that from a near miss.
    may_tie = spec.kind != "gaussian" and (_on_a_grid(h) or _on_a_grid(_sample(exact)))
    if may_tie:
        slack = row_lengths(X) * (_TIE * math.sqrt(np.square(h).sum()))
    signs = np.where(along + intercept >= -slack, 1.0, -1.0)
    for rows in pieces(np.flatnonzero(along == 0), X):
        is_zero = (X[rows].astype(np.float64) != 0).sum(axis=1) == 0
        signs[rows[is_zero]] = 0
    fits_float32 = arrays.working_type(X) != FLOAT64 and _LEAST_SQUARES < squares < _MOST_SQUARES
    points = Operand(X, arrays.working_type(X)) if fits_float32 and not may_tie else exact
    slack *= math.sqrt(spec.weight)  # the trials' matrices are unscaled
    dtype = points.dtype
    return Sides(points, signs.astype(dtype), along.astype(dtype), slack.astype(dtype))


def _sample(points: Operand) -> Array:
    X, (n, d) = points.X, points.X.shape
    if points.sparse:
        return X.data[: _SAMPLE_ROWS * _SAMPLE_COLUMNS]
    return X[:: 1 + n // _SAMPLE_ROWS, :: 1 + d // _SAMPLE_COLUMNS]


def _on_a_grid(values: Array) -> bool:
    """Say whether values look discrete: many are repeated, or have few significant bits."""
    sizes = np.abs(values[values != 0].astype(np.float64))
    short = np.ldexp(np.frexp(sizes)[0], _FEW_BITS) % 1 == 0
    return len(np.unique(sizes)) <= _MOST_DISTINCT * len(sizes) or short.mean() > _LEAST_SHORT
