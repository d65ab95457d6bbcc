from typing import Any

from fastrp_ext.aliases import Float64s, Int64s

class Points:
    matrix: Any
    norms: Float64s | None
    norm_ceiling: float
    n: int
    d: int
    sparse: bool
    def __init__(
        self, matrix: Any, norms: Float64s | None = None, norm_ceiling: float = 0
    ) -> None: ...
    def take(self, rows: slice | Int64s) -> Points: ...

def measure_norms(points: Points, start: int, norms: Float64s) -> None: ...
