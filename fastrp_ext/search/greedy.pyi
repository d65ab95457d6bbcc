from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastrp_ext.core.points import Points

def greedy_net(
    points: Points, rows: NDArray[Any], bound: float, checkpoint: Callable[[], None]
) -> NDArray[Any]: ...
def farthest_among(
    points: Points,
    rows: NDArray[Any],
    squared: NDArray[Any],
    most: int,
    bound: float,
    checkpoint: Callable[[], None],
) -> tuple[NDArray[Any], NDArray[Any]]: ...
