"""Checks of the arguments that the searches and the nets share."""

import warnings
from collections.abc import Set
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import (
    Array,
    Matrix,
    as_array,
    as_matrix,
    check_rows,
    check_values,
    contiguous,
    unwrapped,
)
from fastrp._core.inputs.column_names import (
    ColumnNames,
    check_column_names,
    check_row_order,
    column_names,
)
from fastrp._core.inputs.containers import read_array, to_numpy
from fastrp._core.inputs.exactness import is_wider_than_float64
from fastrp._core.inputs.labels import as_labels
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.messages import quoted
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_real, as_seed
from fastrp.neighbors._index.query import QuerySet, given_queries, own_queries
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import NO_FILTER, Filter, places_among
from fastrp.neighbors._search.chunked import ROW_OVERHEAD
from fastrp.neighbors._serving.audit import least_sample
from fastrp.neighbors._serving.tuning import Tuning
from fastrp.projection import Projection

NEIGHBOR_BYTES = 16  # an index and a distance
_INDEX_SHARE = 2  # a build's size over that of its prepared rows: they, and their codes twice


def as_references(X: Matrix, *, shared: bool = False) -> Matrix:
    """Return the rows to search among as `as_matrix` does, if there are any."""
    X = as_matrix(X, "X", shared=shared)
    check_rows(X, "X", 1)
    return X


def read_points(metric: Metric, X: Any, Q: Any) -> tuple[Metric, Matrix, Matrix]:
    """Return the metric for a user's points, and X and any Q as it has `read` them."""
    metric, X = metric.read(X, "X")
    return metric, X, None if Q is None else metric.read(Q, "Q")[1]


def check_names(
    X: Any, Q: Any, *, query_groups: Any = None, candidates: Any = None, **for_each_row: Any
) -> None:
    """Refuse arguments, as the user gave them, whose names do not match by position."""
    check_column_names(column_names(Q), column_names(X), "Q", "X")
    check_row_order(X, "X", **for_each_row)
    check_row_order(Q, "Q", query_groups=query_groups, candidates=candidates)


def as_recall(recall: float | None) -> float:
    """Return a checked recall, which is 1 for an exact search."""
    return 1 if recall is None else as_real(recall, "recall", 0, 1, "(]")


def as_recall_and_seed(recall: float | None, rng: Rng) -> tuple[float, int]:
    """Check both. An exact search draws no seed from the system, which would slow a small one."""
    recall = as_recall(recall)
    return recall, 0 if recall == 1 and rng is None else as_seed(rng)


def neighbor_count(n_neighbors: int, n: int, leave_one_out: bool) -> int:
    """Check `n_neighbors` against the rows that a query can find."""
    count = as_count(n_neighbors, "n_neighbors")
    if n == 0:
        raise ValueError("X has no rows to search; if it is an index, add some first.")
    if count > n - leave_one_out:
        rows = f"{n - 1} other rows, as Q is None" if leave_one_out else f"{n} rows"
        raise ValueError(f"n_neighbors is {count} but X has only {rows}; ask for fewer.")
    return count


def as_point_rows(X: Matrix, name: str, d: int) -> tuple[Matrix, bool]:
    """Return points of d columns as rows, and whether they were a single 1-D point."""
    X = unwrapped(X, name)
    is_single = X.shape == (d,)  # for any other length, `as_matrix` says how to reshape it
    return X.reshape(1, d) if is_single else X, is_single


def checked_queries(Q: Matrix, d: int, team: Team) -> Matrix:
    """Check queries for references of d columns. Their indices stay shared, if they were."""
    Q = as_matrix(Q, "Q", shared=True)
    if Q.shape[1] != d:
        raise ValueError(
            f"Q has {Q.shape[1]} columns but X has {d}; "
            "if X was projected, apply the same projection to Q."
        )
    check_shared_values(Q, "Q", team)
    return Q


def searched_space(
    X: Matrix,
    Q: Matrix | None,
    projection: Projection | None,
    metric: Metric,
    team: Team,
    *,
    check_references: bool = True,
) -> tuple[Matrix, Matrix]:
    """Check an `as_matrix` result and its queries, and apply any projection to both.

    Without `check_references`, the caller checks X for underflow and, unless it was projected, for
    bad values.
    """
    Q = None if Q is None else checked_queries(Q, X.shape[1], team)
    if projection is not None:
        if metric.counts_bits:
            raise ValueError(
                f"metric={metric.name!r} takes bits, which a projection does not give; drop "
                "projection=, and pass projection.signs(X)."
            )
        if hasattr(projection, "transform"):
            raise TypeError(
                f"projection takes a fastrp.Projection, not a {type(projection).__name__}. Drop "
                "it, and pass its transform(X) and transform(Q) as the points. To rank what that "
                "finds by the original distances, pass the indices to rerank(X, Q, indices)."
            )
        if not isinstance(projection, Projection):
            raise TypeError(
                f"projection must be a Projection or None, not {type(projection).__name__}; "
                "build one with Projection(d, k)."
            )
        if is_wider_than_float64(X.dtype):  # a projection itself would round such values
            check_shared_values(X, "X", team)
        X = projection(X, workers=team.workers, progress=team.shows_progress)
        if Q is not None:
            Q = projection(Q, workers=team.workers)
            check_values(Q, "projection(Q)", team)
        check_values(X, "projection(X)", team)
    elif check_references:
        check_values(X, "X", team)
    if check_references:
        metric.check_underflow(X, "X" if projection is None else "projection(X)", team)
    return X, X if Q is None else Q


def as_filter(
    where: Any, groups: Any, query_groups: Any, n: int, m: int | None, may_have_grown: bool = False
) -> Filter:
    """Check a user's filter on the ids under n, for m queries or else for the rows themselves."""
    if where is None and groups is None and query_groups is None:
        return NO_FILTER
    allowed = None if where is None else as_choice_of_ids(where, "where", n, n, may_have_grown)
    if allowed is not None and allowed.dtype != bool:
        ids, allowed = allowed, np.zeros(n, bool)
        allowed[ids] = True
    return Filter(allowed, *as_group_codes(groups, query_groups, n, m))


def as_choice_of_ids(
    choice: Any, name: str, n: int, n_living: int, may_have_grown: bool, may_repeat: bool = False
) -> Array:
    """Return our own copy of a mask over the ids under n, or of a list of them in int64."""
    chosen = np.array(to_numpy(list(choice) if isinstance(choice, Set) else choice, name))
    if chosen.dtype == object:  # as a pandas column may be
        chosen = read_array(chosen.tolist(), name)
    if chosen.ndim == 2 and chosen.shape[1] == 1:
        chosen = chosen[:, 0]
    if chosen.dtype == bool:
        if may_have_grown and chosen.ndim == 1 and len(chosen) < n:
            raise ValueError(
                f"{name} is a mask of shape {chosen.shape}, but the ids run from 0 to {n - 1}, "
                "removed ones included. A mask from before an add lacks the new rows; "
                f"give it {n} values, or list the ids."
            )
        if chosen.shape != (n,):
            raise ValueError(
                f"{name} is a mask of shape {chosen.shape}, but the ids run from 0 to {n - 1}; "
                f"give it {n} values, or list the ids."
            )
        return chosen
    if chosen.size and chosen.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a boolean mask or integer ids, not {quoted(choice)}.")
    if chosen.ndim > 1:
        raise ValueError(f"{name} must be 1-D, but has shape {chosen.shape}; use .ravel().")
    for extreme in (int(chosen.min()), int(chosen.max())) if chosen.size else ():
        if not 0 <= extreme < n:
            raise ValueError(f"{name} holds {extreme}; use ids from 0 to {n - 1}.")
    could_be_flags = (chosen.size > 2 and not may_repeat) or chosen.size in (n, n_living)
    if could_be_flags and chosen.max(initial=0) <= 1 and chosen.size > len(np.unique(chosen)):
        raise ValueError(
            f"{name} holds only 0 and 1, with repeats, as flags do; for a mask use .astype(bool), "
            "or else list each id once."
        )
    return chosen.astype(np.int64, copy=False).reshape(-1)


def as_group_codes(
    groups: Any, query_groups: Any, n: int, m: int | None
) -> tuple[Array, Array] | tuple[None, None]:
    """Return int64 codes for n rows and m queries that are equal where their labels are.

    With no m, the rows are the queries.
    """
    if groups is None:
        if query_groups is not None:
            raise ValueError("query_groups needs groups=, the labels of the rows; pass both.")
        return None, None
    if m is None:
        if query_groups is not None:
            raise ValueError("With Q=None, groups serves both sides; drop query_groups.")
        codes = groups if _are_codes(groups, n) else as_labels(groups, n, "groups")[1]
        return (contiguous(codes.view(), np.int64),) * 2
    if query_groups is None:
        raise ValueError("groups needs query_groups= when Q is given; pass each query's label.")
    if m == 1 and np.ndim(query_groups) == 0:
        query_groups = np.reshape(query_groups, 1)
    if isinstance(query_groups, list) and all(type(label) is int for label in query_groups):
        query_groups = read_array(query_groups, "query_groups")
    if _are_codes(groups, n) and _are_codes(query_groups, m):
        return contiguous(groups.view(), np.int64), contiguous(query_groups.view(), np.int64)
    labels, codes = as_labels(groups, n, "groups")
    query_labels, query_codes = as_labels(query_groups, m, "query_groups")
    return contiguous(codes, np.int64), places_among(labels, query_labels)[query_codes]


def _are_codes(labels: Any, n: int) -> bool:
    """Say whether labels can serve as they are. Sorting them would outlast a small search."""
    is_column = type(labels) is np.ndarray and labels.shape == (n,)
    return is_column and np.can_cast(labels.dtype, np.int64)


def as_candidates(candidates: Any, m: int, n: int, least: int) -> Array:
    """Return m sorted int64 lists of `least` or more distinct rows under n. They may hold -1."""
    lists = as_array(candidates, "candidates").copy()  # so that what is checked is what is used
    if lists.ndim != 2 or len(lists) != m:
        raise ValueError(f"candidates must have a row for each of {m} queries, not {lists.shape}.")
    if lists.dtype.kind not in "iu":
        raise TypeError(f"candidates must hold integer row numbers, not {lists.dtype}.")
    for row in (int(lists.min()), int(lists.max())) if lists.size else ():
        if not -1 <= row < n:
            raise ValueError(f"candidates holds {row}; use rows 0 to {n - 1} of X, or -1 for none.")
    lists = lists.astype(np.int64, copy=False)
    lists.sort(axis=1)
    counts = np.count_nonzero(np.diff(lists, axis=1, prepend=-1), axis=1)
    if m and counts.min() < least:
        raise ValueError(
            f"n_neighbors is {least} but row {counts.argmin()} of candidates has only "
            f"{counts.min()} distinct rows; ask for fewer."
        )
    return lists


def with_checked_rows(
    contents: IndexContents, X: Matrix, names: ColumnNames, team: Team
) -> IndexContents:
    """Check the rows of an `as_matrix` result, and return the contents with them."""
    check_column_names(names, contents.column_names, "X", "the index")
    contents.check_file(team)
    way_out = "an index copies X, but nearest() works through it a piece at a time"
    check_room(X, "X", _INDEX_SHARE * contents.metric.prepared_bytes(X) + ROW_OVERHEAD, way_out)
    with team.bar("Indexing", X.shape[0]) as advance:
        check_values(X, "X", team)
        contents.metric.check_underflow(X, "X", team)
        grown = contents.with_rows(X, team)
        advance(X.shape[0])
    contents.check_file(team)
    return grown._replace(column_names=contents.column_names or names)


def as_tuning(
    contents: IndexContents, recall: float, n_neighbors: int, Q: Matrix | None, rng: Rng, team: Team
) -> Tuning:
    """Check the arguments of `tune`, and return a tuning with our own copy of its sample."""
    recall, count = as_real(recall, "recall", 0, 1, "(]"), as_count(n_neighbors, "n_neighbors")
    tuning = Tuning(recall, count, as_seed(rng), uses_own_rows=Q is None, sample=None, efforts={})
    if Q is None:
        return tuning
    check_column_names(column_names(Q), contents.column_names, "Q", "the index")
    Q = as_matrix(as_point_rows(contents.metric.read(Q, "Q")[1], "Q", contents.d)[0], "Q")
    check_rows(checked_queries(Q, contents.d, team), "Q", 1)
    size = min(Q.shape[0], tuning.sample_size)
    chosen = np.random.default_rng(tuning.seed).choice(Q.shape[0], size, replace=False)
    sample = Q[chosen] if isinstance(Q, np.ndarray) else Q.tocsr()[chosen]
    if recall < 1 and size < least_sample(recall) <= tuning.sample_size:
        warnings.warn(
            f"Q has {size:,} rows, but it takes {least_sample(recall):,} to prove a recall of "
            f"{recall:g}, so queries will be exact; pass about {tuning.sample_size:,}, or Q=None.",
            stacklevel=3,
        )
    return tuning._replace(sample=sample)


def as_query_set(
    contents: IndexContents,
    Q: Matrix | None,
    n_neighbors: int,
    where: Any,
    groups: Any,
    query_groups: Any,
    team: Team,
) -> tuple[QuerySet, bool]:
    """Check an index's queries and their filter, and say whether Q was a single 1-D point."""
    contents.check_file(team)
    if Q is None:
        filter = as_filter(where, groups, query_groups, contents.n_ids, None, may_have_grown=True)
        return own_queries(contents, filter), False
    check_column_names(column_names(Q), contents.column_names, "Q", "the index")
    check_row_order(Q, "Q", query_groups=query_groups)
    Q, is_single = as_point_rows(contents.metric.read(Q, "Q")[1], "Q", contents.d)
    Q = as_matrix(Q, "Q", shared=True)
    check_room(Q, "Q", NEIGHBOR_BYTES * n_neighbors, "pass fewer queries at a time")
    Q = checked_queries(Q, contents.d, team)
    filter = as_filter(where, groups, query_groups, contents.n_ids, Q.shape[0], may_have_grown=True)
    return given_queries(Q, filter), is_single
