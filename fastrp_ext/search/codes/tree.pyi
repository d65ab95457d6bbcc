import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.codes.quantizer import Quantizer

class Tree:
    n_leaves: int
    ordered: bool
    def __init__(
        self,
        quantizer: Quantizer,
        *,
        ordered: bool,
        rows: NDArray[np.int64],
        leaves: NDArray[np.int32],
        boxes: NDArray[np.int16],
        splits: NDArray[np.int16],
        outermost: float,
    ) -> None: ...
    def homes(
        self, records: NDArray[np.int32] | None, queries: NDArray[np.int64]
    ) -> NDArray[np.int32]: ...
