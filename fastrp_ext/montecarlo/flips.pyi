from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

def sign_grams(
    seeds: NDArray[Any],
    purpose: int,
    k: int,
    columns: NDArray[Any],
    h: NDArray[Any],
    checkpoint: Callable[[], None],
) -> NDArray[Any]: ...
def listed_gram(
    k: int, indptr: NDArray[Any], codes: NDArray[Any], h: NDArray[Any]
) -> NDArray[Any]: ...
def hadamard_transform(values: NDArray[Any]) -> None: ...
def tally(
    products: NDArray[Any],
    signs: NDArray[Any],
    along: NDArray[Any],
    slack: NDArray[Any],
    slopes: NDArray[Any],
    offsets: NDArray[Any],
    per_point: NDArray[Any],
    per_trial: NDArray[Any],
) -> int: ...
