from collections.abc import Callable

from fastrp_ext.search.collectors import Collector
from fastrp_ext.search.comparers import Comparer

class Scan:
    def __init__(self, comparer: Comparer, centred: bool) -> None: ...
    def run(
        self,
        collector: Collector,
        start: int,
        stop: int,
        free_offers: int,
        checkpoint: Callable[[], None],
    ) -> bool: ...
