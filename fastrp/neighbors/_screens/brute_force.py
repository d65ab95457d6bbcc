"""The screen that rules nothing out. It suits few rows, few queries and some metrics."""

from collections.abc import Callable, Hashable
from typing import Any, Self

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, Screen
from fastrp.neighbors._storage.fields import Fields, require
from fastrp_ext.core.points import Points
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.single.search import SegmentWalk
from fastrp_ext.search.walk.brute_force import LeafWalk, RowWalk, leaves_pay


class BruteForce(Screen):
    """Offers every dense row to every query."""

    layout = "plain 1"
    is_an_index = False

    def __init__(self, points: Points, metric: Metric) -> None:
        super().__init__(points, metric, None)
        pair_cost = costs.BRUTE_FORCE_PAIR + points.d * costs.BRUTE_FORCE_COORDINATE
        self.query_seconds = in_seconds(points.n * pair_cost)

    @classmethod
    def build(cls, rows: Rows) -> Self:
        return cls(rows.points, rows.metric)

    def fields(self) -> Fields:
        return {}

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        require(next_copy is None, "next_copy")
        return cls(points, metric)

    def walk(self, collector: Collector, queries: Queries) -> None:
        (LeafWalk if leaves_pay(collector) else RowWalk)(collector, checkpoint).walk()

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        return SegmentWalk(RowWalk(new_collector(None), checkpoint))
