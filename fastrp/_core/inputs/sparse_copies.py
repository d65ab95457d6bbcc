"""Sparse matrices with index arrays of our own, which no other thread can edit.

Compiled code, SciPy's too, trusts a sparse matrix's indices. So a user's are first copied, and then
the copy is checked. The values stay shared: whatever they become, they address no memory.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, are_under, check_values, in_range
from fastrp._core.messages import EDITED
from fastrp._core.runtime.team import Team, checkpoint

_SCANNED = 1 << 20  # entries of CSC or COO that are copied at a time, to pick some rows from them


def snapshot(X: Matrix) -> Matrix:
    """Return an `as_matrix` result in the same format. A dense one needs no copy."""
    if isinstance(X, np.ndarray):
        return X
    if X.format == "coo":
        return _coo_entries(X, slice(None))
    return _compressed_lines(X, 0, len(X.indptr) - 1)


def snapshot_rows(X: Matrix, rows: slice) -> Matrix:
    """Return consecutive rows of an `as_matrix` result: a view of an array, or else CSR."""
    if isinstance(X, np.ndarray):
        return X[rows]
    start, stop = rows.start, min(rows.stop, X.shape[0])
    if X.format == "csr":
        return _compressed_lines(X, start, stop)
    if stop - start == X.shape[0]:
        return snapshot(X).tocsr()
    if X.format == "csc":
        return sparse.hstack(
            [part[start:stop] for part in snapshot_parts(X, _SCANNED)], format="csc"
        ).tocsr()
    return _coo_rows(X, start, stop).tocsr()


def check_shared_values(X: Matrix, name: str, team: Team | None = None) -> None:
    """Do `check_values`, which reads a sparse matrix's indices only to name a bad value's row."""
    if isinstance(X, np.ndarray) or not in_range(X.data):
        check_values(snapshot(X), name, team)


def row_batches(X: Matrix, most: int) -> Iterator[slice]:
    """Cut a sparse `as_matrix` result into at most `most` rows and entries, or one longer row."""
    n = X.shape[0]
    if max(n, X.nnz) <= most:
        return iter([slice(0, n)])
    return _cuts(X.indptr if X.format == "csr" else _row_starts(X), most)


def _cuts(indptr: Array, most: int) -> Iterator[slice]:
    """Cut lines into runs. Whatever `indptr` holds, the runs cover each line once."""
    start, n = 0, len(indptr) - 1
    while start < n:
        ends = indptr[start + 1 : start + 1 + most]
        limit = min(int(indptr[start]) + most, np.iinfo(indptr.dtype).max)
        stop = start + max(1, int(ends.searchsorted(indptr.dtype.type(limit), "right")))
        yield slice(start, stop)
        start = stop


def _row_starts(X: Matrix) -> Array:
    """Return the `indptr` that CSC or COO would have as CSR."""
    counts = np.zeros(X.shape[0] + 1, np.int64)
    for part in snapshot_parts(X, _SCANNED):
        np.add.at(counts[1:], part.row if X.format == "coo" else part.indices, 1)
    return np.cumsum(counts, out=counts)


def snapshot_parts(X: Matrix, most: int) -> Iterator[Matrix]:
    """Yield snapshots of consecutive columns of CSC, or of consecutive entries of COO."""
    if X.format == "csc":
        for columns in _cuts(X.indptr, most):
            checkpoint()
            yield _compressed_lines(X, columns.start, columns.stop)
        return
    for first in range(0, len(X.data) or 1, most):
        checkpoint()
        yield _coo_entries(X, slice(first, first + most))


def _coo_rows(X: Matrix, start: int, stop: int) -> Matrix:
    kept = []
    for part in snapshot_parts(X, _SCANNED):
        inside = (part.row >= start) & (part.row < stop)
        kept.append((part.data[inside], part.row[inside] - start, part.col[inside]))
    data, row, col = map(np.concatenate, zip(*kept, strict=True))
    return sparse.coo_array((data, (row, col)), shape=(stop - start, X.shape[1]))


def _coo_entries(X: Matrix, entries: slice) -> Matrix:
    row, col = X.row[entries].copy(), X.col[entries].copy()
    if not (are_under(row, X.shape[0]) and are_under(col, X.shape[1])):
        raise ValueError(EDITED)
    return sparse.coo_array((X.data[entries], (row, col)), shape=X.shape)


def _compressed_lines(X: Matrix, start: int, stop: int) -> Matrix:
    """Return some rows of CSR, or some columns of CSC."""
    is_csr = X.format == "csr"
    indptr = X.indptr[start : stop + 1].copy()
    entries = slice(indptr[0], indptr[-1])
    indices = X.indices[entries].copy()
    rises = indptr[0] >= 0 and not (indptr[1:] < indptr[:-1]).any()
    if not (rises and indptr[-1] <= len(X.indices) and are_under(indices, X.shape[is_csr])):
        raise ValueError(EDITED)
    indptr -= indptr[0]
    parts = X.data[entries], indices, indptr
    if is_csr:
        return sparse.csr_array(parts, shape=(stop - start, X.shape[1]))
    return sparse.csc_array(parts, shape=(X.shape[0], stop - start))
