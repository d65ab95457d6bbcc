"""Searches of an index's contents, as a series of parts: each some rows, for some of the queries.

A part is a whole segment under a mask or, where the filter leaves few rows, a copy of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._index.segments import IndexContents, listed
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER, Filter
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, Workload
from fastrp.neighbors._screens.scan import scan_seconds
from fastrp.neighbors._search.chunked import row_pieces
from fastrp.neighbors._search.searcher import LastBatch, Searcher
from fastrp_ext.core.points import Points

_LEAST_MASKED = 1 / 32  # share of the rows; with fewer, a mask may cost far more than brute force
_LOOSENING = 0.25  # among fewer rows the neighbours lie further off: time goes by this power
_READING_QUERIES = 5  # bringing a screen from memory takes as long as so many queries among many


class QuerySet(NamedTuple):
    """The queries of one search: checked rows, or the points of each segment, removed or not."""

    blocks: list[tuple[slice, Matrix | Points]]  # which of the queries each holds
    m: int
    filter: Filter  # over all the ids, and these queries
    own_ids: Array | None = None  # that each must not find
    living: Array | None = None  # flags those whose results are wanted, unless all are

    def batches(
        self, searcher: Searcher, team: Team, last: LastBatch
    ) -> Iterator[tuple[slice, Queries]]:
        """Yield the queries as `Searcher.batches` does."""
        for block, Q in self.blocks:
            for rows, batch in searcher.batches(Q, team, last):
                yield slice(block.start + rows.start, block.start + rows.stop), batch


class SegmentView(NamedTuple):
    """Rows with ascending `ids`, all above those that the same queries have met before."""

    searcher: Searcher
    ids: range | Array
    filter: Filter  # over these rows
    share: float  # of the index's rows that it stands for

    def naming(self) -> tuple[int, Array | None]:
        """Return the `offset` and `ids` by which a collector reports these rows."""
        return int(self.ids[0]), None if isinstance(self.ids, range) else self.ids


def given_queries(Q: Matrix, filter: Filter) -> QuerySet:
    """Return checked rows as the queries."""
    return QuerySet([(slice(0, Q.shape[0]), Q)], Q.shape[0], filter)


def own_queries(contents: IndexContents, filter: Filter) -> QuerySet:
    """Return an index's own rows as the queries, given a filter with a query for every id."""
    blocks, start = [], 0
    for segment in contents.segments:
        blocks.append((slice(start, start + len(segment.ids)), segment.searcher.points))
        start += len(segment.ids)
    ids = np.concatenate([np.empty(0, np.int64), *(listed(each.ids) for each in contents.segments)])
    living = None
    if start > contents.n_living:
        living = np.concatenate([each.living_mask for each in contents.segments])
    return QuerySet(blocks, start, filter.of_queries(ids), ids, living)


def views_of(
    contents: IndexContents, query_set: QuerySet, n_neighbors: int, team: Team
) -> Iterator[SegmentView]:
    """Yield the parts in the order in which they must be searched."""
    for segment in contents.segments:
        searcher, share = segment.searcher, segment.n_living / contents.n_living
        if query_set.filter is NO_FILTER and segment.living is None:
            yield SegmentView(searcher, segment.ids, NO_FILTER, share)
            continue
        for filter in query_set.filter.of_rows(segment.places).within(segment.living).split():
            m = query_set.m if filter.asking is None else int(np.count_nonzero(filter.asking))
            if filter.allowed is None or not _copy_pays(searcher, filter.allowed, m):
                yield SegmentView(searcher, segment.ids, filter, share)
                continue
            rows = np.flatnonzero(filter.allowed)
            for some in row_pieces(rows, searcher.metric.prepared_bytes(searcher.points.matrix)):
                points, workload = searcher.points.take(some), Workload(m, n_neighbors)
                yield SegmentView(
                    Searcher.build(Rows(points, searcher.metric, team), workload),
                    segment.ids_of(some),
                    filter._replace(allowed=None).of_rows(some),
                    share * len(some) / len(rows),
                )


def _copy_pays(searcher: Searcher, allowed: Array, m: int) -> bool:
    """Say whether m queries are sooner answered from a copy of the allowed rows."""
    share = np.count_nonzero(allowed) / len(allowed)
    if share < _LEAST_MASKED:
        return True
    points = searcher.points
    searching = (m + _READING_QUERIES) * searcher.screen.query_seconds * share**-_LOOSENING
    indexing = points.n * costs.SUBSET_ROW + points.matrix.size * costs.SUBSET_VALUE
    on_a_copy = in_seconds(indexing) + searching
    if not points.sparse:
        scanning = in_seconds(points.matrix.size * COPY_VALUE) + m * scan_seconds(
            points.n, points.d
        )
        on_a_copy = min(on_a_copy, scanning)
    return share * on_a_copy < searching


def nearest_in_contents(
    contents: IndexContents, query_set: QuerySet, n_neighbors: int, team: Team
) -> tuple[Array, Array]:
    """Return the keys and ids of each query's nearest rows."""
    keys, indices = no_neighbors(query_set.m, n_neighbors)
    if query_set.living is not None and contents.metric.is_users_code:
        keys[~query_set.living] = -np.inf  # a removed row asks nothing, since the function may fail
    last = LastBatch()
    with team.bar("Searching", query_set.m) as advance:
        for view in views_of(contents, query_set, n_neighbors, team):
            offset, ids = view.naming()
            best = BestSoFar(keys, indices, offset, query_set.own_ids, ids, view.filter)
            advance_a_part = partial(_advance_by_share, advance, view.share)
            for rows, Q in query_set.blocks:
                some = best if len(query_set.blocks) == 1 else best.of_queries(rows)
                if Q is view.searcher.points:
                    view.searcher.merge_nearest_others(some, team, advance_a_part)
                else:
                    view.searcher.merge_nearest(Q, some, team, advance_a_part, last)
            del view  # before the next copy is made
    if query_set.living is None:
        return keys, indices
    return keys[query_set.living], indices[query_set.living]


def _advance_by_share(advance: Advance, share: float, done: float) -> None:
    advance(done * share)
