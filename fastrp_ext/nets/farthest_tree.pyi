from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer

MOST_COLUMNS: int
MOST_IN_A_LEAF: int

def has_limits(comparer: Comparer) -> bool: ...
def mark_widest(positions: NDArray[np.float64], nodes: NDArray[np.int64]) -> None: ...

class FarthestTree:
    def __init__(
        self, comparer: Comparer, rows: NDArray[np.int64], n_leaves: int, drift: float
    ) -> None: ...
    @property
    def n_leaves(self) -> int: ...
    @property
    def keys(self) -> memoryview: ...
    def greatest_keys(self, n_nodes: int) -> NDArray[np.float64]: ...
    def fill(
        self,
        positions: NDArray[np.float64],
        keys: NDArray[np.float64],
        is_spare: NDArray[np.bool_],
        leaves: slice,
    ) -> None: ...
    def enclose(self) -> None: ...
    def join_above(self, n_nodes: int) -> None: ...
    def take(
        self,
        least: float,
        places: NDArray[np.int64],
        reached: NDArray[np.float64],
        checkpoint: Callable[[], None],
    ) -> int: ...
    def take_given(
        self,
        places: NDArray[np.int64],
        greatest: NDArray[np.float64],
        most_scans: float,
        checkpoint: Callable[[], None],
    ) -> bool: ...
    def update(
        self, top: int, *, places: NDArray[np.int64], checkpoint: Callable[[], None]
    ) -> None: ...
