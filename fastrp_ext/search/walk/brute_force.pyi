from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.walk.descent import Descent

class RowWalk(Descent):
    def __init__(self, collector: Collector, checkpoint: Callable[[], None]) -> None: ...

class LeafWalk(Descent):
    def __init__(self, collector: Collector, checkpoint: Callable[[], None]) -> None: ...

def leaves_pay(collector: Collector) -> bool: ...
def walk_candidates(
    candidates: NDArray[np.int64], collector: Collector, checkpoint: Callable[[], None]
) -> None: ...
