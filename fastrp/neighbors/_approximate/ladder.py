"""The efforts that a search may make, and the choice of one that passes the audit.

The ladder is fixed from a pilot sample before the audit's own is drawn. Each rung then gets an
equal part of the risk, so the audit may try them in any order.
"""

from __future__ import annotations

import bisect
import math
from functools import cache

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp.neighbors._approximate import audit, work
from fastrp.neighbors._approximate.finder import Effort, Finder
from fastrp.neighbors._approximate.queries import CallQueries

RISK = 0.01  # the chance that a call's mean recall is under what was asked
PILOT_QUERIES = 256  # so few cost little where the data allows no approximate search
# The audit takes so many queries, or enough to expect so many misses at the recall that is asked.
_LEAST_AUDITED, _AUDITED_MISSES = 1000, 30
_MANY_QUERIES = 500_000  # beyond which a larger audit costs less than the margin that it saves
_PILOT_SHARE = 0.25  # of the audit's size, since a poor plan costs a large call more than a pilot
_QUERIES_A_PILOT = 1000  # at least, for each of the pilot's, so that it stays a small part
# The lists that a query meets on average beyond its first, from 1 to about 500.
_MORE_LISTS = 1.3 ** np.arange(25)
_AIMED_MISSES = 0.7  # of those that are allowed; the rest is what the audit cannot rule out
_LINK_GAIN = 6  # on embeddings, links leave about one in so many of the lists' misses
_WORTH_SIFTING = 0.8  # more lists that leave over this share of the misses can wait for the links
_RELINKING_GAIN = 1.5  # links from the candidates that links found leave so many times fewer
_BREADTHS = (0.2, 0.3, 0.45, 0.7)  # the shares of its candidates whose links a query follows


def n_audited(recall: float, m: int = 0) -> int:
    """Return the size of the audit's sample among m queries, or without m its least size."""
    least = max(_LEAST_AUDITED, _AUDITED_MISSES / (1 - recall))
    return math.ceil(least * max(1, math.sqrt(m / _MANY_QUERIES)))


def affordable_efforts(
    pilot: audit.Sample, budget: float, breadth: int = 0
) -> list[tuple[Effort, float]]:
    """Return rising efforts that cost at most `budget` a query, with their costs."""
    rungs = [(None, 0.0), *pilot.reaches(_MORE_LISTS)]
    return [(Effort(reach, breadth), cost) for reach, cost in rungs if cost <= budget]


def ladder(
    finder: Finder, queries: CallQueries, recall: float, budget: float, rng: np.random.Generator
) -> list[Effort]:
    """Return efforts that cost at most `budget` a query, or none if even the last seems too low.

    The rows of a graph get their links here.
    """
    size = min(_PILOT_SHARE * n_audited(recall, queries.m), queries.m / _QUERIES_A_PILOT)
    pilot = audit.Sample(finder, queries, max(PILOT_QUERIES, int(size)), rng)
    aim, budget = _AIMED_MISSES * (1 - recall), budget - finder.first_cost
    if queries.make_a_graph:
        budget -= work.followed_links(finder.codes.d, finder.n_candidates)
    rungs = affordable_efforts(pilot, budget)

    @cache
    def misses(effort: Effort) -> float:
        return 1 - pilot.recall(effort).value

    def first_within(most: float) -> tuple[Effort, float] | None:
        rung = bisect.bisect_left(rungs, True, key=lambda rung: misses(rung[0]) <= most)
        return rungs[rung] if rung < len(rungs) else None

    if not queries.make_a_graph:
        return [effort for effort, _ in rungs] if first_within(aim) else []
    if (rung := first_within(_LINK_GAIN * aim)) is None:
        return []
    if misses(rung[0]) > _WORTH_SIFTING * misses(rungs[0][0]):
        rung = rungs[0]
    codes, n_candidates = queries.encoded(finder, slice(None))[1], finder.n_candidates
    candidates = finder.begin_graph(codes)
    finder.graph = finder.link(codes, candidates, rung[0].reach)
    left = misses(Effort(None, n_candidates))
    if left > 1 - recall:  # links gain less than usual here, so they are made again, and better
        gain = _RELINKING_GAIN * misses(rung[0]) / left
        if (higher := first_within(gain * aim)) and higher[1] > rung[1]:
            rung, finder.graph = higher, None  # so that the old links are freed first
            finder.graph = finder.link(codes, candidates, rung[0].reach)
        finder.follow_links(codes, finder.graph, n_candidates)
        finder.graph = None
        finder.graph = finder.link(codes, candidates, None)
    narrower = [Effort(None, math.ceil(share * n_candidates)) for share in _BREADTHS]
    return narrower + [
        each for each, _ in affordable_efforts(pilot, budget - rung[1], n_candidates)
    ]


def lowest_passing(
    efforts: list[Effort],
    finder: Finder,
    queries: CallQueries,
    recall: float,
    rng: np.random.Generator,
) -> tuple[Effort, Estimate] | None:
    """Draw the audit's sample, and return an effort that passes with its measured recall."""
    sample = audit.Sample(finder, queries, n_audited(recall, queries.m), rng)
    measure = cache(sample.recall)

    def passes(effort: Effort) -> bool:
        return audit.lower_bound(measure(effort), RISK / len(efforts)) >= recall

    # A bisection ends on a rung that has passed or past the last, even if the rungs are disordered.
    rung = bisect.bisect_left(efforts, True, key=passes)
    return (efforts[rung], measure(efforts[rung])) if rung < len(efforts) else None
