import numpy as np
from numpy.typing import NDArray

class GapCloser:
    def __init__(
        self,
        *,
        bounds: NDArray[np.int64],
        starts: NDArray[np.float64],
        lengths: NDArray[np.float64],
        places: NDArray[np.float64],
    ) -> None: ...
    def close(self, points: NDArray[np.float64]) -> None: ...
