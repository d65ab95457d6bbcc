"""X @ R.T for sparse X, where the result is smaller than R and so is what stays in cache.

Each column of R is drawn, used for all of its entries in X, and forgotten. The bits are those of
`_sparse`, so the choice between the two may depend on the batch and on the threads.
"""

import math
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, contiguous
from fastrp._core.inputs.sparse_copies import snapshot_parts
from fastrp._core.numerics.products import empty_padded
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp._core.seeds import MatrixSpec
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import LINE
from fastrp_ext.core.memory import readable
from fastrp_ext.projection.column_order import RUN_COLUMNS, BandSums, EntriesByRun, add_listed

_CACHED_SUMS = 8 << 20  # bytes that one thread can hope to keep in the last-level cache
_CACHED_MATRIX = 32 << 20  # bytes of R under which fetching its columns costs little
_MOST_LINES = 2  # cache lines of sums for a row; more push R's part out of the second-level cache
_MOST_WEIGHT = 16  # entries in a column of R; with more, adding on one thread is slower than CSR
_PART_ENTRIES = 1 << 18  # entries of a CSC matrix taken at a time, so that copies stay in cache


def band_lines(n_columns: int, n_entries: int, out: Array, team: Team, workspace: int) -> int:
    """Return the cache lines of each row's sums in a band, or 0 if R had better be held instead."""
    n, row_bytes = len(out), out.shape[1] * out.itemsize
    if n_columns * row_bytes <= _CACHED_MATRIX or n > n_entries or not readable(out):
        return 0
    line_bytes = LINE * (n + 2 * RUN_COLUMNS)  # a run is held as drawn, and transposed
    return min(
        _MOST_LINES,
        _CACHED_SUMS // (LINE * n),
        workspace // (2 * team.workers * line_bytes),  # the rest is for the grouped entries
        math.ceil(row_bytes / LINE) // team.workers,  # a band for each thread
    )


def multiply_by_bands(
    spec: MatrixSpec,
    variates: Variates,
    columns: Array,
    entries: EntriesByRun,
    out: Array,
    team: Team,
    lines: int,
) -> None:
    """Set `out` from entries whose slots are places in `columns`. A thread takes whole bands."""
    height, own = lines * LINE // out.itemsize, threading.local()

    def band(first: int) -> None:
        if not hasattr(own, "sums"):
            own.sums = BandSums(entries, lines)
            own.drawn = empty_padded(height, RUN_COLUMNS, out.dtype)
        outputs = out[:, first : first + height]
        for run, start in enumerate(range(0, len(columns), RUN_COLUMNS)):
            checkpoint()
            chosen = columns[start : start + RUN_COLUMNS]
            part = own.drawn[: outputs.shape[1], : len(chosen)]
            variates.fill(chosen, first, part)
            own.sums.add(run, part)
        own.sums.finish(outputs, spec.scale)

    team.map(band, range(0, spec.k, height))


def suits_csc(spec: MatrixSpec, out: Array) -> bool:
    """Say whether `multiply_csc` applies, and beats a conversion to CSR."""
    is_very_sparse = spec.is_sparse and spec.weight <= _MOST_WEIGHT
    is_small = out.nbytes <= 2 * _CACHED_SUMS
    return is_very_sparse and is_small and spec.variates().listed


class _Terms(NamedTuple):
    """Some columns of X and of R, as `add_listed` takes them."""

    starts: Array
    rows: Array
    values: Array
    lists: Array
    codes: Array


def multiply_csc(spec: MatrixSpec, X: Matrix, out: Array, team: Team) -> None:
    """Set out = X @ R.T for a listed R, without converting a CSC X. It serves `R @ A` for a CSR A.

    The sums must be added in order, so a second thread only prepares the next columns.
    """
    sums = np.zeros(out.shape[::-1], out.dtype)  # so that a column's terms lie close together
    with team.bar("Projecting", X.shape[0]) as advance:
        waiting = _terms(spec.variates(), X, out.dtype, advance)
        terms = next(waiting, None)
        threads = team if X.nnz > _PART_ENTRIES else Team(1)
        while terms is not None:
            steps = [partial(add_listed, *terms, sums), partial(next, waiting, None)]
            _, terms = threads.map(lambda step: step(), steps)
    np.multiply(sums.T, out.dtype.type(spec.scale), out=out)


def _terms(
    variates: Variates, X: Matrix, dtype: np.dtype[Any], advance: Advance
) -> Iterator[_Terms]:
    """Yield the columns of CSC that have entries, a part at a time."""
    first = 0
    for part in snapshot_parts(X, _PART_ENTRIES):
        if not part.has_canonical_format:
            part = part.copy()
            part.sum_duplicates()
        used = np.flatnonzero(part.indptr[1:] > part.indptr[:-1])
        starts = np.append(part.indptr[used], np.int64(part.indptr[-1]))
        lists, codes = variates.entries(first + used, checkpoint)
        yield _Terms(starts, part.indices, contiguous(part.data, dtype), lists, codes)
        first += part.shape[1]
        advance(X.shape[0] * part.shape[1] / X.shape[1])
