"""Weighs an approximate search against the exact one, and runs whichever should be quicker."""

from __future__ import annotations

import math

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix, is_packed, stored_type
from fastrp._core.inputs.mostly_zeros import seems_mostly_zeros
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._approximate import work
from fastrp.neighbors._approximate.finder import Effort, Finder
from fastrp.neighbors._approximate.ladder import PILOT_QUERIES, ladder, lowest_passing, n_audited
from fastrp.neighbors._approximate.queries import CallQueries
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER, Filter
from fastrp.neighbors._screens import choice
from fastrp.neighbors._screens.base import Rows, Workload
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._search.chunked import nearest_in_pieces, row_pieces
from fastrp.neighbors._search.searcher import Searcher

_MOST_WASTED = 0.15  # of the exact search's time, on finding out that nothing else will do
_MOST_SPENT = 0.7  # of that time, on the rest of a search that is forecast to pass
_SELF_JOIN_SHARE = 0.75  # of an exact graph's time, which is left if each product serves two rows
_LEAST_COLUMNS, _MOST_COLUMNS = 16, 1 << 14  # with fewer a tree is quicker, and more are rare
MOST_NEIGHBORS = 500  # beyond which a query's first lists would hold too few of them
_MOST_ROWS = 2**31 - 2  # that a candidate can name
# A row has a byte for each column and these; a row of a graph also has links and candidates.
_ROW_BYTES, _GRAPH_ROW_BYTES, _CANDIDATE_BYTES = 130, 280, 8
_QUERY_COORDINATE_BYTES = 5  # as float32, and in its code
_BATCH_BYTES = 512 << 20  # of queries at a time; the more there are, the more share each list


def nearest_at_recall(
    X: Matrix,
    Q: Matrix | None,
    n_neighbors: int,
    metric: Metric,
    team: Team,
    *,
    recall: float,
    seed: int,
    filter: Filter,
    checked: bool,
) -> tuple[Array, Array, Estimate | None]:
    """Do as `nearest_in_pieces` does. Unless that was exact, also return the measured recall."""
    if may_be_approximate(X, Q, n_neighbors, metric, recall, filter):
        queries = CallQueries(X, Q, metric, filter, team)
        _check_room(X, metric, queries, n_neighbors, recall)
        if not checked:
            check_shared_values(X, "X", team)
        metric.check_underflow(X, "X", team)
        checked, rows = True, Rows(metric.prepare(X, team), metric, team)
        if found := _search(rows, queries, n_neighbors, recall, np.random.default_rng(seed)):
            return found
        del rows  # so that the exact search has its memory
    exact = nearest_in_pieces(X, Q, n_neighbors, metric, team, checked=checked, filter=filter)
    return *exact, None


def may_be_approximate(
    X: Matrix, Q: Matrix | None, n_neighbors: int, metric: Metric, recall: float, filter: Filter
) -> bool:
    """Say whether lists are worth a try. If not, the search at this recall is the exact one."""
    n, m = X.shape[0], (X if Q is None else Q).shape[0]
    return (
        recall < 1
        and suits_lists(X, metric)
        and n_neighbors <= MOST_NEIGHBORS
        and max(n, m) <= _MOST_ROWS
        and budget(X, m, n_neighbors, recall, filter) > 0
        and not seems_mostly_zeros(X, Q)
    )


def suits_lists(X: Matrix, metric: Metric) -> bool:
    """Say whether rows of this form can be ranked by their codes."""
    is_in_reach = _LEAST_COLUMNS <= X.shape[1] <= _MOST_COLUMNS
    return metric.suits_lists and isinstance(X, np.ndarray) and is_in_reach


def budget(
    X: Array, m: int, n_neighbors: int, recall: float, filter: Filter, exact_share: float = 1
) -> float:
    """Return what each query may spend on lists and links, or 0 if trying them would not pay.

    The exact search is taken to need `exact_share` of the products of every pair.
    """
    n, d = X.shape
    n_allowed = n if filter.allowed is None else int(np.count_nonzero(filter.allowed))
    one_exactly = n_allowed * work.pair(d)
    exact = exact_share * m * one_exactly
    if n * work.row(d) + PILOT_QUERIES * one_exactly > _MOST_WASTED * exact or m == 0:
        return 0
    left = _MOST_SPENT * exact - n_audited(recall, m) * one_exactly
    return max(0, left / m - work.query(d, n_neighbors))


def unpruned_share(survey: Survey, d: int) -> float:
    """Return the share of the products of every pair that the exact search is forecast to need."""
    return min(1, survey.best_encoding().pair_cost / work.pair(d))


def _check_room(
    X: Array, metric: Metric, queries: CallQueries, n_neighbors: int, recall: float
) -> None:
    n, d = X.shape
    size = d + _ROW_BYTES + n_audited(recall, queries.m) * d * _QUERY_COORDINATE_BYTES / n
    if queries.make_a_graph:
        size += _GRAPH_ROW_BYTES + _CANDIDATE_BYTES * n_neighbors
    if not (X.dtype == stored_type(X) and is_packed(X)):
        size += metric.prepared_bytes(X)
    check_room(X, "X", size, "pass it to fastrp.dask.nearest, which takes X in parts")


def _search(
    rows: Rows, queries: CallQueries, n_neighbors: int, recall: float, rng: np.random.Generator
) -> tuple[Array, Array, Estimate | None] | None:
    """Return the keys, indices and measured recall, or None to leave it to the exact search."""
    X, team, workload = rows.points.matrix, rows.team, Workload(queries.m, n_neighbors)
    survey = Survey(rows, workload)
    share = unpruned_share(survey, rows.points.d)
    share *= len(rows.copies.distinct) / len(X) * (_SELF_JOIN_SHARE if queries.make_a_graph else 1)
    allowance = budget(X, queries.m, n_neighbors, recall, queries.filter, share)
    with team.bar("Searching", queries.m) as advance:
        if allowance > 0:
            finder = Finder(rows, queries.filter, n_neighbors, queries.make_a_graph, rng)
            efforts = ladder(finder, queries, recall, allowance, rng)
            if efforts and (passed := lowest_passing(efforts, finder, queries, recall, rng)):
                best = search_all(finder, queries, passed[0], advance)
                _complete(best, rows, queries)
                return best.keys, best.indices, passed[1]
            del finder
        pieces = row_pieces(np.arange(len(X)), rows.metric.prepared_bytes(X))
        if len(pieces) > 1 or queries.filter is not NO_FILTER:
            return None
        # For so few rows the survey is a large part of an exact search, so it is not made again.
        searcher = Searcher(choice.choose_screen(rows, workload, survey)(rows))
        best = BestSoFar(*no_neighbors(queries.m, n_neighbors), excluded=queries.excluded)
        if queries.excluded is None:
            searcher.merge_nearest(queries.matrix, best, team, advance)
        else:
            searcher.merge_nearest_others(best, team, advance)
    return best.keys, best.indices, None


def search_all(finder: Finder, queries: CallQueries, effort: Effort, advance: Advance) -> BestSoFar:
    """Return what every query finds at one effort."""
    m, shape = queries.m, (queries.m, finder.n_neighbors)
    keys, indices = np.empty(shape), np.empty(shape, np.int64)
    best = BestSoFar(keys, indices, excluded=queries.excluded, filter=queries.filter)
    if finder.graph:
        points, codes = queries.encoded(finder, slice(None))
        order = finder.order_of_rows()
        finder.search(codes, points, effort, finder.graph.candidates, best, order, advance)
        return best
    size = _QUERY_COORDINATE_BYTES * finder.codes.d + _CANDIDATE_BYTES * finder.n_candidates
    n_batches = math.ceil(m * size / _BATCH_BYTES)
    for batch in range(n_batches):
        some = slice(batch * m // n_batches, (batch + 1) * m // n_batches)
        points, codes = queries.encoded(finder, some)
        candidates = finder.begin(codes)
        finder.search(codes, points, effort, candidates, best.of_queries(some), None, advance)
    return best


def _complete(best: BestSoFar, rows: Rows, queries: CallQueries) -> None:
    """Search exactly for the queries that met too few rows, which can only raise the recall.

    So too for a row that missed itself, as it may among many rows with the same code.
    """
    is_short = best.indices[:, -1] < 0
    if queries.make_a_graph and queries.excluded is None and queries.filter is NO_FILTER:
        is_short |= best.keys[:, 0] > 0
    short = np.flatnonzero(is_short)
    if len(short):
        best.keys[short], best.indices[short] = nearest_in_pieces(
            rows.points.matrix,
            queries.matrix[short],
            best.keys.shape[1],
            rows.metric,
            rows.team,
            excluded=None if queries.excluded is None else queries.excluded[short],
            filter=queries.filter.of_queries(short),
        )
