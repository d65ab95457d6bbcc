"""The projection of a Dask array. This module imports Dask, so it is loaded only for one."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from fastrp._core.inputs import dask_arrays
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.dask_arrays import Lazy
from fastrp._core.messages import rows_from

if TYPE_CHECKING:
    from fastrp.projection import Projection


def project_lazily(R: Projection, X: Lazy, dtype: DTypeLike | None, out: Any) -> Lazy:
    """Return `R(X)` for a Dask array. The graph holds R's seed, never its matrix."""
    dask_arrays.refuse_query_planning()
    if out is not None:
        raise TypeError(
            "out cannot take the lazy projection of a Dask array; "
            "drop it, and write the result with R(X).store(out) or R(X).to_zarr(path)."
        )
    chosen = R(dask_arrays.stand_in(X[None] if X.ndim == 1 else X, "X", R.shape[1]), dtype=dtype).dtype
    return _by_chunks(partial(R, dtype=chosen, workers=1), X, R.shape, chosen)


def signs_lazily(R: Projection, X: Lazy) -> Lazy:
    """Return `R.signs(X).packed` for a Dask array."""
    dask_arrays.refuse_query_planning()
    none = R.signs(dask_arrays.stand_in(X[None] if X.ndim == 1 else X, "X", R.shape[1])).packed
    return _by_chunks(partial(_packed_signs, R), X, (none.shape[1], R.shape[1]), none.dtype)


def _packed_signs(R: Projection, block: Matrix) -> Array:
    return R.signs(block, workers=1).packed


def _by_chunks(
    function: Callable[[Matrix], Array], X: Lazy, shape: tuple[int, int], dtype: DTypeLike
) -> Lazy:
    """Apply a function from rows of shape[1] columns to rows of shape[0], or to a single row."""
    if X.ndim == 1:
        return _by_chunks(function, X[None], shape, dtype)[0]
    X = dask_arrays.whole_rows(X, shape[1])
    starts = _first_rows(X) if math.isnan(X.shape[0]) else None
    task, meta = partial(_project_chunk, function), np.empty((0, 0), dtype)
    return da.map_blocks(task, X, starts, chunks=(X.chunks[0], shape[:1]), meta=meta)


def _first_rows(X: Lazy) -> Lazy:
    """Return the row at which each chunk begins, for chunks of unknown length."""
    sizes = X.map_blocks(_row_count, chunks=(1, 1), meta=np.empty((0, 0), np.int64))
    return sizes.cumsum(axis=0) - sizes


def _row_count(block: Matrix) -> Array:
    return np.array([[block.shape[0]]])


def _project_chunk(
    function: Callable[[Matrix], Array], block: Matrix, start: Array | None, block_info: Any = None
) -> Array:
    """Project one chunk. `start` gives its first row where the graph cannot."""
    with rows_from(dask_arrays.first_row(block_info) if start is None else start.item()):
        return function(block)
