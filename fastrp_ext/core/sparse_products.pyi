from typing import Self

from numpy.typing import DTypeLike

from fastrp_ext.aliases import Array

class Columns:
    nbytes: int
    def __init__(self, k: int, d: int, dtype: DTypeLike) -> None: ...
    def put(self, part: Array, first: int = 0) -> Self: ...
    def apply(
        self, indptr: Array, slots: Array, values: Array, out: Array, scale: float
    ) -> None: ...

class ListedColumns:
    nbytes: int
    def __init__(self, k: int, indptr: Array, codes: Array) -> None: ...
    def apply(
        self,
        indptr: Array,
        slots: Array,
        values: Array,
        out: Array,
        scale: float,
        carry: bool = False,
    ) -> None: ...
