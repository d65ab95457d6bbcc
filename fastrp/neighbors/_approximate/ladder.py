"""The efforts that a search may make, and the choice of one that passes the audit.

The ladder is fixed from a pilot sample before the audit's own is drawn. Each rung then gets an
equal part of the risk, so the audit may try them in any order.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp.neighbors._approximate import audit, work
from fastrp.neighbors._approximate.finder import LIST_ROWS, MOST_LISTS, Effort, Finder
from fastrp.neighbors._approximate.queries import CallQueries

RISK = 0.01  # the chance that a call's mean recall is under what was asked
PILOT_QUERIES = 256  # so few cost little where the data allows no approximate search
# The audit takes so many queries, or enough to expect so many misses at the recall that is asked.
_LEAST_AUDITED, _AUDITED_MISSES = 1000, 30
_N_RUNGS, _GROWTH = 16, 1.25  # the last rung has some 15 times the lists that the pilot asks for
_RUNGS_UNDER_THE_PILOTS = 3  # since so small a sample may ask for twice the lists that are needed
_AIMED_MISSES = 0.7  # of those that are allowed; the rest is what the audit cannot rule out
# Links leave about one miss in so many on embeddings, but only if they come from a few lists.
_MISSES_A_MISS_LEFT, _LEAST_LINKED_LISTS = 5, 5
_BREADTHS = (0.2, 0.3, 0.45, 0.7, 1)  # the shares of its candidates whose links a query follows
ROWS_A_CANDIDATE = 12  # that its links lead to, and that the query has not yet met


def n_audited(recall: float) -> int:
    """Return the size of the audit's sample."""
    return max(_LEAST_AUDITED, math.ceil(_AUDITED_MISSES / (1 - recall)))


class Ladder:
    """Efforts for some queries, none of which costs more than `budget` a query."""

    def __init__(
        self,
        finder: Finder,
        queries: CallQueries,
        recall: float,
        budget: float,
        rng: np.random.Generator,
    ) -> None:
        self._finder, self._queries, self._recall, self._budget = finder, queries, recall, budget
        self._pilot = audit.Sample(finder, queries, PILOT_QUERIES, rng)
        misses = _AIMED_MISSES * (1 - recall)
        if not queries.make_a_graph:
            self._n_lists = self._lists_needed(misses, least=1)
            return
        self._budget -= finder.n_candidates * ROWS_A_CANDIDATE * work.linked_row(finder.codes.d)
        self._n_lists = self._lists_needed(_MISSES_A_MISS_LEFT * misses, _LEAST_LINKED_LISTS)
        if self._n_lists:
            probing, _ = finder.probing(self._pilot.codes, self._n_lists)
            finder.link(queries.encoded(finder, slice(None))[1], probing)

    def _lists_needed(self, misses: float, least: float) -> float | None:
        """Return how many lists alone leave the pilot so few misses, if the budget allows them."""
        n_lists, before = max(least, 2 * self._finder.n_candidates / LIST_ROWS), None
        while n_lists <= MOST_LISTS:
            probing, cost = self._finder.probing(self._pilot.codes, n_lists)
            if cost > self._budget:
                break
            missed = 1 - self._pilot.recall(Effort(probing)).value
            if missed <= misses:
                if before is None or missed == 0:
                    return n_lists
                # Between two tries, the misses fall about as a power of the lists.
                return n_lists / 2 ** (math.log(misses / missed) / math.log(before / missed))
            n_lists, before = 2 * n_lists, missed
        return None

    def _effort(self, rung: int) -> Effort | None:
        """A graph follows more and more links, and then meets more lists as well."""
        assert self._n_lists is not None
        n_candidates, growths = self._finder.n_candidates, rung - _RUNGS_UNDER_THE_PILOTS
        if self._finder.graph:
            if rung < len(_BREADTHS):
                return Effort(None, math.ceil(_BREADTHS[rung] * n_candidates))
            growths = rung - len(_BREADTHS) + 2  # a single growth would not repay routing again
        n_lists = min(self._n_lists * _GROWTH**growths, MOST_LISTS)
        probing, cost = self._finder.probing(self._pilot.codes, n_lists)
        return Effort(probing, n_candidates) if cost <= self._budget else None

    def lowest_passing(self, rng: np.random.Generator) -> tuple[Effort, Estimate] | None:
        """Draw the audit's sample, and return an effort that passes with its measured recall."""
        if self._n_lists is None:
            return None
        sample = audit.Sample(self._finder, self._queries, n_audited(self._recall), rng)

        @cache
        def passing(rung: int) -> tuple[Effort, Estimate] | None:
            if (effort := self._effort(rung)) is None:
                return None
            measured = sample.recall(effort)
            is_proven = audit.lower_bound(measured, RISK / _N_RUNGS) >= self._recall
            return (effort, measured) if is_proven else None

        rung = next((each for each in range(2, _N_RUNGS) if passing(each)), None)
        if rung is None:
            return None
        while rung > 0 and passing(rung - 1):
            rung -= 1
        return passing(rung)
