"""Checks of scalar arguments. Arrays are checked in `arrays`."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

Rng: TypeAlias = "int | np.integer | np.random.SeedSequence | np.random.Generator | None"


def as_count(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int from `low` to `high`, both included."""
    if isinstance(value, bool | np.bool_) or not _is_integer(value):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    count = operator.index(value)
    if count < low or (high is not None and count > high):
        allowed = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {count}.")
    return count


def _is_integer(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.kind in "iu"
    return isinstance(value, numbers.Integral)


def as_real(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, ends: str = "()"
) -> float:
    """Return `value` as a float in the interval whose brackets are `ends`, such as "(]"."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value}.")
    return number


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is one of the strings `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return str(value)


def as_seed(rng: Rng) -> int:
    """Return the 64-bit seed that `rng` is or yields. A Generator advances."""
    if rng is None:
        rng = np.random.SeedSequence()
    if isinstance(rng, np.random.SeedSequence):
        return int(rng.generate_state(1, np.uint64)[0])
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**64, dtype=np.uint64))
    if not _is_integer(rng):
        raise TypeError(
            f"rng must be None, an int, a SeedSequence or a Generator, not {rng!r}; "
            "numpy.random.default_rng(seed) makes a Generator."
        )
    return as_count(rng, "rng", 0, 2**64 - 1)


def check_format(state: dict[str, Any], newest: int, what: str) -> None:
    """Refuse a pickle that a later release wrote."""
    if state["format"] > newest:
        raise ValueError(
            f"This {what} was stored in format {state['format']}, and this release reads formats "
            f"up to {newest}; upgrade fastrp to open it."
        )
