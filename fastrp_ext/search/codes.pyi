from typing import Any

from numpy.typing import NDArray

RADIUS: int
MAX_COORDINATES: int

class Coder:
    words: int
    stride: int
    head: int
    def __init__(
        self,
        centre: NDArray[Any],
        scale: float,
        stops: list[int],
        gain: float | None = None,
        drift: float = 0,
    ) -> None: ...
    def confine(self, X: NDArray[Any], out: NDArray[Any], stretches: NDArray[Any]) -> None: ...
    def round(self, coordinates: NDArray[Any], records: NDArray[Any]) -> None: ...

def close_gaps(
    points: NDArray[Any],
    bounds: NDArray[Any],
    starts: NDArray[Any],
    lengths: NDArray[Any],
    places: NDArray[Any],
) -> None: ...
def orthonormalise(rows: NDArray[Any]) -> None: ...
