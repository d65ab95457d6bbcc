"""Walks over the rows of a matrix in blocks, so that no float64 copy of it is ever whole."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._core.inputs import arrays
from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.inputs.sparse_copies import snapshot_rows
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import checkpoint

Listed = TypeVar("Listed", Array, range)

BLOCK = 1 << 20  # values held at a time: 8 MiB, which make the overhead of a block negligible
_GATHERED = 1 << 18  # values gathered at a time: about what the second-level cache holds
_ROW_OVERHEAD = 32  # each gathered row's indices and results take as much as so many values
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def as_rows(X: Any, name: str) -> Matrix:
    """Return X, fully checked, as an ndarray that was not copied or as CSR with its own indices."""
    X = arrays.unwrapped(X, name)
    if sparse.issparse(X):
        return arrays.as_points(X, name)
    X = arrays.as_matrix(X, name)
    arrays.check_rows(X, name, 1)
    check_room(X, name, FLOAT64.itemsize)  # as `as_points` does
    arrays.check_values(X, name)
    return X


def blocks(X: Matrix, width: int = 1, dtype: DTypeLike = FLOAT64) -> Iterator[tuple[slice, Matrix]]:
    """Yield (rows, X[rows]), few enough that `width` more values a row fit in a block too."""
    n, d = X.shape
    stored = X.nnz // n if sparse.issparse(X) else d
    step = max(1, BLOCK // max(stored, width))
    for start in range(0, n, step):
        checkpoint()
        rows = slice(start, min(start + step, n))
        yield rows, arrays.row_block(snapshot_rows(X, rows), 0, rows.stop - start, dtype)


def squared_norms(X: Matrix) -> Array:
    """Return each row's sum of squares, in float64."""
    return np.concatenate([(block * block).sum(axis=1) for _, block in blocks(X)])


def pieces(rows: Array, X: Matrix, least: int = 1) -> list[Array]:
    """Cut a list of rows so that gathering a piece from X takes bounded memory."""
    return cut(rows, max(least, _GATHERED // (_ROW_OVERHEAD + X.size // X.shape[0])))


def cut(rows: Listed, step: int) -> list[Listed]:
    """Cut an array or a range into pieces of `step` items. The last may be shorter."""
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def evenly_spread(n: int, count: int, first: int = 0) -> Array:
    """Return places under n. Steps of the golden ratio never lock onto a period of the rows."""
    return (np.arange(first, first + count) * _GOLDEN_RATIO % 1 * n).astype(np.int64)
