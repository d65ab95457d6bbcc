"""Checks of scalar arguments. Arrays are checked in `arrays`."""

import math
import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastrp._core.messages import quoted

Rng: TypeAlias = (
    "int | np.integer | Sequence[int] | np.ndarray | np.random.SeedSequence"
    " | np.random.BitGenerator | np.random.Generator | None"
)
_SEEDS = 2**64  # an int under this is used as it is; a larger one is hashed
# The built-in types come first, since asking an abstract class would slow down a single query.
_INTEGERS, _REALS = (int, numbers.Integral), (float, int, numbers.Real)


def as_count(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int from `low` to `high`, both included."""
    if isinstance(value, bool | np.bool_) or not _is_integer(value):
        raise TypeError(f"{name} must be an integer, not {quoted(value)}.")
    count = operator.index(value)
    if count < low or (high is not None and count > high):
        allowed = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {quoted(count)}.")
    return count


def _is_integer(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.kind in "iu"
    return isinstance(value, _INTEGERS)


def as_real(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, ends: str = "()"
) -> float:
    """Return `value` as a float in the interval whose brackets are `ends`, such as "(]"."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, _REALS):
        raise TypeError(f"{name} must be a real number, not {quoted(value)}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
        shown = value if isinstance(value, np.generic) else quoted(value)  # without "np.float64"
        raise ValueError(f"{name} must lie in {interval}, not {shown}.")
    return number


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is one of the strings `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {quoted(value)}.")
    return str(value)


def as_seed(rng: Rng, name: str = "rng") -> int:
    """Return the 64-bit seed that `rng` is or yields. A Generator or BitGenerator advances."""
    if isinstance(rng, np.random.Generator | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(_SEEDS, dtype=np.uint64))
    if not isinstance(rng, np.random.SeedSequence):
        entropy = None if rng is None else _as_entropy(rng, name)
        if isinstance(entropy, int) and entropy < _SEEDS:
            return entropy
        rng = np.random.SeedSequence(entropy)
    return int(rng.generate_state(1, np.uint64)[0])


def _as_entropy(rng: Any, name: str) -> int | list[int]:
    if _is_integer(rng):
        if rng < 0:
            raise ValueError(f"{name} must be from 0 up, not {quoted(int(rng))}.")
        return as_count(rng, name, 0)
    if isinstance(rng, list | tuple | range) or (isinstance(rng, np.ndarray) and rng.ndim == 1):
        return [as_count(each, f"Each number in {name}", 0) for each in rng]
    raise TypeError(
        f"{name} must be None, an int, a list of ints, a SeedSequence, a BitGenerator or a "
        f"Generator, not {quoted(rng)}; numpy.random.default_rng(seed) makes a Generator."
    )


def check_format(state: dict[str, Any], newest: int, what: str) -> None:
    """Refuse a pickle that a later release wrote."""
    if state["format"] > newest:
        raise ValueError(
            f"This {what} was stored in format {state['format']}, and this release reads formats "
            f"up to {newest}; upgrade fastrp to open it."
        )
