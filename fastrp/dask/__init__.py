"""Searches over Dask arrays: exact, with the same bits as the local ones, or at a promised recall.

A `Projection` takes a Dask array by itself.
"""

# The docstring is part of the manual, so the map of the files is here:
# - `_inputs` checks the arguments, and brings them into chunks of whole rows.
# - `_graphs` builds the graph of an exact search, and `_tasks` holds the functions that run in it.
# - `_at_recall` plans and audits a search at a recall. Its tasks are in `_cells`, and `_shuffle`
#   carries the rows between them.

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

try:
    import_module("dask.array")
except ImportError as error:
    raise ImportError(
        'fastrp.dask needs Dask; run: python -m pip install "dask[array,dataframe,distributed]"'
    ) from error

from fastrp._core.inputs.arrays import Matrix
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.inputs.dask_arrays import Lazy
from fastrp._core.messages import quoted
from fastrp._core.scalars import Rng
from fastrp.dask._graphs import class_distances_graph, distances_and_indices, nearest_graph
from fastrp.dask._inputs import allowed_rows, chunked_space, group_codes, label_codes
from fastrp.neighbors import Neighbors
from fastrp.neighbors._arguments import as_recall_and_seed, neighbor_count
from fastrp.neighbors._metrics import Distance, as_metric
from fastrp.neighbors._results.filters import Filter
from fastrp.projection import Projection

__all__ = ["class_distances", "nearest"]


def nearest(
    X: Matrix,
    Q: Matrix | None = None,
    n_neighbors: int = 1,
    *,
    recall: float | None = None,
    rng: Rng = None,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    where: Any = None,
    groups: Any = None,
    query_groups: Any = None,
    keep_indexes: bool | None = None,
) -> Neighbors:
    """Find the rows of X closest to each query, lazily: `fastrp.nearest` for chunked arrays.

    The exact result is the local one bit for bit, ties included, whatever the chunks. The queries
    go in batches that fit Dask's `array.chunk-size`, and each batch meets each chunk of X.

    Parameters
    ----------
    X, Q : Dask or local arrays of shapes (n, d) and (m, d)
        With `Q=None`, each row of X is searched against all the other rows.
    n_neighbors : int, from 1 to n
    recall, rng : optional
        As for `fastrp.nearest`, with the same promise. Unless the search is left exact, this call
        then runs it, and the workers hold the result. Its `recall` is what the audit measured.
    metric : str, or a function
        As for `fastrp.NeighborIndex`. `Bits` may wrap a Dask array.
    projection : Projection, optional
        Search among `projection(X)` for `projection(Q)`.
    where : Dask or local boolean mask of shape (n,), or a list of rows, optional
        Find only these rows. Where too few qualify, the rest are -1 at distance infinity.
    groups, query_groups : Dask or local labels of shapes (n,) and (m,), optional
        A query never finds a row of its own group. With `Q=None`, `groups` serves both sides. The
        labels are read at once.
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
    >>> import dask, dask.array as da
    >>> X = da.from_array(np.array([[0, 0], [3, 4]]), chunks=1)
    >>> dask.compute(*nearest(X, [[3, 0]], n_neighbors=2))
    (array([[3., 4.]]), array([[0, 1]]))
    """
    chosen = as_metric(metric)
    check_row_order(X, "X", where=where, groups=groups)
    check_row_order(Q, "Q", query_groups=query_groups)
    chosen, X, Q = chunked_space(X, Q, projection, chosen)
    count = neighbor_count(n_neighbors, X.shape[0], Q is None)
    _check_keep_indexes(keep_indexes)
    filter = Filter(allowed_rows(where, X), *group_codes(groups, query_groups, X, Q))
    recall, seed = as_recall_and_seed(recall, rng)
    arguments, passed = (X, Q, count, chosen, filter, keep_indexes), None
    if recall < 1:
        from fastrp.dask._at_recall import Call, nearest_at_recall  # which imports pandas

        passed = nearest_at_recall(Call(*arguments), recall, seed)
    best, measured = passed or (nearest_graph(*arguments), None)
    found = Neighbors(*distances_and_indices(best, chosen))
    found.recall = measured
    return found


def class_distances(
    X: Matrix,
    y: Any,
    Q: Matrix | None = None,
    *,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    keep_indexes: bool | None = None,
) -> Lazy:
    """Return `fastrp.class_distances` as a Dask array of shape (m, n_classes).

    The arguments and the cost are those of `nearest`. The labels y may be local or a Dask array
    with any chunks; they are read at once, since the classes fix the result's shape.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.from_array(np.array([[0], [1], [5]]), chunks=2)
    >>> class_distances(X, ["a", "a", "b"], [[2]]).compute()
    array([[1., 3.]])
    """
    chosen = as_metric(metric)
    check_row_order(X, "X", y=y)
    chosen, X, Q = chunked_space(X, Q, projection, chosen)
    classes, codes = label_codes(y, X.chunks[0], "y")
    _check_keep_indexes(keep_indexes)
    return class_distances_graph(X, codes, len(classes), Q, chosen, keep_indexes)


def _check_keep_indexes(keep: Any) -> None:
    if keep is not None and not isinstance(keep, bool | np.bool_):
        raise TypeError(f"keep_indexes must be True, False or None, not {quoted(keep)}.")
