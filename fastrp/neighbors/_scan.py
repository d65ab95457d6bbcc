"""Few queries repay no index: they take one pass of the float tile over the rows."""

from __future__ import annotations

import math

import numpy as np

from fastrp._core.arrays import Array, Matrix
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._search import Found, no_neighbors
from fastrp_ext.core.points import Points
from fastrp_ext.search.collectors import Nearest
from fastrp_ext.search.scans import Scan

# Costs in multiply-adds. A scan pays for each pair, and an index mostly for each row.
_PAIR_COST = 60  # to bound a pair's key, besides one multiply-add for each coordinate
_READ_COST = 12  # to bring a coordinate from memory
_INDEX_ROW_COST, _INDEX_COORDINATE_COST = 10_000, 150
_FAR = 2  # times further from the origin than from each other
_LEAST_PAIRS = 2048  # fewer are measured one by one sooner than a scan is set up
_ROWS_A_NEIGHBOR = 64  # with fewer, so many rows are kept that no bound saves much
# In random order, k ln(n / k) rows are among the best k so far; this is well over that logarithm.
_OFFERS_A_NEIGHBOR = 20


def scan_pays(X: Matrix, n: int, n_queries: int, n_neighbors: int) -> bool:
    """Say whether n rows of X are better scanned than indexed."""
    d = X.shape[1]
    if not isinstance(X, np.ndarray) or n * n_queries < _LEAST_PAIRS:
        return False
    cheaper = n_queries * (_PAIR_COST + d) <= _INDEX_ROW_COST + _INDEX_COORDINATE_COST * d
    return cheaper and n >= _ROWS_A_NEIGHBOR * n_neighbors


def scan_nearest(points: Points, Q: Matrix, metric: Metric, found: Found, team: Team) -> bool:
    """Merge unchecked dense rows into each query's best so far, and say whether that worked.

    It changes nothing if a value may be out of range, or if too few rows can be ruled out.
    """
    comparer = metric.comparer(points, metric.prepare_queries(Q, points, team))
    centred = metric.ignores_shifts and _far_from_origin(points.matrix[0], comparer.Q.matrix[0])
    scan, (m, n_neighbors) = Scan(comparer, centred=centred), found.keys.shape
    free_offers = _OFFERS_A_NEIGHBOR * m * n_neighbors

    def tile(rows: slice) -> tuple[Array, Array] | None:
        keys, indices = no_neighbors(m, n_neighbors)
        own = found._replace(keys=keys, indices=indices)
        collector = Nearest(comparer, np.arange(m), None, **own._asdict())
        worked = scan.run(collector, rows.start, rows.stop, free_offers, checkpoint)
        return (keys, indices) if worked else None

    cost = points.n * (_READ_COST * points.d + m * (_PAIR_COST + points.d))
    # Each tile finds neighbours of its own, so they are few and long.
    results = team.map(tile, team.tiles(points.n, cost * MULTIPLY_SECONDS, longest=math.inf))
    parts = [result for result in results if result is not None]
    if len(parts) < len(results):
        return False
    keys = np.hstack([found.keys, *(keys for keys, _ in parts)])
    indices = np.hstack([found.indices, *(indices for _, indices in parts)])
    best = keys.argsort(axis=1, kind="stable")[:, :n_neighbors]  # the tiles are in order of index
    found.keys[:] = np.take_along_axis(keys, best, axis=1)
    found.indices[:] = np.take_along_axis(indices, best, axis=1)
    return True


def _far_from_origin(row: Array, query: Array) -> bool:
    """Say whether the products would cancel so much that centring the rows repays its cost."""
    return bool(np.abs(query).max() > _FAR * np.abs(row.astype(np.float64) - query).max())
