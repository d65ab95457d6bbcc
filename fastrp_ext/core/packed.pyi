from fastrp_ext.aliases import Array

class PackedMatrix:
    k: int
    d: int
    height: int
    def apply(self, X: Array, out: Array, scale: float = 1) -> float: ...
