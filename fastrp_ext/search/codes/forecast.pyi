import numpy as np
from numpy.typing import NDArray

def count_within(
    products: NDArray[np.float32],
    limits: NDArray[np.float32],
    *,
    row_squares: NDArray[np.float32],
    row_tails: NDArray[np.float32],
    probe_tails: NDArray[np.float32],
) -> NDArray[np.int32]: ...
