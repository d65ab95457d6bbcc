"""Checks of what a stored index holds. A failed one is a `ValueError` that names the field."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array, are_under, is_packed
from fastrp._core.inputs.column_names import ColumnNames
from fastrp._core.messages import quoted
from fastrp._core.scalars import as_real

Fields = dict[str, Any]

ANY = -1  # in a shape: any length
MOST_IDS = 2**62  # so that no sum of ids and rows overflows


@contextmanager
def refusing_damage(fault: str) -> Iterator[None]:
    """Report a field that is missing, of the wrong type or impossible, as this `fault`."""
    try:
        yield
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{fault} ({reason}); restore it or rebuild it.") from error


def require(holds: Any, name: str) -> None:
    """Refuse a field whose values break a rule that the kernels rely on."""
    if not holds:
        raise ValueError(f"the values of {name} are impossible")


def array_in(fields: Fields, name: str, dtype: Any, *shape: int) -> Array:
    """Return a field that is a packed array of this shape. `dtype` may be a tuple of choices."""
    array = fields[name]
    if not (isinstance(array, np.ndarray) and is_packed(array)):
        raise ValueError(f"{name} is {quoted(array)}, not a packed array")
    fits = array.ndim == len(shape) and all(
        wanted in (ANY, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if array.dtype not in (dtype if isinstance(dtype, tuple) else (dtype,)) or not fits:
        raise ValueError(f"{name} cannot be {array.dtype} of shape {array.shape}")
    return array


def size_in(fields: Fields, name: str) -> float:
    """Return a field that is a finite number, and not negative."""
    return as_real(fields[name], name, 0, math.inf, "[)")


def distinct_rows_in(fields: Fields, n: int, next_copy: Array | None) -> Array:
    """Return the field `rows`, which must list once each of n rows that is no later copy."""
    rows = array_in(fields, "rows", np.int64, ANY)
    later_copies = np.empty(0, np.int32) if next_copy is None else next_copy[next_copy >= 0]
    require(are_a_permutation(n, rows, later_copies), "rows")
    return rows


def names_in(fields: Fields, d: int) -> ColumnNames:
    """Return the field `column_names`, which is None or holds d strings."""
    names = fields["column_names"]
    require(names is None or [type(name) for name in names] == [str] * d, "column_names")
    return None if names is None else tuple(names)


def are_ascending(values: Array, limit: int) -> bool:
    """Say whether the values are distinct, in order, and from 0 to `limit` - 1."""
    return are_under(values, limit) and bool((values[1:] > values[:-1]).all())


def are_starts(starts: Array, total: int) -> bool:
    """Say whether lists that begin at these places, the last being an end, fill `total` places."""
    return bool(starts[0] == 0 and starts[-1] == total and (starts[1:] >= starts[:-1]).all())


def are_ascending_lists(starts: Array, values: Array, limit: int) -> bool:
    """Say whether the `starts` cut the values into lists that each `are_ascending`."""
    if not (are_starts(starts, len(values)) and are_under(values, limit)):
        return False
    in_order = np.ones(len(values) + 1, bool)
    np.greater(values[1:], values[:-1], out=in_order[1:-1])
    in_order[starts] = True
    return bool(in_order.all())


def are_a_permutation(n: int, *parts: Array) -> bool:
    """Say whether the parts together hold each number under n once."""
    if sum(map(len, parts)) != n or not all(are_under(part, n) for part in parts):
        return False
    seen = np.zeros(n, bool)
    for part in parts:
        seen[part] = True
    return bool(seen.all())
