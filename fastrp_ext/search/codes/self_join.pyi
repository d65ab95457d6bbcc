from fastrp_ext.aliases import Checkpoint, Float64s, Int32s
from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.collect.collectors import Collector

class PairWalk:
    def __init__(
        self,
        tree: Tree,
        collector: Collector,
        records: Int32s | None,
        relative_norms: Float64s | None,
        checkpoint: Checkpoint,
    ) -> None: ...
    def within(self, run: range) -> None: ...
    def between(self, run: range, other_run: range) -> None: ...
