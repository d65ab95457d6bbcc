"""The scan of all pairs of rows for each trial's largest product with a unit secant."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, working_type
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.row_blocks import cut, pieces
from fastrp._core.numerics.trial_products import Operand
from fastrp._core.runtime.costs import SECANT_TRIAL, in_seconds
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp.neighbors._search.searcher import nearby_order
from fastrp.width import _pairs
from fastrp.width._extremes import product_extremes
from fastrp.width._pairs import Pairs, PairTile
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import TRIAL_BATCH
from fastrp_ext.core.products import Strips
from fastrp_ext.montecarlo.widths import scan_secants

_PASS_TRIALS = 256  # a pass over the pairs takes a multiple of this, to repay their distances
_PRODUCTS = 1 << 24  # of points and trials held at a time, unless the shortest pass takes more

_CENTRE_SAMPLE = 31  # rows, about, whose medians are the centre: outliers do not move it
_SORT_BEYOND = 1024  # rows; with fewer, sorting them by position costs more than it saves

# A product's error grows with the row's distance from the centre, not from its pair. So a pair is
# measured directly if its squared distance is under this share of the row's from the centre.
_CLOSE_FLOAT32, _CLOSE_FLOAT64 = 1e-5, 1e-11
_FEWEST_DIRECT = 48  # pairs measured at a time, since each batch draws the normals again
# Measuring directly is slow, so past this share of the pairs plus this many, float64 takes over.
_TOLERATED_SHARE, _TOLERATED_PAIRS = 0.01, 10_000


class _TooClose(Exception):
    """So many pairs are too close for float32 that float64 is the faster way."""


def largest_secant_products(X: Matrix, variates: Variates, trials: range, team: Team) -> Array:
    """Return each trial's largest product with a unit secant of a checked X."""
    X = _pairs.gatherable(X)
    distinct = np.flatnonzero(first_copies(X, team) == np.arange(X.shape[0]))
    largest, dtype = None, FLOAT64 if sparse.issparse(X) else working_type(X)
    with suppress(_TooClose):
        largest = _Scan(X, distinct, dtype, variates, team).run(trials)
    if largest is None:
        largest = _Scan(X, distinct, FLOAT64, variates, team).run(trials)
    if not largest.any():
        raise ValueError(_pairs.TOO_FEW_ROWS)
    return largest


class _Scan:
    """One scan of all pairs. Far pairs use the difference of the two rows' products with g."""

    def __init__(
        self, X: Matrix, rows: Array, dtype: np.dtype[Any], variates: Variates, team: Team
    ) -> None:
        self.pairs, self.variates, self.team = Pairs(X, rows, dtype), variates, team
        self.centre = None if self.pairs.sparse else _median_row(self.pairs)
        if len(rows) > _SORT_BEYOND:  # neighbouring rows have similar products, so more is skipped
            sketch = self._products(range(TRIAL_BATCH))  # random coordinates to sort by
            np.nan_to_num(sketch, copy=False, posinf=0, neginf=0)  # X may have been edited since
            self.pairs.rows = rows[nearby_order(sketch, team)]
        self.close = self.pairs.accuracy_limits()
        if self.centre is not None:
            self.close += _lost_to_rounding(self.pairs, self.centre)

    def run(self, trials: range) -> Array:
        """Return each trial's largest product with a unit secant."""
        n = len(self.pairs.rows)
        passes = cut(trials, _PASS_TRIALS * max(1, _PRODUCTS // n // _PASS_TRIALS))
        pair_seconds = self.pairs.seconds + in_seconds(len(passes[0]) * SECANT_TRIAL)
        tiles = _pairs.pair_tiles(n, self.pairs.side, pair_seconds)
        with self.team.bar("Pairs", len(passes) * _pairs.count_pairs(tiles)) as advance:
            return np.concatenate([self._pass(some, tiles, advance) for some in passes])

    def _products(self, trials: range) -> Array:
        """Return the product of each of the pairs' rows with each trial's normal vector."""
        pairs, n = self.pairs, len(self.pairs.rows)
        X = pairs.centred[pairs.rows] if pairs.sparse else pairs.X
        points, products = Operand(X, pairs.dtype), np.empty((n, len(trials)), pairs.dtype)

        def tile(block: Any, out: Array, rows: slice) -> None:
            if pairs.sparse:
                points.multiply(block, rows, out[rows])
            else:
                block.apply(pairs.gather(pairs.rows[rows]), out[rows], centre=self.centre)

        most = len(pieces(pairs.rows, X, least=points.height)[0])
        for some in points.blocks(trials):
            out = products[:, some.start - trials.start : some.stop - trials.start]
            task = partial(tile, points.draw(self.variates, some, self.team), out)
            self.team.split(task, n, len(some) * points.trial_seconds, most=most)
        return products

    def _pass(self, trials: range, tiles: list[PairTile], advance: Advance) -> Array:
        pairs, products = self.pairs, self._products(trials)
        known = np.zeros(len(trials), pairs.dtype)  # the best so far, which lets tiles skip pairs
        close_counts: list[int] = []

        def scan(tile: PairTile) -> Array:
            columns, distances = tile.columns, pairs.against(tile.columns)
            best, direct = known.copy(), np.zeros(len(trials))
            for rows in tile.runs:
                checkpoint()
                squared = distances(rows)
                left_out = scan_secants(
                    squared,
                    products,
                    first_row=rows.start,
                    first_column=columns.start,
                    close=self.close,
                    best=best,
                )
                if left_out is not None:
                    i, j = left_out
                    close_counts.append(len(i))
                    if self._float64_is_faster(sum(close_counts)):
                        raise _TooClose
                    found = self._directly(pairs.rows[rows][i], pairs.rows[columns][j], trials)
                    np.maximum(direct, found, out=direct)
                advance(squared.size)
            np.maximum(known, best, out=known)
            return np.maximum(best, direct)

        return np.max(self.team.map(scan, tiles), axis=0)

    def _float64_is_faster(self, close_pairs: int) -> bool:
        all_pairs = len(self.pairs.rows) ** 2 / 2
        tolerated = all_pairs * _TOLERATED_SHARE + _TOLERATED_PAIRS
        return self.pairs.dtype != FLOAT64 and close_pairs > tolerated

    def _directly(self, i: Array, j: Array, trials: range) -> Array:
        """Return the largest products with some secants, from their own differences."""
        X, alone, best = self.pairs.X, Team(1), np.zeros(len(trials))
        for some in pieces(np.arange(len(i)), X, least=_FEWEST_DIRECT):
            checkpoint()
            units = unit_rows(_pairs.differences(X, i[some], j[some]))
            found = product_extremes(Operand(units, FLOAT64), self.variates, trials, alone)
            best = np.max([best, found.high, -found.low], axis=0)
        return best


def _median_row(pairs: Pairs) -> Array:
    """Return the median of each column in a sample of dense rows."""
    sample = pairs.gather(pairs.rows[:: max(1, len(pairs.rows) // _CENTRE_SAMPLE)])
    return np.sort(sample, axis=0)[len(sample) // 2].copy()


def _lost_to_rounding(pairs: Pairs, centre: Array) -> Array:
    """Return for each row the squared distance under which its products cannot resolve a pair."""
    share = _CLOSE_FLOAT64 if pairs.dtype == FLOAT64 else _CLOSE_FLOAT32
    packed, limits = Strips(1, len(centre), pairs.dtype).put(centre), []
    for piece in pieces(pairs.rows, pairs.X):
        out = np.empty((len(piece), 1), pairs.dtype)
        packed.distances(pairs.gather(piece), out, scale=share)
        limits.append(out.ravel())
    return np.concatenate(limits)
