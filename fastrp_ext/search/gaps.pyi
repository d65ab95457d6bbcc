import numpy as np
from numpy.typing import NDArray

def close_gaps(
    points: NDArray[np.float64],
    *,
    bounds: NDArray[np.int64],
    starts: NDArray[np.float64],
    lengths: NDArray[np.float64],
    places: NDArray[np.float64],
) -> None: ...
