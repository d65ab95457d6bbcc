"""Checks of class labels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.row_errors import RowValueError


def as_labels(y: Any, n: int, name: str = "y") -> tuple[Array, Array]:
    """Return the classes in `np.unique` order, and each of the n rows' position among them."""
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give one label for each row.") from error
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n,):
        raise ValueError(f"{name} must hold one label for each of {n} rows, not {labels.shape}.")
    # NumPy turns a NaN in a list of strings into the string "nan", so look at the list itself.
    given = np.asarray(y, dtype=object).ravel() if isinstance(y, list | tuple) else labels
    if given.dtype == object:
        missing = np.array([_is_missing(label) for label in given], dtype=bool)
    else:
        missing = ~np.isfinite(given) if given.dtype.kind in "fmM" else np.zeros(n, bool)
    if np.ma.isMaskedArray(y):
        missing |= np.ma.getmaskarray(y).ravel()
    if missing.any():
        row = missing.argmax()
        raise RowValueError(
            f"{name} lacks a label in row ", row, f" ({given[row]}); drop that row."
        )
    if labels.dtype.kind == "U" and given.dtype == object and (given != labels).any():
        labels = given  # NumPy made text of some numbers, which could merge 1 with "1"
    try:
        if n == 0 or not (labels.dtype == object and isinstance(labels[0], str)):
            return np.unique(labels, return_inverse=True)
        places = {label: at for at, label in enumerate(sorted(set(labels)))}  # far faster to sort
    except TypeError as error:
        raise TypeError(f"{name} mixes labels that cannot be sorted; use one type.") from error
    return np.array(list(places), object), np.array([places[label] for label in labels], np.intp)


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (math.inf, -math.inf)
    except TypeError:  # pandas.NA has no truth value
        return True
