"""The principal axes that points are rotated onto. Nothing here need be accurate but the `gain`."""

import math
from itertools import pairwise

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.products import times_transpose
from fastrp._core.runtime.team import Team
from fastrp_ext.search.codes.rotation import orthonormalise

LARGEST_COVARIANCE = 1024  # columns, beyond which products with the sample itself are cheaper
_FEW_AXES = 64  # up to here an iteration costs next to nothing, and the boxes repay good axes
# Rough axes prune almost as well as exact ones, so the iterations are few.
_ITERATIONS_FOR_FEW, _ITERATIONS, _ITERATIONS_WITHOUT_COVARIANCE = 8, 3, 3
_BLOCK = 32  # rows that are made orthogonal to all the earlier ones in one product
_ATTEMPTS = 3  # what rounding leaves of one is removed by the next, unless the row had nothing else
_ORTHOGONAL = 2e-6  # a few roundings of a product; a thousand of them add little to the gain
_ONE_THREAD = Team(1)  # the products of a block are too short to share among threads
_GRAM_ROUNDING = 1e-6  # far more than float64 loses in the products of unit rows


def principal_axes(sample: Array, n_axes: int, team: Team, start: Array | None = None) -> Array:
    """Approximate a centred sample's leading axes, in order, by orthogonal iteration.

    `start` gives some of them, found from another sample; that saves an iteration.
    """
    columns = np.ascontiguousarray(sample.T)
    axes = sample[-n_axes:].copy()
    covariance, iterations = None, _ITERATIONS_WITHOUT_COVARIANCE
    if len(columns) <= LARGEST_COVARIANCE:
        covariance = times_transpose(columns, columns, team)
        iterations = _ITERATIONS_FOR_FEW if n_axes <= _FEW_AXES else _ITERATIONS
    if start is not None:
        axes[: len(start)], iterations = start, iterations - 1
    for _ in range(iterations):
        if covariance is None:
            axes = times_transpose(times_transpose(axes, sample, team), columns, team)
        else:
            axes = times_transpose(axes, covariance, team)
        _orthonormalise(axes)
    return axes


def _orthonormalise(rows: Array) -> None:
    """Run Gram-Schmidt in place, a block at a time. A row that depends on others becomes 0."""
    columns = np.empty(rows.shape[::-1], np.float32)  # the finished rows, transposed
    for start in range(0, len(rows), _BLOCK):
        block, earlier = rows[start : start + _BLOCK], rows[:start]
        orthonormalise(block)
        for attempt in range(_ATTEMPTS + 1 if start else 0):
            overlaps = times_transpose(earlier, block, _ONE_THREAD)
            askew = np.abs(overlaps).max(axis=0) > _ORTHOGONAL
            if attempt == _ATTEMPTS or not askew.any():
                block[askew] = 0
                break
            block -= times_transpose(columns[:, :start], overlaps.T, _ONE_THREAD).T
            orthonormalise(block)
        columns[:, start : start + _BLOCK] = block.T


def evened(axes: Array, stops: list[int], team: Team) -> Array:
    """Mix the axes of each stage by a cosine transform, so that one step suits all its bytes."""
    stages = []
    for start, stop in pairwise([0, *stops]):
        odd = 2 * np.arange(stop - start) + 1
        mixing = np.cos(np.outer(odd, odd) * (np.pi / (4 * len(odd)))) * math.sqrt(2 / len(odd))
        stages.append(times_transpose(mixing.astype(np.float32), axes[start:stop].T, team))
    return np.vstack(stages)


def gain(axes: Array, team: Team) -> float:
    """Bound the axes' spectral norm. Their Gram matrix G is nearly a projection, if not always I.

    An eigenvalue λ ≥ 1 of G has λ - 1 ≤ λ² - λ, which is at most the largest row sum of |G² - G|.
    """
    exact = axes.astype(np.float64)
    gram = times_transpose(exact, exact, team)
    excess = np.abs(times_transpose(gram, gram, team) - gram).sum(axis=1).max()
    return math.sqrt(1 + excess + _GRAM_ROUNDING)
