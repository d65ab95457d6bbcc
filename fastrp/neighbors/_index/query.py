"""Searches of an index's contents, as a series of views: each is some rows, for some queries.

A view is a whole segment under a mask or, where the filter leaves few rows, a copy of those.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._index.segments import IndexContents, listed
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER, Filter
from fastrp.neighbors._screens.base import Queries, Rows, Workload
from fastrp.neighbors._search.chunked import row_pieces
from fastrp.neighbors._search.masking import filtered_searches
from fastrp.neighbors._search.searcher import LastBatch, Searcher
from fastrp.neighbors._serving.effort import Effort
from fastrp.neighbors._serving.links import Links
from fastrp_ext.core.points import Points


class QuerySet(NamedTuple):
    """The queries of one search: the user's checked rows, or all the rows of the segments."""

    blocks: list[tuple[slice, Matrix | Points]]  # each matrix of queries, and their numbers
    m: int
    filter: Filter  # over all the ids, and these queries
    own_ids: Array | None = None  # for each query, the id that it must not find
    living: Array | None = None  # flags the queries that are not removed rows, if any are

    def batches(
        self, searcher: Searcher, team: Team, last: LastBatch
    ) -> Iterator[tuple[slice, Queries]]:
        """Yield the queries as `Searcher.batches` does."""
        for block, Q in self.blocks:
            for rows, batch in searcher.batches(Q, team, last):
                yield slice(block.start + rows.start, block.start + rows.stop), batch


class SegmentView(NamedTuple):
    """Some rows to search. Their `ids` ascend, and exceed all that its queries have met before."""

    searcher: Searcher
    ids: range | Array
    filter: Filter  # over these rows
    share: float  # of the index's rows that it stands for, by which progress is counted
    walk: tuple[Links, Array] | None = None  # links and levels, in place of an exact search

    def offset_and_ids(self) -> tuple[int, Array | None]:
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
    contents: IndexContents,
    query_set: QuerySet,
    n_neighbors: int,
    team: Team,
    effort: Effort | None = None,
) -> Iterator[SegmentView]:
    """Yield the views in the order in which they must be searched."""
    for segment in contents.segments:
        searcher, share = segment.searcher, segment.n_living / contents.n_living
        living = query_set.filter.of_rows(segment.places).within(segment.living)
        if effort and segment.links and len(levels := effort.levels(living.allowed)):
            yield SegmentView(searcher, segment.ids, living, share, (segment.links, levels))
            continue
        if query_set.filter is NO_FILTER and segment.living is None:
            yield SegmentView(searcher, segment.ids, NO_FILTER, share)
            continue
        X, m = searcher.points.matrix, query_set.m
        for filter, rows in filtered_searches(living, m, X, searcher.screen):
            if rows is None:
                yield SegmentView(searcher, segment.ids, filter, share)
                continue
            for piece in row_pieces(rows, searcher.metric.prepared_bytes(X)):
                points = searcher.points.take(piece)
                workload = Workload(filter.n_active(m), n_neighbors)
                yield SegmentView(
                    Searcher.build(Rows(points, searcher.metric, team), workload),
                    segment.ids_of(piece),
                    filter.of_rows(piece),
                    share * len(piece) / len(rows),
                )


def nearest_in_contents(
    contents: IndexContents,
    query_set: QuerySet,
    n_neighbors: int,
    team: Team,
    effort: Effort | None = None,
) -> tuple[Array, Array]:
    """Return the keys and ids of each query's nearest rows: exactly, or by links at an `effort`."""
    keys, indices = no_neighbors(query_set.m, n_neighbors)
    if query_set.living is not None and contents.metric.is_users_code:
        keys[~query_set.living] = -np.inf  # skip removed rows, on which the function may fail
    last = LastBatch()
    with team.bar("Searching", query_set.m) as advance:
        for view in views_of(contents, query_set, n_neighbors, team, effort):
            offset, ids = view.offset_and_ids()
            best = BestSoFar(keys, indices, offset, query_set.own_ids, ids, view.filter)
            advance_view = partial(_advance_by_share, advance, view.share)
            for rows, Q in query_set.blocks:
                block_best = best if len(query_set.blocks) == 1 else best.of_queries(rows)
                if view.walk:
                    links, levels = view.walk
                    links.merge_nearest(Q, block_best, levels, team, advance_view)
                elif Q is view.searcher.points:
                    view.searcher.merge_nearest_others(block_best, team, advance_view)
                else:
                    view.searcher.merge_nearest(Q, block_best, team, advance_view, last)
            del view  # before the next copy is made
    if query_set.living is None:
        return keys, indices
    return keys[query_set.living], indices[query_set.living]


def _advance_by_share(advance: Advance, share: float, done: float) -> None:
    advance(done * share)
