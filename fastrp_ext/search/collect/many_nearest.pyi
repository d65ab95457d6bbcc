import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.collect.collectors import Collector, RowFilter
from fastrp_ext.search.metrics.comparers import Comparer

class ManyNearest(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: NDArray[np.int64],
        next_copy: NDArray[np.int32] | None,
        *,
        keys: NDArray[np.float64],
        indices: NDArray[np.int64],
        offset: int = 0,
        ids: NDArray[np.int64] | None = None,
        excluded: NDArray[np.int64] | None = None,
        filter: RowFilter | None = None,
    ) -> None: ...
