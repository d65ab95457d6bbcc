from typing import Any

from numpy.typing import NDArray

class Points:
    matrix: Any
    blank: NDArray[Any] | None
    n: int
    d: int
    sparse: bool
    def __init__(self, matrix: Any, blank: NDArray[Any] | None = None) -> None: ...
    def normalise(self, start: int, stop: int) -> None: ...
    def hash_rows(self, start: int, stop: int, hashes: NDArray[Any]) -> None: ...
    def link_copies(self, hashes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]: ...
