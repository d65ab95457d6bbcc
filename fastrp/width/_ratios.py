"""The least and greatest ratio of an embedding's distances to the original ones."""

from __future__ import annotations

import math

import numpy as np

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.runtime.costs import NUMPY_PASSES, in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.width import _pairs
from fastrp.width._pairs import Pairs, PairTile


def extreme_ratios(X: Matrix, Y: Matrix, team: Team) -> tuple[float, float]:
    """Return the extremes of ‖y - y'‖ / ‖x - x'‖ over the pairs with x ≠ x', for checked rows."""
    X, Y = _pairs.gatherable(X), _pairs.gatherable(Y)
    same_x, same_y = first_copies(X, team), first_copies(Y, team)
    _, distinct = np.unique(same_x * X.shape[0] + same_y, return_index=True)
    rows = np.sort(distinct)
    before, after = Pairs(X, rows, FLOAT64), Pairs(Y, rows, FLOAT64)
    limit_x, limit_y = before.accuracy_limits()[:, None], after.accuracy_limits()[:, None]

    def close_ratios(i: Array, j: Array) -> list[float]:
        apart = (i > j) & (same_x[i] != same_x[j])
        merged = apart & (same_y[i] == same_y[j])
        found = _direct_ratios(X, Y, i[apart & ~merged], j[apart & ~merged])
        return [0.0, *found] if merged.any() else found

    def scan(tile: PairTile) -> list[float]:
        in_x, in_y, found = before.against(tile.columns), after.against(tile.columns), []
        extreme_pairs = []
        for run in tile.runs:
            checkpoint()
            squared_x, squared_y = in_x(run), in_y(run)
            too_close = (squared_x < limit_x[run]) | (squared_y < limit_y[run])
            if too_close.any():
                i, j = np.nonzero(too_close)
                squared_x[i, j] = np.nan
                found += close_ratios(rows[run][i], rows[tile.columns][j])
            squared_y /= squared_x
            if not (before.sparse or after.sparse):
                found += _extreme_roots(squared_y, exponent=after.exponent - before.exponent)
            elif not too_close.all():  # sparse distances only pick the pairs to measure
                i, j = extreme_places(squared_y)
                extreme_pairs.append([rows[run][i], rows[tile.columns][j]])
            advance(squared_y.size)
        if extreme_pairs:
            found += _direct_ratios(X, Y, *np.hstack(extreme_pairs))
        return [min(found), max(found)] if found else []

    seconds = before.seconds + after.seconds + in_seconds(NUMPY_PASSES)
    tiles = _pairs.pair_tiles(len(rows), min(before.side, after.side), seconds)
    with team.bar("Pairs", _pairs.count_pairs(tiles)) as advance:
        ratios = [ratio for ends in team.map(scan, tiles) for ratio in ends]
    if not ratios:
        raise ValueError(_pairs.TOO_FEW_ROWS)
    if math.isinf(max(ratios)):
        raise ValueError("A ratio of distances overflows float64; bring X and Y to similar scales.")
    return min(ratios), max(ratios)


def _extreme_roots(squares: Array, exponent: int) -> list[float]:
    """Return 2**exponent times the least and greatest root, or nothing if all are NaN."""
    ends = np.sqrt([np.fmin.reduce(squares, None), np.fmax.reduce(squares, None)])
    with np.errstate(over="ignore"):
        return np.ldexp(ends[~np.isnan(ends)], exponent).tolist()


def extreme_places(values: Array) -> tuple[Array, ...]:
    """Return the rows and columns of a least and a greatest value, ignoring NaN."""
    ends = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    return np.unravel_index([(values == end).argmax() for end in ends], values.shape)


def _direct_ratios(X: Matrix, Y: Matrix, i: Array, j: Array) -> list[float]:
    """Return the extreme ratios among some pairs, from their own differences."""

    def lengths(points: Matrix, some: Array) -> Array:
        steps = _pairs.differences(points, i[some], j[some])
        return (unit_rows(steps) * steps).sum(axis=1)

    found = []
    for some in pieces(np.arange(len(i)), max(X, Y, key=lambda points: points.size)):
        checkpoint()
        before, after = lengths(X, some), lengths(Y, some)
        with np.errstate(over="ignore"):
            ratios = after[before > 0] / before[before > 0]
        found += [float(ratios.min()), float(ratios.max())] if len(ratios) else []
    return found
