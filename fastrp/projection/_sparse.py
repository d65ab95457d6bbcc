"""X @ R.T for sparse X. Each output adds a row's entries in column order.

A small R is cached whole. Of a large one, only the columns that a batch of rows uses are drawn,
once, and a band of R's rows at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastrp._core import cache
from fastrp._core.arrays import Array, Matrix, row_block
from fastrp._core.columns import used_columns
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import Team
from fastrp._core.products import draw_into
from fastrp._core.seeds import MatrixSpec
from fastrp_ext.core import isa
from fastrp_ext.core.memory import footprint, readable
from fastrp_ext.core.products import Columns, ListedColumns

_BATCH = 1 << 23  # stored entries of X taken at a time
_WORKSPACE = 128 << 20  # bytes of R held at a time


def batches(X: Matrix, dtype: Any) -> Iterator[tuple[slice, Matrix]]:
    """Yield consecutive rows of X as clean CSR, about `_BATCH` entries at a time."""
    n, count = X.shape[0], math.ceil(X.nnz / _BATCH) or 1
    if X.format == "csr":
        starts = X.indptr.searchsorted(np.arange(count) * (X.nnz // count))
    else:
        starts = np.arange(count) * (n // count)
    bounds = sorted({0, n, *starts.tolist()})
    for start, stop in pairwise(bounds):
        yield slice(start, stop), row_block(X, start, stop, dtype)


def _draw(
    variates: Any, columns: Array, band: range, dtype: Any, team: Team, spare: Any = None
) -> Any:
    if variates.listed:
        return ListedColumns(*variates.entries(columns))
    block = spare or Columns(len(band), len(columns), dtype)
    return draw_into(block, variates, columns, band, dtype, team)


def multiply(law: MatrixSpec, X: Matrix, out: Array, scale: float, team: Team) -> None:
    """Set out = scale * X @ variates.T, for a sparse `as_matrix` result."""
    k, dtype = law.k, out.dtype
    key = law, dtype, isa.chosen(), "columns"
    variates, whole = cache.get(key) or (law.variates(), None)
    column_bytes = 4.4 * law.weight + 8 if variates.listed else k * dtype.itemsize
    if whole is None and column_bytes * law.d <= cache.LIMIT:
        whole = _draw(variates, np.arange(law.d), range(k), dtype, team)
        cache.put(key, (variates, whole), footprint(whole.nbytes))

    def apply(block: Any, batch: Matrix, slots: Array, part: Array, advance: Callable) -> None:
        indptr = batch.indptr.astype(np.int64, copy=False)
        width = part.shape[1]
        terms = batch.nnz * (100 + (40 * law.weight if variates.listed else 5 * width))
        seconds = (terms + 20 * part.size) * MULTIPLY_SECONDS
        tile = partial(_tile, block, indptr, slots, batch.data, part, scale)
        team.split(tile, len(part), seconds, most=max(1, (1 << 21) // width))
        advance(part.size / k)

    with team.bar("Projecting", X.shape[0]) as advance:
        for rows, batch in batches(X, dtype):
            if whole is not None:
                apply(whole, batch, batch.indices.astype(np.int32, copy=False), out[rows], advance)
                continue
            columns, slots = used_columns(batch.indices, law.d)
            lines = _WORKSPACE // (64 * max(1, len(columns)))
            height = k if variates.listed else max(lines, 1) * 64 // dtype.itemsize
            block = None
            for first in range(0, k, height):
                band = range(first, min(first + height, k))
                block = block if len(band) == height else None
                block = _draw(variates, columns, band, dtype, team, block)
                apply(block, batch, slots, out[rows, first : band.stop], advance)


def _tile(
    block: Any, indptr: Array, slots: Array, values: Array, out: Array, scale: float, rows: slice
) -> None:
    part = out[rows] if readable(out) else np.empty(out[rows].shape, out.dtype)
    block.apply(indptr[rows.start : rows.stop + 1], slots, values, part, scale)
    if not readable(out):
        out[rows] = part
