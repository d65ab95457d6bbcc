from typing import Any, Self

from numpy.typing import DTypeLike, NDArray

SPAN_DEPTH: int
FEW_OUTPUTS: int

class Strips:
    nbytes: int
    height: int
    def __init__(self, k: int, d: int, dtype: DTypeLike) -> None: ...
    def put(self, part: NDArray[Any], first: int = 0) -> Self: ...
    def apply(
        self,
        X: NDArray[Any],
        out: NDArray[Any],
        scale: float = 1,
        centre: NDArray[Any] | None = None,
    ) -> float: ...
    def distances(self, X: NDArray[Any], out: NDArray[Any], scale: float = 1) -> None: ...
    def span(self, X: NDArray[Any], ends: NDArray[Any], centre: NDArray[Any] | None) -> float: ...

class Rows:
    height: int
    def __init__(self, k: int, d: int, dtype: DTypeLike) -> None: ...
    def put(self, part: NDArray[Any], first: int = 0) -> None: ...
    def apply(self, X: NDArray[Any], out: NDArray[Any], scale: float = 1) -> float: ...

class Columns:
    nbytes: int
    def __init__(self, k: int, d: int, dtype: DTypeLike) -> None: ...
    def put(self, part: NDArray[Any], first: int = 0) -> None: ...
    def apply(
        self,
        indptr: NDArray[Any],
        slots: NDArray[Any],
        values: NDArray[Any],
        out: NDArray[Any],
        scale: float,
    ) -> None: ...

class ListedColumns:
    nbytes: int
    def __init__(self, indptr: NDArray[Any], codes: NDArray[Any]) -> None: ...
    def apply(
        self,
        indptr: NDArray[Any],
        slots: NDArray[Any],
        values: NDArray[Any],
        out: NDArray[Any],
        scale: float,
    ) -> None: ...
