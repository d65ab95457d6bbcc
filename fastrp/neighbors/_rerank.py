"""Ranks given candidates exactly."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrp._core.arrays import Array, as_array


def as_candidates(candidates: Any, m: int, n: int, least: int) -> Array:
    """Return m sorted int64 lists, each of `least` or more distinct rows below n, and maybe -1."""
    lists = as_array(candidates, "candidates")
    if lists.ndim != 2 or len(lists) != m:
        raise ValueError(f"candidates must have a row for each of {m} queries, not {lists.shape}.")
    if lists.dtype.kind not in "iu":
        raise TypeError(f"candidates must hold integer row numbers, not {lists.dtype}.")
    for row in (int(lists.min()), int(lists.max())) if lists.size else ():
        if not -1 <= row < n:
            raise ValueError(f"candidates holds {row}; use rows 0 to {n - 1} of X, or -1 for none.")
    lists = np.array(lists, np.int64, order="C")
    lists.sort(axis=1)
    counts = np.count_nonzero(np.diff(lists, axis=1, prepend=-1), axis=1)
    if m and counts.min() < least:
        raise ValueError(
            f"n_neighbors is {least} but row {counts.argmin()} of candidates has only "
            f"{counts.min()} distinct rows; ask for fewer."
        )
    return lists
