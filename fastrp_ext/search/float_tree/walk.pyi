from collections.abc import Callable

from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.float_tree.tree import FloatTree
from fastrp_ext.search.walk.descent import Descent

class FloatTreeWalk(Descent):
    def __init__(
        self, tree: FloatTree, collector: Collector, checkpoint: Callable[[], None]
    ) -> None: ...
