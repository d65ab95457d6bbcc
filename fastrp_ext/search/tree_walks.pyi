from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.collectors import Collector
from fastrp_ext.search.trees import Tree

def walk_tree(
    tree: Tree,
    collector: Collector,
    records: NDArray[np.int32] | None,
    relative_norms: NDArray[np.float64] | None,
    checkpoint: Callable[[], None],
) -> None: ...
