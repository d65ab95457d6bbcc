"""Finds the least effort that a sample of queries proves to be enough.

One walk for each query notes the slack at which it meets each of its true neighbours. That gives
its recall at every slack, and more slack never lowers a recall, so the slacks share one risk.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._approximate.audit import lower_bound
from fastrp.neighbors._approximate.ladder import RISK
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._serving.effort import MOST_LEVELS, Effort
from fastrp.neighbors._serving.links import USUAL_MET, Links
from fastrp_ext.search.approximate.best_first import MOST_SLACK, BestFirst

_SLACK_STEP = 4  # which adds about 3% to a walk
# A further level spares exact searches, but every query pays for the slack that it needs. So it is
# taken only if that is at most so many times as much, and so much more.
_LEVEL_PRICE, _FREE_SLACK = 1.4, 100
# A row's near copies link straight to its neighbours, which helps no fresh query. So a row that
# stands in does without them, if they are at most so many.
_MOST_COPIES = 64
# The gap of the last of them is under this share of the next row's. With less, rows that repeat
# with much noise are missed; with more, so many plain neighbours go that walks get far longer.
_COPY_GAP = 0.4


def least_sample(recall: float) -> int:
    """Return the fewest queries that can prove a recall, if none of them misses a row."""
    return math.ceil(math.log(RISK) / math.log(recall))


class _Meetings(NamedTuple):
    """Each query's true nearest rows in one segment."""

    keys: Array  # (m, width)
    slacks: Array  # (m, levels, width): the least at which each level's walk meets each row


class Audit:
    """What the walks of some queries meet at any slack.

    Where the queries are the index's own, `own_rows` has for each segment the row that each is, or
    else -1. A query then does without that row and its near copies.
    Any `searchers` find each segment's true neighbours, in place of its links' own screen.
    """

    def __init__(
        self,
        linked: Sequence[Links],
        Q: Matrix,
        n_neighbors: int,
        team: Team,
        *,
        for_filters: bool,
        own_rows: Sequence[Array] = (),
        searchers: Sequence[Searcher] = (),
    ) -> None:
        self._m, self._n_neighbors = Q.shape[0], n_neighbors
        depths, _, spares = Effort(n_neighbors, MOST_LEVELS if for_filters else 1).levels().T.copy()
        # Among so many, a query has met all that the last level needs, or missed a row for each.
        width = 2 * n_neighbors + int(spares[-1]) if for_filters else n_neighbors
        searchers = searchers or [Searcher(links.screen) for links in linked]
        self._segments = [
            _meetings(links, exact, Q, own, depths, width, team)
            for links, exact, own in zip_longest(linked, searchers, own_rows)
        ]

    def least_effort(self, recall: float, *, is_filtered: bool, is_fewer: bool) -> Effort | None:
        """Return one that holds under any filter or under none, or None if no slack is enough.

        It is for the audit's number of neighbours or, if `is_fewer`, for every smaller number.
        """
        k = self._n_neighbors
        counts = np.arange(1, k) if is_fewer else np.array([k])
        slacks = range(0, MOST_SLACK + 1, _SLACK_STEP)
        if not is_filtered:
            return self._least(self._missed, 1, slacks, counts, recall, RISK)
        best, missed, risk = None, self._missed_under_any_filter, RISK / MOST_LEVELS
        for n_levels in range(1, MOST_LEVELS + 1):
            if not (effort := self._least(missed, n_levels, slacks, counts, recall, risk)):
                break
            best, most = effort, min(int(_LEVEL_PRICE * effort.slack) + _FREE_SLACK, MOST_SLACK)
            slacks = range(effort.slack, most + 1, _SLACK_STEP)
        return best

    def _least(
        self,
        missed: Callable[[Effort, Array], Array],
        n_levels: int,
        slacks: range,
        counts: Array,
        recall: float,
        risk: float,
    ) -> Effort | None:
        def at(slack: int) -> Effort:
            effort = Effort(self._n_neighbors, n_levels, slack)
            losses = (missed(effort, counts) / counts).max(axis=1).clip(max=1)
            return effort._replace(recall=Estimate(1 - losses, limits=(0, 1)))

        def passes(slack: int) -> bool:
            return lower_bound(at(slack).recall, risk) >= recall

        rung = bisect.bisect_left(slacks, True, key=passes)
        return at(slacks[rung]) if rung < len(slacks) else None

    def _missed(self, effort: Effort, counts: Array) -> Array:
        """Count for each query the rows that it misses, of its true nearest so many."""
        k = self._n_neighbors
        is_missed = np.hstack([each.slacks[:, 0, :k] > effort.slack for each in self._segments])
        if len(self._segments) > 1:
            keys = np.hstack([each.keys[:, :k] for each in self._segments])
            is_missed = np.take_along_axis(is_missed, keys.argsort(axis=1, kind="stable"), axis=1)
        return is_missed.cumsum(axis=1)[:, counts - 1]

    def _missed_under_any_filter(self, effort: Effort, counts: Array) -> Array:
        """Bound those counts, for the worst filter and whichever level a query then stops at."""
        total = np.zeros((self._m, len(counts)), int)
        for segment in self._segments:
            worst = np.zeros_like(total)
            for level, (_, slack, spare) in enumerate(effort.levels()):
                is_missed = segment.slacks[:, level] > slack
                some = np.flatnonzero(is_missed.any(axis=1))
                worst[some] = np.maximum(
                    worst[some], _missed_before(is_missed[some], counts + spare)
                )
            total += worst
        return total


def _missed_before(is_missed: Array, ranks: Array) -> Array:
    """Count the missed rows that are nearer than the met row of each rank, from 1 up."""
    n_missed = is_missed.sum(axis=1, keepdims=True)
    places = is_missed.argsort(axis=1, kind="stable")[:, ranks - 1]  # the met rows come first
    return np.where(ranks + n_missed <= is_missed.shape[1], places - (ranks - 1), n_missed)


def _meetings(
    links: Links,
    exact: Searcher,
    Q: Matrix,
    own_rows: Array | None,
    depths: Array,
    width: int,
    team: Team,
) -> _Meetings:
    nodes, m = links.nodes_of_rows(), Q.shape[0]
    n_found = width if own_rows is None else width + _MOST_COPIES
    truth = BestSoFar(*no_neighbors(m, n_found), excluded=own_rows)
    exact.merge_nearest(Q, truth, team)
    result = _Meetings(np.empty((m, width)), np.empty((m, len(depths), width), np.int16))

    def nodes_of(rows: Array) -> Array:
        return np.where(rows < 0, -1, nodes[rows])

    def tile(first: int, records: Array, span: slice) -> None:
        walk, some = BestFirst(links.graph), slice(first + span.start, first + span.stop)
        keys, wanted = truth.keys[some], nodes_of(truth.indices[some])
        absent = np.full((len(keys), 1), -1, np.int32)
        if own_rows is not None:
            is_copy = _are_near_copies(walk.gaps(records[span], wanted))
            absent = np.column_stack([nodes_of(own_rows[some]), np.where(is_copy, wanted, -1)])
            others = is_copy.argsort(axis=1, kind="stable")[:, :width]
            keys, wanted = (np.take_along_axis(each, others, axis=1) for each in (keys, wanted))
            absent[(wanted == absent[:, :1]).any(axis=1), 0] = -1  # an equal row keeps the node
        result.keys[some] = keys
        result.slacks[some] = walk.slacks_to_meet(records[span], absent, depths, wanted, checkpoint)

    for rows, queries in Searcher(links.screen).batches(Q, team):
        assert queries.records is not None
        count = queries.points.n
        seconds = count * len(depths) * USUAL_MET * links.node_seconds
        team.split(partial(tile, rows.start, queries.records), count, seconds)
    return result


def _are_near_copies(gaps: Array) -> Array:
    """Flag those of each query's nearest rows that come before a jump in their `gaps`."""
    ranked = np.sort(gaps, axis=1)[:, : _MOST_COPIES + 1]
    is_jump = ranked[:, :-1] < _COPY_GAP * ranked[:, 1:]
    return gaps <= (ranked[:, :-1] * is_jump).max(axis=1, keepdims=True)
