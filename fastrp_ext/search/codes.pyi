from typing import Any

import numpy as np
from numpy.typing import NDArray

RADIUS: int
MAX_COORDINATES: int

class Quantizer:
    words: int
    stride: int
    head: int
    def __init__(
        self,
        *,
        centre: NDArray[np.float64],
        scale: float,
        stops: list[int],
        gain: float | None,
        drift: float,
    ) -> None: ...
    def confine(
        self, X: NDArray[Any], out: NDArray[np.float32], relative_norms: NDArray[np.float64]
    ) -> None: ...
    def round(self, coordinates: NDArray[np.float32], records: NDArray[np.int32]) -> None: ...
