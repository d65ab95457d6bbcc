"""Turns the arguments of a search into Dask arrays of known shape, in chunks of whole rows."""

import math
import uuid
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from fastrp._core.bits import Bits, stored_rows
from fastrp._core.inputs import dask_arrays
from fastrp._core.inputs.arrays import Array, Matrix, as_matrix, check_rows, unwrapped, working_type
from fastrp._core.inputs.column_names import check_column_names, column_names
from fastrp._core.inputs.dask_arrays import Lazy
from fastrp._core.inputs.labels import as_labels
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp.dask import _tasks as tasks
from fastrp.neighbors._arguments import as_filter, as_group_codes, searched_space
from fastrp.neighbors._metrics import Metric
from fastrp.projection import Projection


def chunked_space(
    X: Matrix, Q: Matrix | None, projection: Projection | None, metric: Metric
) -> tuple[Metric, Lazy, Lazy | None]:
    """Return the metric for X and Q, and those in chunks of whole rows.

    They are checked and projected as they are read.
    """
    dask_arrays.refuse_query_planning()
    Q_names, X_names = (column_names(getattr(each, "_meta", each)) for each in (Q, X))
    check_column_names(Q_names, X_names, "Q", "X")
    if metric.counts_bits:
        metric, X = _packed(X, "X", metric)
        Q = None if Q is None else _packed(Q, "Q", metric)[1]
    X, Q = _chunked(X, "X"), None if Q is None else _chunked(Q, "Q")
    check_rows(X, "X", 1)
    no_queries = None if Q is None else dask_arrays.stand_in(Q, "Q")
    searched_space(dask_arrays.stand_in(X, "X"), no_queries, projection, metric, Team(1))

    def checked(A: Lazy, name: str) -> Lazy:
        A = dask_arrays.whole_rows(A, A.shape[1])
        dtype = working_type(A)
        task = partial(tasks.check, name, projection, dtype)
        if projection is None:
            return A.map_blocks(task, meta=A._meta)
        chunks = A.chunks[0], projection.shape[:1]
        return A.map_blocks(task, chunks=chunks, meta=np.empty((0, 0), dtype))

    return metric, checked(X, "X"), None if Q is None else checked(Q, "Q")


def label_codes(y: Any, chunks: tuple[int, ...], name: str) -> tuple[Array, Lazy]:
    """Return the distinct labels, and each row's position among them in the given chunks."""
    n = sum(chunks)
    if not dask.is_dask_collection(y):
        classes, codes = as_labels(y, n, name)
        return classes, da.from_array(codes, chunks=(chunks,), name=False)
    y = _with_known_shape(y, name)
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} must hold one label for each of {n} rows, not {y.shape}.")
    y = y.ravel().rechunk((chunks,))
    blocks = zip(y.to_delayed(), np.cumsum([0, *chunks[:-1]]), chunks, strict=True)
    classes_of = dask.delayed(partial(tasks.classes_of, name))
    seen = np.concatenate(dask.compute(*(classes_of(*block) for block in blocks)))
    classes = as_labels(seen, len(seen), name)[0]
    return classes, y.map_blocks(partial(np.searchsorted, classes), meta=np.empty(0, np.intp))


def allowed_rows(where: Any, X: Lazy) -> Lazy | None:
    """Return `where` as a mask in the row chunks of X. A Dask mask is not read yet."""
    if where is None:
        return None
    n = X.shape[0]
    if isinstance(where, da.Array) and where.dtype == bool and where.shape == (n,):
        return where.rechunk(X.chunks[:1]).map_blocks(tasks.check_mask, meta=np.empty(0, bool))
    allowed = as_filter(where, None, None, n, None).allowed
    return da.from_array(allowed, chunks=X.chunks[:1], name=False)


def group_codes(groups: Any, query_groups: Any, X: Lazy, Q: Lazy | None) -> tuple[Lazy, ...]:
    """Return codes for the rows and the queries that are equal where their labels are, if any."""
    if groups is None or (query_groups is None) != (Q is None):
        # This refuses either argument without the other that it needs.
        as_group_codes(groups, query_groups, X.shape[0], None if Q is None else Q.shape[0])
        return ()
    labels, codes = label_codes(groups, X.chunks[0], "groups")
    if Q is None:
        return codes, codes
    if Q.shape[0] == 1 and np.ndim(query_groups) == 0:
        query_groups = np.reshape(query_groups, 1)
    query_labels, query_codes = label_codes(query_groups, Q.chunks[0], "query_groups")
    tables = as_group_codes(labels, query_labels, len(labels), len(query_labels))
    return tuple(
        places.map_blocks(partial(np.take, table), meta=np.empty(0, np.int64))
        for table, places in zip(tables, (codes, query_codes), strict=True)
    )


def _packed(X: Any, name: str, metric: Metric) -> tuple[Metric, Matrix]:
    """Do `metric.read` for bits, lazily if they lie in a Dask collection."""
    if not dask.is_dask_collection(stored_rows(X)):
        return metric.read(X, name)
    rows, n_bits = _chunked(stored_rows(X), name), X.shape[1] if isinstance(X, Bits) else None
    metric, n_bytes = metric.for_columns(n_bits or rows.shape[1], name)
    rows, task = dask_arrays.whole_rows(rows, rows.shape[1]), partial(tasks.pack, name, n_bits)
    chunks, meta = (rows.chunks[0], (n_bytes,)), np.empty((0, 0), np.uint8)
    return metric, rows.map_blocks(task, chunks=chunks, meta=meta)


def _chunked(X: Matrix, name: str) -> Lazy:
    """Return a Dask or local matrix as a Dask array of known shape."""
    if dask.is_dask_collection(X):
        X = _array_of_partitions(X, name) if hasattr(type(X), "columns") else X
        X = _with_known_shape(X, name)
        dask_arrays.stand_in(X, name)
        return X
    X = as_matrix(X, name)
    if sparse.issparse(X):
        check_room(X, name, 8, "make it a Dask array")  # CSR has an int64 for each row
        X = dask_arrays.sliceable(X)
    # Not da.from_array, which would copy and hash the whole of a memory map.
    step, key = dask_arrays.rows_that_fit(X), f"array-{uuid.uuid4().hex}"
    blocks = [X[start : start + step] for start in range(0, X.shape[0] or 1, step)]
    chunks = tuple(block.shape[0] for block in blocks), (X.shape[1],)
    graph = {(key, i, 0): block for i, block in enumerate(blocks)}
    return da.Array(graph, key, chunks, meta=X[:0, :0])


def _array_of_partitions(frame: Any, name: str) -> Lazy:
    """Return an array whose chunks are still a Dask DataFrame's pandas frames, for `tasks.check`.

    Dask's own conversion would round the large integers of a frame that also has floats.
    """
    meta = np.empty(frame._meta.shape, unwrapped(frame._meta, name).dtype)
    task = partial(tasks.check_partition, name, column_names(frame._meta))
    return frame.map_partitions(task, meta=meta, enforce_metadata=False)


def _with_known_shape(X: Any, name: str) -> Lazy:
    """Return a Dask collection as an array of known shape, reading it if that is the only way."""
    if not hasattr(type(X), "shape"):
        raise TypeError(
            f"{name} must be a Dask array or DataFrame, not {type(X).__name__}; "
            "make one, such as with dask.array.from_delayed."
        )
    X = da.asarray(X)
    return X.copy().compute_chunk_sizes() if math.isnan(X.size) else X
