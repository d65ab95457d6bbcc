from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.walk.descent import Descent

class TreeWalk(Descent):
    def __init__(
        self,
        tree: Tree,
        collector: Collector,
        records: NDArray[np.int32] | None,
        relative_norms: NDArray[np.float64] | None,
        checkpoint: Callable[[], None],
    ) -> None: ...
