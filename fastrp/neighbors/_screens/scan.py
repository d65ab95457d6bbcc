"""The screen that is one matrix product. It suits few queries, and rows that codes cannot part."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.costs import READ_VALUE, in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, Screen
from fastrp.neighbors._screens.brute_force import BruteForce
from fastrp.neighbors._storage.fields import Fields
from fastrp_ext.core.points import Points
from fastrp_ext.search.collect.collectors import Collector, Nearest
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.single.search import SegmentWalk
from fastrp_ext.search.walk.scan import Scan

_FINDING_SHARE = 0.05  # of the work, which may go to measuring each tile's own neighbours
_FAR = 2  # rows so many times their spread from the origin are centred, or products would cancel
LEAST_SCANNED_PAIRS = 2048  # fewer are measured one by one sooner than a scan is set up
# In random order, k ln(n / k) rows are among the best k so far; this is well over that logarithm.
_OFFERS_A_NEIGHBOR = 20


def scan_nearest(points: Points, Q: Matrix, metric: Metric, best: BestSoFar, team: Team) -> bool:
    """Merge unchecked dense rows into each query's best so far, and say whether that worked.

    It changes nothing if a value may be out of range, or if too few rows can be ruled out.
    """
    comparer = metric.comparer(points, metric.prepare_queries(Q, points, team))
    scan, (m, n_neighbors) = _new_scan(comparer, metric), best.keys.shape
    free_offers = _OFFERS_A_NEIGHBOR * m * n_neighbors

    def tile(rows: slice) -> tuple[Array, Array] | None:
        keys, indices = no_neighbors(m, n_neighbors)
        own = best._replace(keys=keys, indices=indices)
        collector = Nearest(comparer, np.arange(m), None, **own._asdict())
        worked = scan.run(collector, rows.start, rows.stop, free_offers, checkpoint)
        return (keys, indices) if worked else None

    cost = points.n * (READ_VALUE * points.d + m * (costs.SCAN_PAIR + points.d))
    # Each tile finds and measures neighbours of its own, so they are few and long.
    tiles = team.tiles(points.n, in_seconds(cost), longest=math.inf)
    affordable = _FINDING_SHARE * cost / (m * n_neighbors * points.d * costs.NEIGHBOR_COORDINATE)
    if len(tiles) > max(affordable, team.workers):
        count = team.workers * max(1, int(affordable / team.workers))
        tiles = [slice(i * points.n // count, (i + 1) * points.n // count) for i in range(count)]
    results = team.map(tile, tiles)
    finished = [result for result in results if result is not None]
    if len(finished) < len(results):
        return False
    keys = np.hstack([best.keys, *(keys for keys, _ in finished)])
    indices = np.hstack([best.indices, *(indices for _, indices in finished)])
    order = keys.argsort(axis=1, kind="stable")[:, :n_neighbors]  # the tiles are in order of index
    best.keys[:] = np.take_along_axis(keys, order, axis=1)
    best.indices[:] = np.take_along_axis(indices, order, axis=1)
    return True


def scan_seconds(n: int, d: int) -> float:
    """Return roughly what n rows take for one query among many."""
    return in_seconds(n * (costs.SCAN_PAIR + d))


class ScanScreen(Screen):
    """Bounds every row's key from its inner product with the query."""

    layout = "scan 1"
    is_an_index = False
    least_tile = 32  # queries in the widest strip of the product tile

    def __init__(self, points: Points, metric: Metric, next_copy: Array | None = None) -> None:
        super().__init__(points, metric, next_copy)
        self.query_seconds = scan_seconds(points.n, points.d)

    @classmethod
    def build(cls, rows: Rows) -> Self:
        return cls(rows.points, rows.metric, rows.copies.next_copy)

    def fields(self) -> Fields:
        return {}

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        return cls(points, metric, next_copy)

    def route(self, queries: Queries, chosen: Array) -> list[tuple[Screen, Array]]:
        """Very few pairs need no scan, unless it has copies to skip."""
        is_tiny = self.points.n * len(chosen) < LEAST_SCANNED_PAIRS and self.next_copy is None
        return [(BruteForce(self.points, self.metric) if is_tiny else self, chosen)]

    def walk(self, collector: Collector, queries: Queries) -> None:
        own = queries.points.take(np.asarray(collector.queries))
        scan = _new_scan(self.metric.comparer(self.points, own), self.metric)
        scan.run_through(collector, checkpoint)

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        """For one query brute force is quicker, since a scan also sums each row's squares."""
        return BruteForce(self.points, self.metric).single_walk(new_collector, shared)


def _new_scan(comparer: Comparer, metric: Metric) -> Scan:
    """Centre the rows if their products would cancel so much that this repays its cost."""
    X = comparer.X.matrix
    least, middle, greatest = np.sort(X[[0, len(X) // 2, -1]].astype(np.float64), axis=0)
    with np.errstate(invalid="ignore", over="ignore"):  # the rows may be unchecked
        spread = min(np.max(greatest - middle), np.max(middle - least))
        is_far = np.abs(middle).max() > _FAR * spread
    return Scan(comparer, middle if metric.ignores_shifts and is_far else None)
