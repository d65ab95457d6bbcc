from fastrp_ext.aliases import Checkpoint
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.float_tree.tree import FloatTree
from fastrp_ext.search.walk.descent import Descent

class FloatTreeWalk(Descent):
    def __init__(self, tree: FloatTree, collector: Collector, checkpoint: Checkpoint) -> None: ...
