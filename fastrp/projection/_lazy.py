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
from fastrp._core.inputs.arrays import Array, Matrix, as_matrix, working_type
from fastrp._core.inputs.dask_arrays import Lazy
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.messages import rows_from
from fastrp._core.runtime.team import Team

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
    chosen = R(
        dask_arrays.stand_in(X[None] if X.ndim == 1 else X, "X", R.shape[1]), dtype=dtype
    ).dtype
    return _by_chunks(partial(R, dtype=chosen, workers=1), X, R.shape, chosen)


def signs_lazily(R: Projection, X: Lazy) -> Lazy:
    """Return `R.signs(X).packed` for a Dask array."""
    dask_arrays.refuse_query_planning()
    none = R.signs(dask_arrays.stand_in(X[None] if X.ndim == 1 else X, "X", R.shape[1])).packed
    return _by_chunks(partial(_packed_signs, R), X, (none.shape[1], R.shape[1]), none.dtype)


def sketch_lazily(R: Projection, A: Lazy) -> Lazy:
    """Return `R @ A` for a Dask array, as the sum of the sketches of its row chunks."""
    dask_arrays.refuse_query_planning()
    if A.ndim == 1:
        return sketch_lazily(R, A[:, None])[:, 0]
    if math.isnan(A.size):
        A = A.copy().compute_chunk_sizes()
    if A.ndim != 2 or A.shape[0] != R.shape[1]:
        R @ np.broadcast_to(0, A.shape)  # raises the error that names the fault
    meta = np.empty((0, 0, 0), working_type(dask_arrays.stand_in(A.T, "A")))
    chunks = (1,) * A.numblocks[0], R.shape[:1], A.chunks[1]
    task = partial(_sketch_chunk, R, meta.dtype)
    sketch = da.map_blocks(task, A, new_axis=1, chunks=chunks, meta=meta).sum(axis=0)
    return sketch.map_blocks(_without_overflow, meta=np.empty((0, 0), meta.dtype))


def _sketch_chunk(R: Projection, dtype: DTypeLike, block: Matrix, block_info: Any = None) -> Array:
    start, stop = block_info[0]["array-location"][0]
    if 0 in block.shape:
        return np.zeros((1, R.shape[0], block.shape[1]), dtype)
    with rows_from(start):
        block = as_matrix(block, "A", shared=True)
        check_shared_values(block, "A", Team(1))
    return R[:, start:stop](block.T, dtype=dtype, workers=1).T[None]


def _without_overflow(sketch: Array) -> Array:
    if not np.isfinite(sketch).all():
        raise ValueError(f"R @ A overflows {sketch.dtype}; rescale A or convert it to float64.")
    return sketch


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
