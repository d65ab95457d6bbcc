from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

COLUMN_MULTIPLE: int

class QueryStrips:
    def __init__(
        self, values: NDArray[Any], d: int, origin: NDArray[np.float64], unit: float
    ) -> None: ...
    def encode(self, strips: slice) -> None: ...

class ClassScan:
    def __init__(
        self,
        values: NDArray[Any],
        sizes: NDArray[np.int64],
        groups: NDArray[np.int64] | None,
        queries: QueryStrips,
    ) -> None: ...
    def run(
        self,
        strips: slice,
        *,
        query_groups: NDArray[np.int64] | None,
        columns: NDArray[np.int64],
        keys: NDArray[np.float64],
        checkpoint: Callable[[], None],
    ) -> None: ...
