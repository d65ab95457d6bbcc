"""X @ R.T for sparse X. Each output adds a row's entries in column order.

A small R is cached whole. Of a large one, only the columns that a batch of rows uses are drawn,
once, and a band of R's rows at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fastrp._core import cache
from fastrp._core.arrays import Array, Matrix, row_block
from fastrp._core.columns import used_columns
from fastrp._core.costs import MULTIPLY_SECONDS, SPARSE_TERM_COST
from fastrp._core.parallel import Team
from fastrp._core.products import draw_into
from fastrp._core.seeds import MatrixSpec
from fastrp_ext.core import isa
from fastrp_ext.core.draws import LIST_ROOM, Variates
from fastrp_ext.core.geometry import LINE
from fastrp_ext.core.memory import footprint, readable
from fastrp_ext.core.sparse_products import Columns, ListedColumns

_BATCH = 1 << 23  # stored entries of X taken at a time
_WORKSPACE = 128 << 20  # bytes of R held at a time
_TILE_OUTPUTS = 1 << 21  # held by a thread, where the tiles cannot write `out` in place
_CODE_BYTES = 4  # a listed entry is a uint32
_LIST_BYTES = 8  # and each column's list has an int64 bound

# In multiply-adds of the product tile. They only size the threads' tiles.
_FETCH_COST = 100  # of reaching the column of R for one entry of X, anywhere in memory
_LISTED_TERM_COST = 40  # of one scalar addition to an output
_OUTPUT_COST = 20  # of writing one output

Block = Columns | ListedColumns


def multiply(spec: MatrixSpec, X: Matrix, out: Array, team: Team) -> None:
    """Set out = X @ R.T, for a sparse `as_matrix` result."""
    variates, whole = _cached(spec, out.dtype, team)
    with team.bar("Projecting", X.shape[0]) as advance:
        for rows, batch in _batches(X, out.dtype):
            bands: Iterator[tuple[range, Block]]
            if whole is None:
                columns, slots = used_columns(batch.indices, spec.d)
                bands = _bands(variates, spec.k, columns, out.dtype, team)
            else:
                slots = batch.indices.astype(np.int32, copy=False)
                bands = iter([(range(spec.k), whole)])
            for band, block in bands:
                part = out[rows, band.start : band.stop]
                _apply(spec, block, batch, slots, part, team)
                advance(part.size / spec.k)
                del block  # or it would be held while the next is drawn


def _batches(X: Matrix, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Matrix]]:
    """Yield consecutive rows of X as clean CSR, about `_BATCH` entries at a time."""
    n, count = X.shape[0], math.ceil(X.nnz / _BATCH) or 1
    if X.format == "csr":
        starts = X.indptr.searchsorted(np.arange(count) * (X.nnz // count))
    else:
        starts = np.arange(count) * (n // count)
    bounds = sorted({0, n, *starts.tolist()})
    for start, stop in pairwise(bounds):
        yield slice(start, stop), row_block(X, start, stop, dtype)


def _cached(spec: MatrixSpec, dtype: np.dtype[Any], team: Team) -> tuple[Variates, Block | None]:
    """Return the generator of R, and all of R if the cache can hold it."""
    key = spec, dtype, isa.chosen(), "columns"
    if found := cache.get(key):
        return found
    variates = spec.variates()
    listed_bytes = _CODE_BYTES * LIST_ROOM * spec.weight + _LIST_BYTES
    column_bytes = listed_bytes if variates.listed else spec.k * dtype.itemsize
    if column_bytes * spec.d > cache.LIMIT:
        return variates, None
    whole = _draw(variates, np.arange(spec.d), range(spec.k), dtype, team)
    cache.put(key, (variates, whole), footprint(whole.nbytes))
    return variates, whole


def _bands(
    variates: Variates, k: int, columns: Array, dtype: np.dtype[Any], team: Team
) -> Iterator[tuple[range, Block]]:
    """Yield bands of R's rows on some columns. Each may overwrite the one before."""
    lines = max(1, _WORKSPACE // (LINE * max(1, len(columns))))  # of the cache, for each column
    height = k if variates.listed else lines * LINE // dtype.itemsize
    block = None
    for first in range(0, k, height):
        band = range(first, min(first + height, k))
        if len(band) < height:
            block = None
        block = _draw(variates, columns, band, dtype, team, spare=block)
        yield band, block


def _draw(
    variates: Variates,
    columns: Array,
    band: range,
    dtype: np.dtype[Any],
    team: Team,
    spare: Block | None = None,
) -> Block:
    """Return some rows and columns of R, in `spare` if that is given. A listed R has one band."""
    if variates.listed:
        indptr, codes = variates.entries(columns)
        return ListedColumns(len(band), indptr, codes)
    block = spare if isinstance(spare, Columns) else Columns(len(band), len(columns), dtype)
    return draw_into(block, variates, columns, band, dtype, team)


def _apply(
    spec: MatrixSpec, block: Block, batch: Matrix, slots: Array, out: Array, team: Team
) -> None:
    """Set `out` to the product of a batch with a band, whose columns its `slots` name."""
    indptr, (n, height) = batch.indptr.astype(np.int64, copy=False), out.shape

    def tile(rows: slice) -> None:
        part = out[rows] if readable(out) else np.empty(out[rows].shape, out.dtype)
        block.apply(indptr[rows.start : rows.stop + 1], slots, batch.data, part, spec.scale)
        if not readable(out):
            out[rows] = part

    listed = isinstance(block, ListedColumns)
    terms = _LISTED_TERM_COST * spec.weight if listed else SPARSE_TERM_COST * height
    cost = batch.nnz * (_FETCH_COST + terms) + _OUTPUT_COST * out.size
    team.split(tile, n, cost * MULTIPLY_SECONDS, most=max(1, _TILE_OUTPUTS // height))
