from fastrp_ext.aliases import Bools, Int32s, Int64s
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer

class Covered(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: Int64s,
        next_copy: Int32s | None,
        *,
        bound: float,
        found: Bools,
    ) -> None: ...

class Conflicts(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: Int64s,
        next_copy: Int32s | None,
        *,
        bound: float,
        places: Int64s,
        flags: Bools,
    ) -> None: ...
