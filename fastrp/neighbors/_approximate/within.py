"""Searches in which only the rows within a bound matter. Their caller must audit them."""

import bisect

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import Team, no_progress
from fastrp.neighbors._approximate import search
from fastrp.neighbors._approximate.audit import Sample
from fastrp.neighbors._approximate.finder import Effort, Finder
from fastrp.neighbors._approximate.ladder import affordable_efforts, n_audited
from fastrp.neighbors._approximate.queries import CallQueries
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._search.chunked import nearest_in_pieces


def rows_within(
    X: Array,
    Q: Array | None,
    n_neighbors: int,
    bound: float,
    metric: Metric,
    team: Team,
    *,
    recall: float,
    misses: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the keys of each query's nearest rows, and those rows, or -1 from the `bound` on.

    The queries that miss such a row should be at most `misses` times as many as those that find
    none. The sample that judges this is as large as an audit of the `recall` takes.
    """
    queries = CallQueries(X, Q, metric, NO_FILTER, team)
    if (budget := search.budget(X, queries.m, n_neighbors, recall, NO_FILTER)) > 0:
        rows = Rows(metric.prepare(X, team), metric, team)
        finder = Finder(rows, NO_FILTER, n_neighbors, False, rng)
        sample = Sample(finder, queries, n_audited(recall), rng)
        n_true = np.count_nonzero(sample.true_keys < bound, axis=1)

        def passes(effort: Effort) -> bool:
            n_found = np.count_nonzero(sample.keys(effort) < bound, axis=1)
            return bool(np.sum(n_found < n_true) <= misses * np.sum(n_found == 0))

        efforts = [each for each, _ in affordable_efforts(sample, budget - finder.first_cost)]
        if (rung := bisect.bisect_left(efforts, True, key=passes)) < len(efforts):
            best = search.search_all(finder, queries, efforts[rung], no_progress)
            return best.keys, np.where(best.keys < bound, best.indices, -1)
        del rows, finder, sample  # so that the exact search has their memory
    keys, indices = nearest_in_pieces(X, Q, n_neighbors, metric, team)
    return keys, np.where(keys < bound, indices, -1)
