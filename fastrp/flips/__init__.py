"""How often a projection changes the side of a hyperplane that a point is on.

`_geometry` checks the hyperplane and finds cosines. For `flip_rate`, `_sides` places the points,
`_span` shortens a few long ones, `_vectors` draws each trial's RᵀRh, and `_trials` counts flips.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import (
    LARGEST,
    Array,
    Matrix,
    as_array,
    as_matrix,
    check_rows,
    check_values,
)
from fastrp._core.inputs.column_names import column_names
from fastrp._core.runtime.costs import INCOMPLETE_BETA, in_seconds
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_real, as_seed
from fastrp._core.seeds import MAX_TRIALS, projection_spec
from fastrp.flips._geometry import normal_vector, row_cosines
from fastrp.flips._trials import count_flips

__all__ = ["FlipRate", "cosines", "flip_probability", "flip_rate"]

LARGEST_COSINE = 1 + 1e-6  # rounding may put a cosine just past 1
LARGEST_K = np.float64(2**53)  # float64 holds every whole number up to here
_COSINE_BYTES = 16  # for each row: its float64 cosine, before and after clipping
_FLIP_BYTES = 48  # for each row: its side, score, slack and counts


class FlipRate(Estimate):
    """An `Estimate` whose samples are the share of points that each trial flipped.

    Attributes
    ----------
    per_point : ndarray of shape (n,)
        The share of trials that flipped each point.
    tie_rate : float
        The part of `value` that comes from projected scores of exactly 0.
    """

    def __init__(self, samples: ArrayLike, per_point: Array, tie_rate: float) -> None:
        super().__init__(samples, limits=(0, 1))
        self.per_point, self.tie_rate = per_point, tie_rate


def cosines(
    X: Matrix, h: ArrayLike, *, workers: int | None = None, progress: bool = False
) -> Array:
    """Return the cosine of the angle between each row of X and h: the normalised margins.

    h has shape (d,) or (1, d). A zero row gets 0, although no projection can flip it.

    Examples
    --------
    >>> cosines([[3, 4], [-1, 0]], [2, 0])
    array([ 0.6, -1. ])
    """
    team = Team(workers, progress)
    names, X = column_names(X), as_matrix(X, "X")
    check_room(X, "X", _COSINE_BYTES)
    normal, _ = normal_vector(h, X.shape[1], names)
    check_values(X, "X", team)
    return row_cosines(X, normal, team)


def flip_probability(
    cosine: ArrayLike, k: ArrayLike, *, log: bool = False, workers: int | None = None
) -> Any:
    """Return the exact chance that a Gaussian projection to k dimensions flips the sign of h·x.

    It is the Beta(k/2, k/2) distribution function at (1 - c) / 2, where c is the absolute cosine of
    h and x, whatever their dimension (Durrant and Kabán, 2013). The arguments broadcast, and the
    relative error is under 1e-11. `log=True` gives the natural logarithm, also where the chance
    itself underflows.

    Examples
    --------
    >>> flip_probability([0, 0.5, -1], 2)
    array([0.5 , 0.25, 0.  ])
    """
    from fastrp_ext.montecarlo.chances import fill_chances  # which loads scipy.special

    team = Team(workers)
    c, dims = as_array(cosine, "cosine"), as_array(k, "k")
    check_values(c, "cosine")
    c = np.abs(c, dtype=np.float64)
    if c.size and c.max() > LARGEST_COSINE:
        raise ValueError(f"cosine must lie in [-1, 1], but has magnitude {c.max()}; see cosines().")
    whole = (dims >= 1) & (dims == np.floor(dims)) & (dims <= LARGEST_K)
    if dims.dtype == bool or not whole.all():
        wrong = dims.flat[whole.argmin()]
        raise ValueError(f"k must hold whole numbers from 1 to 2**53, not {wrong}.")
    axes = zip(c.shape[::-1], dims.shape[::-1], strict=False)
    if not all(a == b or 1 in (a, b) for a, b in axes):
        raise ValueError(f"cosine {c.shape} and k {dims.shape} have shapes that do not broadcast.")
    c, dims = np.broadcast_arrays(np.minimum(c, 1), dims.astype(np.float64))
    shape, c, dims, found = c.shape, c.flatten(), dims.flatten(), np.empty(c.size)
    seconds = in_seconds(c.size * INCOMPLETE_BETA)
    team.split(lambda part: fill_chances(c[part], dims[part], log, found[part]), c.size, seconds)
    return found.reshape(shape)[()]


def flip_rate(
    X: Matrix,
    h: ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    density: float | None = None,
    nonzeros: int | None = None,
    intercept: float | ArrayLike = 0.0,
    n_trials: int = 1000,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> FlipRate:
    """Estimate the share of points whose sign of h·x + intercept a projection R changes.

    The projected score is Rh·Rx + intercept. A score of exactly 0 counts as a flip, an original
    score of 0 counts as positive, and a zero row never flips. R is never stored: a Gaussian trial
    takes O(d) draws, or O(n) for a few long rows, and the other kinds draw their matrix.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
    h : array_like of shape (d,) or (1, d), not zero
    k, kind, density, nonzeros, rng
        As for `Projection`.
    intercept : float, or an array that holds one
    n_trials : int
        Draws of R. Trial t is the same whatever this is.
    workers : int, default: every core available to the process
    progress : bool

    Returns
    -------
    `FlipRate`
        An `Estimate` with a rate for each trial, and also `per_point` and `tie_rate`.

    Examples
    --------
    >>> rate = flip_rate([[1, 1]], [1, 0], 2, n_trials=10000, rng=0)
    >>> low, high = rate.interval(0.999)
    >>> bool(low < flip_probability(0.5**0.5, 2) < high)
    True
    """
    team = Team(workers, progress)
    names, X = column_names(X), as_matrix(X, "X")
    check_rows(X, "X", 1)
    d = X.shape[1]
    check_room(X, "X", _FLIP_BYTES)
    spec = projection_spec(d, k, kind, density, nonzeros, as_seed(rng))
    n_trials = as_count(n_trials, "n_trials", 1, MAX_TRIALS)
    normal, exponent = normal_vector(h, d, names)
    given = as_array(intercept, "intercept")
    shift = as_real(
        given.item() if given.size == 1 else given, "intercept", -LARGEST, LARGEST, "[]"
    )
    with np.errstate(over="ignore"):
        shift = float(np.ldexp(shift, -exponent))
    return FlipRate(*count_flips(X, normal, shift, spec, n_trials, team))
