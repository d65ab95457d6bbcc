"""The screen for sparse rows: an inverted index."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.used_columns import used_columns
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import checkpoint
from fastrp._core.scalars import as_count
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, Screen
from fastrp.neighbors._storage.fields import (
    ANY,
    Fields,
    are_a_permutation,
    are_ascending,
    are_ascending_lists,
    array_in,
    distinct_rows_in,
    require,
)
from fastrp_ext.core.points import Points
from fastrp_ext.nets.deletable import DeletableIndex, DeletablePostings
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.postings.build import list_by_column, measure_levels
from fastrp_ext.search.postings.index import Postings
from fastrp_ext.search.postings.walk import walk_postings
from fastrp_ext.search.single.search import SegmentWalk

_MOST_LEVELS = 8  # columns that under one row in 2⁸ uses are cheap to add up, so seldom skipped


class PostingsArrays(NamedTuple):
    """The distinct rows by column. A row's place is its position in `rows`.

    A level is the set of the columns that have at least some number of entries.
    """

    rows: Array  # int64, ascending
    columns: Array  # int64, ascending: those in use
    starts: Array  # int64: where each column's entries begin, and where the last one's end
    places: Array  # int32, for each entry
    values: Array  # for each entry, in the type of the points
    magnitudes: Array  # float64, for each column: the largest of its values
    squares: Array  # float64, for each place: the row's sum of squares
    by_squares: Array  # int32: the places in order of those sums, and then in their own
    level_lengths: Array  # int64, descending to 0: the fewest entries of a level's columns
    level_norms: Array  # float32, for each level and place: at least the norm in those columns
    longest_row: int  # its number of entries


def build_postings(points: Points, rows: Array) -> PostingsArrays:
    """List some sparse rows by column."""
    X = points.matrix
    columns, slots = used_columns(X.indices, points.d)
    starts, places, values, squares = list_by_column(
        points, X.data, rows, slots, len(columns), checkpoint
    )
    del slots  # before more is allocated
    by_squares, level_lengths = _stable_order(squares), _level_lengths(starts, len(rows))
    magnitudes, level_norms = measure_levels(
        starts, places, values, level_lengths, len(rows), checkpoint
    )
    return PostingsArrays(
        rows=rows,
        columns=columns,
        starts=starts,
        places=places,
        values=values,
        magnitudes=magnitudes,
        squares=squares,
        by_squares=by_squares,
        level_lengths=level_lengths,
        level_norms=level_norms,
        longest_row=int(np.diff(X.indptr).max()),
    )


def _stable_order(values: Array) -> Array:
    """Do a stable argsort, by two vectorised sorts that together are quicker than NumPy's."""
    order = np.argsort(values)
    ordered = values[order]
    is_new = ordered[1:] != ordered[:-1]
    del ordered
    ranks = np.cumsum(is_new)
    order[1:] += np.left_shift(ranks, 32, out=ranks)  # a place has at most 31 bits
    order.sort()
    return order.astype(np.int32)  # which drops the ranks


def _level_lengths(starts: Array, n_rows: int) -> Array:
    """Return lengths that halve from level to level, so few that postings outnumber norms."""
    lengths = np.diff(starts)
    halvings = [n_rows >> power for power in range(2, _MOST_LEVELS + 1)]
    long = lengths[lengths >= halvings[-1]]
    # Levels that hold the same columns count once, and the last one holds them all.
    by_size = {np.count_nonzero(long >= least): least for least in halvings}
    partial = [least for size, least in by_size.items() if 0 < size < len(lengths)]
    return np.array([*partial[: max(0, starts[-1] // n_rows - 1)], 0], np.int64)


class PostingsScreen(Screen):
    """Bounds the rows' keys from their inner products with the query, or from parts of those."""

    layout = "postings 1"
    takes_sparse_rows = True

    def __init__(
        self, points: Points, metric: Metric, next_copy: Array | None, arrays: PostingsArrays
    ) -> None:
        super().__init__(points, metric, next_copy)
        self.arrays, self._postings = arrays, Postings(**arrays._asdict())
        lengths = np.diff(arrays.starts)
        n_pairs = float(np.square(lengths, out=lengths).sum(dtype=float))  # that share a column
        query_cost = costs.POSTINGS_QUERY + costs.POSTING * n_pairs / len(arrays.rows)
        self.query_seconds = in_seconds(query_cost)

    @classmethod
    def build(cls, rows: Rows) -> Self:
        distinct, next_copy = rows.copies
        return cls(rows.points, rows.metric, next_copy, build_postings(rows.points, distinct))

    def fields(self) -> Fields:
        return self.arrays._asdict()

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        rows = distinct_rows_in(fields, points.n, next_copy)
        n_rows, columns = len(rows), array_in(fields, "columns", np.int64, ANY)
        places = array_in(fields, "places", np.int32, ANY)
        level_lengths = array_in(fields, "level_lengths", np.int64, ANY)
        arrays = PostingsArrays(
            rows=rows,
            columns=columns,
            starts=array_in(fields, "starts", np.int64, len(columns) + 1),
            places=places,
            values=array_in(fields, "values", points.matrix.dtype, len(places)),
            magnitudes=array_in(fields, "magnitudes", np.float64, len(columns)),
            squares=array_in(fields, "squares", np.float64, n_rows),
            by_squares=array_in(fields, "by_squares", np.int32, n_rows),
            level_lengths=level_lengths,
            level_norms=array_in(fields, "level_norms", np.float32, len(level_lengths), n_rows),
            longest_row=as_count(fields["longest_row"], "longest_row", 0, points.d),
        )
        require(are_ascending(arrays.rows, points.n), "rows")
        require(are_ascending(columns, points.d), "columns")
        require(are_ascending_lists(arrays.starts, places, n_rows), "starts and places")
        require(are_a_permutation(n_rows, arrays.by_squares), "by_squares")
        require(len(level_lengths) and level_lengths[-1] == 0, "level_lengths")
        return cls(points, metric, next_copy, arrays)

    def walk(self, collector: Collector, queries: Queries) -> None:
        walk_postings(self._postings, collector, checkpoint)

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        raise NotImplementedError("An index of sparse rows takes one query as a batch.")

    def deletable(self, comparer: Comparer, queries: Queries, ids: Array) -> DeletableIndex:
        return DeletablePostings(
            self._postings, comparer, next_copy=self.next_copy, ids=ids, checkpoint=checkpoint
        )
