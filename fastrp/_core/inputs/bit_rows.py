"""Points for a metric on bits: `Bits`, or rows of booleans or of 0 and 1."""

from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.bits import MOST_BITS, Bits, as_bytes
from fastrp._core.inputs.arrays import Array, Matrix, as_matrix, unwrapped
from fastrp._core.messages import RowValueError
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import checkpoint

_PACKED_AT_ONCE = 1 << 22  # values, which bounds the dense copy of sparse rows


def as_bits(X: Any, name: str) -> Bits:
    """Return one point or rows of them as `Bits` in an ndarray of just enough bytes."""
    if isinstance(X, Bits):
        packed = as_bytes(X.packed, X.shape[-1], name)
        return X if packed is X.packed else Bits(packed, X.shape[-1])
    X = unwrapped(X, name)
    rows = as_matrix(X.reshape(1, -1) if X.ndim == 1 else X, name)
    if rows.shape[1] > MOST_BITS:
        raise ValueError(f"{name} has {rows.shape[1]:,} columns; at most {MOST_BITS:,} bits fit.")
    packed = _packed(rows, name)
    return Bits(packed[0] if X.ndim == 1 else packed, rows.shape[1])


def _packed(X: Matrix, name: str) -> Array:
    n, d = X.shape
    packed = allocate((n, -(-d // 8)), np.uint8, "pass fewer rows or columns")
    X, step = X.tocsr() if sparse.issparse(X) else X, max(1, _PACKED_AT_ONCE // d)
    for start in range(0, n, step):
        checkpoint()
        block = X[start : start + step]
        block = block.toarray() if sparse.issparse(block) else block
        is_set = block.astype(bool, copy=False)
        if block.dtype != bool and (is_other := block != is_set).any():
            row, column = np.argwhere(is_other)[0]
            raise RowValueError(
                f"{name} holds {block[row, column]!s} in row ",
                start + row,
                ", but this metric takes bits. Wrap packed bits as fastrp.Bits(X), make bits with "
                "R.signs(X) or X != 0, or pass a function to compare other values.",
            )
        packed[start : start + step] = np.packbits(is_set, axis=1)
    return packed
