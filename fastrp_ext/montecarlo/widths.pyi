from typing import Any

from numpy.typing import NDArray

def extremes(products: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> None: ...
def scan_secants(
    squared: NDArray[Any],
    products: NDArray[Any],
    first_row: int,
    first_column: int,
    close: NDArray[Any],
    best: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
