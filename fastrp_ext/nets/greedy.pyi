from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer

def greedy_net(
    comparer: Comparer, rows: NDArray[np.int64], bound: float, checkpoint: Callable[[], None]
) -> NDArray[np.int64]: ...
def greedy_from_conflicts(flags: NDArray[np.bool_]) -> NDArray[np.bool_]: ...
def meet_centres(
    comparer: Comparer,
    rows: NDArray[np.int64],
    keys: NDArray[np.float64],
    centres: NDArray[np.int64],
    floor: float,
    checkpoint: Callable[[], None],
) -> NDArray[np.float64]: ...
def farthest_among(
    comparer: Comparer,
    rows: NDArray[np.int64],
    keys: NDArray[np.float64],
    *,
    last: tuple[float, int],
    bound: float,
    taken: NDArray[np.int64],
    reached: NDArray[np.float64],
    checkpoint: Callable[[], None],
) -> int: ...
