import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer

class Covered(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: NDArray[np.int64],
        next_copy: NDArray[np.int32] | None,
        *,
        bound: float,
        found: NDArray[np.bool_],
    ) -> None: ...

class Conflicts(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: NDArray[np.int64],
        next_copy: NDArray[np.int32] | None,
        *,
        bound: float,
        places: NDArray[np.int64],
        flags: NDArray[np.bool_],
    ) -> None: ...
