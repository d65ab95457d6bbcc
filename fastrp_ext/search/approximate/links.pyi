from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.lists import Codes

class Links:
    def __init__(self, homes: NDArray[np.uint16]) -> None: ...
    def link_forward(self, candidates: Candidates, rows: NDArray[np.int32]) -> None: ...
    def link_back(
        self,
        candidates: Candidates,
        rows: NDArray[np.int32],
        checkpoint: Callable[[], None],
        span: slice,
    ) -> None: ...

class Explorer:
    def __init__(
        self,
        rows: Codes,
        links: Links,
        queries: Codes,
        candidates: Candidates,
        breadth: int,
        checkpoint: Callable[[], None],
    ) -> None: ...
    def run(self, chosen: NDArray[np.int32]) -> None: ...
