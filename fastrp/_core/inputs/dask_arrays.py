"""Checks of Dask arrays, and ways to bring them into chunks of whole rows.

This module imports Dask, which is an extra. Only code that is loaded for a Dask array imports it.
"""

import math
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, as_matrix

Lazy: TypeAlias = Any  # a dask.array.Array

_SPARSE_ROW_BYTES = 4096  # a guess: the entries of a lazy sparse row cannot be counted


def refuse_query_planning() -> None:
    """Refuse Dask's experimental array expressions, which lack much of what the graphs need."""
    if da.Array is not da.core.Array:
        raise NotImplementedError(
            "fastrp does not work with Dask's array query planning; "
            "set 'array.query-planning' to False before dask.array is first imported."
        )


def stand_in(X: Lazy, name: str, d: int = 1) -> Array:
    """Check X's shape and dtype on an array of no rows, and return it. Unknown lengths are d."""
    shape = [d if math.isnan(size) else size for size in X.shape]
    dtype = np.float64 if X.dtype == object else X.dtype  # objects are checked as they are read
    if len(shape) == 2 and shape[1]:  # any other is refused, with a message that quotes it
        shape[0] = 0
    return as_matrix(np.broadcast_to(np.zeros((), dtype), shape), name)


def expected_row_bytes(X: Matrix, dtype: np.dtype[Any]) -> int:
    """Return the size of a row of a Dask or local matrix in `dtype`, without reading any."""
    size = X.shape[1] * dtype.itemsize
    return min(size, _SPARSE_ROW_BYTES) if sparse.issparse(getattr(X, "_meta", X)) else size


def rows_that_fit(X: Matrix, extra_bytes: int = 0) -> int:
    """Return how many rows of X, with some bytes more for each, make one of Dask's chunks."""
    size = expected_row_bytes(X, X.dtype) + extra_bytes
    return max(1, parse_bytes(dask.config.get("array.chunk-size")) // size)


def whole_rows(X: Lazy, d: int) -> Lazy:
    """Join column chunks, first cutting any rows that would then make too large a chunk."""
    if X.numblocks[1] == 1:
        return X
    if _too_tall_to_join(X):
        # Dask takes chunks for dense if it cannot slice them, as with COO, BSR and DIA.
        X = X.map_blocks(sliceable, meta=X._meta).rechunk({0: rows_that_fit(X)})
    return da.blockwise(join, "ik", X, "ij", axis=1, new_axes={"k": d}, meta=X._meta)


def _too_tall_to_join(X: Lazy) -> bool:
    """Say whether a chunk of whole rows is known to exceed Dask's chunk size."""
    size_is_known = not sparse.issparse(X._meta) and not math.isnan(X.size)
    return size_is_known and max(X.chunks[0]) > rows_that_fit(X)


def first_row(block_info: Any) -> int:
    """Return the row at which a task's first argument begins, given Dask's `block_info`."""
    return int(block_info[0]["array-location"][0][0])


def sliceable(block: Matrix) -> Matrix:
    """Return a chunk in a format whose rows can be sliced."""
    return _own_csr(block) if sparse.issparse(block) else block


def _own_csr(block: Matrix) -> Matrix:
    """Return a chunk as CSR with checked indices, since it may be a user's own, broken matrix."""
    # A matrix stays a matrix, since older releases of Dask can rechunk no sparse array.
    csr = sparse.csr_array if isinstance(block, sparse.sparray) else sparse.csr_matrix
    if block.shape[1] == 0:  # which `as_matrix` refuses
        return csr(block.shape, dtype=block.dtype)
    return csr(as_matrix(block, "A chunk"))


def join(blocks: list[Matrix], axis: int) -> Matrix:
    """Concatenate dense, masked or sparse chunks."""
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        stack = sparse.hstack if axis else sparse.vstack
        return stack([sparse.csr_array(sliceable(block)) for block in blocks], format="csr")
    masked = any(map(np.ma.isMaskedArray, blocks))  # np.concatenate would drop the masks
    return (np.ma.concatenate if masked else np.concatenate)(blocks, axis)
