from typing import Any

import numpy as np
from numpy.typing import NDArray

class Postings:
    def __init__(
        self,
        *,
        rows: NDArray[np.int64],
        columns: NDArray[np.int64],
        starts: NDArray[np.int64],
        places: NDArray[np.int32],
        values: NDArray[Any],
        magnitudes: NDArray[np.float64],
        squares: NDArray[np.float64],
        by_squares: NDArray[np.int32],
        level_lengths: NDArray[np.int64],
        level_norms: NDArray[np.float32],
        longest_row: int,
    ) -> None: ...
