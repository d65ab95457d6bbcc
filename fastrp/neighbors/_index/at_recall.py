"""An index's queries at a recall: a large batch is audited, and a small one relies on `tune`."""

from __future__ import annotations

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array
from fastrp._core.inputs.sparse_copies import snapshot
from fastrp._core.runtime.team import Team
from fastrp.neighbors._approximate import may_be_approximate, nearest_at_recall
from fastrp.neighbors._approximate.ladder import n_audited
from fastrp.neighbors._approximate.search import suits_lists
from fastrp.neighbors._index.query import QuerySet, nearest_in_contents
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._serving.audit import Audit
from fastrp.neighbors._serving.effort import MOST_DEPTH, Effort

_QUERIES_AN_AUDITED = 5  # with fewer, an audit would take most of the time that links save

Answer = tuple[Array, Array, Estimate | None]


def least_audited_batch(recall: float) -> int:
    """Return the fewest queries whose recall is proven on themselves."""
    return _QUERIES_AN_AUDITED * n_audited(recall)


def nearest_at_recall_in(
    contents: IndexContents,
    query_set: QuerySet,
    n_neighbors: int,
    recall: float,
    seed: int,
    team: Team,
) -> Answer:
    """Do `nearest_in_contents` at a recall. Unless that was exact, also return the estimate."""
    is_own = query_set.own_ids is not None
    is_filtered = query_set.filter is not NO_FILTER or contents.has_removed_linked_rows()
    effort = None
    if recall == 1:
        pass
    elif not is_own and query_set.m < least_audited_batch(recall):
        effort = _tuned_effort(contents, query_set.m, n_neighbors, recall, is_filtered)
    elif not is_own and contents.links() and n_neighbors <= MOST_DEPTH:
        effort = _audited(contents, query_set, n_neighbors, recall, is_filtered, seed, team)
    elif found := _by_lists(contents, query_set, n_neighbors, recall, seed, team):
        return found
    keys, ids = nearest_in_contents(contents, query_set, n_neighbors, team, effort)
    return keys, ids, effort and effort.recall


def _tuned_effort(
    contents: IndexContents, m: int, n_neighbors: int, recall: float, is_filtered: bool
) -> Effort | None:
    tuning = contents.tuning
    if tuning and tuning.covers(n_neighbors, recall):
        return tuning.effort(n_neighbors, is_filtered)
    state = "is not tuned"
    if tuning:
        state = f"is tuned for up to {tuning.n_neighbors} neighbours at up to {tuning.recall:g}"
    raise ValueError(
        f"recall={recall:g} is proven on a call's own queries from {least_audited_batch(recall):,} "
        f"of them, but Q has {m:,} and the index {state}; "
        f"call index.tune({recall:g}, {n_neighbors}) first, or drop recall=."
    )


def _audited(
    contents: IndexContents,
    query_set: QuerySet,
    n_neighbors: int,
    recall: float,
    is_filtered: bool,
    seed: int,
    team: Team,
) -> Effort | None:
    ((_, Q),), linked = query_set.blocks, contents.links()
    chosen = np.random.default_rng(seed).integers(query_set.m, size=n_audited(recall))
    sample = Q[chosen] if isinstance(Q, np.ndarray) else snapshot(Q).tocsr()[chosen]
    audit = Audit(linked, sample, n_neighbors, team, for_filters=is_filtered)
    return audit.least_effort(recall, is_filtered=is_filtered, is_fewer=False)


def _by_lists(
    contents: IndexContents,
    query_set: QuerySet,
    n_neighbors: int,
    recall: float,
    seed: int,
    team: Team,
) -> Answer | None:
    """Search the living rows as `nearest` does, unless that would be exact."""
    if not suits_lists(contents.segments[0].searcher.points.matrix, contents.metric):
        return None
    X, ids = contents.living_rows(team).points.matrix, contents.living_ids()
    Q, filter = query_set.blocks[0][1], query_set.filter.of_rows(ids)
    if query_set.own_ids is not None:
        Q = None
        filter = filter if query_set.living is None else filter.of_queries(query_set.living)
    if not may_be_approximate(X, Q, n_neighbors, contents.metric, recall, filter):
        return None
    keys, rows, measured = nearest_at_recall(
        X,
        Q,
        n_neighbors,
        contents.metric,
        team,
        recall=recall,
        seed=seed,
        filter=filter,
        checked=True,
    )
    return keys, np.where(rows < 0, -1, ids[rows]), measured
