from typing import Any

from numpy.typing import NDArray

def readable(array: NDArray[Any]) -> bool: ...
