"""Finds the values that float64, in which all points are measured, would round."""

import math
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from fastrp._core.messages import RowValueError

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this magnitude, and only some beyond it


def is_wider_than_float64(dtype: np.dtype[Any]) -> bool:
    """Say whether a type is a 64-bit integer, a long double or an object."""
    return dtype.itemsize > 8 or (dtype.itemsize == 8 and dtype.kind != "f")


def lost_digits(values: NDArray[Any]) -> NDArray[Any]:
    """Flag the real numbers that float64 would change.

    A `Decimal` or a `Fraction` counts only from `EXACT_INTEGERS` on, since 0.1 is meant as a float.
    """
    is_lost = np.zeros(values.shape, bool)
    if values.size == 0 or not is_wider_than_float64(values.dtype):
        return is_lost
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) <= EXACT_INTEGERS:
        return is_lost
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float64)
        if values.dtype.kind in "iu":  # the largest ones are rounded up, out of their own type
            return (floats.astype(values.dtype) != values) | (floats >= np.iinfo(values.dtype).max)
    if values.dtype.kind == "f":
        return np.isfinite(floats) & (floats != values)
    is_large = (np.abs(floats) >= EXACT_INTEGERS) & (np.abs(floats) < math.inf)
    is_lost[is_large] = [int(value) != int(float(value)) for value in values[is_large]]
    return is_lost


def rounding_error(name: str, value: Any, row: SupportsInt) -> RowValueError:
    """Return the refusal of a value that has `lost_digits`."""
    return RowValueError(
        f"{name} holds {value!s} in row ",
        row,
        ", which float64 cannot hold exactly; subtract an offset such as the least value, split "
        "each hash into its bits or its halves, or convert to float64 to accept the rounding.",
    )
