from typing import Any

import numpy as np
from numpy.typing import NDArray

class Points:
    matrix: Any
    norms: NDArray[np.float64] | None
    norm_ceiling: float
    n: int
    d: int
    sparse: bool
    def __init__(
        self, matrix: Any, norms: NDArray[np.float64] | None = None, norm_ceiling: float = 0
    ) -> None: ...
    def take(self, rows: slice | NDArray[np.int64]) -> Points: ...

def measure_norms(points: Points, start: int, norms: NDArray[np.float64]) -> None: ...
