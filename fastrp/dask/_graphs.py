"""The graph of a search: each batch of queries meets each chunk of X, and the results are merged.

To index each chunk of X once, memory must at some moment hold every index or every query's results.
When the first query is finished, each chunk is either still held or has met all the queries. So a
search for which neither fits takes the queries in batches, and indexes X again for each.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.blockwise import Blockwise
from dask.delayed import Delayed
from dask.graph_manipulation import clone
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import DTypeLike

from fastrp._core.inputs.arrays import Array, working_type
from fastrp._core.inputs.dask_arrays import Lazy, expected_row_bytes, join, rows_that_fit
from fastrp._core.runtime.memory import memory_limit
from fastrp.dask import _tasks as tasks
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import NO_FILTER, Filter

_FAN_IN = 4  # results that one task merges, and so holds at once
_INDEX_SHARE = 0.5  # of a worker's memory, for kept indexes; the rest is for queries and results


def nearest_graph(
    X: Lazy, Q: Lazy | None, count: int, metric: Metric, filter: Filter, keep: bool | None
) -> Lazy:
    """Return key + 1j * index for each query's `count` nearest rows under `filter`."""
    job = _Job(
        task=tasks.neighbors,
        merge=tasks.merge_neighbors,
        width=count,
        dtype=np.complex128,
        metric=metric,
        filter=filter,
    )
    return _search(job, keep, Q, X)


def distances_and_indices(best: Lazy, metric: Metric) -> tuple[Lazy, Lazy]:
    """Return the two arrays that a result of `nearest_graph` stands for."""
    distances = best.map_blocks(tasks.distances, metric, meta=np.empty((0, 0)))
    return distances, best.imag.astype(np.int64)


def class_distances_graph(
    X: Lazy, codes: Lazy, n_classes: int, Q: Lazy | None, metric: Metric, keep: bool | None
) -> Lazy:
    """Return each query's distance to each class. `codes` is chunked as the rows of X are."""
    job = _Job(
        task=tasks.by_class, merge=np.minimum, width=n_classes, dtype=np.float64, metric=metric
    )
    keys = _search(job, keep, Q, X, codes[:, None])
    return keys.map_blocks(tasks.distances, metric, meta=np.empty((0, 0)))


class _Job(NamedTuple):
    """A search: `task` gives each query `width` values of `dtype`, and `merge` joins two such."""

    task: Callable[..., Array]
    merge: Callable[[Array, Array], Array]
    width: int
    dtype: DTypeLike
    metric: Metric
    filter: Filter = NO_FILTER  # of Dask arrays; those for the rows are chunked as X is


def _search(job: _Job, keep: bool | None, Q: Lazy | None, X: Lazy, *codes: Lazy) -> Lazy:
    """Search each chunk of X for each batch of queries, and merge the results in a tree."""
    queries = X if Q is None else Q
    n_queries = queries.shape[0]
    batch_rows = rows_that_fit(queries, extra_bytes=job.width * np.dtype(job.dtype).itemsize)
    one_batch = n_queries <= batch_rows
    if one_batch:
        keep = False  # each index is used only in the task that builds it
    elif keep is None:
        keep = _indexes_fit(X)
    index = partial(tasks.index, keep, job.metric)
    meta = np.empty((0, 0), object)
    chunks = da.map_blocks(index, X, *codes, chunks=(1, 1), meta=meta)
    batches = []
    for first in range(0, n_queries or 1, batch_rows):
        rows = slice(first, first + batch_rows)
        batch, filter = _one_chunk(queries[rows]), job.filter.of_queries(rows)
        for_rows = filter.allowed, filter.groups
        columns = [None if part is None else part[:, None] for part in for_rows]
        if filter.query_groups is not None:
            columns.append(_one_chunk(filter.query_groups[:, None]))
        found = da.map_blocks(
            partial(tasks.search, partial(job.task, job.width), first if Q is None else None),
            chunks if keep or one_batch else _with_new_keys(chunks),
            batch,
            *columns,
            new_axis=2,
            chunks=(1, batch.shape[0], job.width),
            meta=np.empty((0, 0, 0), job.dtype),
        )
        batches.append(_merged(job, found))
    return da.concatenate(batches).rechunk({0: queries.chunks[0]})


def _merged(job: _Job, found: Lazy) -> Lazy:
    """Merge what one batch found in each chunk of X, which lies along the first axis."""
    fold = partial(tasks.fold, job.merge)
    return da.reduction(
        found,
        chunk=fold,
        aggregate=fold,
        axis=0,
        dtype=job.dtype,
        split_every=_FAN_IN,
        concatenate=False,
        name="merge",
        meta=np.empty((0, 0), job.dtype),
    )


def _indexes_fit(X: Lazy) -> bool:
    """Say whether one worker can keep the indexes of all of X, since Dask may send it them all."""
    needed = tasks.kept_bytes(X.shape[0], expected_row_bytes(X, working_type(X)))
    return needed <= _INDEX_SHARE * _worker_bytes()


def _worker_bytes() -> int:
    """Return the memory of a worker of the current cluster, or else of this process."""
    here = memory_limit()
    try:
        client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    except RuntimeError:  # Dask refuses to make a blocking scheduler of an asynchronous client
        client = import_module("distributed").get_client()
    if not hasattr(client, "scheduler_info"):
        return here
    # Some releases of Dask list only five workers unless they are asked for all.
    workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
    return min((worker["memory_limit"] or here for worker in workers), default=0)


def _one_chunk(Q: Lazy) -> Lazy:
    """Join row chunks in a task of its own; a blockwise step would be fused into every search."""
    key = f"queries-{dask.base.tokenize(Q)}"
    task = partial(join, axis=0), [row[0] for row in Q.__dask_keys__()]
    graph = HighLevelGraph.from_collections(key, {(key, 0, 0): task}, [Q])
    return da.Array(graph, key, tuple((size,) for size in Q.shape), meta=Q._meta)


def _with_new_keys(X: Lazy) -> Lazy:
    """Return X under new keys, so that Dask need not hold its chunks from one batch to the next.

    Only blockwise steps are repeated: `clone` loses the inputs of rechunked or persisted arrays.
    """
    layers = X.dask.layers.items()
    shared = [Delayed(name, X.dask) for name, layer in layers if type(layer) is not Blockwise]
    return clone(X, omit=shared)
