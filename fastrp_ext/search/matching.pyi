from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastrp_ext.core.points import Points
from fastrp_ext.search.indexes import Index

class Pool:
    def __init__(
        self,
        index: Index,
        names: NDArray[Any],
        Q: Points,
        records: NDArray[Any] | None,
        stretches: NDArray[Any] | None,
        checkpoint: Callable[[], None],
    ) -> None: ...
    def refill(self, present: NDArray[Any], bound: float) -> None: ...

class PostingsPool(Pool): ...
class TreePool(Pool): ...

def augment(
    free: Pool,
    unseen: Pool,
    roots: NDArray[Any],
    mates: NDArray[Any],
    hopeless: NDArray[Any],
    reached: NDArray[Any],
    backwards: bool,
) -> int: ...
def match_greedily(
    pools: list[Pool], classes: NDArray[Any], places: NDArray[Any]
) -> NDArray[Any]: ...
