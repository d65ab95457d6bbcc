"""Each query's distance to the nearest row of each class.

A class that repays an index gets one. Under the Euclidean distance, all the others share a pass
over their rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block, row_bytes, working_type
from fastrp._core.inputs.sparse_copies import snapshot_rows
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.runtime.memory import aligned_empty, allocate
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp.neighbors._metrics import EUCLIDEAN, Metric
from fastrp.neighbors._results.filters import NO_FILTER, Filter, places_among
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.postings import build_postings
from fastrp.neighbors._search.chunked import nearest_in_pieces
from fastrp_ext.core.geometry import LEAF
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.per_class.dense import COLUMN_MULTIPLE, ClassScan, QueryStrips
from fastrp_ext.search.per_class.sparse import scan_postings
from fastrp_ext.search.postings.index import Postings

_QUERY_BYTES = 8 << 20  # of queries converted at a time; their strips take a few times more
_QUERY_OVERHEAD = 64  # bytes for each query besides its values, padding included
_DENSE_BUNDLE_BYTES = 256 << 10  # with their codes, so many rows stay in the second-level cache
_SPARSE_BUNDLE_BYTES = 8 << 20  # large, since each bundle looks up every column of every query
_LARGEST_CLASS_BYTES = 4 << 20  # a thread holds a copy of each class that it scans
_WIDEST = 1 << 15  # columns: beyond this even one strip of queries would be too large
_WIDEST_IN_FLOAT64 = 512  # converting once is quicker, while a strip still stays in the cache
_SAMPLE = 64  # queries from which their middle is judged
_LEAST_UNIT = 1e-100  # keeps the products of the lengths that a scan screens from underflow
_LEAST_STRIPS = 4  # for each time that a bundle of classes is encoded, which costs about one


class _Bundle(NamedTuple):
    """Some whole classes."""

    codes: Array
    sizes: Array
    rows: Array  # of X, class after class
    labels: Array | None = None  # of the groups that the rows are in, ascending
    groups: Array | None = None  # each row's place among those


class _Batch(NamedTuple):
    """Some queries, and their part of the result."""

    queries: Matrix
    keys: Array
    labels: Array | None  # of the group in which each must find no row

    def arguments(self, bundle: _Bundle) -> dict[str, Any]:
        """Return what tells a kernel which rows to leave out, and where to write."""
        groups = None
        if bundle.labels is not None and self.labels is not None:
            groups = places_among(bundle.labels, self.labels)
        return {"query_groups": groups, "columns": bundle.codes, "keys": self.keys}


def nearest_of_each_class(
    X: Matrix,
    codes: Array,
    n_classes: int,
    Q: Matrix,
    leave_one_out: bool,
    team: Team,
    filter: Filter = NO_FILTER,
    metric: Metric = EUCLIDEAN,
) -> Array:
    """Return each query's distance to each class, for checked matrices."""
    X, m = X.tocsr() if sparse.issparse(X) else X, Q.shape[0]
    keys = allocate((m, n_classes), np.float64, "pass fewer queries at a time")
    if m == 0:
        return keys
    if filter.allowed is not None:  # the other rows go to one more class, which is not searched
        codes, filter = np.where(filter.allowed, codes, n_classes), filter._replace(allowed=None)
    sizes = np.bincount(codes, minlength=n_classes + 1)
    sizes[n_classes] = 0
    keys[:, sizes[:n_classes] == 0] = np.inf
    is_shared = _shares_a_pass(X, sizes, m) & metric.has_class_scan & (sizes > 0)
    with team.bar("Classes", n_classes) as advance:
        for code in np.flatnonzero(~is_shared & (sizes > 0)):
            keys[:, code] = _search_alone(X, codes == code, Q, leave_one_out, filter, metric, team)
            advance(1)
        if is_shared.any():
            if leave_one_out and filter.groups is None:
                own = np.arange(m)
                filter = Filter(groups=own, query_groups=own)
            bundles = _bundles(X, codes, sizes, is_shared, filter.groups)
            search = _search_sparse if sparse.issparse(X) else _search_dense
            for rows in _batches(X, Q):
                labels = filter.of_queries(rows).query_groups
                batch = _Batch(snapshot_rows(Q, rows), keys[rows], labels)
                search(X, bundles, batch, team, lambda pairs: advance(pairs / m))
    seconds = in_seconds(keys.size * COPY_VALUE)
    team.split(lambda rows: metric.to_distances(keys[rows]), m, seconds)
    return keys


def _search_alone(
    X: Matrix,
    members: Array,
    Q: Matrix,
    leave_one_out: bool,
    filter: Filter,
    metric: Metric,
    team: Team,
) -> Array:
    """Return each query's key from the one class whose `members` are flagged."""
    excluded = np.where(members, np.cumsum(members) - 1, -1) if leave_one_out else None
    among = np.flatnonzero(members)
    keys, _ = nearest_in_pieces(
        X, Q, 1, metric, team, excluded=excluded, among=among, filter=filter.of_rows(among)
    )
    return keys[:, 0]


def _pair_cost(X: Matrix) -> float:
    if sparse.issparse(X):
        return costs.SPARSE_CLASS_PAIR
    return costs.CLASS_PAIR + costs.CLASS_COORDINATE * X.shape[1]


def _shares_a_pass(X: Matrix, sizes: Array, n_queries: int) -> Array:
    """Flag the classes for which the shared pass takes less than an index would at its best."""
    stored = X.size / X.shape[0]
    query_cost = costs.CLASS_SEARCH_QUERY + costs.CLASS_SEARCH_COORDINATE * stored
    index_cost = costs.CLASS_SEARCH + n_queries * query_cost
    row_cost = _pair_cost(X) * max(n_queries, LEAF) + COPY_VALUE * stored
    is_cheaper = sizes * row_cost < index_cost
    fits = sparse.issparse(X) or X.shape[1] <= _WIDEST
    return is_cheaper & (sizes * row_bytes(X) <= _LARGEST_CLASS_BYTES) & fits


def _bundles(
    X: Matrix, codes: Array, sizes: Array, is_shared: Array, groups: Array | None
) -> list[_Bundle]:
    """Sort the rows of the shared classes by class, and cut them into bundles."""
    rows, chosen = np.flatnonzero(is_shared[codes]), np.flatnonzero(is_shared)
    if groups is not None:  # so that a query's own group spoils few runs of a scan
        rows = rows[np.argsort(groups[rows])]
    narrow_codes = codes[rows].astype(np.min_scalar_type(len(sizes)))  # which sort far faster
    rows = rows[np.argsort(narrow_codes, kind="stable")]
    starts = np.concatenate([[0], np.cumsum(sizes[chosen])])
    most_bytes = _SPARSE_BUNDLE_BYTES if sparse.issparse(X) else _DENSE_BUNDLE_BYTES
    step = math.ceil(most_bytes / (row_bytes(X) + _QUERY_OVERHEAD))
    firsts = np.flatnonzero(np.diff(starts[:-1] // step, prepend=-1)).tolist()
    bundles = []
    for a, b in zip(firsts, [*firsts[1:], len(chosen)], strict=True):
        some = rows[starts[a] : starts[b]]
        grouping = () if groups is None else np.unique(groups[some], return_inverse=True)
        bundles.append(_Bundle(chosen[a:b], sizes[chosen[a:b]], some, *grouping))
    return bundles


def _batches(X: Matrix, Q: Matrix) -> Iterator[slice]:
    size = row_bytes(Q) if sparse.issparse(X) else X.shape[1] * _scanned_type(X, Q).itemsize
    step, m = LEAF * math.ceil(_QUERY_BYTES / (size + _QUERY_OVERHEAD) / LEAF), Q.shape[0]
    return (slice(start, min(start + step, m)) for start in range(0, m, step))


def _scanned_type(X: Matrix, Q: Matrix) -> np.dtype[Any]:
    if X.shape[1] <= _WIDEST_IN_FLOAT64:
        return FLOAT64
    return np.promote_types(working_type(X), working_type(Q))


def _search_dense(
    X: Array, bundles: list[_Bundle], batch: _Batch, team: Team, advance: Advance
) -> None:
    dtype, (m, d) = _scanned_type(X, batch.queries), batch.queries.shape
    queries = batch.queries
    if sparse.issparse(queries):
        queries = row_block(queries, 0, m, working_type(queries)).toarray()
    queries = _padded(queries, dtype)
    strips, n_strips = QueryStrips(queries, d, *_middle(queries)), math.ceil(m / LEAF)
    team.split(strips.encode, n_strips, in_seconds(queries.size * COPY_VALUE))

    def task(item: tuple[_Bundle, slice]) -> None:
        bundle, part = item
        scan = ClassScan(_padded(X[bundle.rows], dtype), bundle.sizes, bundle.groups, strips)
        scan.run(part, **batch.arguments(bundle), checkpoint=checkpoint)
        advance(len(bundle.codes) * (min(part.stop * LEAF, m) - part.start * LEAF))

    class_cost = d * costs.CLASS_NEAREST_COORDINATE
    cost = sum(len(each.rows) * _pair_cost(X) + len(each.codes) * class_cost for each in bundles)
    n_tasks = len(team.tiles(m, in_seconds(m * cost), longest=math.inf))
    step = max(_LEAST_STRIPS, math.ceil(n_strips / math.ceil(n_tasks / len(bundles))))
    parts = [slice(start, min(start + step, n_strips)) for start in range(0, n_strips, step)]
    team.map(task, list(product(bundles, parts)))


def _padded(rows: Array, dtype: np.dtype[Any]) -> Array:
    """Copy rows for the scan: from the start of a cache line, with zeros that change no sum."""
    n, d = rows.shape
    padded = aligned_empty((n, d + -d % COLUMN_MULTIPLE), dtype)
    with np.errstate(all="ignore"):  # the values may have been edited
        padded[:, :d], padded[:, d:] = rows, 0
    return padded


def _middle(queries: Array) -> tuple[Array, float]:
    """Return a point amid the queries, and a usual distance from it. Outliers move neither."""
    sample = queries[:: math.ceil(len(queries) / _SAMPLE)].astype(np.float64)
    half = len(sample) // 2
    origin = np.sort(sample, axis=0)[half]
    with np.errstate(all="ignore"):  # the values may have been edited
        lengths = np.abs(sample - origin).max(axis=1)
    lengths = np.sort(lengths[lengths > 0])
    unit = lengths[len(lengths) // 2] if len(lengths) else np.abs(origin).max() or 1
    return origin, max(float(unit), _LEAST_UNIT)


def _search_sparse(
    X: Matrix, bundles: list[_Bundle], batch: _Batch, team: Team, advance: Advance
) -> None:
    queries = None
    for bundle in bundles:
        points = EUCLIDEAN.prepare(X[bundle.rows], team)
        queries = queries or EUCLIDEAN.prepare_queries(batch.queries, points, team)
        _search_postings(EUCLIDEAN.comparer(points, queries), bundle, batch, team)
        advance(len(bundle.codes) * queries.n)


def _search_postings(comparer: Comparer, bundle: _Bundle, batch: _Batch, team: Team) -> None:
    n, m = comparer.X.n, comparer.Q.n
    postings = Postings(**build_postings(comparer.X, np.arange(n))._asdict())
    scan = partial(
        scan_postings,
        postings,
        comparer,
        bundle.sizes,
        bundle.groups,
        **batch.arguments(bundle),
        checkpoint=checkpoint,
    )
    cost = n * costs.SPARSE_CLASS_PAIR + len(bundle.codes) * costs.SPARSE_CLASS_NEAREST
    team.split(scan, m, in_seconds(m * cost))
