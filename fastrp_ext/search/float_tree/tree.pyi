from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.aliases import Float64s, Int32s, Int64s
from fastrp_ext.search.metrics.comparers import Comparer

class FloatTree:
    n_leaves: int
    def __init__(self, *, rows: Int64s, boxes: Float64s, axes: Int32s, cuts: Float64s) -> None: ...
    def homes(self, comparer: Comparer, queries: Int64s) -> Int32s: ...

class FloatTreeBuilder:
    def __init__(
        self,
        comparer: Comparer,
        placed: NDArray[np.floating[Any]],
        leaf_size: int,
        *,
        rows: Int64s,
        boxes: Float64s,
        axes: Int32s,
        cuts: Float64s,
    ) -> None: ...
    def root(self) -> dict[str, int]: ...
    def divide(self, node: dict[str, int]) -> list[dict[str, int]]: ...
    def grow(self, node: dict[str, int]) -> None: ...
    def enclose(self) -> None: ...
