from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastrp_ext.core.points import Points

class Collector:
    def consider(self, candidates: NDArray[Any], checkpoint: Callable[[], None]) -> None: ...

class Nearest(Collector):
    def __init__(
        self,
        X: Points,
        Q: Points,
        queries: NDArray[Any],
        squared: NDArray[Any],
        indices: NDArray[Any],
        offset: int = 0,
        excluded: NDArray[Any] | None = None,
    ) -> None: ...

class Covered(Collector):
    def __init__(
        self, X: Points, Q: Points, queries: NDArray[Any], bound: float, found: NDArray[Any]
    ) -> None: ...

class Within(Collector):
    def __init__(
        self,
        X: Points,
        Q: Points,
        queries: NDArray[Any],
        bound: float,
        counts: NDArray[Any],
        starts: NDArray[Any],
        indices: NDArray[Any],
        squared: NDArray[Any],
        excluded: NDArray[Any] | None,
    ) -> None: ...
