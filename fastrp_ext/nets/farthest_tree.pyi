from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer

MOST_COLUMNS: int
MOST_IN_A_LEAF: int

def has_limits(comparer: Comparer) -> bool: ...

class FarthestTree:
    def __init__(
        self,
        comparer: Comparer,
        rows: NDArray[np.int64],
        boxes: NDArray[np.float64],
        keys: NDArray[np.float64],
    ) -> None: ...
    @property
    def n_leaves(self) -> int: ...
    def greatest_keys(self, n_nodes: int) -> NDArray[np.float64]: ...
    def fill(self, leaves: slice) -> None: ...
    def join_above(self, n_nodes: int) -> None: ...
    def take(
        self,
        least: float,
        places: NDArray[np.int64],
        reached: NDArray[np.float64],
        checkpoint: Callable[[], None],
    ) -> int: ...
    def update(
        self, top: int, *, places: NDArray[np.int64], checkpoint: Callable[[], None]
    ) -> None: ...
