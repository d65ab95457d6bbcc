"""Rows in lists around k-means centres, and the routing of queries to their nearest lists."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._approximate import work
from fastrp.neighbors._screens.costs import LIST_VISIT
from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.lists import Codes, Meeting, count_visits, place_visitors

_TRAINING_ROWS = 32  # for each centre. More, or more iterations, cost more than they later save
_ITERATIONS = 4
_MOST_UNGROUPED = 768  # centres; more are put into lists themselves, which are called groups
_GROUP_CENTRES = 96  # in a group: fewer would leave much of its last leaf empty
_MET_GROUPS = 6  # whose centres a query meets
_VISITS_A_COUNT, _LEAST_PART = 16, 1 << 16  # fewer visits do not repay a thread that sorts them
_ROUTED_TOGETHER = 4096  # queries, whose codes and candidates then stay in the cache


class Routes(NamedTuple):
    """Each query's nearest lists, best first and with -1 for any lacking, and the last's score."""

    lists: Array
    last_scores: Array

    @classmethod
    def empty(cls, m: int, count: int) -> Routes:
        """Return room for m queries."""
        return cls(np.empty((m, count), np.int32), np.empty(m, np.int32))

    def put(self, queries: Array, some: Routes) -> None:
        """Fill in the routes of some queries."""
        self.lists[queries], self.last_scores[queries] = some


class Lists:
    """Some rows in lists of about `size`. List i is members[starts[i] : starts[i + 1]].

    `nearest` has the `n_nearest` nearest lists of each of the rows, whose own comes first.
    """

    def __init__(
        self,
        codes: Codes,
        rows: Array,
        size: int,
        rng: np.random.Generator,
        team: Team,
        n_nearest: int = 1,
    ) -> None:
        self.codes, n_lists = codes, max(1, round(len(rows) / size))
        training = rng.choice(rows, min(len(rows), _TRAINING_ROWS * n_lists), replace=False)
        centres = Codes(codes.quantizer, codes.records[training[:n_lists]])
        for _ in range(_ITERATIONS):
            homes = Router(centres, rng, team).route(codes, training, 1, team).lists
            members, starts = by_list(homes, training, len(centres))
            centres = mean_codes(codes, members, np.unique(starts), team)  # without the empty lists
        self.router = Router(centres, rng, team)
        self.router.renumber_by_group()
        self.nearest = self.router.route(codes, rows, n_nearest, team)
        self.members, self.starts = by_list(self.nearest.lists[:, :1], rows, len(centres), team)

    def meet(
        self,
        queries: Codes,
        chosen: Array,
        wanted: Array,
        candidates: Candidates,
        team: Team | None,
    ) -> None:
        """Offer query chosen[i] the rows of the lists wanted[i], among which -1 stands for none.

        With no `team`, the calling thread does it in one step.
        """
        # The nearest list comes first for every query, so that few rows of the others are kept.
        for some in wanted[:, :1], wanted[:, 1:]:
            visitors, starts = by_list(some, chosen, len(self.starts) - 1, team)

            def tile(span: slice, visitors: Array = visitors, starts: Array = starts) -> None:
                meeting = Meeting(self.codes, queries, candidates, checkpoint)
                meeting.run(self.members, self.starts, visitors, starts, span)

            if team is None:
                tile(slice(0, len(visitors)))
            else:
                team.split(tile, len(visitors), in_seconds(self.cost(some)))

    def cost(self, wanted: Array) -> float:
        """Return roughly what meeting these lists takes, judged by some of the queries."""
        sample = wanted[:: len(wanted) // _ROUTED_TOGETHER + 1]
        sizes = np.diff(self.starts)[sample[sample >= 0]]
        cost = sizes.sum() * work.pair(self.codes.d) + len(sizes) * LIST_VISIT
        return float(cost) * len(wanted) / max(len(sample), 1)


class Router:
    """Finds the centres that are nearest to a query, or nearly so."""

    def __init__(self, centres: Codes, rng: np.random.Generator, team: Team) -> None:
        self.centres, self.groups = centres, None
        if len(centres) > _MOST_UNGROUPED:
            self.groups = Lists(centres, all_of(centres), _GROUP_CENTRES, rng, team)

    def renumber_by_group(self) -> None:
        """Give near centres near numbers, so that queries in that order share what they fetch."""
        if groups := self.groups:
            self.centres.records[:] = self.centres.records[groups.members]
            groups.members = all_of(self.centres)

    def route(self, queries: Codes, chosen: Array, count: int, team: Team) -> Routes:
        """Find `count` centres for each `chosen` query."""
        routes = Routes.empty(len(chosen), count)

        def tile(span: slice) -> None:
            some = Codes(queries.quantizer, queries.records.take(chosen[span], axis=0))
            self._nearest(some, count).write(routes.lists[span], routes.last_scores[span])

        seconds = in_seconds(len(chosen) * work.query(queries.d, 0))
        team.map(tile, team.tiles(len(chosen), seconds, 1, _ROUTED_TOGETHER, math.inf))
        return routes

    def _nearest(self, queries: Codes, count: int) -> Candidates:
        n, m = len(self.centres), len(queries)
        candidates = Candidates(m, count)
        candidates.clear(slice(None))
        if self.groups is None:
            meeting = Meeting(self.centres, queries, candidates, checkpoint)
            ends = np.array([[0, n], [0, m]])
            meeting.run(all_of(self.centres), ends[0], all_of(queries), ends[1], slice(0, m))
        else:
            groups = Routes.empty(m, _MET_GROUPS)
            self.groups.router._nearest(queries, _MET_GROUPS).write(*groups)
            self.groups.meet(queries, all_of(queries), groups.lists, candidates, None)
        return candidates


def all_of(codes: Codes) -> Array:
    """Return the numbers of all the records, as the kernels take them."""
    return np.arange(len(codes), dtype=np.int32)


def by_list(
    wanted: Array, chosen: Array, n_lists: int, team: Team | None = None
) -> tuple[Array, Array]:
    """Given the lists that each `chosen` query wants, return each list's queries and starts.

    Each part of the queries keeps a count for every list, so it must have many visits for each.
    """
    team = team or Team(1)
    n_parts = min(team.workers, wanted.size // max(_VISITS_A_COUNT * n_lists, _LEAST_PART) + 1)
    ends = [len(chosen) * part // n_parts for part in range(n_parts + 1)]
    parts = list(map(slice, ends, ends[1:]))
    counts = np.array(team.map(lambda part: count_visits(wanted[part], n_lists), parts))
    starts = np.append(0, counts.sum(axis=0).cumsum())
    places, visitors = starts[:-1] + counts.cumsum(axis=0) - counts, np.empty(starts[-1], np.int32)

    def place(i: int) -> None:
        place_visitors(wanted[parts[i]], chosen[parts[i]], places[i], visitors)

    team.map(place, range(n_parts))
    return visitors, starts


def mean_codes(
    codes: Codes, members: Array, starts: Array, team: Team, spread_share: float = 0
) -> Codes:
    """Return the code of each list's mean. An empty list's is at the centre of the ball.

    Each scores as a point, which flatters a list whose rows are far apart. With a `spread_share`
    of 1 it scores as its rows do on average.
    """
    sizes, quantizer = np.diff(starts).clip(1), codes.quantizer
    means = Codes(quantizer, np.empty((len(sizes), quantizer.stride), np.int32))

    def tile(span: slice) -> None:
        sums, of_rows = codes.sums(members, starts[span.start : span.stop + 1])
        points, biases = (sums / sizes[span, None]).astype(np.float32), means.biases()[span]
        quantizer.round(points, means.records[span], as_queries=True)
        biases[:] = spread_share * of_rows / sizes[span] + (1 - spread_share) * biases

    team.split(tile, len(sizes), in_seconds(len(members) * work.linked_row(codes.d)))
    return means
