"""Finds the lists that are worth a query's visit, once it has met its first ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._approximate import work
from fastrp.neighbors._approximate.lists import Lists, all_of, by_list, mean_codes
from fastrp.neighbors._screens.costs import LIST_VISIT
from fastrp_ext.search.approximate.candidates import N_FIRST_LISTS, Candidates
from fastrp_ext.search.approximate.lists import Codes, Sieve

_ANY_REACH = 1 << 32  # which exceeds the difference of any two scores
_SPREAD_SHARE = 0.5  # of a group's spread that counts against it
# Of the neighbours in the lists within a reach, about so many should be in the groups that are
# tried. On embeddings those are a third of the groups, and the other lists hardly raise the recall.
_KEPT_SHARE = 0.95
_MOST_OVER_MEAN = 3  # lists of one query, over the mean. Twice or four times needs more of them
_MOST_SIFTED = 1 << 23  # pairs of a query and a list that one task may try
# Such pairs, of about 24 bytes, are gathered before they meet: so many, or so many for each row.
# With fewer, fetching a list's rows would take longer than meeting its few visitors.
_MOST_ROUTED, _ROUTED_A_ROW = 1 << 23, 3
_LEAST_WAVE = 16  # tasks between two counts of the pairs, so that few threads wait


class Reach(NamedTuple):
    """How far the mean of a list, and that of its group, may score under a query's anchor.

    `Sieve` defines the anchor. A query with far neighbours meets many lists, and one in a tight
    cluster none. Where very many lists are within reach, each holds few neighbours, so only the
    best `most_lists` are met.
    """

    of_list: int
    of_group: int
    most_lists: int


class Sifter:
    """Some lists, their `means`, and any `groups` of them, which spare a query most means."""

    def __init__(self, lists: Lists, means: Codes, groups: Lists | None, team: Team) -> None:
        self._lists, self._means, self._team = lists, means, team
        self._members = all_of(means) if groups is None else groups.members
        self._starts = np.array([0, len(means)]) if groups is None else groups.starts
        self._group_means = mean_codes(means, self._members, self._starts, team, _SPREAD_SHARE)

    def reaches(
        self, queries: Codes, candidates: Candidates, counts: Array, kept_share: float = _KEPT_SHARE
    ) -> list[tuple[Reach, float]]:
        """Return the reaches at which these queries meet about so many more lists, with costs."""
        m, n_lists, sizes = len(queries), len(self._means), np.diff(self._starts)
        anchors = Sieve(self._means, queries, candidates, checkpoint).anchors()

        def as_gaps(found: Array, n_means: int) -> Array:
            gaps = np.full((m, n_means), _ANY_REACH)
            gaps[found[:, 0], found[:, 1]] = anchors[found[:, 0]] - found[:, 2]
            return gaps

        given = queries, candidates, all_of(queries)
        group_gaps = as_gaps(self._groups_within(*given, _ANY_REACH), len(sizes))
        gaps = as_gaps(self._lists_within(*given, Reach(_ANY_REACH, _ANY_REACH, n_lists)), n_lists)
        ranked, group_of = gaps.argsort(), np.empty(n_lists, np.int64)
        group_of[self._members] = np.repeat(np.arange(len(sizes)), sizes)
        group_costs = sizes * work.pair(queries.d) + LIST_VISIT
        reaches = {}
        for count in counts:
            most = min(max(N_FIRST_LISTS, round(_MOST_OVER_MEAN * count)), n_lists)
            best = np.take_along_axis(gaps, ranked[:, :most], axis=1)
            if len(unmet := np.sort(best[best < _ANY_REACH])) == 0:
                break
            of_list = int(unmet[min(int(count * m), len(unmet) - 1)])
            visitors, ranks = np.nonzero(best <= of_list)
            lists = ranked[visitors, ranks]
            needed = group_gaps[visitors, group_of[lists]]
            of_group = _group_reach(needed, visitors, kept_share) if len(sizes) > 1 else _ANY_REACH
            sifting = float(((group_gaps <= of_group) * group_costs).sum())
            cost = sifting + self._lists.cost(lists[needed <= of_group])
            reaches[Reach(of_list, of_group, most)] = cost / m
        return list(reaches.items())

    def meet(self, queries: Codes, candidates: Candidates, order: Array, reach: Reach) -> None:
        """Let the queries in this `order` meet the lists within a reach that they have not met."""

        def sift(chosen: Array) -> Array:
            return self._lists_within(queries, candidates, chosen, reach)[:, :2].copy()

        step, found = max(_LEAST_WAVE, 2 * self._team.workers), []
        most = max(_MOST_ROUTED, _ROUTED_A_ROW * len(self._lists.members))
        size = min(_MOST_SIFTED // len(self._means), most // (step * reach.most_lists))
        tiles = np.array_split(order, len(order) // max(size, 1) + 1)
        for start in range(0, len(tiles), step):
            found += self._team.map(sift, tiles[start : start + step])
            if sum(map(len, found)) >= most or start + step >= len(tiles):
                visitors, lists = (np.concatenate([x[:, j] for x in found]) for j in (0, 1))
                found.clear()
                self._lists.meet(queries, visitors, lists[:, None], candidates, self._team)
                del visitors, lists  # before more are gathered

    def _groups_within(
        self, queries: Codes, candidates: Candidates, chosen: Array, reach: int
    ) -> Array:
        """Return each query, group and score."""
        sieve = Sieve(self._group_means, queries, candidates, checkpoint)
        ends = np.array([[0, len(self._group_means)], [0, len(chosen)]])
        return sieve.within(reach, None, all_of(self._group_means), ends[0], chosen, ends[1])

    def _lists_within(
        self, queries: Codes, candidates: Candidates, chosen: Array, reach: Reach
    ) -> Array:
        """Return each query, list and score. From now on, the query is taken to have met them.

        So too for the lists that score as well in the groups that it did not try. Few of those
        hold a neighbour, and a later, wider reach leaves them to the links.
        """
        pairs = self._groups_within(queries, candidates, chosen, reach.of_group)
        visitors, starts = by_list(pairs[:, 1:2], pairs[:, 0].copy(), len(self._group_means))
        sieve = Sieve(self._means, queries, candidates, checkpoint)
        return sieve.within(
            reach.of_list, reach.most_lists, self._members, self._starts, visitors, starts
        )


def _group_reach(needed: Array, visitors: Array, kept_share: float) -> int:
    """Choose among the group reaches that some pairs of a query and a list need.

    The more lists a query meets, the fewer of its neighbours each holds, so the less it counts.
    """
    weights = 1 / (N_FIRST_LISTS + np.bincount(visitors)[visitors])
    order = needed.argsort()
    shares = weights[order].cumsum() / weights.sum()
    return int(needed[order[shares.searchsorted(kept_share)]])
