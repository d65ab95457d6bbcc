"""Numba loops around the user's loss, activation or support function.

Each is compiled on first use, runs without the GIL, and is kept in memory only: a cache on disk
would fail in a read-only install. Arrays are C-ordered float64, and the caller checks their shapes.
"""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numba.extending import is_jitted
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_OPTIONS = {"nogil": True, "error_model": "numpy"}  # 1 / 0 gives infinity, which the caller refuses


def inlined(function: Callable[..., Any]) -> Any:
    """Return a function in a form that compiled code can call."""
    return njit(function, **_OPTIONS) if inspect.isfunction(function) else function


@lru_cache(maxsize=32)
def loss_loop(loss: Any) -> Any:
    """Compile out[i] = min(loss(predictions[i] * scale, targets[i]), ceiling), keeping NaN."""

    @njit("f8[::1](f8[::1], f8[::1], f8, f8)", **_OPTIONS)
    def loop(predictions: Floats, targets: Floats, scale: float, ceiling: float) -> Floats:
        out = np.empty(len(predictions))
        for i in range(len(out)):
            value = loss(predictions[i] * scale, targets[i])
            out[i] = ceiling if value > ceiling else value
        return out

    return loop


@lru_cache(maxsize=32)
def activation_loop(activation: Any) -> Any:
    """Compile Z[i, j] = activation(Z[i, j] + bias[j]), in place."""

    @njit("void(f8[:, ::1], f8[::1])", **_OPTIONS)
    def loop(Z: Floats, bias: Floats) -> None:
        for i in range(Z.shape[0]):
            for j in range(Z.shape[1]):
                Z[i, j] = activation(Z[i, j] + bias[j])

    return loop


@lru_cache(maxsize=32)
def support_loop(support: Any) -> Any:
    """Compile out[i] = support(G[i]), for an `inlined` function.

    Its source is compiled anew with checked indices, so one that was written for another d raises.
    """
    if is_jitted(support):
        fastmath = support.targetoptions.get("fastmath", False)
        support = njit(
            support.py_func, locals=support.locals, fastmath=fastmath, boundscheck=True, **_OPTIONS
        )

    @njit("f8[::1](f8[:, ::1])", **_OPTIONS)
    def loop(G: Floats) -> Floats:
        out = np.empty(len(G))
        for i in range(len(out)):
            out[i] = support(G[i])
        return out

    return loop
