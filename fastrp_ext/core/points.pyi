from typing import Any

import numpy as np
from numpy.typing import NDArray

class Points:
    matrix: Any
    blank: NDArray[np.bool_] | None
    n: int
    d: int
    sparse: bool
    def __init__(self, matrix: Any, blank: NDArray[np.bool_] | None = None) -> None: ...
    def take(self, rows: slice | NDArray[np.int64]) -> Points: ...

def normalise(points: Points, start: int, stop: int, blank: NDArray[np.bool_]) -> None: ...
