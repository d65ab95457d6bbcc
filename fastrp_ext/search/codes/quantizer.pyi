from typing import Any

import numpy as np
from numpy.typing import NDArray

RADIUS: int
MAX_COORDINATES: int
ERROR: int

class Quantizer:
    bytes: bool
    words: int
    head: int
    row_stride: int
    stride: int
    def __init__(
        self,
        *,
        centre: NDArray[np.float64],
        scale: float,
        stops: list[int],
        steps: NDArray[np.float32] | None = None,
        gain: float | None = None,
        drift: float = 0,
        queries_share_steps: bool = False,
    ) -> None: ...
    def confine(
        self,
        X: NDArray[Any],
        factors: NDArray[np.float64] | None,
        out: NDArray[np.float32],
        relative_norms: NDArray[np.float64],
    ) -> None: ...
    def round(
        self,
        coordinates: NDArray[np.float32],
        records: NDArray[np.int32],
        *,
        as_queries: bool,
        penalties: NDArray[np.float64] | None = None,
    ) -> None: ...

def least_steps(coordinates: NDArray[np.float32], start: int, stop: int) -> NDArray[np.float32]: ...
