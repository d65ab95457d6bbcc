"""X @ R.T for sparse X. Each output adds a row's entries in column order.

A small R is cached whole. Of a large one, only the columns that a batch of rows uses are drawn,
once, and a part at a time: a band of rows or, if R is listed, a run of columns. Where the result
fits the processor's cache and R does not, `_column_order` takes over.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, contiguous, row_block
from fastrp._core.inputs.sparse_copies import row_batches, snapshot_rows
from fastrp._core.numerics.products import draw_into
from fastrp._core.numerics.used_columns import distinct_sorted, used_columns
from fastrp._core.runtime.costs import SCALAR_TERM, SPARSE_TERM, WRITE_OUTPUT, in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp._core.seeds import MatrixSpec
from fastrp.projection import _cache, _column_order, _costs
from fastrp.projection._bands import BAND_ROWS
from fastrp.projection._plan import variates_bytes
from fastrp_ext.core import isa
from fastrp_ext.core.draws import LIST_ROOM, Variates
from fastrp_ext.core.geometry import LINE
from fastrp_ext.core.memory import footprint, readable
from fastrp_ext.core.sparse_products import Columns, ListedColumns
from fastrp_ext.projection.column_order import EntriesByRun

_BATCH = 1 << 23  # stored entries of X taken at a time
_WORKSPACE = 128 << 20  # bytes of R held at a time
_MOST_COLUMNS = _WORKSPACE // LINE  # drawn at a time; each takes at least a cache line
_MOST_FLAGS = 8 * _MOST_COLUMNS  # columns that `used_columns` may flag, at 5 bytes each
_TILE_OUTPUTS = 1 << 21  # held by a thread, where the tiles cannot write `out` in place
_CODE_BYTES = 4  # a listed entry is a uint32
_LIST_BYTES = 8  # each column's list has an int64 bound


Block = Columns | ListedColumns


class _Entries(NamedTuple):
    """CSR rows as the kernels take them. A slot is a place among the columns that were drawn."""

    indptr: Array
    slots: Array
    values: Array

    def within(self, first: int, stop: int) -> _Entries:
        """Return the entries in a run of slots, numbered from its first."""
        inside = np.flatnonzero((self.slots >= first) & (self.slots < stop))
        slots = self.slots[inside] - first
        return _Entries(inside.searchsorted(self.indptr), slots, self.values[inside])


def multiply(spec: MatrixSpec, X: Matrix, out: Array, team: Team) -> None:
    """Set out = X @ R.T, for a sparse `as_matrix` result."""
    if X.format == "csc" and _column_order.suits_csc(spec, out):
        _column_order.multiply_csc(spec, X, out, team)
        return
    variates, whole = _cached(spec, out.dtype, team)
    with team.bar("Projecting", X.shape[0]) as advance:
        for rows in row_batches(X, _BATCH):
            batch = _canonical(snapshot_rows(X, rows), out.dtype)
            if whole is None:
                _multiply_drawing(spec, variates, batch, out[rows], team)
            else:
                entries = _entries(batch, batch.indices)
                _apply(spec, whole, entries, out[rows], team, scale=spec.scale)
            advance(batch.shape[0])
            del batch  # or it would be held while the next is copied


def _canonical(batch: Matrix, dtype: np.dtype[Any]) -> Matrix:
    """Do `row_block` on a snapshot, in place if it can: a new matrix would slow a small call."""
    if not batch.has_canonical_format:
        return row_block(batch, 0, batch.shape[0], dtype)
    batch.data = contiguous(batch.data, dtype)
    return batch


def _entries(batch: Matrix, slots: Array) -> _Entries:
    indptr = batch.indptr.astype(np.int64, copy=False)
    return _Entries(indptr, slots.astype(np.int32, copy=False), batch.data)


def _cached(spec: MatrixSpec, dtype: np.dtype[Any], team: Team) -> tuple[Variates, Block | None]:
    """Return the generator of R, and all of R if the cache can hold it."""
    key = spec, dtype, isa.chosen(), "columns"
    if found := _cache.get(key):
        return found
    variates = spec.variates()
    column_bytes = _listed_column_bytes(spec) if variates.listed else spec.k * dtype.itemsize
    if column_bytes * spec.d > _cache.LIMIT:
        return variates, None
    columns = np.arange(spec.d)
    whole: Block
    if variates.listed:
        whole = ListedColumns(spec.k, *variates.entries(columns, checkpoint))
    else:
        empty = Columns(spec.k, spec.d, dtype)
        whole = draw_into(empty, variates, columns, range(spec.k), dtype, team)
    _cache.put(key, (variates, whole), footprint(whole.nbytes) + variates_bytes(spec, variates))
    return variates, whole


def _listed_column_bytes(spec: MatrixSpec) -> float:
    return _CODE_BYTES * LIST_ROOM * spec.weight + _LIST_BYTES


def _multiply_drawing(
    spec: MatrixSpec, variates: Variates, batch: Matrix, out: Array, team: Team
) -> None:
    """Set out = batch @ R.T, drawing the columns of R that the batch uses."""
    multiply_parts = _multiply_by_runs if variates.listed else _multiply_by_bands
    for rows, columns, entries in _rows_with_few_columns(batch):
        multiply_parts(spec, variates, columns, entries, out[rows], team)


def _rows_with_few_columns(batch: Matrix) -> Iterator[tuple[slice, Array, _Entries]]:
    """Yield runs of rows that use at most `_MOST_COLUMNS`, with those columns and their entries."""
    n, d = batch.shape
    if found := _used_columns_if_few(batch.indices, d):
        yield slice(0, n), found[0], _entries(batch, found[1])
        return
    for rows in row_batches(batch, _MOST_COLUMNS):  # columns seldom recur, so few are drawn twice
        indptr = batch.indptr[rows.start : rows.stop + 1].astype(np.int64)
        stored = slice(indptr[0], indptr[-1])
        columns, slots = used_columns(batch.indices[stored], d)
        yield rows, columns, _Entries(indptr - indptr[0], slots, batch.data[stored])


def _used_columns_if_few(indices: Array, d: int) -> tuple[Array, Array] | None:
    """Return the `used_columns`, unless there are more than `_MOST_COLUMNS`.

    Where that function sorts, it takes 40 bytes for each entry, so it gets a part at a time.
    """
    if d <= _MOST_FLAGS or len(indices) <= _MOST_COLUMNS:
        columns, slots = used_columns(indices, d)
        return (columns, slots) if len(columns) <= _MOST_COLUMNS else None
    columns = distinct_sorted(indices)
    if len(columns) > _MOST_COLUMNS:
        return None
    columns, slots = columns.astype(np.int64), np.empty(len(indices), np.int32)
    for first in range(0, len(indices), _MOST_COLUMNS):
        part = slice(first, first + _MOST_COLUMNS)
        its_columns, its_slots = used_columns(indices[part], d)
        slots[part] = columns.searchsorted(its_columns)[its_slots]
    return columns, slots


def _multiply_by_bands(
    spec: MatrixSpec, variates: Variates, columns: Array, entries: _Entries, out: Array, team: Team
) -> None:
    """Draw a band of R's rows at a time, which gives its own outputs."""
    if lines := _column_order.band_lines(len(columns), len(entries.slots), out, team, _WORKSPACE):
        grouped = EntriesByRun(*entries, len(columns))
        _column_order.multiply_by_bands(spec, variates, columns, grouped, out, team, lines)
        return
    lines = max(1, _WORKSPACE // (LINE * max(1, len(columns))))  # cache lines for each column
    height = min(lines * LINE // out.itemsize, BAND_ROWS)
    block = None
    for first in range(0, spec.k, height):
        band = range(first, min(first + height, spec.k))
        if block is None or len(band) < height:
            del block  # or it would be held beside the next
            block = Columns(len(band), len(columns), out.dtype)
        draw_into(block, variates, columns, band, out.dtype, team)
        _apply(spec, block, entries, out[:, band.start : band.stop], team, scale=spec.scale)


def _multiply_by_runs(
    spec: MatrixSpec, variates: Variates, columns: Array, entries: _Entries, out: Array, team: Team
) -> None:
    """List a run of R's columns at a time. The sums are scaled only after the last run."""
    width = max(1, int(_WORKSPACE / _listed_column_bytes(spec)))
    for first in range(0, len(columns) or 1, width):
        stop = first + width
        inside = entries if len(columns) <= width else entries.within(first, stop)
        block = ListedColumns(spec.k, *variates.entries(columns[first:stop], checkpoint))
        scale = spec.scale if stop >= len(columns) else 1
        _apply(spec, block, inside, out, team, scale=scale, carry=first > 0)
        del block, inside  # or they would be held while the next are made


def _apply(
    spec: MatrixSpec,
    block: Block,
    entries: _Entries,
    out: Array,
    team: Team,
    *,
    scale: float,
    carry: bool = False,
) -> None:
    """Set `out` to the product of some rows with a block or, with `carry`, continue its sums."""
    (indptr, slots, values), (n, height) = entries, out.shape

    def tile(rows: slice) -> None:
        part = out[rows] if readable(out) else np.array(out[rows], order="C")
        bounds = indptr[rows.start : rows.stop + 1]
        if isinstance(block, ListedColumns):
            block.apply(bounds, slots, values, part, scale, carry)
        else:
            block.apply(bounds, slots, values, part, scale)
        if not readable(out):
            out[rows] = part

    listed = isinstance(block, ListedColumns)
    terms = SCALAR_TERM * spec.weight if listed else SPARSE_TERM * height
    cost = len(slots) * (_costs.FETCH_COLUMN + terms) + WRITE_OUTPUT * out.size
    team.split(tile, n, in_seconds(cost), most=max(1, _TILE_OUTPUTS // height))
