"""How often a projection changes the side of a hyperplane that a point is on."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.arrays import (
    FLOAT64,
    LARGEST,
    SAFE_SQUARES,
    Array,
    Matrix,
    as_array,
    as_matrix,
    as_vector,
    check_rows,
    check_values,
    working_type,
)
from fastrp._core.blocks import pieces
from fastrp._core.columns import used_columns
from fastrp._core.costs import DRAW_SECONDS
from fastrp._core.directions import unit_rows
from fastrp._core.estimate import Estimate
from fastrp._core.memory import allocate, check_room
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.scalars import Rng, as_real, as_seed
from fastrp._core.seeds import MatrixSpec, Purpose, projection_spec, trial_seeds
from fastrp._core.trials import Operand, normals, padded_trials
from fastrp_ext.core.products import Strips
from fastrp_ext.montecarlo.flips import hadamard_transform, listed_gram, sign_grams, tally

_TIE = 1e-12  # a score under this share of its usual size is a zero that was rounded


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


def _normal_vector(h: ArrayLike, d: int) -> tuple[Array, int]:
    """Return h times 2**-e, with its largest entry near 1, and e. That scaling is exact."""
    vector = as_vector(h, "h", d)
    if not vector.any():
        raise ValueError("h is all zeros, so it defines no hyperplane; pass a normal vector.")
    exponent = math.frexp(np.abs(vector).max())[1]
    return np.ldexp(vector, -exponent), exponent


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
    X = as_matrix(X, "X")
    n, d = X.shape
    check_room(X, "X", 16)
    unit = _normal_vector(h, d)[0]
    check_values(X, "X", team)
    unit /= math.sqrt(np.square(unit).sum())
    X = X.tocsr() if sparse.issparse(X) else X
    packed = None if sparse.issparse(X) else Strips(1, d, FLOAT64).put(unit)
    result = np.empty((n, 1))

    def tile(rows: slice) -> None:
        directions = unit_rows(X, rows)
        if packed is None:
            result[rows, 0] = directions @ unit
        else:
            packed.apply(directions, result[rows])
        advance(rows.stop - rows.start)

    with team.bar("Cosines", n) as advance:
        team.split(tile, n, X.size * 4e-9, most=max(1, (n << 18) // max(X.size, 1)))
    return result.ravel().clip(-1, 1)


def flip_probability(cosine: ArrayLike, k: ArrayLike, *, log: bool = False) -> Any:
    """Return the exact chance that a Gaussian projection to k dimensions flips the sign of h·x.

    With c = |cos(h, x)| it is I((1 - c) / 2; k / 2, k / 2), whatever the dimension of x (Durrant
    and Kabán, 2013). The arguments broadcast, and the relative error is under 1e-11. `log=True`
    gives the natural logarithm, also where the chance itself underflows.

    Examples
    --------
    >>> flip_probability([0, 0.5, -1], 2)
    array([0.5 , 0.25, 0.  ])
    """
    c, dims = as_array(cosine, "cosine"), as_array(k, "k")
    check_values(c, "cosine")
    c = np.abs(c, dtype=np.float64)
    if c.size and c.max() > 1 + 1e-6:  # rounding may put a cosine just past 1
        raise ValueError(f"cosine must lie in [-1, 1], but has magnitude {c.max()}; see cosines().")
    whole = (dims >= 1) & (dims == np.floor(dims)) & (dims <= np.float64(2**53))
    if dims.dtype == bool or not whole.all():
        wrong = dims.flat[whole.argmin()]
        raise ValueError(f"k must hold whole numbers from 1 to 2**53, not {wrong}.")
    if any(
        a != b and 1 not in (a, b) for a, b in zip(c.shape[::-1], dims.shape[::-1], strict=False)
    ):
        raise ValueError(f"cosine {c.shape} and k {dims.shape} have shapes that do not broadcast.")
    c, half = np.broadcast_arrays(np.minimum(c, 1), dims.astype(np.float64) / 2)
    shape, c, half = c.shape, c.ravel(), half.ravel()
    result = np.empty(len(c))

    def tile(part: slice) -> None:
        result[part] = _flip_law(c[part], half[part], log)

    Team().split(tile, len(c), len(c) * 1e-6)
    return result.reshape(shape)[()]


def _flip_law(c: Array, half: Array, log: bool) -> Array:
    from scipy import special

    sine2, small = (1 - c) * (1 + c), c < 0.5
    chance = special.betainc(half, half, (1 - c) / 2)
    touchy = small & (half > 5000)  # the rounding of 1 - c would show, so use the slower form
    chance[touchy] = special.betaincc(0.5, half[touchy], c[touchy] ** 2) / 2
    with np.errstate(divide="ignore"):
        result = np.log(chance) if log else chance
    tail = (chance < 1e-250) & (c < 1)
    if tail.any():
        # Its series in tan², whose terms there fall by a factor of about 500 / j.
        c, half, sine2 = c[tail], half[tail], sine2[tail]
        series = np.ones(len(c))
        for j in range(9, -1, -1):
            series = 1 - series * (j + 0.5) / (half + 1 + j) * sine2 / c**2
        power = half * np.where(small[tail], np.log1p(-(c**2)), np.log(sine2))
        inverse_beta = special.poch(half, 0.5) / math.sqrt(math.pi)
        logarithm = power + np.log(series * inverse_beta / (2 * half * c))
        result[tail] = logarithm if log else np.exp(logarithm)
    return result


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
    takes O(d) draws, and the other kinds draw their matrix.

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
    An `Estimate` with a rate for each trial, and also `per_point` and `tie_rate`.

    Examples
    --------
    >>> rate = flip_rate([[1, 1]], [1, 0], 2, n_trials=10000, rng=0)
    >>> low, high = rate.interval(0.999)
    >>> bool(low < flip_probability(0.5**0.5, 2) < high)
    True
    """
    team = Team(workers, progress)
    X = as_matrix(X, "X")
    check_rows(X, "X", 1)
    n, d = X.shape
    check_room(X, "X", 48)
    law = projection_spec(d, k, kind, density, nonzeros, as_seed(rng))
    padded, n_trials = padded_trials(n_trials), int(n_trials)
    normal, exponent = _normal_vector(h, d)
    given = as_array(intercept, "intercept")
    shift = as_real(
        given.item() if given.size == 1 else given, "intercept", -LARGEST, LARGEST, "[]"
    )
    with np.errstate(over="ignore"):
        shift = float(np.ldexp(shift, -exponent))

    operand, signs, along, slack = _original_sides(X, normal, shift, law, team)
    dtype = operand.dtype
    make = _gaussian_trials if kind == "gaussian" else _discrete_trials
    draw = make(law, operand, normal, trial_seeds(law.seed, Purpose.FLIP_TRIAL, padded))
    per_trial = allocate((n_trials,), np.float64, "use fewer trials")

    def run(threads: Team, trials: range) -> tuple[Array, int]:
        count = min(trials.stop, n_trials) - trials.start
        block, slopes, gains = draw(trials, count, threads)
        with np.errstate(over="ignore"):
            slopes, offsets = slopes.astype(dtype), (shift / gains).astype(dtype)
        per_point = np.zeros(n, np.intc)

        def tile(rows: slice) -> tuple[Array, int]:
            flips, ties = np.zeros(count, np.intc), 0
            for part in operand.pieces(rows, len(trials)):
                products = np.empty((part.stop - part.start, len(trials)), dtype)
                operand.multiply(block, part, products)
                scores = products[:, :count], signs[part], along[part], slack[part], slopes, offsets
                ties += tally(*scores, per_point[part], flips)
            return flips, ties

        tiles = threads.split(tile, n, len(trials) * operand.trial_seconds, 12)
        per_trial[trials.start : trials.stop] = (
            sum(flips.astype(np.int64) for flips, _ in tiles) / n
        )
        advance(count)
        return per_point, sum(ties for _, ties in tiles)

    blocks = operand.blocks(range(padded))
    per_point, ties = np.zeros(n), 0
    # With few rows, a thread takes whole blocks and keeps each in its own cache.
    few = len(blocks) >= 4 * team.workers and len(blocks[0]) * operand.trial_seconds < 0.02
    outer, inner = (team, Team(1)) if few else (Team(1), team)
    step = max(team.workers, (1 << 22) // n)
    with team.bar("Trials", n_trials) as advance:
        for first in range(0, len(blocks), step):
            for flips, tied in outer.map(partial(run, inner), blocks[first : first + step]):
                per_point += flips
                ties += tied
    return FlipRate(per_trial, per_point / n_trials, ties / (n * n_trials))


def _original_sides(
    X: Matrix, h: Array, intercept: float, law: MatrixSpec, team: Team
) -> tuple[Operand, Array, Array, Array]:
    """Return X in the trials' type, and each row's side (0 if zero), h·x and rounding slack."""
    exact = Operand(X, FLOAT64)
    along, squares = exact.times(h, team)
    if exact.sparse or not squares < SAFE_SQUARES:
        check_values(X, "X")
    X, slack = exact.X, np.zeros(exact.n)
    sample = X.data[:2048] if exact.sparse else X[:: 1 + exact.n // 16, :: 1 + X.shape[1] // 128]
    # With entries 0 and ±1, values on a grid can tie; float64 tells that from a near miss.
    may_tie = law.kind != "gaussian" and (_on_a_grid(h) or _on_a_grid(sample))
    if may_tie:
        for rows in pieces(np.arange(exact.n), X):
            slack[rows] = np.sqrt((X[rows].astype(np.float64) ** 2).sum(axis=1))
        slack *= _TIE * math.sqrt(np.square(h).sum())
    signs = np.where(along + intercept >= -slack, 1.0, -1.0)
    for rows in pieces(np.flatnonzero(along == 0), X):
        signs[rows[(X[rows].astype(np.float64) != 0).sum(axis=1) == 0]] = 0
    single = working_type(X) != FLOAT64 and not may_tie and 1e-40 < squares < 1e40
    operand = Operand(X, working_type(X)) if single else exact
    slack *= math.sqrt(law.weight)
    signs, along, slack = (each.astype(operand.dtype) for each in (signs, along, slack))
    return operand, signs, along, slack


def _on_a_grid(values: Array) -> bool:
    """Say whether values look discrete: many are repeated, or have few significant bits."""
    sizes = np.abs(values[values != 0].astype(np.float64))
    short = np.ldexp(np.frexp(sizes)[0], 12) % 1 == 0
    return len(np.unique(sizes)) <= 0.95 * len(sizes) or short.mean() > 0.05


# Gives a block V and two arrays such that, for the first `count` of the trials,
# Rh·Rx = gains[t] * (V[t]·x + slopes[t] * h·x).
_Draw = Callable[[range, int, Team], tuple[Any, Array, Array]]


def _gaussian_trials(law: MatrixSpec, operand: Operand, h: Array, seeds: Array) -> _Draw:
    """RᵀRh has the law of (q h + √q |h| g) / k, with q ~ χ²(k) and g normal orthogonal to h."""
    from scipy.special import gammaincinv

    variates = normals(law.seed, Purpose.FLIP_DIRECTION)
    norm = math.sqrt(np.square(h).sum())
    unit = (h / norm)[None]
    lone = Operand(sparse.csr_array(unit) if operand.sparse else unit, operand.dtype)

    def draw(trials: range, count: int, team: Team) -> tuple[Any, Array, Array]:
        uniform = ((seeds[trials.start : trials.stop] >> 12) + 0.5) / 2**52
        root = np.sqrt(2 * gammaincinv(law.k / 2, uniform))
        block = operand.draw(variates, trials, team)
        overlap = np.empty((1, len(trials)), operand.dtype)
        own = lone.draw(variates, trials, team) if operand.sparse else block
        lone.multiply(own, slice(0, 1), overlap)
        return block, (root - overlap[0]) / norm, root * norm / law.k

    return draw


def _discrete_trials(law: MatrixSpec, operand: Operand, h: Array, seeds: Array) -> _Draw:
    """Trial t draws the matrix of `Projection(..., rng=seeds[t])`, unscaled."""
    columns = used_columns(np.concatenate([operand.columns, np.flatnonzero(h)]), len(h))[0]
    used, weights = columns.searchsorted(operand.columns), h[columns]
    narrowed = weights.astype(operand.dtype)
    kept = slice(None) if len(used) == len(columns) else used
    seconds = len(columns) * law.weight * DRAW_SECONDS / (10 if law.kind == "sign" else 0.5) + 2e-5

    def draw(trials: range, count: int, team: Team) -> tuple[Any, Array, Array]:
        V, keys = np.empty((len(trials), len(used)), operand.dtype), seeds[trials.start :]
        V[count:] = 0

        def some(part: slice) -> None:
            if law.kind == "sign":
                arguments = law.purpose, law.k, columns, narrowed, checkpoint
                V[part] = sign_grams(keys[part], *arguments)[:, kept]
                return
            for t in range(part.start, part.stop):
                V[t] = _gram(law._replace(seed=int(keys[t])), columns, weights)[kept]

        team.split(some, count, count * seconds, most=max(1, (1 << 17) // len(columns)))
        block = operand.new_block(len(trials))
        block.put(V)
        return block, np.zeros(count), np.full(count, 1 / law.weight)

    return draw


def _gram(law: MatrixSpec, columns: Array, h: Array) -> Array:
    """Return Sᵀ S h on some columns, which hold all of h, for the unscaled matrix S."""
    checkpoint()
    variates = law.variates()
    if variates.listed:
        return listed_gram(law.k, *variates.entries(columns), h)
    order = 1 << (max(law.d, law.k) - 1).bit_length()
    if law.kind == "srht" and order < len(columns) * law.k / 4:
        signs, full, picked = variates.signs(columns), np.zeros(order), np.zeros(order)
        full[columns] = signs * h
        hadamard_transform(full)
        picked[variates.picks] = full[variates.picks]
        hadamard_transform(picked)
        return signs * picked[columns]
    result, height = np.zeros(len(columns)), max(4, (1 << 16) // len(columns) // 4 * 4)
    for first in range(0, law.k, height):
        checkpoint()
        S = np.empty((min(height, law.k - first), len(columns)))
        variates.fill(columns, first, S)
        result += np.einsum("i,ij", np.einsum("ij,j", S, h), S)
    return result
