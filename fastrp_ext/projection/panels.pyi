from typing import Self

from numpy.typing import DTypeLike

from fastrp_ext.aliases import Array
from fastrp_ext.core.packed import PackedMatrix

GATHER_COLUMNS: int

class _PanelMatrix(PackedMatrix):
    def apply_transposed(self, A: Array, out: Array, scale: float = 1) -> float: ...

class Lookup(_PanelMatrix):
    span: int
    def __init__(self, k: int, d: int, dtype: DTypeLike, base: int) -> None: ...
    def put(self, part: Array, first: int = 0) -> Self: ...

class Gather(_PanelMatrix):
    def __init__(self, k: int, dtype: DTypeLike, indptr: Array, codes: Array) -> None: ...

class Scatter(_PanelMatrix):
    def __init__(self, k: int, dtype: DTypeLike, indptr: Array, codes: Array) -> None: ...

class Hadamard(_PanelMatrix):
    def __init__(self, picks: Array, signs: Array, first: int, dtype: DTypeLike) -> None: ...
