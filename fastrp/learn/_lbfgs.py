"""L-BFGS. SciPy's calls BLAS, so the number of threads would change its path."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._learning.linalg import dot

HISTORY = 20  # steps that are remembered
_FLAT = 1e-10  # no entry of the gradient is larger at a minimum
_ROUNDING = float(np.finfo(float).eps)
# The strong Wolfe conditions, at their usual values: a step achieves at least the first share of
# the decrease that the starting slope predicts, and leaves at most the second share of that slope.
_LEAST_FALL, _MOST_SLOPE = 1e-4, 0.9
_MOST_TRIALS = 20  # lengths that one line search tries
_GROWTH = 4  # the factor by which the length grows, until it has passed a minimum
_CLEARANCE = 0.1  # the next length stays this share of the bracket from its ends, so it shrinks

Objective = Callable[[Array], tuple[float, Array]]  # gives the value and the gradient


class Minimum(NamedTuple):
    """Where the solver stopped."""

    x: Array
    n_steps: int
    converged: bool


class _Step(NamedTuple):
    move: Array
    change: Array  # of the gradient during the move
    curvature: float  # the inner product of the move and the change


class _Trial(NamedTuple):
    """The objective at some length along a direction."""

    length: float
    value: float
    slope: float
    gradient: Array


def minimize(objective: Objective, x: Array, max_iter: int, tol: float) -> Minimum:
    """Descend from x, until a step gains at most `tol` times the larger of the value and 1."""
    value, gradient = objective(x)
    history: deque[_Step] = deque(maxlen=HISTORY)
    n_steps = 0
    while np.abs(gradient).max() > _FLAT:
        if n_steps == max_iter:
            return Minimum(x, n_steps, False)
        direction = _direction(gradient, history)
        start = _Trial(0, value, dot(gradient, direction), gradient)
        end = _search_line(objective, x, direction, start) if start.slope < 0 else start
        if end is start:  # no lower point: retry along the gradient, and stop if that fails too
            if not history:
                break
            history.clear()
            continue
        move, n_steps = end.length * direction, n_steps + 1
        x = x + move
        if value - end.value <= tol * max(abs(value), 1):
            break
        curvature = end.length * (end.slope - start.slope)
        if curvature > _ROUNDING * end.length * -start.slope:
            history.append(_Step(move, end.gradient - gradient, curvature))
        value, gradient = end.value, end.gradient
    return Minimum(x, n_steps, True)


def _direction(gradient: Array, history: deque[_Step]) -> Array:
    """Return the quasi-Newton step, by the two-loop recursion. The first one has length 1."""
    if not history:
        return -gradient / math.sqrt(dot(gradient, gradient))
    direction, shares = -gradient, []
    for step in reversed(history):
        shares.append(dot(step.move, direction) / step.curvature)
        direction -= shares[-1] * step.change
    direction *= history[-1].curvature / dot(history[-1].change, history[-1].change)
    for step, share in zip(history, reversed(shares), strict=True):
        direction += (share - dot(step.change, direction) / step.curvature) * step.move
    return direction


def _search_line(objective: Objective, x: Array, direction: Array, start: _Trial) -> _Trial:
    """Return a trial that meets the strong Wolfe conditions, or else the best, perhaps `start`."""
    best, length = start, 1.0
    beyond: _Trial | None = None  # a minimum lies between this and the best
    for _ in range(_MOST_TRIALS):
        value, gradient = objective(x + length * direction)
        tried = _Trial(length, value, dot(gradient, direction), gradient)
        if not (value < best.value and value <= start.value + _LEAST_FALL * length * start.slope):
            beyond = tried
        elif abs(tried.slope) <= _MOST_SLOPE * -start.slope:
            return tried
        else:
            if tried.slope * (length - best.length) > 0:
                beyond = best
            best = tried
        length = _GROWTH * length if beyond is None else _between(best, beyond)
    return best


def _between(best: _Trial, beyond: _Trial) -> float:
    """Return the lowest length on the parabola through both values and the best one's slope."""
    width = beyond.length - best.length
    fall = -best.slope * width  # the decrease that the slope predicts across the bracket
    bend = beyond.value - best.value + fall
    share = fall / (2 * bend) if bend > 0 else 0.5
    return best.length + width * min(max(share, _CLEARANCE), 1 - _CLEARANCE)
