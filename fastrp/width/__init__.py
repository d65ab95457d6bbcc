"""Gaussian widths, and the distortion of distances that an embedding causes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import (
    FLOAT64,
    SAFE_SQUARES,
    Array,
    Matrix,
    as_matrix,
    check_rows,
    check_values,
    working_type,
)
from fastrp._core.blocks import pieces
from fastrp._core.directions import unit_rows
from fastrp._core.duplicates import first_copies
from fastrp._core.estimate import Estimate
from fastrp._core.memory import check_room
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.scalars import Rng, as_seed
from fastrp._core.seeds import Purpose
from fastrp._core.trials import Operand, normals, padded_trials
from fastrp.neighbors._search import nearby_order
from fastrp.width._pairs import Pairs, area, clean, differences, triangle
from fastrp_ext.core.memory import readable
from fastrp_ext.core.products import SPAN_DEPTH, Strips
from fastrp_ext.montecarlo.widths import TRIALS, extremes, scan_secants

_PRODUCTS = 1 << 24  # of points and trials that `secant_width` holds, if over 256 trials
_NO_PAIR = "X has fewer than two distinct rows, so no two points are apart; pass more data."


def gaussian_width(
    T: Matrix,
    *,
    n_trials: int = 256,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the Gaussian width of the rows of T: the mean of max over t of g·t, g normal.

    Each trial gives (max - min) / 2, which has the same mean and less variance, and does not
    change when T is shifted. Takes O(n d n_trials) time.

    Parameters
    ----------
    T : array_like or sparse matrix of shape (n, d)
    n_trials : int
        Trial t is the same whatever this is.
    rng : None, int, SeedSequence or Generator
    workers : int, default: every core available to the process
    progress : bool

    Examples
    --------
    >>> width = gaussian_width([[0, 0], [3, 4]], n_trials=100000, rng=0)
    >>> round(width.value, 1)  # 5 / √(2π)
    2.0
    """
    team = Team(workers, progress)
    T = as_matrix(T, "T")
    check_rows(T, "T", 1)
    trials = range(padded_trials(n_trials))
    variates = normals(as_seed(rng), Purpose.GAUSSIAN_WIDTH)
    dense = isinstance(T, np.ndarray)
    check_values(T[:1] if dense else T, "T")
    for dtype in (working_type(T), FLOAT64) if dense else (FLOAT64,):
        centre = T[0].astype(dtype) if dense else None
        with team.bar("Trials", len(trials)) as advance:
            low, high, squares = _extremes(
                Operand(T, dtype), variates, trials, centre, team, advance
            )
        if not squares < SAFE_SQUARES or (dense and float(np.abs(T[0]).max()) > 1e140):
            check_values(T, "T")
        if dtype == FLOAT64 or squares < SAFE_SQUARES:  # else float32 may have overflowed
            break
    return Estimate((high - low)[:n_trials] / 2)


def _extremes(
    operand: Operand,
    variates: Any,
    trials: range,
    centre: Array | None,
    team: Team,
    advance: Callable[[float], Any] = float,
) -> tuple[Array, Array, float]:
    """Return each trial's least and greatest product, and the rows' sum of squares."""

    def tile(block: Any, count: int, rows: slice) -> tuple[Array, Array, float]:
        ends, squares = (
            np.repeat(np.array([[np.inf], [-np.inf]], operand.dtype), count, axis=1),
            0.0,
        )
        if not operand.sparse and len(operand.columns) <= SPAN_DEPTH and readable(operand.X):
            squares = block.span(operand.X[rows], ends, centre)
        else:
            for part in operand.pieces(rows, count):
                products = np.empty((part.stop - part.start, count), operand.dtype)
                squares += operand.multiply(block, part, products, centre)
                extremes(products, *ends)
        advance(count * (rows.stop - rows.start) / operand.n)
        return ends[0], ends[1], squares

    least, most, total = [], [], 0.0
    for some in operand.blocks(trials):
        task = partial(tile, operand.draw(variates, some, team), len(some))
        tiles = team.split(task, operand.n, len(some) * operand.trial_seconds, 12)
        lows, highs, squares = zip(*tiles, strict=True)
        least.append(np.min(lows, axis=0))
        most.append(np.max(highs, axis=0))
        total = sum(squares)
    return np.concatenate(least, dtype=np.float64), np.concatenate(most, dtype=np.float64), total


class _TooClose(Exception):
    """So many pairs are too close for float32 that float64 is the faster way."""


def secant_width(
    X: Matrix,
    *,
    n_trials: int = 256,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the Gaussian width of the unit secants (x - x') / |x - x'| of the rows of X.

    `gordon_dim` turns it into a k that preserves the distances within X. A sample's secant width
    is a lower bound on its support's, and can never exceed √(2 ln n(n - 1)).

    Equal rows are skipped, and close pairs are measured from their own differences. Takes
    O(n² (d + n_trials)) time and O(n) memory. The arguments are those of `gaussian_width`.

    Examples
    --------
    >>> width = secant_width([[0, 0], [1, 1], [5, 5]], n_trials=100000, rng=0)
    >>> round(width.value, 1)  # √(2 / π), as for any points on a line
    0.8
    """
    team = Team(workers, progress)
    X = as_matrix(X, "X")
    check_rows(X, "X", 2)
    check_room(X, "X", 1200)
    trials = range(padded_trials(n_trials))
    variates = normals(as_seed(rng), Purpose.SECANT_WIDTH)
    check_values(X, "X", team)
    X = clean(X)
    rows = np.flatnonzero(first_copies(X, team) == np.arange(X.shape[0]))
    try:
        dtype = FLOAT64 if sparse.issparse(X) else working_type(X)
        samples = _Secants(X, rows, dtype, variates, team).widths(trials)
    except _TooClose:
        samples = _Secants(X, rows, FLOAT64, variates, team).widths(trials)
    if not samples.any():
        raise ValueError(_NO_PAIR)
    return Estimate(samples[:n_trials])


class _Secants:
    """One scan of all pairs. Far pairs use the difference of the two rows' products with g."""

    def __init__(self, X: Matrix, rows: Array, dtype: np.dtype[Any], variates: Any, team: Team):
        self.pairs = pairs = Pairs(X, rows, dtype)
        self.variates, self.team, self.centre = variates, team, None
        if not pairs.sparse:
            sample = pairs.gather(rows[:: max(1, len(rows) // 31)])
            self.centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        if len(rows) > 1024:  # rows that lie together bound each other's products tightly
            sketch = np.ascontiguousarray(self._products(range(TRIALS))[:, :24])
            pairs.rows = rows[nearby_order(sketch, team)]
        self.close = pairs.doubtful()
        if self.centre is not None:
            # A product's error grows with the row's distance from the centre, not from its pair.
            centre = Strips(1, len(self.centre), dtype).put(self.centre)
            norms = [np.empty((len(piece), 1), dtype) for piece in pieces(pairs.rows, X)]
            for piece, out in zip(pieces(pairs.rows, X), norms, strict=True):
                centre.distances(pairs.gather(piece), out, 1e-11 if dtype == FLOAT64 else 1e-5)
            self.close += np.concatenate(norms).ravel()

    def _products(self, trials: range) -> Array:
        pairs, n = self.pairs, len(self.pairs.rows)
        X = pairs.X[pairs.rows] if pairs.sparse else pairs.X
        operand, products = Operand(X, pairs.dtype), np.empty((n, len(trials)), pairs.dtype)

        def tile(block: Any, out: Array, rows: slice) -> None:
            if pairs.sparse:
                operand.multiply(block, rows, out[rows])
                np.ldexp(out[rows], -pairs.exponent, out=out[rows])
            else:
                block.apply(pairs.gather(pairs.rows[rows]), out[rows], 1, self.centre)

        for some in operand.blocks(trials):
            out = products[:, some.start - trials.start : some.stop - trials.start]
            task = partial(tile, operand.draw(self.variates, some, self.team), out)
            most = len(pieces(pairs.rows, X, 12)[0])
            self.team.split(task, n, len(some) * operand.trial_seconds, most=most)
        return products

    def widths(self, trials: range) -> Array:
        """Return each trial's largest product with a unit secant."""
        n = len(self.pairs.rows)
        step = max(256, _PRODUCTS // n // 256 * 256)
        passes = [trials[start : start + step] for start in range(0, len(trials), step)]
        tasks = triangle(n, self.pairs.side, self.pairs.seconds + len(passes[0]) * 1e-11)
        with self.team.bar("Pairs", len(passes) * area(tasks)) as advance:
            return np.concatenate([self._scan(some, tasks, advance) for some in passes])

    def _scan(self, trials: range, tasks: list, advance: Callable[[float], Any]) -> Array:
        pairs, products = self.pairs, self._products(trials)
        known = np.zeros(len(trials), pairs.dtype)  # some pair has reached these; a mere head start
        counts: list[int] = []

        def tile(task: tuple[slice, list[slice]]) -> Array:
            columns, runs = task
            squared, best, direct = pairs.against(columns), known.copy(), np.zeros(len(trials))
            for rows in runs:
                checkpoint()
                block = squared(rows)
                places = scan_secants(block, products, rows.start, columns.start, self.close, best)
                if places is not None:
                    counts.append(len(places[0]))
                    if pairs.dtype != FLOAT64 and sum(counts) > len(products) ** 2 / 200 + 1e4:
                        raise _TooClose
                    i, j = pairs.rows[rows][places[0]], pairs.rows[columns][places[1]]
                    np.maximum(direct, self._directly(i, j, trials), out=direct)
                advance(block.size)
            np.maximum(known, best, out=known)
            return np.maximum(best, direct)

        return np.max(self.team.map(tile, tasks), axis=0)

    def _directly(self, i: Array, j: Array, trials: range) -> Array:
        X, alone, best = self.pairs.X, Team(1), np.zeros(len(trials))
        for some in pieces(np.arange(len(i)), X, 48):
            checkpoint()
            units = unit_rows(differences(X, i[some], j[some]))
            low, high, _ = _extremes(Operand(units, FLOAT64), self.variates, trials, None, alone)
            best = np.max([best, high, -low], axis=0)
        return best


def distance_ratios(
    X: Matrix, Y: Matrix, *, workers: int | None = None, progress: bool = False
) -> tuple[float, float]:
    """Return the least and greatest |y - y'| / |x - x'| over all pairs of rows with x ≠ x'.

    Row i of Y is the embedding of row i of X. These are ratios of lengths, not of squares, and
    are computed in float64. Takes O(n² d) time and O(n) memory.

    Examples
    --------
    >>> distance_ratios([[0, 0], [3, 4], [3, 0]], [[0], [3], [3]])
    (0.0, 1.0)
    """
    team = Team(workers, progress)
    X, Y = as_matrix(X, "X"), as_matrix(Y, "Y")
    check_rows(X, "X", 2)
    check_room(X, "X", 100)
    n = X.shape[0]
    if Y.shape[0] != n:
        raise ValueError(
            f"Y has {Y.shape[0]} rows but X has {n}; row i of Y must embed row i of X."
        )
    check_values(X, "X", team)
    check_values(Y, "Y", team)
    X, Y = clean(X), clean(Y)
    same_x, same_y = first_copies(X, team), first_copies(Y, team)
    rows = np.sort(np.unique(same_x * n + same_y, return_index=True)[1])
    before, after = Pairs(X, rows, FLOAT64), Pairs(Y, rows, FLOAT64)
    doubt_x, doubt_y = before.doubtful()[:, None], after.doubtful()[:, None]

    def tile(task: tuple[slice, list[slice]]) -> list[float]:
        columns, runs = task
        from_x, from_y, found = before.against(columns), after.against(columns), []
        for run in runs:
            checkpoint()
            sx, sy = from_x(run), from_y(run)
            doubt = (sx < doubt_x[run]) | (sy < doubt_y[run])
            if doubt.any():
                i, j = np.nonzero(doubt)
                sx[i, j] = np.nan
                i, j = rows[run][i], rows[columns][j]
                apart = (i > j) & (same_x[i] != same_x[j])
                merged = apart & (same_y[i] == same_y[j])
                found += [0.0] * int(merged.any())
                found += _direct_ratios(X, Y, i[apart & ~merged], j[apart & ~merged])
            sy /= sx
            ends = np.sqrt([np.fmin.reduce(sy, None), np.fmax.reduce(sy, None)])
            with np.errstate(over="ignore"):
                found += np.ldexp(ends[~np.isnan(ends)], after.exponent - before.exponent).tolist()
            advance(sy.size)
        return [min(found), max(found)] if found else []

    tasks = triangle(len(rows), min(before.side, after.side), before.seconds + after.seconds + 3e-9)
    with team.bar("Pairs", area(tasks)) as advance:
        ratios = [ratio for ends in team.map(tile, tasks) for ratio in ends]
    if not ratios:
        raise ValueError(_NO_PAIR)
    if math.isinf(max(ratios)):
        raise ValueError("A ratio of distances overflows float64; bring X and Y to similar scales.")
    return min(ratios), max(ratios)


def _direct_ratios(X: Matrix, Y: Matrix, i: Array, j: Array) -> list[float]:
    """Return the extreme ratios among some pairs, from their own differences."""

    def lengths(points: Matrix, some: Array) -> Array:
        steps = differences(points, i[some], j[some])
        return (unit_rows(steps) * steps).sum(axis=1)

    found = []
    for some in pieces(np.arange(len(i)), max(X, Y, key=lambda points: points.size)):
        checkpoint()
        before, after = lengths(X, some), lengths(Y, some)
        with np.errstate(over="ignore"):
            ratios = after[before > 0] / before[before > 0]
        found += [float(ratios.min()), float(ratios.max())] if len(ratios) else []
    return found
