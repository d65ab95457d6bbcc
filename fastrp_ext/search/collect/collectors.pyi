from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer

class RowFilter(Protocol):
    @property
    def allowed(self) -> NDArray[np.bool_] | None: ...
    @property
    def groups(self) -> NDArray[np.int64] | None: ...
    @property
    def query_groups(self) -> NDArray[np.int64] | None: ...

class Collector:
    comparer: Comparer
    queries: memoryview
    def finish_slots(self, start: int, stop: int) -> None: ...

class Nearest(Collector):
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

class Within(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: NDArray[np.int64],
        next_copy: NDArray[np.int32] | None,
        *,
        bound: float,
        counts: NDArray[np.int64],
        starts: NDArray[np.int64],
        indices: NDArray[np.int64],
        keys: NDArray[np.float64],
        offset: int,
        ids: NDArray[np.int64] | None,
        excluded: NDArray[np.int64] | None,
        filter: RowFilter | None,
    ) -> None: ...

def sort_by_key(
    starts: NDArray[np.int64], indices: NDArray[np.int64], keys: NDArray[np.float64]
) -> None: ...
