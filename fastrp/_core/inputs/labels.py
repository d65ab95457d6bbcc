"""Checks of class labels."""

import math
from typing import Any, SupportsInt

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array
from fastrp._core.inputs.containers import computed, first_masked_row, read_array
from fastrp._core.inputs.tables import as_table
from fastrp._core.messages import RowValueError
from fastrp._core.runtime.memory import check_room

_SORTING_BYTES = 24  # for each label: its sorted copy, its rank and its code


def as_labels(y: Any, n: int, name: str = "y") -> tuple[Array, Array]:
    """Return the classes in `np.unique` order, and each of the n rows' position among them."""
    y = computed(y)
    masked = first_masked_row(y)
    if masked is not None:
        raise _lacks_label(name, masked, "masked or null")
    try:
        labels = read_array(y, name)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give one label for each row.") from error
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n,):
        raise ValueError(f"{name} must hold one label for each of {n} rows, not {labels.shape}.")
    check_room(labels, name, _SORTING_BYTES)
    if n and labels.dtype == object and isinstance(labels[0], np.ndarray | list):
        raise ValueError(f"{name} must hold one label for each row, not a vector of them.")
    # NumPy turns a NaN in a list of strings into the string "nan", so look at the list itself.
    given = np.asarray(y, dtype=object).ravel() if isinstance(y, list | tuple) else labels
    missing = _missing(given)
    if missing.any():
        raise _lacks_label(name, missing.argmax(), given[missing.argmax()])
    if labels.dtype.kind == "U" and given.dtype == object and (given != labels).any():
        labels = given  # NumPy made text of some numbers, which could merge 1 with "1"
    try:
        if n == 0 or not (labels.dtype == object and isinstance(labels[0], str)):
            return np.unique(labels, return_inverse=True)
        places = {label: at for at, label in enumerate(sorted(set(labels)))}  # far faster to sort
    except TypeError as error:
        raise TypeError(f"{name} mixes labels that cannot be sorted; use one type.") from error
    return np.array(list(places), object), np.array([places[label] for label in labels], np.intp)


def label_columns(y: Any) -> list[Any]:
    """Return the columns of a table of labels, or else y alone. `as_labels` checks them."""
    y = computed(y)
    if first_masked_row(y) is not None:
        return [y]
    if frame := as_table(y):  # as one array, its integers might become floats
        return [frame.column(j) for j in range(len(frame.labels))] if frame.labels[1:] else [y]
    try:
        table = y.toarray() if sparse.issparse(y) else read_array(y, "y")
    except ValueError:  # it is not rectangular
        return [y]
    if table.ndim != 2 or table.shape[1] < 2:
        return [y]
    if isinstance(y, list | tuple):  # of which NumPy may have made text, NaN included
        return list(zip(*y, strict=True))
    if table.dtype != object or len(table) == 0:
        return list(table.T)
    # An array of objects may have columns of different types, so each finds its own type again.
    return [column if isinstance(column[0], str) else column.tolist() for column in table.T]


def _lacks_label(name: str, row: SupportsInt, instead: Any) -> RowValueError:
    return RowValueError(f"{name} lacks a label in row ", row, f" ({instead}); drop that row.")


def _missing(labels: Array) -> Array:
    if labels.dtype == object or hasattr(labels.dtype, "na_object"):  # as a StringDType may
        return np.array([_is_missing(label) for label in labels], dtype=bool)
    return ~np.isfinite(labels) if labels.dtype.kind in "fcmM" else np.zeros(len(labels), bool)


def _is_missing(label: Any) -> bool:
    try:
        absent = label is None or label is np.ma.masked
        return absent or bool(label != label) or label in (math.inf, -math.inf)
    except TypeError:  # pandas.NA has no truth value
        return True
