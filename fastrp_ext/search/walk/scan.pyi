from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer

class Scan:
    def __init__(self, comparer: Comparer, centre: NDArray[Any] | None) -> None: ...
    def run(
        self,
        collector: Collector,
        start: int,
        stop: int,
        free_offers: int,
        checkpoint: Callable[[], None],
    ) -> bool: ...
    def run_through(self, collector: Collector, checkpoint: Callable[[], None]) -> None: ...
