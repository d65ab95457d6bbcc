import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.codes.quantizer import Quantizer

class TreeBuilder:
    def __init__(
        self,
        quantizer: Quantizer,
        records: NDArray[np.int32],
        *,
        ordered: bool,
        rows: NDArray[np.int64],
        leaves: NDArray[np.int32],
        boxes: NDArray[np.int16],
        splits: NDArray[np.int16],
    ) -> None: ...
    def root(self) -> dict[str, int]: ...
    def divide(self, node: dict[str, int]) -> list[dict[str, int]]: ...
    def grow(self, node: dict[str, int]) -> None: ...
    def enclose(self) -> None: ...
