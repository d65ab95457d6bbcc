import numpy as np
from numpy.typing import NDArray

from fastrp_ext.nets.deletable import DeletableIndex

def augment(
    *,
    free: DeletableIndex,
    unseen: DeletableIndex,
    roots: NDArray[np.int64],
    mates: NDArray[np.int64],
    hopeless: NDArray[np.bool_],
    reached: NDArray[np.bool_],
    backwards: bool,
) -> int: ...

class GreedyMatching:
    def __init__(self, index: DeletableIndex, paired: NDArray[np.bool_]) -> None: ...
    def match(self, rows: NDArray[np.int64], most_seconds: float) -> int: ...
