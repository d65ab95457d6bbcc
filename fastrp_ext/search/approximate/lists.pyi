from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.codes.quantizer import Quantizer

class Codes:
    quantizer: Quantizer
    records: NDArray[np.int32]
    d: int
    def __init__(
        self,
        quantizer: Quantizer,
        records: NDArray[np.int32],
        groups: NDArray[np.int64] | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def sums(
        self, rows: NDArray[np.int32], starts: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    def biases(self) -> NDArray[np.int32]: ...

def count_visits(wanted: NDArray[np.int32], n_lists: int) -> NDArray[np.int64]: ...
def place_visitors(
    wanted: NDArray[np.int32],
    chosen: NDArray[np.int32],
    places: NDArray[np.int64],
    visitors: NDArray[np.int32],
) -> None: ...

class Meeting:
    def __init__(
        self, rows: Codes, queries: Codes, candidates: Candidates, checkpoint: Callable[[], None]
    ) -> None: ...
    def run(
        self,
        members: NDArray[np.int32],
        starts: NDArray[np.int64],
        visitors: NDArray[np.int32],
        visitor_starts: NDArray[np.int64],
        span: slice,
    ) -> None: ...

class Sieve(Meeting):
    def within(
        self,
        reach: int,
        most: int | None,
        members: NDArray[np.int32],
        starts: NDArray[np.int64],
        visitors: NDArray[np.int32],
        visitor_starts: NDArray[np.int64],
    ) -> NDArray[np.int32]: ...
    def anchors(self) -> NDArray[np.int64]: ...
