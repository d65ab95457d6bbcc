from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.collect.collectors import Collector, RowFilter
from fastrp_ext.search.metrics.comparers import Comparer

class Measurer(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: NDArray[np.int64],
        next_copy: NDArray[np.int32] | None,
        *,
        keys: NDArray[np.float64],
        indices: NDArray[np.int64],
        excluded: NDArray[np.int64] | None,
        filter: RowFilter,
        rows: slice,
    ) -> None: ...
    def run(
        self,
        candidates: Candidates,
        records: NDArray[np.int32],
        row_error: float,
        checkpoint: Callable[[], None],
    ) -> None: ...
