"""The efforts that a search may make, and the choice of one that passes the audit.

The ladder is fixed from a pilot sample before the audit's own is drawn. Each rung then gets an
equal part of the risk, so the audit may try them in any order.
"""

from __future__ import annotations

import bisect
import math
from functools import cache, partial

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp.neighbors._approximate import audit, work
from fastrp.neighbors._approximate.finder import Effort, Finder
from fastrp.neighbors._approximate.queries import CallQueries

RISK = 0.01  # the chance that a call's mean recall is under what was asked
PILOT_QUERIES = 256  # so few cost little where the data allows no approximate search
# The audit takes so many queries, or enough to expect so many misses at the recall that is asked.
_LEAST_AUDITED, _AUDITED_MISSES = 1000, 30
# The lists that a query meets on average beyond its first, from 1 to about 500.
_MORE_LISTS = 1.3 ** np.arange(25)
_AIMED_MISSES = 0.7  # of those that are allowed; the rest is what the audit cannot rule out
_LINK_GAIN = 6  # on embeddings, links leave about one in so many of the lists' misses
_BREADTHS = (0.2, 0.3, 0.45, 0.7)  # the shares of its candidates whose links a query follows
ROWS_A_CANDIDATE = 12  # that its links lead to, and that the query has not yet met


def n_audited(recall: float) -> int:
    """Return the size of the audit's sample."""
    return max(_LEAST_AUDITED, math.ceil(_AUDITED_MISSES / (1 - recall)))


def affordable_efforts(pilot: audit.Sample, budget: float) -> list[tuple[Effort, float]]:
    """Return rising efforts that cost at most `budget` a query, with their costs."""
    rungs, breadth = [(None, 0.0), *pilot.reaches(_MORE_LISTS)], pilot.finder.n_candidates
    return [(Effort(reach, breadth), cost) for reach, cost in rungs if cost <= budget]


def ladder(
    finder: Finder, queries: CallQueries, recall: float, budget: float, rng: np.random.Generator
) -> list[Effort]:
    """Return efforts that cost at most `budget` a query, or none if even the last seems too low.

    The rows of a graph get their links here.
    """
    pilot, n_candidates = audit.Sample(finder, queries, PILOT_QUERIES, rng), finder.n_candidates
    affordable = partial(affordable_efforts, pilot)
    misses, budget = _AIMED_MISSES * (1 - recall), budget - finder.first_cost
    measure = cache(pilot.recall)

    def first_within(rungs: list[tuple[Effort, float]], misses: float) -> int:
        return bisect.bisect_left(rungs, True, key=lambda r: 1 - measure(r[0]).value <= misses)

    if not queries.make_a_graph:
        rungs = affordable(budget)
        return [effort for effort, _ in rungs] if first_within(rungs, misses) < len(rungs) else []
    budget -= n_candidates * ROWS_A_CANDIDATE * work.linked_row(finder.codes.d)
    rungs = affordable(budget)
    if (rung := first_within(rungs, _LINK_GAIN * misses)) == len(rungs):
        return []
    linked, cost = rungs[rung]
    finder.graph = finder.link(queries.encoded(finder, slice(None))[1], linked.reach)
    narrower = [Effort(None, math.ceil(share * n_candidates)) for share in _BREADTHS]
    return narrower + [effort for effort, _ in affordable(budget - cost)]


def lowest_passing(
    efforts: list[Effort],
    finder: Finder,
    queries: CallQueries,
    recall: float,
    rng: np.random.Generator,
) -> tuple[Effort, Estimate] | None:
    """Draw the audit's sample, and return an effort that passes with its measured recall."""
    sample = audit.Sample(finder, queries, n_audited(recall), rng)
    measure = cache(sample.recall)

    def passes(effort: Effort) -> bool:
        return audit.lower_bound(measure(effort), RISK / len(efforts)) >= recall

    # A bisection ends on a rung that has passed or past the last, even if the rungs are disordered.
    rung = bisect.bisect_left(efforts, True, key=passes)
    return (efforts[rung], measure(efforts[rung])) if rung < len(efforts) else None
