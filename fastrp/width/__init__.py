"""Gaussian widths, and the distortion of distances that an embedding causes.

`_extremes` finds the trials of `gaussian_width`, `_secants` those of `secant_width`, and `_support`
those of `support_width`. `_ratios` does the work of `distance_ratios`. It and `_secants` walk over
all pairs of rows through `_pairs`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from fastrp._core.estimate import Estimate, WidthEstimate
from fastrp._core.inputs.arrays import Array, Matrix, as_matrix, check_rows, check_values
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.numerics.trial_products import normals, padded_trials
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_seed
from fastrp._core.seeds import MAX_D, MAX_TRIALS, Purpose
from fastrp.width._extremes import half_ranges
from fastrp.width._ratios import extreme_ratios
from fastrp.width._secants import largest_secant_products
from fastrp.width._support import as_supports, support_trials

__all__ = ["DistanceRatios", "distance_ratios", "gaussian_width", "secant_width", "support_width"]

_SECANT_BYTES = 1200  # for each row: its float32 products with one pass of trials, and indices
_RATIO_BYTES = 100  # for each row: the indices that find its copies, and its limits of accuracy


class DistanceRatios(NamedTuple):
    """The least and the greatest factor by which an embedding scales a distance."""

    low: float
    high: float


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
    rng : None, int, or anything else that `numpy.random.default_rng` takes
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
    return WidthEstimate(half_ranges(T, variates, trials, team)[:n_trials], n_vectors=T.shape[0])


def secant_width(
    X: Matrix,
    *,
    n_trials: int = 256,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the Gaussian width of the unit secants (x - x') / ‖x - x'‖ of the rows of X.

    `gordon_dim` turns it into a k that preserves the distances within X. A sample's secant width
    is a lower bound on its support's, and can never exceed √(2 ln n(n - 1)).

    Equal rows are skipped, so X needs two distinct ones. Close pairs are measured from their own
    differences. Takes O(n² (d + n_trials)) time and O(n) memory. The arguments are those of
    `gaussian_width`.

    Examples
    --------
    >>> width = secant_width([[0, 0], [1, 1], [5, 5]], n_trials=100000, rng=0)
    >>> round(width.value, 1)  # √(2 / π), as for any points on a line
    0.8
    """
    team = Team(workers, progress)
    X = as_matrix(X, "X")
    check_rows(X, "X", 2)
    check_room(X, "X", _SECANT_BYTES)
    trials = range(padded_trials(n_trials))
    variates = normals(as_seed(rng), Purpose.SECANT_WIDTH)
    check_values(X, "X", team)
    samples = largest_secant_products(X, variates, trials, team)[:n_trials]
    return WidthEstimate(samples, radius=1.0, n_vectors=math.comb(X.shape[0], 2))


def support_width(
    support: str | Callable[[Array], float],
    d: int,
    *,
    nonzeros: int | None = None,
    jit: bool = True,
    n_trials: int = 256,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the Gaussian width of any bounded set in d dimensions, from its support function.

    Each trial is support(g) for a standard normal g. For a set of unit vectors, `gordon_dim` turns
    the result into a k that preserves their lengths. Holds O(d) memory for each thread.

    Parameters
    ----------
    support : str or callable
        Your own `support(g)`, the supremum of g·t over the set, for a float64 vector g that it may
        overwrite. Or the name of a ready-made set:

        - "l1_ball" or "l2_ball", of radius 1;
        - "sparse_unit_vectors", with at most `nonzeros` entries that are not 0;
        - "l1_descent_cone", the directions in which the ℓ₁ norm does not grow from a point with
          `nonzeros` such entries, within the unit ball. A trial is the length of g's projection
          onto that cone, and the mean of the squared `samples` estimates its statistical dimension.
    d : int
    nonzeros : int from 1 to d, for the last two sets only
    jit : bool
        Whether Numba compiles your function, which then runs on all threads. If not, it runs in the
        calling thread and may use any library. The ready-made sets need no compilation.
    n_trials, rng, workers, progress
        As in `gaussian_width`.

    Examples
    --------
    >>> width = support_width("l1_ball", 100, n_trials=10000, rng=0)
    >>> round(width.value, 1)  # the mean of the largest of 100 normal magnitudes
    2.7
    >>> import numpy as np
    >>> cube = support_width(lambda g: np.abs(g).sum(), 10, n_trials=10000, rng=0)
    >>> round(cube.value, 1)  # 10 √(2 / π)
    8.0
    """
    team = Team(workers, progress)
    if callable(support) and not jit:
        team = Team(1, progress)  # a Python function holds the GIL, and may not be thread-safe
    d, n_trials = as_count(d, "d", 1, MAX_D), as_count(n_trials, "n_trials", 1, MAX_TRIALS)
    variates = normals(as_seed(rng), Purpose.SUPPORT_WIDTH)
    supports = as_supports(support, d, nonzeros, jit)
    samples = support_trials(supports, callable(support), d, variates, n_trials, team)
    return WidthEstimate(samples, radius=None if callable(support) else 1.0)


def distance_ratios(
    X: Matrix, Y: Matrix, *, workers: int | None = None, progress: bool = False
) -> DistanceRatios:
    """Return the least and greatest ‖y - y'‖ / ‖x - x'‖ over all pairs of rows with x ≠ x'.

    Row i of Y is the embedding of row i of X. These are ratios of lengths, not of squares, and
    are computed in float64. Takes O(n² d) time and O(n) memory.

    Examples
    --------
    >>> distance_ratios([[0, 0], [3, 4], [3, 0]], [[0], [3], [3]])
    DistanceRatios(low=0.0, high=1.0)
    """
    team = Team(workers, progress)
    check_row_order(X, Y=Y)
    X, Y = as_matrix(X, "X"), as_matrix(Y, "Y")
    check_rows(X, "X", 2)
    check_room(X, "X", _RATIO_BYTES)
    n = X.shape[0]
    if Y.shape[0] != n:
        raise ValueError(
            f"Y has {Y.shape[0]} rows but X has {n}; row i of Y must embed row i of X."
        )
    check_values(X, "X", team)
    check_values(Y, "Y", team)
    return DistanceRatios(*extreme_ratios(X, Y, team))
