from fastrp_ext.aliases import Array, Checkpoint
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer

class Scan:
    def __init__(self, comparer: Comparer, centre: Array | None) -> None: ...
    def run(
        self, collector: Collector, start: int, stop: int, free_offers: int, checkpoint: Checkpoint
    ) -> bool: ...
    def run_through(self, collector: Collector, checkpoint: Checkpoint) -> None: ...
