"""Rows in lists around k-means centres, and the routing of queries to their nearest lists."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._approximate import work
from fastrp.neighbors._screens.costs import LIST_VISIT
from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.lists import Codes, Meeting, by_list

Result = TypeVar("Result")

_TRAINING_ROWS = 32  # for each centre. More, or more iterations, cost more than they later save
_ITERATIONS = 4
_MOST_UNGROUPED = 768  # centres; more are put into lists themselves, which are called groups
_GROUP_CENTRES = 96  # in a group: fewer would leave much of its last leaf empty
# A query meets the centres of so many groups, and of so many more for each list that it wants.
_LEAST_GROUPS, _GROUPS_A_LIST = 4, 0.35
_MOST_SORTED = 16  # centres that are kept in order as they come; more are selected at the end
_ROUTED_TOGETHER = 4096  # queries, whose codes and candidates then stay in the cache
_KEPT_TOGETHER = 1 << 18  # centres that all those queries keep, for the same reason


class Lists:
    """Some rows in lists of about `size`. List i is members[starts[i] : starts[i + 1]]."""

    def __init__(
        self, codes: Codes, rows: Array, size: int, rng: np.random.Generator, team: Team
    ) -> None:
        self.codes, n_lists = codes, max(1, round(len(rows) / size))
        training = rng.choice(rows, min(len(rows), _TRAINING_ROWS * n_lists), replace=False)
        centres = Codes(codes.quantizer, codes.records[training[:n_lists]])
        for _ in range(_ITERATIONS):
            members, starts = Router(centres, rng, team).grouped(codes, training, team)
            centres = mean_codes(codes, members, np.unique(starts), team)  # without the empty lists
        self.router = Router(centres, rng, team)
        self.members, self.starts = self.router.grouped(codes, rows, team)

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
            visitors, starts = by_list(some, chosen, len(self.starts) - 1)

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
        self.centres, self._groups = centres, None
        if len(centres) > _MOST_UNGROUPED:
            self._groups = Lists(centres, all_of(centres), _GROUP_CENTRES, rng, team)

    def grouped(self, codes: Codes, rows: Array, team: Team) -> tuple[Array, Array]:
        """Return the rows in order of their nearest centre, and where each centre's begin."""
        homes = np.concatenate(self.route(codes, rows, 1, lambda _, lists, scores: lists, team))
        return by_list(homes, rows, len(self.centres))

    def route(
        self,
        queries: Codes,
        chosen: Array,
        count: int,
        use: Callable[[Array, Array, Array], Result],
        team: Team,
    ) -> list[Result]:
        """For one run of the `chosen` queries after another, `use` it and its `nearest`."""

        def tile(span: slice) -> Result:
            some = Codes(queries.quantizer, queries.records.take(chosen[span], axis=0))
            return use(chosen[span], *self.nearest(some, count))

        seconds = in_seconds(len(chosen) * work.query(queries.d, 0))
        most = min(_ROUTED_TOGETHER, math.ceil(_KEPT_TOGETHER / count))
        return team.map(tile, team.tiles(len(chosen), seconds, 1, most, math.inf))

    def nearest(self, queries: Codes, count: int) -> tuple[Array, Array]:
        """Return up to `count` centres for each query, the best first, and their scores."""
        n, m = len(self.centres), len(queries)
        candidates = Candidates(m, min(count, n), buffered=count > _MOST_SORTED)
        candidates.clear(slice(None))
        n_groups = _LEAST_GROUPS + int(_GROUPS_A_LIST * count)
        # The nearest groups are the larger ones, so half of them hold most of the centres.
        if self._groups is None or 2 * n_groups >= len(self._groups.router.centres):
            meeting = Meeting(self.centres, queries, candidates, checkpoint)
            ends = np.array([[0, n], [0, m]])
            meeting.run(all_of(self.centres), ends[0], all_of(queries), ends[1], slice(0, m))
        else:
            groups, _ = self._groups.router.nearest(queries, n_groups)
            self._groups.meet(queries, all_of(queries), groups, candidates, None)
        return candidates.rows_and_scores()


def all_of(codes: Codes) -> Array:
    """Return the numbers of all the records, as the kernels take them."""
    return np.arange(len(codes), dtype=np.int32)


def mean_codes(
    codes: Codes, members: Array, starts: Array, team: Team, penalties: Array | None = None
) -> Codes:
    """Return the code of each list's mean. An empty list's is at the centre of the ball."""
    sizes, quantizer = np.diff(starts).clip(1), codes.quantizer
    records = np.empty((len(sizes), quantizer.stride), np.int32)

    def tile(span: slice) -> None:
        means = codes.sums(members, starts[span.start : span.stop + 1]) / sizes[span, None]
        some = None if penalties is None else penalties[span]
        quantizer.round(means.astype(np.float32), records[span], as_queries=True, penalties=some)

    team.split(tile, len(sizes), in_seconds(len(members) * work.linked_row(codes.d)))
    return Codes(quantizer, records)
