"""The structures of one approximate search, and what a query does at a given effort.

What a query finds depends on that effort and on itself, never on the other queries. So a sample
of them can try several efforts, and show exactly what each would give them in the full search.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies, first_copies
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Advance, checkpoint, no_progress
from fastrp.neighbors._approximate import mapped, work
from fastrp.neighbors._approximate.codes import RankedRows
from fastrp.neighbors._approximate.lists import Lists, Router, Routes, all_of, mean_codes
from fastrp.neighbors._approximate.sifting import Reach, Sifter
from fastrp.neighbors._results.best_so_far import BestSoFar
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp_ext.core.hashes import link_copies
from fastrp_ext.core.points import Points
from fastrp_ext.search.approximate.candidates import N_FIRST_LISTS, Candidates
from fastrp_ext.search.approximate.links import Explorer, Links
from fastrp_ext.search.approximate.lists import Codes
from fastrp_ext.search.approximate.measuring import Measurer
from fastrp_ext.search.codes.quantizer import ERROR

LIST_ROWS = 256  # smaller lists waste fewer products, but take longer to route to and to visit
_STAGE = 256  # coordinates, which keep a leaf's stage in the first-level cache
_SPREAD_SHARE = 0.5  # of a list's spread that counts against it; all or none needs more lists
_SPARE_CANDIDATES = 8  # beyond the neighbours and the query itself, for what rounding puts behind
_ERROR_SAMPLE = 1024  # rows


class Effort(NamedTuple):
    """What a query does after it has met its first lists.

    Unless `reach` is None, it meets the lists within that. In a graph, it then follows the links
    of its `breadth` best candidates.
    """

    reach: Reach | None
    breadth: int = 0


class Graph(NamedTuple):
    """The links between the rows, and the candidates that they were made from."""

    links: Links
    candidates: Candidates


class Finder(RankedRows):
    """Codes and lists of some rows, for queries that want `n_neighbors` each."""

    def __init__(
        self,
        rows: Rows,
        filter: Filter,
        n_neighbors: int,
        is_graph: bool,
        rng: np.random.Generator,
        stage: int = _STAGE,
    ) -> None:
        copies, groups = _indexed_rows(rows, filter)
        super().__init__(rows, copies, stage, groups)
        self.team, self.n_neighbors = rows.team, n_neighbors
        self.n_candidates = n_neighbors + 1 + _SPARE_CANDIDATES
        indexed, records = copies.distinct.astype(np.int32), self.codes.records
        self._row_error = float(np.median(records[:: len(records) // _ERROR_SAMPLE + 1, ERROR]))
        n_nearest = N_FIRST_LISTS if is_graph else 1  # which saves routing the rows twice
        self.lists = Lists(self.codes, indexed, LIST_ROWS, rng, self.team, n_nearest)
        # Under the inner product a query favours long rows, of which a centre knows nothing.
        favours_some = rows.metric.place(rows.points).penalties is not None
        share = 1 if favours_some else _SPREAD_SHARE
        means = mean_codes(self.codes, self.lists.members, self.lists.starts, self.team, share)
        self._router = Router(means, rng, self.team) if favours_some else self.lists.router
        self.sifter = Sifter(self.lists, means, self._router.groups, self.team)
        self._indexed, homes = indexed, self.lists.nearest.lists[:, 0]
        self.first_cost = N_FIRST_LISTS * self.lists.cost(homes) / len(homes)  # for each query
        self.graph: Graph | None = None

    def encode(self, queries: Points, groups: Array | None) -> Codes:
        """Return the codes of queries that are not the rows themselves."""
        encoder = Encoder(self.encoding)
        place = partial(self.rows.metric.place_queries, references=self.rows.points)
        records, _ = encoder.encode(queries, place, self.team, as_queries=True)
        return Codes(encoder.quantizer, records, groups)

    def begin(self, queries: Codes) -> Candidates:
        """Return the queries' candidates from their first lists."""
        first = self._router.route(queries, all_of(queries), N_FIRST_LISTS, self.team)
        return self._meet_first(queries, all_of(queries), first)

    def _meet_first(self, queries: Codes, order: Array, first: Routes) -> Candidates:
        candidates, m = Candidates(len(queries), self.n_candidates), len(queries)
        self.team.split(candidates.clear, m, in_seconds(m * work.linked_row(0)))
        candidates.note_first_lists(*first)
        self.lists.meet(queries, order, first.lists.take(order, axis=0), candidates, self.team)
        return candidates

    def begin_graph(self, queries: Codes) -> Candidates:
        """Do as `begin` does, for all the rows as these `queries`. Most are routed already."""
        order = self.order_of_rows()
        first, unlisted = Routes.empty(len(queries), N_FIRST_LISTS), order[len(self._indexed) :]
        first.put(self._indexed, self.lists.nearest)
        first.put(unlisted, self._router.route(queries, unlisted, N_FIRST_LISTS, self.team))
        return self._meet_first(queries, order, first)

    def link(self, queries: Codes, candidates: Candidates, reach: Reach | None) -> Graph:
        """Let all the rows, as these `queries`, meet more lists, and link each to its best."""
        members = self.lists.members
        if reach is not None:
            self.sifter.meet(queries, candidates, self.order_of_rows(), reach)
        n, sizes = len(queries), np.diff(self.lists.starts)
        homes = np.zeros(n, np.uint16)
        homes[members] = np.repeat(np.arange(len(sizes)).astype(np.uint16), sizes)
        links = Links(homes)
        seconds = in_seconds(n * work.linked_row(self.codes.d))
        self.team.split(
            lambda span: links.link_forward(candidates, members[span]), len(members), seconds
        )
        ends = np.linspace(0, n, self.team.workers + 1).astype(int)  # each task reads all the keys
        link_back = partial(links.link_back, candidates, members, checkpoint)
        self.team.map(link_back, list(map(slice, ends, ends[1:])))
        return Graph(links, candidates)

    def follow_links(self, queries: Codes, graph: Graph, breadth: int) -> None:
        """Improve the candidates of all the listed rows, as these `queries`."""
        members = self.lists.members

        def tile(span: slice) -> None:
            explorer = Explorer(
                self.codes, graph.links, queries, graph.candidates, breadth, checkpoint
            )
            explorer.run(members[span])

        cost = len(members) * work.followed_links(self.codes.d, breadth)
        self.team.split(tile, len(members), in_seconds(cost))

    def order_of_rows(self) -> Array:
        """Return all the rows, those of one list together, so that they share what they fetch."""
        is_listed = np.zeros(len(self.codes), bool)
        is_listed[self.lists.members] = True
        return np.concatenate([self.lists.members, np.flatnonzero(~is_listed)], dtype=np.int32)

    def search(
        self,
        queries: Codes,
        points: Points,
        effort: Effort,
        candidates: Candidates,
        best: BestSoFar,
        order: Array | None = None,
        advance: Advance = no_progress,
    ) -> None:
        """Add to the `candidates` of the queries, and write the nearest of them to `best`."""
        order = all_of(queries) if order is None else order
        if effort.reach is not None:
            self.sifter.meet(queries, candidates, order, effort.reach)
        comparer = self.rows.metric.comparer(self.rows.points, points)
        next_copy = self.rows.copies.next_copy

        def tile(chosen: Array, rows: slice, span: slice) -> None:
            if self.graph and rows.start == 0:
                explorer = Explorer(
                    self.codes, self.graph.links, queries, candidates, effort.breadth, checkpoint
                )
                explorer.run(chosen[span])
            measurer = Measurer(
                comparer,
                chosen[span].astype(np.int64),
                next_copy,
                keys=best.keys,
                indices=best.indices,
                excluded=best.excluded,
                filter=best.filter,
                rows=rows,
            )
            measurer.run(candidates, queries.records, self._row_error, checkpoint)
            advance((span.stop - span.start) * (rows.stop - rows.start) / len(self.codes))

        cost = work.query(points.d, best.keys.shape[1])
        for chosen, rows in mapped.steps(self.rows.points.matrix, points.matrix, order):
            self.team.split(
                partial(tile, chosen, rows), len(chosen), in_seconds(len(chosen) * cost)
            )


def _indexed_rows(rows: Rows, filter: Filter) -> tuple[Copies, Array | None]:
    """Return the sets of equal rows among those that the filter allows, and all the groups.

    A first row whose copies lie in other groups is given a group that no query has.
    """
    if filter.allowed is None and filter.groups is None:
        return rows.copies, None
    first = np.arange(rows.points.n)
    allowed = first.copy() if filter.allowed is None else np.flatnonzero(filter.allowed)
    if rows.copies.next_copy is None:
        return Copies(allowed, None), filter.groups
    sets = first_copies(rows.points.matrix, rows.team)[allowed]
    _, places, set_of = np.unique(sets, return_index=True, return_inverse=True)
    first[allowed] = allowed[places][set_of]
    groups = filter.groups
    if groups is not None:
        groups = groups.copy()
        groups[first[groups != groups[first]]] = _unused_group(filter)
    return Copies(np.sort(allowed[places]), link_copies(first)), groups


def _unused_group(filter: Filter) -> int:
    assert filter.query_groups is not None
    return int(np.setdiff1d(np.arange(len(filter.query_groups) + 1), filter.query_groups)[0])
