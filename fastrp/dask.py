"""Projections and exact searches over Dask arrays, with the same bits as the local ones.

A search task reads, projects and indexes one chunk of references, sends the queries through it,
and keeps only its results. An index is never a task's output: Dask could spill it or move it to
another worker, and each of those would build it again.
"""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._arrays import (
    Array,
    Matrix,
    as_labels,
    as_matrix,
    check_rows,
    check_values,
    working_type,
)
from fastrp._parallel import Team
from fastrp._scalars import as_choice
from fastrp._search import nearest_in_pieces
from fastrp.neighbors import METRICS, Neighbors, neighbor_count, searched_space, to_distances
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
_ROW_IN_MESSAGE = re.compile(r"(?:(?<=^Row )|(?<= in row ))\d+(?=;| \(| of )")


def nearest(
    X: Matrix,
    Q: Matrix | None = None,
    n_neighbors: int = 1,
    *,
    metric: str = "euclidean",
    projection: Projection | None = None,
) -> Neighbors:
    """Find the rows of X closest to each query, lazily: `fastrp.nearest` for chunked arrays.

    The result is the local one bit for bit, ties included, whatever the chunks. Each chunk of X
    is indexed once for each batch of queries that fits Dask's `array.chunk-size`.

    Parameters
    ----------
    X, Q : Dask or local arrays of shapes (n, d) and (m, d)
        With `Q=None`, each row of X is searched against all the other rows.
    n_neighbors : int, from 1 to n
    metric : {"euclidean", "cosine"}
    projection : Projection, optional
        Search among `projection(X)` for `projection(Q)`.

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
    task = partial(_chunk_neighbors, count, cosine)
    best = _search(task, _merge_neighbors, count, np.complex128, Q, X)
    distances = best.map_blocks(_distances, metric, meta=np.empty((0, 0)))
    return Neighbors(distances, best.imag.astype(np.int64))


def class_distances(
    X: Matrix, y: Any, Q: Matrix | None = None, *, projection: Projection | None = None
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
    task = partial(_chunk_classes, count)
    return da.sqrt(_search(task, np.minimum, count, np.float64, Q, X, codes[:, None]))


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
    task = partial(_chunk_projected, R, chosen)
    return _map_rows(task, _whole_rows(X, d), k, np.empty((0, 0), chosen))


# Building the graph.


def _stand_in(X: Lazy, name: str, d: int = 1) -> Array:
    """Check X's shape and dtype on an array that takes no memory. Unknown lengths count as d."""
    shape = [d if math.isnan(size) else size for size in X.shape]
    dtype = np.float64 if X.dtype == object else X.dtype  # objects are checked as they are read
    return as_matrix(np.broadcast_to(np.zeros((), dtype), shape), name)


def _measured(X: Any) -> Lazy:
    """Return a Dask collection as an array of known shape, reading it if that is the only way."""
    X = da.asarray(X)
    return X.copy().compute_chunk_sizes() if math.isnan(X.size) else X


def _rows_that_fit(X: Matrix, extra_bytes: int = 0) -> int:
    """Return how many rows of X, with some bytes more for each, make one of Dask's chunks."""
    size = X.shape[1] * X.dtype.itemsize
    size = min(size, _SPARSE_ROW_BYTES) if sparse.issparse(getattr(X, "_meta", X)) else size
    return max(1, parse_bytes(dask.config.get("array.chunk-size")) // (size + extra_bytes))


def _chunked(X: Matrix, name: str) -> Lazy:
    """Return a Dask or local matrix as a Dask array of known shape."""
    if dask.is_dask_collection(X):
        X = _measured(X)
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
        X = X.rechunk({0: _rows_that_fit(X)})
    return da.blockwise(_join, "ik", X, "ij", axis=1, new_axes={"k": d}, meta=X._meta)


def _map_rows(task: Callable[[Matrix], Matrix], X: Lazy, width: int, meta: Matrix) -> Lazy:
    """Apply `task` to each chunk of whole rows; its errors name rows of the whole array."""
    starts = None
    if math.isnan(X.shape[0]):
        sizes = X.map_blocks(_row_count, chunks=(1, 1), meta=np.empty((0, 0), np.int64))
        starts = sizes.cumsum(axis=0) - sizes
    chunks = X.chunks[0], (width,)
    label = getattr(task, "func", task).__name__.strip("_")
    return da.map_blocks(partial(_at_row, task), X, starts, chunks=chunks, meta=meta, token=label)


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
        task = partial(_chunk_checked, name, projection, dtype)
        if projection is None:
            return _map_rows(task, A, A.shape[1], A._meta)
        return _map_rows(task, A, projection.shape[0], np.empty((0, 0), dtype))

    return space(X, "X"), None if Q is None else space(Q, "Q")


def _class_codes(y: Any, chunks: tuple[int, ...]) -> tuple[int, Lazy]:
    """Return the number of classes, and each row's position among them in the given chunks."""
    n = sum(chunks)
    if not dask.is_dask_collection(y):
        classes, codes = as_labels(y, n)
        return len(classes), da.from_array(codes, chunks=(chunks,), name=False)
    y = _measured(y)
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must hold one label for each of {n} rows, not {y.shape}.")
    y = y.ravel().rechunk((chunks,))
    blocks = zip(y.to_delayed(), np.cumsum([0, *chunks[:-1]]), strict=True)
    seen = np.concatenate(dask.compute(*(dask.delayed(_classes_of)(*block) for block in blocks)))
    classes = as_labels(seen, len(seen))[0]
    return len(classes), y.map_blocks(partial(np.searchsorted, classes), meta=np.empty(0, np.intp))


def _one_chunk(Q: Lazy) -> Lazy:
    """Join row chunks in a task of its own; a blockwise step would be fused into every search."""
    key = f"queries-{dask.base.tokenize(Q)}"
    task = partial(_join, axis=0), [row[0] for row in Q.__dask_keys__()]
    graph = HighLevelGraph.from_collections(key, {(key, 0, 0): task}, [Q])
    return da.Array(graph, key, tuple((size,) for size in Q.shape), meta=Q._meta)


def _read_afresh(X: Lazy) -> Lazy:
    """Return X under new keys, so that Dask need not hold its chunks from one batch to the next.

    Only blockwise steps are repeated: `clone` loses the inputs of rechunked or persisted arrays.
    """
    layers = X.dask.layers.items()
    shared = [Delayed(name, X.dask) for name, layer in layers if type(layer) is not Blockwise]
    return clone(X, omit=shared) if type(X.dask.layers[X.name]) is Blockwise else X


def _search(
    task: Callable[..., Array],
    merge: Callable[[Array, Array], Array],
    width: int,
    dtype: DTypeLike,
    Q: Lazy | None,
    *references: Lazy,
) -> Lazy:
    """Run `task` on each chunk of references and batch of queries; `merge` the results in a tree.

    `references` is X and any arrays of one row for each of its rows. Each query gives `width`
    values of `dtype`.
    """
    queries = references[0] if Q is None else Q
    m, step = queries.shape[0], _rows_that_fit(queries, width * np.dtype(dtype).itemsize)
    fold, batches = partial(_fold, merge), []
    for first in range(0, m or 1, step):
        batch = _one_chunk(queries[first : first + step])
        arrays = references if m <= step else map(_read_afresh, references)
        found = da.map_blocks(
            partial(_search_chunk, task, first if Q is None else None),
            *arrays,
            batch,
            new_axis=2,
            chunks=(1, batch.shape[0], width),
            meta=np.empty((0, 0, 0), dtype),
            token="search",
        )
        meta = np.empty((0, 0), dtype)
        options = {"split_every": _FAN_IN, "concatenate": False, "name": "merge", "meta": meta}
        batches.append(da.reduction(found, fold, fold, axis=0, dtype=dtype, **options))
    return da.concatenate(batches).rechunk({0: queries.chunks[0]})


# The tasks. Each uses one thread, since Dask runs one on every core.


@contextmanager
def _rows_from(start: int) -> Iterator[None]:
    """Renumber the row that an error names, for a chunk that begins at row `start`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if _ROW_IN_MESSAGE.search(str(error)):
            error.args = (_ROW_IN_MESSAGE.sub(lambda row: str(start + int(row[0])), str(error)),)
        raise


def _at_row(
    task: Callable[[Matrix], Matrix], block: Matrix, start: Array | None, block_info: Any = None
) -> Matrix:
    with _rows_from(_first_row(block_info) if start is None else start.item()):
        return task(block)


def _first_row(block_info: Any) -> int:
    return int(block_info[0]["array-location"][0][0])


def _row_count(block: Matrix) -> Array:
    return np.array([[block.shape[0]]])


def _join(blocks: list[Matrix], axis: int) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        stack = sparse.hstack if axis else sparse.vstack
        return stack([sparse.csr_array(block) for block in blocks], format="csr")
    masked = any(map(np.ma.isMaskedArray, blocks))  # np.concatenate would drop the masks
    return (np.ma.concatenate if masked else np.concatenate)(blocks, axis)


def _chunk_projected(R: Projection, dtype: DTypeLike, block: Matrix) -> Array:
    return R(block, dtype=dtype, workers=1)


def _chunk_checked(name: str, R: Projection | None, dtype: DTypeLike, block: Matrix) -> Matrix:
    block = as_matrix(block, name)
    if R is None or name == "Q":  # a projection checks its input too, but calls it X
        check_values(block, name)
    if R is None:
        return block.tocsr() if sparse.issparse(block) else block
    block = _chunk_projected(R, dtype, block)
    check_values(block, f"projection({name})")
    return block


def _classes_of(labels: Array, start: int) -> Array:
    with _rows_from(start):
        return as_labels(labels, len(labels))[0]


def _search_chunk(
    task: Callable[..., Array], first: int | None, *blocks: Matrix, block_info: Any
) -> Array:
    """Run `task` on one chunk. If the queries are rows of X, they begin at its row `first`."""
    *references, queries = blocks
    start = _first_row(block_info)
    own = None if first is None else np.arange(queries.shape[0]) + (first - start)
    return task(queries, own, start, *references)[None]


def _chunk_neighbors(
    count: int, cosine: bool, Q: Matrix, own: Array | None, start: int, X: Matrix
) -> Array:
    """Return squared distance + 1j * index: NumPy sorts complex numbers as neighbours rank."""
    best = np.full((Q.shape[0], count), np.inf, np.complex128)
    if X.shape[0]:
        best.real, best.imag = nearest_in_pieces(X, Q, count, Team(1), cosine=cosine, excluded=own)
        best.imag += start
    return best


def _chunk_classes(
    count: int, Q: Matrix, own: Array | None, start: int, X: Matrix, codes: Array
) -> Array:
    """Return the squared distance to each class; infinity for those that the chunk lacks."""
    squared = np.full((Q.shape[0], count), np.inf)
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        excluded = None if own is None else np.where(np.isin(own, rows), rows.searchsorted(own), -1)
        squared[:, code] = nearest_in_pieces(X[rows], Q, 1, Team(1), excluded=excluded)[0][:, 0]
    return squared


def _merge_neighbors(a: Array, b: Array) -> Array:
    return np.sort(np.concatenate([a, b], axis=1))[:, : a.shape[1]].copy()


def _fold(merge: Callable[[Array, Array], Array], parts: Any, axis: Any, keepdims: bool) -> Array:
    """Merge a list of results, each with a leading axis of length 1, as `da.reduction` asks."""
    best = reduce(merge, (part[0] for part in (parts if isinstance(parts, list) else [parts])))
    return best[None] if keepdims else best


def _distances(best: Array, metric: str) -> Array:
    return to_distances(best.real.copy(), metric)
