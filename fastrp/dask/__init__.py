"""Projections and exact searches over Dask arrays, with the same bits as the local ones.

This module builds the graphs, and `_dask_tasks` is what runs in them. To index each chunk of X
once, memory must at some moment hold every index or every query's results. When the first query
is finished, each chunk is either still held or has met all the queries. So a search for which
neither fits takes the queries in batches, and indexes X again for each.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, as_matrix, check_rows, working_type
from fastrp._core.labels import as_labels
from fastrp._core.memory import memory_limit
from fastrp._core.parallel import Team
from fastrp._core.scalars import as_choice
from fastrp.dask import _tasks as tasks
from fastrp.neighbors import METRICS, Neighbors, neighbor_count, searched_space
from fastrp.projection import Projection

try:
    import dask
    import dask.array as da
    from dask.blockwise import Blockwise
    from dask.delayed import Delayed
    from dask.graph_manipulation import clone
    from dask.highlevelgraph import HighLevelGraph
    from dask.utils import parse_bytes
except ImportError as error:
    raise ImportError(
        'fastrp.dask needs Dask; run: python -m pip install "dask[array,distributed]"'
    ) from error

__all__ = ["class_distances", "nearest"]

Lazy: TypeAlias = Any  # a dask.array.Array

_FAN_IN = 4  # results that one task merges
_SPARSE_ROW_BYTES = 4096  # a guess: the entries of a lazy sparse row cannot be counted


def nearest(
    X: Matrix,
    Q: Matrix | None = None,
    n_neighbors: int = 1,
    *,
    metric: str = "euclidean",
    projection: Projection | None = None,
    keep_indexes: bool | None = None,
) -> Neighbors:
    """Find the rows of X closest to each query, lazily: `fastrp.nearest` for chunked arrays.

    The result is the local one bit for bit, ties included, whatever the chunks. The queries go
    in batches that fit Dask's `array.chunk-size`, and each batch meets each chunk of X.

    Parameters
    ----------
    X, Q : Dask or local arrays of shapes (n, d) and (m, d)
        With `Q=None`, each row of X is searched against all the other rows.
    n_neighbors : int, from 1 to n
    metric : {"euclidean", "cosine"}
    projection : Projection, optional
        Search among `projection(X)` for `projection(Q)`.
    keep_indexes : bool, optional
        If there are several batches, True indexes each chunk once and has Dask hold the indexes;
        False reads and indexes X again for each batch, and holds none. By default they are kept
        if they fit in half the memory of one worker.

    Returns
    -------
    distances, indices : Dask arrays of shape (m, n_neighbors), closest first
        Compute them together, or the search runs twice.

    Examples
    --------
    >>> X = da.from_array(np.array([[0, 0], [3, 4]]), chunks=1)
    >>> dask.compute(*nearest(X, [[3, 0]], n_neighbors=2))
    (array([[3., 4.]]), array([[0, 1]]))
    """
    cosine = as_choice(metric, "metric", METRICS) == "cosine"
    X, Q = _searched_space(X, Q, projection)
    count = neighbor_count(n_neighbors, X.shape[0], Q is None)
    job = _Job(tasks.neighbors, tasks.merge_neighbors, count, np.complex128, cosine)
    best = _search(job, keep_indexes, Q, X)
    distances = best.map_blocks(tasks.distances, metric, meta=np.empty((0, 0)))
    return Neighbors(distances, best.imag.astype(np.int64))


def class_distances(
    X: Matrix,
    y: Any,
    Q: Matrix | None = None,
    *,
    projection: Projection | None = None,
    keep_indexes: bool | None = None,
) -> Lazy:
    """Return `fastrp.class_distances` as a Dask array of shape (m, n_classes).

    The arguments and the cost are those of `nearest`. The labels y may be local or a Dask array
    with any chunks; they are read at once, since the classes fix the result's shape.

    Examples
    --------
    >>> X = da.from_array(np.array([[0], [1], [5]]), chunks=2)
    >>> class_distances(X, ["a", "a", "b"], [[2]]).compute()
    array([[1., 3.]])
    """
    X, Q = _searched_space(X, Q, projection)
    count, codes = _class_codes(y, X.chunks[0])
    job = _Job(tasks.by_class, np.minimum, count, np.float64)
    return da.sqrt(_search(job, keep_indexes, Q, X, codes[:, None]))


def project_lazily(R: Projection, X: Lazy, dtype: DTypeLike | None, out: Any) -> Lazy:
    """Return `R(X)` for a Dask array. The graph holds R's seed, never its matrix."""
    if out is not None:
        raise TypeError(
            "out cannot take the lazy projection of a Dask array; "
            "drop it, and write the result with R(X).store(out) or R(X).to_zarr(path)."
        )
    if X.ndim == 1:
        return project_lazily(R, X[None], dtype, None)[0]
    k, d = R.shape
    no_rows = _stand_in(X, "X", d)[:0]
    chosen = R(no_rows, dtype=dtype).dtype
    task = partial(tasks.project, R, chosen)
    X, starts = _whole_rows(X, d), None
    if math.isnan(X.shape[0]):
        sizes = X.map_blocks(tasks.row_count, chunks=(1, 1), meta=np.empty((0, 0), np.int64))
        starts = sizes.cumsum(axis=0) - sizes
    meta = np.empty((0, 0), chosen)
    return da.map_blocks(task, X, starts, chunks=(X.chunks[0], (k,)), meta=meta, token="project")


def _stand_in(X: Lazy, name: str, d: int = 1) -> Array:
    """Check X's shape and dtype on an array that takes no memory. Unknown lengths count as d."""
    shape = [d if math.isnan(size) else size for size in X.shape]
    dtype = np.float64 if X.dtype == object else X.dtype  # objects are checked as they are read
    return as_matrix(np.broadcast_to(np.zeros((), dtype), shape), name)


def _measured(X: Any, name: str) -> Lazy:
    """Return a Dask collection as an array of known shape, reading it if that is the only way."""
    if not hasattr(type(X), "shape"):
        raise TypeError(
            f"{name} must be a Dask array or DataFrame, not {type(X).__name__}; "
            "make one, such as with dask.array.from_delayed."
        )
    X = da.asarray(X)
    return X.copy().compute_chunk_sizes() if math.isnan(X.size) else X


def _row_bytes(X: Matrix, dtype: np.dtype[Any]) -> int:
    size = X.shape[1] * dtype.itemsize
    return min(size, _SPARSE_ROW_BYTES) if sparse.issparse(getattr(X, "_meta", X)) else size


def _rows_that_fit(X: Matrix, extra_bytes: int = 0) -> int:
    """Return how many rows of X, with some bytes more for each, make one of Dask's chunks."""
    size = _row_bytes(X, X.dtype) + extra_bytes
    return max(1, parse_bytes(dask.config.get("array.chunk-size")) // size)


def _chunked(X: Matrix, name: str) -> Lazy:
    """Return a Dask or local matrix as a Dask array of known shape."""
    if dask.is_dask_collection(X):
        X = _measured(X, name)
        _stand_in(X, name)
        return X
    X = as_matrix(X, name)
    X = X.tocsr() if sparse.issparse(X) else X
    # Not da.from_array, which would copy and hash the whole of a memory map.
    step, key = _rows_that_fit(X), f"array-{uuid.uuid4().hex}"
    blocks = [X[start : start + step] for start in range(0, X.shape[0] or 1, step)]
    chunks = tuple(block.shape[0] for block in blocks), (X.shape[1],)
    graph = {(key, i, 0): block for i, block in enumerate(blocks)}
    return da.Array(graph, key, chunks, meta=X[:0, :0])


def _whole_rows(X: Lazy, d: int) -> Lazy:
    """Join column chunks, first cutting any rows that would then make too large a chunk."""
    if X.numblocks[1] == 1:
        return X
    dense = not sparse.issparse(X._meta)
    if dense and not math.isnan(X.size) and max(X.chunks[0]) > _rows_that_fit(X):
        # Dask takes chunks for dense if it cannot slice them, as with COO, BSR and DIA.
        X = X.map_blocks(tasks.sliceable, meta=X._meta).rechunk({0: _rows_that_fit(X)})
    return da.blockwise(tasks.join, "ik", X, "ij", axis=1, new_axes={"k": d}, meta=X._meta)


def _searched_space(
    X: Matrix, Q: Matrix | None, projection: Projection | None
) -> tuple[Lazy, Lazy | None]:
    """Return X and Q in chunks of whole rows, which are checked and projected as they are read."""
    X, Q = _chunked(X, "X"), None if Q is None else _chunked(Q, "Q")
    check_rows(X, "X", 1)
    no_queries = None if Q is None else _stand_in(Q, "Q")[:0]
    searched_space(_stand_in(X, "X")[:0], no_queries, projection, Team(1))

    def space(A: Lazy, name: str) -> Lazy:
        A = _whole_rows(A, A.shape[1])
        dtype = working_type(A)
        task = partial(tasks.check, name, projection, dtype)
        if projection is None:
            return A.map_blocks(task, meta=A._meta, token="check")
        chunks = A.chunks[0], projection.shape[:1]
        return A.map_blocks(task, chunks=chunks, meta=np.empty((0, 0), dtype), token="project")

    return space(X, "X"), None if Q is None else space(Q, "Q")


def _class_codes(y: Any, chunks: tuple[int, ...]) -> tuple[int, Lazy]:
    """Return the number of classes, and each row's position among them in the given chunks."""
    n = sum(chunks)
    if not dask.is_dask_collection(y):
        classes, codes = as_labels(y, n)
        return len(classes), da.from_array(codes, chunks=(chunks,), name=False)
    y = _measured(y, "y")
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must hold one label for each of {n} rows, not {y.shape}.")
    y = y.ravel().rechunk((chunks,))
    blocks = zip(y.to_delayed(), np.cumsum([0, *chunks[:-1]]), chunks, strict=True)
    seen = np.concatenate(
        dask.compute(*(dask.delayed(tasks.classes_of)(*block) for block in blocks))
    )
    classes = as_labels(seen, len(seen))[0]
    return len(classes), y.map_blocks(partial(np.searchsorted, classes), meta=np.empty(0, np.intp))


def _one_chunk(Q: Lazy) -> Lazy:
    """Join row chunks in a task of its own; a blockwise step would be fused into every search."""
    key = f"queries-{dask.base.tokenize(Q)}"
    task = partial(tasks.join, axis=0), [row[0] for row in Q.__dask_keys__()]
    graph = HighLevelGraph.from_collections(key, {(key, 0, 0): task}, [Q])
    return da.Array(graph, key, tuple((size,) for size in Q.shape), meta=Q._meta)


def _read_afresh(X: Lazy) -> Lazy:
    """Return X under new keys, so that Dask need not hold its chunks from one batch to the next.

    Only blockwise steps are repeated: `clone` loses the inputs of rechunked or persisted arrays.
    """
    layers = X.dask.layers.items()
    shared = [Delayed(name, X.dask) for name, layer in layers if type(layer) is not Blockwise]
    return clone(X, omit=shared)


def _worker_bytes() -> int:
    """Return the memory of a worker of the current cluster, or else of this process."""
    here = memory_limit()
    with suppress(ImportError):  # the local schedulers work without it
        here = min(here, import_module("distributed.system").MEMORY_LIMIT)  # a container's, too
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "scheduler_info"):
        return here
    workers = client.scheduler_info().get("workers", {}).values()
    return min((worker["memory_limit"] or here for worker in workers), default=0)


class _Job(NamedTuple):
    """A search: `task` gives each query `width` values of `dtype`, and `merge` joins two such."""

    task: Callable[..., Array]
    merge: Callable[[Array, Array], Array]
    width: int
    dtype: DTypeLike
    cosine: bool = False


def _search(job: _Job, keep: bool | None, Q: Lazy | None, X: Lazy, *codes: Lazy) -> Lazy:
    """Search each chunk of X for each batch of queries, and merge the results in a tree."""
    if keep is not None and not isinstance(keep, bool | np.bool_):
        raise TypeError(f"keep_indexes must be True, False or None, not {keep!r}.")
    queries = X if Q is None else Q
    m, step = queries.shape[0], _rows_that_fit(queries, job.width * np.dtype(job.dtype).itemsize)
    if m <= step:
        keep = False  # the only batch uses each index in the task that builds it
    elif keep is None:  # every worker may come to hold every index
        keep = 2 * tasks.kept_bytes(X.shape[0], _row_bytes(X, working_type(X))) <= _worker_bytes()
    index = partial(tasks.index, keep, job.cosine)
    meta = np.empty((0, 0), object)
    chunks = da.map_blocks(index, X, *codes, chunks=(1, 1), meta=meta, token="index")
    fold, batches = partial(tasks.fold, job.merge), []
    for first in range(0, m or 1, step):
        batch = _one_chunk(queries[first : first + step])
        found = da.map_blocks(
            partial(tasks.search, partial(job.task, job.width), first if Q is None else None),
            chunks if keep or m <= step else _read_afresh(chunks),
            batch,
            new_axis=2,
            chunks=(1, batch.shape[0], job.width),
            meta=np.empty((0, 0, 0), job.dtype),
            token="search",
        )
        meta = np.empty((0, 0), job.dtype)
        options = {"split_every": _FAN_IN, "concatenate": False, "name": "merge", "meta": meta}
        batches.append(da.reduction(found, fold, fold, axis=0, dtype=job.dtype, **options))
    return da.concatenate(batches).rechunk({0: queries.chunks[0]})
