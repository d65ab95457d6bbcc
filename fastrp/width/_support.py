"""The values of a support function, ours or the user's, at each trial's normal vector."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import FLOAT64, Array
from fastrp._core.messages import quoted
from fastrp._core.runtime.costs import DRAW_VARIATE, NUMPY_PASSES, in_seconds
from fastrp._core.runtime.memory import memory_limit
from fastrp._core.runtime.team import TILE_SECONDS, Team, checkpoint
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp_ext.core.draws import ROW_STEP, Variates

# Takes one vector a row, which it may overwrite, and gives the support at each.
Supports = Callable[[Array], Array]

_BLOCK_VALUES = 1 << 16  # drawn at a time, so that they are still in cache when they are read
_BLOCK_COPIES = 3  # the vectors, a set's sums or sorted values, and the numbers of the columns
# The cost of a user's function is unknown. So that a slow one is still shared among the threads,
# its trials are cut into this many tiles, or into the smallest that can be drawn.
_LEAST_USER_TILES = 256


def _l1_ball(G: Array) -> Array:
    return np.abs(G, out=G).max(axis=1)


def _l2_ball(G: Array) -> Array:
    return np.sqrt(np.square(G, out=G).sum(axis=1))


def _sparse_unit_vectors(G: Array, nonzeros: int) -> Array:
    np.abs(G, out=G).partition(-nonzeros, axis=1)
    # Sorted, since the order that a partition leaves, and so the sum's bits, vary with the CPU.
    return _l2_ball(np.sort(G[:, -nonzeros:], axis=1))


def _l1_descent_cone(G: Array, nonzeros: int) -> Array:
    """Take the part in the unit ball of the cone at a point whose leading entries are positive.

    Its support is the distance from g to the polar cone. That holds the vectors whose first
    `nonzeros` entries all equal some level ≥ 0, and whose others are no larger in magnitude. The
    nearest one's level is the mean of g's leading entries and of the other magnitudes above the
    level. So it is the largest of the means that take in those magnitudes from the top down.
    """
    leading, others = G[:, :nonzeros], G[:, nonzeros:]
    np.abs(others, out=others).sort(axis=1)
    sums = np.column_stack([leading.sum(axis=1), others[:, ::-1]])
    np.cumsum(sums, axis=1, out=sums)
    sums /= np.arange(nonzeros, G.shape[1] + 1)
    G -= sums.max(axis=1, initial=0, keepdims=True)
    np.maximum(others, 0, out=others)
    return _l2_ball(G)


_BALLS = {"l1_ball": _l1_ball, "l2_ball": _l2_ball}
_SPARSE_SETS = {"sparse_unit_vectors": _sparse_unit_vectors, "l1_descent_cone": _l1_descent_cone}


def as_supports(support: Any, d: int, nonzeros: int | None, jit: bool) -> Supports:
    """Check a set's name and its option, or prepare the user's function."""
    if not callable(support):
        name = as_choice(support, "support, if it is no function,", _BALLS | _SPARSE_SETS)
        if name in _SPARSE_SETS:
            if nonzeros is None:
                raise ValueError(f"support={name!r} needs nonzeros, from 1 to d={d}.")
            count = as_count(nonzeros, "nonzeros", 1, d)
            return lambda G: _SPARSE_SETS[name](G, count)
    if nonzeros is not None:
        owners = " and ".join(map(repr, _SPARSE_SETS))
        raise ValueError(
            f"nonzeros={quoted(nonzeros)} belongs to {owners}, not to support={quoted(support)}; "
            "leave it out."
        )
    if not callable(support):
        return _BALLS[support]
    return _compiled(support) if jit else partial(_called_from_python, support)


def _compiled(support: Callable[[Array], float]) -> Supports:
    from fastrp_ext.montecarlo import loops

    try:
        loop = loops.support_loop(loops.inlined(support))
    except Exception as error:  # Numba's errors have no common base
        raise TypeError(
            f"Numba cannot compile support={quoted(support)}; it must take a float64 vector, "
            "return one float, and keep to the parts of Python and NumPy that Numba knows. Pass "
            "jit=False to call it from Python."
        ) from error
    return partial(_in_short_runs, loop)


def _in_short_runs(loop: Supports, G: Array) -> Array:
    """Run the loop a few rows at a time, since Ctrl-C cannot stop compiled code."""
    values, done, run = np.empty(len(G)), 0, 1
    while done < len(G):
        checkpoint()
        start = time.perf_counter()
        values[done : done + run] = loop(G[done : done + run])
        done += run
        run = 2 * run if time.perf_counter() - start < TILE_SECONDS else 1
    return values


def _called_from_python(support: Callable[[Array], float], G: Array) -> Array:
    values = np.empty(len(G))
    for row, g in enumerate(G):
        value = support(g)
        # NaN and infinity pass, to be refused with those of compiled functions.
        values[row] = value if isinstance(value, float) else as_real(value, "The value of support")
    return values


def support_trials(
    supports: Supports, by_user: bool, d: int, variates: Variates, n_trials: int, team: Team
) -> Array:
    """Return the support at each trial's normal vector."""
    size = _BLOCK_COPIES * min(n_trials, ROW_STEP * team.workers) * d * FLOAT64.itemsize
    if size > memory_limit():  # the threads cannot hold even their smallest blocks
        raise ValueError(
            f"d={d} takes {size / 1e9:,.1f} GB, more than memory holds; lower d or workers."
        )
    values, columns = np.empty(n_trials), np.arange(d)
    most = _BLOCK_VALUES // d
    if by_user:
        most = min(most, n_trials // _LEAST_USER_TILES)

    def tile(trials: slice) -> None:
        G = np.empty((trials.stop - trials.start, d))
        variates.fill(columns, trials.start, G)
        values[trials] = supports(G)
        advance(len(G))

    seconds = in_seconds(n_trials * d * (DRAW_VARIATE + NUMPY_PASSES))
    with team.bar("Trials", n_trials) as advance:
        team.split(tile, n_trials, seconds, ROW_STEP, max(most, ROW_STEP))
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size:
        raise ValueError(
            f"support gives {values[bad[0]]} in trial {bad[0]}; it must be finite, so the set must "
            "be bounded and not empty. Of a cone, take the part in the unit ball."
        )
    return values
