from collections.abc import Callable
from typing import Any

from fastrp_ext.aliases import Checkpoint, Float64s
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
        refuse: Callable[[Float64s, Float64s], None],
        checkpoint: Checkpoint,
    ) -> None: ...
