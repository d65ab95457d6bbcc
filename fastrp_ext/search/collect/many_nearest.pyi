from fastrp_ext.aliases import Float64s, Int32s, Int64s
from fastrp_ext.search.collect.collectors import Collector, RowFilter
from fastrp_ext.search.metrics.comparers import Comparer

class ManyNearest(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: Int64s,
        next_copy: Int32s | None,
        *,
        keys: Float64s,
        indices: Int64s,
        offset: int = 0,
        ids: Int64s | None = None,
        excluded: Int64s | None = None,
        filter: RowFilter | None = None,
    ) -> None: ...
