from fastrp_ext.aliases import Checkpoint, Float64s, Int32s, Int64s
from fastrp_ext.search.approximate.best_first import LinkGraph
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.walk.descent import Descent

class LinkWalk(Descent):
    n_met: int
    def __init__(
        self,
        graph: LinkGraph,
        collector: Collector,
        records: Int32s | None,
        relative_norms: Float64s | None,
        levels: Int32s,
        checkpoint: Checkpoint,
    ) -> None: ...
    def serve(self) -> Int64s: ...
