"""The projection of a Dask array. This module imports Dask, so it is loaded only for one."""

from __future__ import annotations

import math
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
    if X.ndim == 1:
        return project_lazily(R, X[None], dtype, None)[0]
    k, d = R.shape
    chosen = R(dask_arrays.stand_in(X, "X", d), dtype=dtype).dtype
    task = partial(_project_chunk, R, chosen)
    X = dask_arrays.whole_rows(X, d)
    starts = _first_rows(X) if math.isnan(X.shape[0]) else None
    meta = np.empty((0, 0), chosen)
    return da.map_blocks(task, X, starts, chunks=(X.chunks[0], (k,)), meta=meta)


def _first_rows(X: Lazy) -> Lazy:
    """Return the row at which each chunk begins, for chunks of unknown length."""
    sizes = X.map_blocks(_row_count, chunks=(1, 1), meta=np.empty((0, 0), np.int64))
    return sizes.cumsum(axis=0) - sizes


def _row_count(block: Matrix) -> Array:
    return np.array([[block.shape[0]]])


def _project_chunk(
    R: Projection, dtype: DTypeLike, block: Matrix, start: Array | None, block_info: Any = None
) -> Array:
    """Project one chunk, on one thread. `start` gives its first row where the graph cannot."""
    with rows_from(dask_arrays.first_row(block_info) if start is None else start.item()):
        return R(block, dtype=dtype, workers=1)
