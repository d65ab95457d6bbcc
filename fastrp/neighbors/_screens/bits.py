"""The screen for packed bits, which holds nothing: it counts bits in the rows as they lie."""

from collections.abc import Callable, Hashable
from typing import Any

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries
from fastrp.neighbors._screens.brute_force import BruteForce
from fastrp_ext.core.points import Points
from fastrp_ext.search.bits.walk import bit_walk
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.single.search import SegmentWalk


class BitScreen(BruteForce):
    """Offers only the rows whose counts of bits are near enough."""

    layout = "bits 1"
    takes_bits = True
    least_tile = 64  # queries, since each tile spreads all the rows out for itself

    def __init__(self, points: Points, metric: Metric) -> None:
        super().__init__(points, metric)
        self.query_seconds = in_seconds(points.n * (costs.BIT_PAIR + points.d * costs.BIT_BYTE))

    def walk(self, collector: Collector, queries: Queries) -> None:
        bit_walk(collector, checkpoint).walk()

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        return SegmentWalk(bit_walk(new_collector(None), checkpoint))
