from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer

class FloatTree:
    n_leaves: int
    def __init__(
        self,
        *,
        rows: NDArray[np.int64],
        boxes: NDArray[np.float64],
        axes: NDArray[np.int32],
        cuts: NDArray[np.float64],
    ) -> None: ...
    def homes(self, comparer: Comparer, queries: NDArray[np.int64]) -> NDArray[np.int32]: ...

class FloatTreeBuilder:
    def __init__(
        self,
        comparer: Comparer,
        placed: NDArray[np.floating[Any]],
        leaf_size: int,
        *,
        rows: NDArray[np.int64],
        boxes: NDArray[np.float64],
        axes: NDArray[np.int32],
        cuts: NDArray[np.float64],
    ) -> None: ...
    def root(self) -> dict[str, int]: ...
    def divide(self, node: dict[str, int]) -> list[dict[str, int]]: ...
    def grow(self, node: dict[str, int]) -> None: ...
    def enclose(self) -> None: ...
