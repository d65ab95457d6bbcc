"""The least and greatest product of a set's rows with each trial's normal vector."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import (
    FLOAT64,
    SAFE_SQUARES,
    Array,
    Matrix,
    as_points,
    check_values,
    working_type,
)
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.numerics.trial_products import Operand
from fastrp._core.runtime.team import Advance, Team, no_progress
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import DEPTH
from fastrp_ext.core.memory import readable
from fastrp_ext.montecarlo.widths import extremes

# Squares about the centre show that the values are in range only if the centre is under this.
_SAFE_CENTRE = 1e140


class Extremes(NamedTuple):
    """Each trial's least and greatest product, and the sum of squares of dense, centred rows."""

    low: Array
    high: Array
    squares: float


def half_ranges(T: Matrix, variates: Variates, trials: range, team: Team) -> Array:
    """Return (max - min) / 2 for each trial. The values of T are checked on the way."""
    if isinstance(T, np.ndarray):
        check_values(T[:1], "T")
        found = _checked_extremes(T, working_type(T), variates, trials, team)
        if working_type(T) != FLOAT64 and not found.squares < SAFE_SQUARES:  # float32 overflowed
            found = _checked_extremes(T, FLOAT64, variates, trials, team)
    else:
        T = as_points(T, "T", FLOAT64)
        T = moved_block(T, slice(0, T.shape[0]), typical_row(T))  # keeps the digits of a far set
        with team.bar("Trials", len(trials)) as advance:
            found = product_extremes(Operand(T, FLOAT64), variates, trials, team, advance=advance)
    return (found.high - found.low) / 2


def _checked_extremes(
    T: Array, dtype: np.dtype[Any], variates: Variates, trials: range, team: Team
) -> Extremes:
    """Return the extremes about the first row, which keeps the digits of a set that is far out."""
    centre = T[0].astype(dtype)
    with team.bar("Trials", len(trials)) as advance:
        found = product_extremes(Operand(T, dtype), variates, trials, team, centre, advance)
    if not found.squares < SAFE_SQUARES or float(np.abs(T[0]).max()) > _SAFE_CENTRE:
        check_values(T, "T")
    return found


def product_extremes(
    points: Operand,
    variates: Variates,
    trials: range,
    team: Team,
    centre: Array | None = None,
    advance: Advance = no_progress,
) -> Extremes:
    """Return the extremes, in float64, of the products of the points less `centre`."""

    def tile(block: Any, count: int, rows: slice) -> Extremes:
        ends = np.repeat(np.array([[np.inf], [-np.inf]], points.dtype), count, axis=1)
        low, high = ends
        if _fits_span_tile(points):
            squares = block.span(points.X[rows], ends, centre)
        else:
            squares = 0.0
            for part in points.pieces(rows, count):
                products = np.empty((part.stop - part.start, count), points.dtype)
                squares += points.multiply(block, part, products, centre)
                extremes(products, low, high)
        advance(count * (rows.stop - rows.start) / points.n)
        return Extremes(low, high, squares)

    lows, highs, squares = [], [], 0.0
    for some in points.blocks(trials):
        task = partial(tile, points.draw(variates, some, team), len(some))
        seconds = len(some) * points.trial_seconds
        tiles = team.split(task, points.n, seconds, multiple=points.height)
        lows.append(np.min([each.low for each in tiles], axis=0))
        highs.append(np.max([each.high for each in tiles], axis=0))
        squares = sum(each.squares for each in tiles)  # the same for every block
    low, high = np.concatenate(lows, dtype=np.float64), np.concatenate(highs, dtype=np.float64)
    return Extremes(low, high, squares)


def _fits_span_tile(points: Operand) -> bool:
    """Say whether the kernel that stores no products applies. It needs short, dense rows."""
    return not points.sparse and len(points.columns) <= DEPTH and readable(points.X)
