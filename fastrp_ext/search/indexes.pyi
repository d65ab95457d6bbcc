from typing import Any

from numpy.typing import NDArray

from fastrp_ext.core.points import Points
from fastrp_ext.search.codes import Coder

class Index:
    points: Points
    def __init__(
        self, points: Points, rows: NDArray[Any], next_copy: NDArray[Any] | None
    ) -> None: ...

class Tree(Index):
    n_leaves: int
    ordered: bool
    def __init__(
        self,
        points: Points,
        rows: NDArray[Any],
        next_copy: NDArray[Any] | None,
        coder: Coder,
        ordered: bool,
    ) -> None: ...
    def divide(
        self, records: NDArray[Any], node: tuple[int, int, int]
    ) -> list[tuple[int, int, int]]: ...
    def grow(self, records: NDArray[Any], node: tuple[int, int, int]) -> None: ...
    def close(self, outermost: float) -> None: ...
    def homes(self, records: NDArray[Any] | None, queries: NDArray[Any]) -> NDArray[Any]: ...

class Postings(Index):
    def __init__(
        self,
        points: Points,
        rows: NDArray[Any],
        next_copy: NDArray[Any] | None,
        columns: NDArray[Any],
        by_column: Any,
        norms: NDArray[Any],
    ) -> None: ...
