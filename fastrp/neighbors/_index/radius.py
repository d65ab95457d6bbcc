"""The radius search, whose result's size is not known in advance.

The first pass counts each query's matches, and lists as many as fit in a fixed room. The second
searches again for the queries that had more.
"""

import math
from functools import partial

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import edited
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.memory import allocate, memory_limit
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._index.query import QuerySet, views_of
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._screens import costs
from fastrp.neighbors._search.searcher import LastBatch
from fastrp_ext.search.collect.collectors import Within, sort_matches

_FIRST_ROOM = 1 << 24  # matches of all queries in the first pass, which take 256 MiB
_FIRST_ROOM_A_QUERY = 64  # matches; at the usual radii few queries have more
_MATCH_BYTES = 20  # a distance, and an index as it is listed and as it is returned


class RadiusSearch:
    """One search of an index for the rows under a radius, or `inclusive` of it."""

    def __init__(
        self,
        contents: IndexContents,
        query_set: QuerySet,
        radius: float,
        inclusive: bool,
        team: Team,
    ) -> None:
        self._contents, self._query_set = contents, query_set
        self._radius, self._team = radius, team
        beyond = math.nextafter(radius, math.inf) if inclusive else radius
        self._bound, m = contents.metric.key_bound(beyond), query_set.m
        self._counts, self._total = np.zeros(m, np.int64), 0
        self._room = max(1, min(_FIRST_ROOM_A_QUERY, _FIRST_ROOM // max(m, 1)))

    def graph(self, by_distance: bool) -> sparse.csr_array:
        """Return the distances, each row's in order of id or else closest first."""
        counts, room, m = self._counts, self._room, len(self._counts)
        first_indices, first_keys = np.empty((m, room), np.int64), np.empty((m, room))
        with self._team.bar("Searching", m) as advance:
            starts = np.arange(m + 1) * room
            wanted = self._query_set.living
            self._search(wanted, starts, first_indices.ravel(), first_keys.ravel(), advance)
        indptr = np.concatenate([[0], np.cumsum(counts)])
        way_out = "lower the radius, or pass fewer queries at a time"
        indices = allocate((int(indptr[-1]),), np.int64, way_out)
        keys = allocate(indices.shape, np.float64, way_out)
        if (is_long := counts > room).any():
            self._total -= int(counts[is_long].sum())
            counts[is_long] = 0
            with self._team.bar("Listing", int(is_long.sum())) as advance:
                self._search(is_long, indptr, indices, keys, advance)
            if not np.array_equal(counts, np.diff(indptr)):  # some places would be left unset
                raise ValueError(edited("Q"))

        def sort(rows: slice) -> None:
            starts = indptr[rows.start : rows.stop + 1]
            sort_matches(first_indices[rows], first_keys[rows], starts, indices, keys, by_distance)
            self._contents.metric.to_distances(keys[starts[0] : starts[-1]])

        self._team.split(sort, m, in_seconds(len(indices) * costs.SORT_MATCH))
        if self._query_set.living is not None:  # the other queries have no matches
            indptr = indptr[np.append(self._query_set.living, True)]
        shape = len(indptr) - 1, self._contents.n_ids
        # Parts of SciPy and scikit-learn refuse int64 indices.
        narrowest = np.int32 if max(len(keys), *shape) < 2**31 else np.int64
        parts = keys, indices.astype(narrowest, copy=False), indptr.astype(narrowest)
        return sparse.csr_array(parts, shape)

    def _search(
        self, wanted: Array | None, starts: Array, indices: Array, keys: Array, advance: Advance
    ) -> None:
        """Count and list the matches of the queries that are `wanted`, or of all."""
        query_set, counted, last = self._query_set, np.zeros_like(self._counts), LastBatch()

        def after_tile(rows: slice, share: float, done: Array) -> None:
            advance(len(done) * share)
            counts = self._counts[rows][done]
            self._add_to_total(int((counts - counted[rows][done]).sum()))
            counted[rows][done] = counts

        for view in views_of(self._contents, query_set, 1, self._team):
            offset, ids = view.offset_and_ids()
            for rows, batch in query_set.batches(view.searcher, self._team, last):
                filter = view.filter.of_queries(rows)
                within = partial(
                    Within,
                    bound=self._bound,
                    counts=self._counts[rows],
                    starts=starts[rows.start :],
                    indices=indices,
                    keys=keys,
                    offset=offset,
                    ids=ids,
                    excluded=None if query_set.own_ids is None else query_set.own_ids[rows],
                    filter=filter,
                )
                which = filter.active_queries(None if wanted is None else wanted[rows])
                report = partial(after_tile, rows, view.share)
                view.searcher.run(batch, within, self._team, which, after_tile=report)
            del view  # before the next copy is made

    def _add_to_total(self, matches: int) -> None:
        self._total += matches
        if _MATCH_BYTES * self._total > memory_limit():
            raise ValueError(
                f"radius={self._radius} gives over {self._total:,} matches, more than memory "
                "holds; lower it, or pass fewer queries at a time."
            )
