"""The flip trials: products of the points with each trial's vector, tallied while in cache."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.trial_products import Operand, padded_trials
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import TILE_SECONDS, Team
from fastrp._core.seeds import MatrixSpec, Purpose, trial_seeds
from fastrp.flips._sides import Sides, original_sides
from fastrp.flips._span import in_span
from fastrp.flips._vectors import DrawnVectors, GaussianVectors, Vectors
from fastrp_ext.montecarlo.flips import tally

_BLOCKS_PER_THREAD = 4  # fewer whole blocks would not keep the threads equally busy
_HELD_COUNTS = 1 << 22  # the most per-point counts that wait to be added up


class _Counts(NamedTuple):
    """The flips in one block of trials."""

    per_trial: Array
    per_point: Array
    ties: int


def count_flips(
    X: Matrix, h: Array, intercept: float, spec: MatrixSpec, n_trials: int, team: Team
) -> tuple[Array, Array, float]:
    """Check the values of X. Return the flip rate of each trial and each point, and of ties."""
    padded = range(padded_trials(n_trials))
    sides = original_sides(X, h, intercept, spec, team)
    if spec.kind == "gaussian":
        sides, h = in_span(sides, h, team)
    n, seeds = X.shape[0], trial_seeds(spec.seed, Purpose.FLIP_TRIAL, len(padded))
    source = GaussianVectors if spec.kind == "gaussian" else DrawnVectors
    vectors = source(spec, sides.points, h, seeds)
    per_trial = allocate((n_trials,), np.float64, "use fewer trials")

    def run(threads: Team, trials: range) -> _Counts:
        count = min(trials.stop, n_trials) - trials.start
        drawn = vectors.draw(trials, count, threads)
        counts = _tally_block(sides, drawn, intercept, len(trials), count, threads)
        per_trial[trials.start : trials.stop] = counts.per_trial / n
        advance(count)
        return counts

    blocks = sides.points.blocks(padded)
    by_blocks = _threads_take_whole_blocks(sides.points, blocks, team)
    outer, inner = (team, Team(1)) if by_blocks else (Team(1), team)
    step = max(team.workers, _HELD_COUNTS // n)
    per_point, ties = np.zeros(n), 0
    with team.bar("Trials", n_trials) as advance:
        for first in range(0, len(blocks), step):
            for counts in outer.map(partial(run, inner), blocks[first : first + step]):
                per_point += counts.per_point
                ties += counts.ties
    return per_trial, per_point / n_trials, ties / (n * n_trials)


def _threads_take_whole_blocks(points: Operand, blocks: list[range], team: Team) -> bool:
    """With few rows a block is only one tile of work, and best stays in one thread's cache."""
    block_seconds = len(blocks[0]) * points.trial_seconds
    return len(blocks) >= _BLOCKS_PER_THREAD * team.workers and block_seconds < TILE_SECONDS


def _tally_block(
    sides: Sides, vectors: Vectors, intercept: float, size: int, count: int, team: Team
) -> _Counts:
    """Count the flips in the first `count` trials of a block of `size`."""
    points = sides.points
    with np.errstate(over="ignore"):
        slopes = vectors.slopes.astype(points.dtype)
        offsets = (intercept / vectors.gains).astype(points.dtype)
    per_point = np.zeros(points.n, np.intc)

    def tile(rows: slice) -> tuple[Array, int]:
        per_trial, ties = np.zeros(count, np.intc), 0
        for part in points.pieces(rows, size):
            products = np.empty((part.stop - part.start, size), points.dtype)
            points.multiply(vectors.block, part, products)
            ties += tally(
                products,
                signs=sides.signs[part],
                along=sides.along[part],
                slack=sides.slack[part],
                slopes=slopes,
                offsets=offsets,
                per_point=per_point[part],
                per_trial=per_trial,
            )
        return per_trial, ties

    tiles = team.split(tile, points.n, size * points.trial_seconds, multiple=points.height)
    per_trial, ties = zip(*tiles, strict=True)
    return _Counts(np.array(per_trial, np.int64).sum(axis=0), per_point, sum(ties))
