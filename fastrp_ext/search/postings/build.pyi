from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.core.points import Points

def list_by_column(
    X: Points,
    entries: NDArray[Any],
    rows: NDArray[np.int64],
    slots: NDArray[np.int32],
    n_columns: int,
    checkpoint: Callable[[], None],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[Any], NDArray[np.float64]]: ...
def measure_levels(
    starts: NDArray[np.int64],
    places: NDArray[np.int32],
    values: NDArray[Any],
    level_lengths: NDArray[np.int64],
    n_rows: int,
    checkpoint: Callable[[], None],
) -> tuple[NDArray[np.float64], NDArray[np.float32]]: ...
