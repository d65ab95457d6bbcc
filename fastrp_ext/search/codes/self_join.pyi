from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.collect.collectors import Collector

class PairWalk:
    def __init__(
        self,
        tree: Tree,
        collector: Collector,
        records: NDArray[np.int32] | None,
        relative_norms: NDArray[np.float64] | None,
        checkpoint: Callable[[], None],
    ) -> None: ...
    def within(self, run: range) -> None: ...
    def between(self, run: range, other_run: range) -> None: ...
