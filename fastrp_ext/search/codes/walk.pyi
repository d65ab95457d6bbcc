from fastrp_ext.aliases import Checkpoint, Float64s, Int32s
from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.walk.descent import Descent

class TreeWalk(Descent):
    def __init__(
        self,
        tree: Tree,
        collector: Collector,
        records: Int32s | None,
        relative_norms: Float64s | None,
        checkpoint: Checkpoint,
    ) -> None: ...
