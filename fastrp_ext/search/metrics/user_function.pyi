from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.core.points import Points
from fastrp_ext.search.metrics.comparers import Comparer

class FunctionComparer(Comparer):
    def __init__(
        self,
        X: Points,
        Q: Points,
        *,
        loop: Any,
        least: float,
        floor: float,
        refuse: Callable[[NDArray[np.float64], NDArray[np.float64]], None],
        checkpoint: Callable[[], None],
    ) -> None: ...
