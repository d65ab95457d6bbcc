"""The structures of one approximate search, and what a query does at a given effort.

What a query finds depends on that effort and on itself, never on the other queries. So a sample
of them can try several efforts, and show exactly what each would give them in the full search.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Advance, checkpoint, no_progress
from fastrp.neighbors._approximate import work
from fastrp.neighbors._approximate.codes import plan_encoding
from fastrp.neighbors._approximate.lists import Lists, Router, all_of, mean_codes
from fastrp.neighbors._results.best_so_far import BestSoFar
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp_ext.core.points import Points
from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.links import Explorer, Links
from fastrp_ext.search.approximate.lists import Codes
from fastrp_ext.search.approximate.measuring import Measurer
from fastrp_ext.search.codes.quantizer import ERROR

LIST_ROWS = 256  # smaller lists waste fewer products, but take longer to route to and to visit
MOST_LISTS = 512  # that a query meets on average
_CHOICE = 2  # a query is routed to so many times the lists that it meets on average
_SPARE_CANDIDATES = 8  # beyond the neighbours and the query itself, for what rounding puts behind
_MOST_ROUTED = 1 << 24  # pairs of a query and a list that are held at once
_ERROR_SAMPLE = 1024  # rows


class Probing(NamedTuple):
    """Which lists a query meets: up to `most`, as long as their `remoteness` is within a limit."""

    most: int
    limit: float

    def choose(self, lists: Array, scores: Array) -> Array:
        """Given each query's nearest lists, put -1 in the place of those that it leaves out."""
        return np.where(remoteness(scores) <= self.limit, lists, np.int32(-1))


def remoteness(scores: Array) -> Array:
    """Weigh how much further each list is than the query's nearest against how late it comes.

    A query that lies between many centres so takes more lists than one beside its own.
    """
    gaps = np.subtract(scores[:, :1], scores, dtype=np.float32)
    return gaps * np.sqrt(np.arange(scores.shape[1], dtype=np.float32))


class Effort(NamedTuple):
    """The lists that a query meets, and how many of its best candidates' links it then follows."""

    probing: Probing | None
    breadth: int = 0


class Graph(NamedTuple):
    """The links between the rows, and the lists and the candidates that they were made from."""

    links: Links
    probing: Probing
    candidates: Candidates


class Finder:
    """Codes and lists of some rows, for queries that want `n_neighbors` each."""

    def __init__(
        self, rows: Rows, filter: Filter, n_neighbors: int, rng: np.random.Generator
    ) -> None:
        points = rows.points
        if points.norms is not None:  # a row over the ceiling would get the best score of all
            points = Points(points.matrix, points.norms, points.norms.max())
        self.rows = rows = Rows(points, rows.metric, rows.team, rows.copies)
        self.team, self.n_neighbors = rows.team, n_neighbors
        self.n_candidates = n_neighbors + 1 + _SPARE_CANDIDATES
        indexed, groups = _indexed_rows(rows, filter)
        self.encoding = plan_encoding(rows, indexed)
        encoder = Encoder(self.encoding, queries_share_steps=True)
        records, norms = encoder.encode(rows.points, rows.metric.place, self.team, as_queries=True)
        self.codes, self.outermost = Codes(encoder.quantizer, records, groups), float(norms.max())
        self._row_error = float(np.median(records[:: len(records) // _ERROR_SAMPLE + 1, ERROR]))
        self.lists = Lists(self.codes, indexed, LIST_ROWS, rng, self.team)
        self._router = self._router_for_queries(rng)
        self.graph: Graph | None = None

    def _router_for_queries(self, rng: np.random.Generator) -> Router:
        """Under the inner product a query favours long rows, so a list has its mean penalty."""
        penalties, lists = self.rows.metric.place(self.rows.points).penalties, self.lists
        if penalties is None:
            return lists.router
        totals = np.append(0, penalties[lists.members].cumsum())[lists.starts]
        means = np.diff(totals) / np.diff(lists.starts).clip(1)
        centres = mean_codes(self.codes, lists.members, lists.starts, self.team, means)
        return Router(centres, rng, self.team)

    def encode(self, queries: Points, groups: Array | None) -> Codes:
        """Return the codes of queries that are not the rows themselves."""
        encoder = Encoder(self.encoding)
        place = partial(self.rows.metric.place_queries, references=self.rows.points)
        records, _ = encoder.encode(queries, place, self.team, as_queries=True)
        return Codes(encoder.quantizer, records, groups)

    def probing(self, queries: Codes, n_lists: float) -> tuple[Probing, float]:
        """Return the probing under which these queries meet `n_lists` each, and what that work."""
        lists, scores = self._router.nearest(queries, math.ceil(_CHOICE * n_lists))
        share = min(n_lists / lists.shape[1], 1)
        probing = Probing(lists.shape[1], float(np.quantile(remoteness(scores), share)))
        return probing, self.lists.cost(probing.choose(lists, scores)) / len(queries)

    def link(self, queries: Codes, probing: Probing) -> None:
        """Let all the rows, as these `queries`, meet some lists, and link each to its best."""
        candidates, members = self.new_candidates(len(queries), True), self.lists.members
        self._meet_lists(queries, self.order_of_rows(), probing, None, candidates)
        n, sizes = len(queries), np.diff(self.lists.starts)
        homes = np.zeros(n, np.uint16)
        homes[members] = np.repeat(np.arange(len(sizes)).astype(np.uint16), sizes)
        links = Links(homes)
        seconds = in_seconds(n * work.linked_row(self.codes.d))
        self.team.split(
            lambda span: links.link_forward(candidates, members[span]), len(members), seconds
        )
        ends = np.linspace(0, n, self.team.workers + 1).astype(int)  # each task reads all the keys
        self.team.map(
            partial(links.link_back, candidates, members), list(map(slice, ends, ends[1:]))
        )
        self.graph = Graph(links, probing, candidates)

    def order_of_rows(self) -> Array:
        """Return all the rows, those of one list together, so that they share what they fetch."""
        is_listed = np.zeros(len(self.codes), bool)
        is_listed[self.lists.members] = True
        return np.concatenate([self.lists.members, np.flatnonzero(~is_listed)], dtype=np.int32)

    def new_candidates(self, m: int, noting_lists: bool = False) -> Candidates:
        """Return the candidates of m queries that have met no row."""
        candidates = Candidates(m, self.n_candidates, noting_lists)
        self.team.split(candidates.clear, m, in_seconds(m * work.linked_row(0)))
        return candidates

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
        if effort.probing:
            done = self.graph.probing if self.graph else None
            self._meet_lists(queries, order, effort.probing, done, candidates)
        comparer = self.rows.metric.comparer(self.rows.points, points)
        next_copy = self.rows.copies.next_copy

        def tile(span: slice) -> None:
            if self.graph:
                explorer = Explorer(
                    self.codes, self.graph.links, queries, candidates, effort.breadth, checkpoint
                )
                explorer.run(order[span])
            measurer = Measurer(
                comparer,
                order[span].astype(np.int64),
                next_copy,
                keys=best.keys,
                indices=best.indices,
                excluded=best.excluded,
                filter=best.filter,
            )
            measurer.run(candidates, queries.records, self._row_error, checkpoint)
            advance(span.stop - span.start)

        cost = work.query(points.d, best.keys.shape[1])
        self.team.split(tile, len(order), in_seconds(len(order) * cost))

    def _meet_lists(
        self,
        queries: Codes,
        order: Array,
        probing: Probing,
        done: Probing | None,
        candidates: Candidates,
    ) -> None:
        """Offer the queries the lists of a `probing`, less those of one that is `done` already."""

        def choose(some: Array, lists: Array, scores: Array) -> Array:
            wanted = probing.choose(lists, scores)
            if done:
                wanted[:, : done.most][remoteness(scores[:, : done.most]) <= done.limit] = -1
            candidates.note_lists(some, wanted)
            return wanted

        for chosen in np.array_split(order, math.ceil(len(order) * probing.most / _MOST_ROUTED)):
            wanted = self._router.route(queries, chosen, probing.most, choose, self.team)
            self.lists.meet(queries, chosen, np.concatenate(wanted), candidates, self.team)


def _indexed_rows(rows: Rows, filter: Filter) -> tuple[Array, Array | None]:
    """Return the first of each set of equal rows that the filter allows any of, and all the groups.

    A first row whose copies lie in other groups is given a group that no query has.
    """
    distinct, next_copy = rows.copies
    if next_copy is None:
        allowed = distinct if filter.allowed is None else np.flatnonzero(filter.allowed)
        return allowed.astype(np.int32), filter.groups
    if filter.allowed is None and filter.groups is None:
        return distinct.astype(np.int32), None
    first = first_copies(rows.points.matrix, rows.team)
    if filter.allowed is not None:
        distinct = np.unique(first[filter.allowed])
    groups = filter.groups
    if groups is not None:
        groups = groups.copy()
        groups[first[groups != groups[first]]] = _unused_group(filter)
    return distinct.astype(np.int32), groups


def _unused_group(filter: Filter) -> int:
    assert filter.query_groups is not None
    return int(np.setdiff1d(np.arange(len(filter.query_groups) + 1), filter.query_groups)[0])
