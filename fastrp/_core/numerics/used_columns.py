"""The columns that a sparse matrix uses. Hashed features leave most of them empty."""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, are_under, contiguous
from fastrp._core.messages import EDITED
from fastrp_ext.core.indices import flag, look_up

_SORT_BEYOND = 8  # columns for each entry, past which sorting the entries beats flagging columns
_CHEAP_FLAGS = 1 << 22  # columns; flags for more must not outnumber the entries, to save memory
_COPIED = 1 << 16  # indices at a time, which stay in cache


def used_columns(indices: Array, d: int) -> tuple[Array, Array]:
    """Return the distinct indices in order, and each index's int32 place among them.

    Kernels trust both. So even if another thread edits `indices`, the columns lie below d and every
    place is that of a column.
    """
    parts = [slice(start, start + _COPIED) for start in range(0, len(indices), _COPIED)]
    if d > min(_SORT_BEYOND * len(indices), max(len(indices), _CHEAP_FLAGS)):
        return _by_sorting(indices, d, parts)
    used, slots = np.zeros(d, bool), np.empty(len(indices), np.int32)
    kind = np.int32 if indices.itemsize <= 4 else np.int64
    if not all(flag(contiguous(indices[part], kind), used.view(np.uint8)) for part in parts):
        raise ValueError(EDITED)
    columns, places = np.flatnonzero(used), np.zeros(d, np.int32)
    places[columns] = np.arange(len(columns), dtype=np.int32)
    for part in parts:
        look_up(contiguous(indices[part], kind), places, slots[part])
    return columns, slots


def _by_sorting(indices: Array, d: int, parts: list[slice]) -> tuple[Array, Array]:
    """Do `used_columns` by a sort. It suits far more columns than entries."""
    columns, slots = distinct_sorted(indices), np.empty(len(indices), np.int32)
    if not are_under(columns, d):
        raise ValueError(EDITED)
    for part in parts:
        order = indices[part].copy().argsort()  # a search for rising values stays in the cache
        slots[part][order] = columns[:-1].searchsorted(indices[part][order])
    return columns.astype(np.int64), slots


def distinct_sorted(indices: Array) -> Array:
    """Do `np.unique`, whose hash table in some releases takes far more time and memory."""
    ordered, is_first = np.sort(indices), np.ones(len(indices), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered[is_first]


def without_empty_columns(X: Matrix) -> tuple[Array, Matrix]:
    """Return the columns that CSR rows use, and the rows over those alone.

    Rows with no entry at all keep one empty column.
    """
    columns, slots = used_columns(X.indices, X.shape[1])
    return columns, sparse.csr_array((X.data, slots, X.indptr), (X.shape[0], max(1, len(columns))))
