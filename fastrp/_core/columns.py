"""The columns that a sparse matrix uses. Hashed features leave most of them empty."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix

_SORT_BEYOND = 8  # columns for each entry, past which sorting the entries beats flagging columns


def used_columns(indices: Array, d: int) -> tuple[Array, Array]:
    """Return the distinct indices in order, and each index's int32 place among them."""
    if d > _SORT_BEYOND * len(indices):
        columns, slots = np.unique(indices, return_inverse=True)
        return columns.astype(np.int64), slots.astype(np.int32)
    used = np.zeros(d, bool)
    used[indices] = True
    places = np.cumsum(used, dtype=np.int32)
    places -= 1
    return np.flatnonzero(used), places[indices]


def without_empty_columns(X: Matrix, values: Array | None = None) -> tuple[Array, Matrix]:
    """Return the columns that CSR rows use, and the rows over those alone, perhaps with new values.

    Rows with no entry at all keep one empty column.
    """
    columns, slots = used_columns(X.indices, X.shape[1])
    parts = X.data if values is None else values, slots, X.indptr
    return columns, sparse.csr_array(parts, (X.shape[0], max(1, len(columns))))
