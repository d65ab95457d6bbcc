"""Ranks given candidates exactly."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, check_values, some_rows
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.runtime.costs import EXACT_TERM, in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.best_so_far import no_neighbors
from fastrp.neighbors._search.chunked import check_piece
from fastrp_ext.search.collect.collectors import Nearest
from fastrp_ext.search.walk.brute_force import walk_candidates

_MOST_PREPARED = 1 << 26  # values of X that may be converted at once, which bounds that copy
_ALWAYS_CHECKED = 1 << 20  # values of X; so few are read in a moment
_TILE_VALUES = 1 << 22  # of the candidates that one tile gathers, which bounds its memory
_ROW_OVERHEAD = 50  # fetching a row from a random place takes as long as measuring so many values


def check_candidates(X: Matrix, lists: Array, metric: Metric, team: Team) -> None:
    """Check the values of X or, if it is large and they are few, only of the listed rows."""
    parts: Iterable[tuple[Matrix, range | Array]] = [(X, range(X.shape[0]))]
    if isinstance(X, np.ndarray) and X.size > _ALWAYS_CHECKED and lists.size < len(X):
        parts = ((X[rows], rows) for rows in pieces(np.unique(lists[lists >= 0]), X))
    for part, rows in parts:
        check_piece(check_values, part, rows, team)
        check_piece(metric.check_underflow, part, rows, team)


def best_candidates(
    X: Matrix, Q: Matrix, lists: Array, n_neighbors: int, metric: Metric, team: Team
) -> tuple[Array, Array]:
    """Return the keys and indices of the best in each query's sorted list, for checked matrices."""
    keys, indices = no_neighbors(len(lists), n_neighbors)
    whole = metric.prepare(X, team) if _prepare_whole(X, lists, metric) else None
    Q, one_thread = Q.tocsr() if sparse.issparse(Q) else Q, Team(1)

    def tile(rows: slice) -> None:
        points, offered = whole, lists[rows]
        if points is None:  # prepare only the rows that this tile needs
            used = np.unique(offered.clip(min=0))  # never empty, even if no query has a candidate
            points = metric.prepare(X[used], one_thread)
            offered = np.where(offered < 0, -1, used.searchsorted(offered))
        queries = metric.prepare_queries(some_rows(Q, rows), points, one_thread)
        comparer, slots = metric.comparer(points, queries), np.arange(queries.n)
        collector = Nearest(comparer, slots, None, keys=keys[rows], indices=indices[rows])
        walk_candidates(offered, collector, checkpoint)
        comparer.check()
        if whole is None:
            indices[rows] = np.where(indices[rows] < 0, -1, used[indices[rows]])
        advance(queries.n)

    values = lists.shape[1] * (_ROW_OVERHEAD + X.size // X.shape[0])  # for each query
    with team.bar("Reranking", len(lists)) as advance:
        most = max(1, _TILE_VALUES // max(values, 1))
        team.split(tile, len(lists), in_seconds(len(lists) * values * EXACT_TERM), most=most)
    return keys, indices


def _prepare_whole(X: Matrix, lists: Array, metric: Metric) -> bool:
    """Say whether preparing all of X is cheaper than gathering each tile's candidates."""
    if sparse.issparse(X) or metric.prepares_for_free(X):
        return True
    return len(X) <= lists.size and X.size <= _MOST_PREPARED
