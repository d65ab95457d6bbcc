from fastrp_ext.aliases import Array, Float32s, Float64s, Int32s

RADIUS: int
MAX_COORDINATES: int
ERROR: int
LOWEST_BIAS: int

class Quantizer:
    bytes: bool
    words: int
    head: int
    row_stride: int
    stride: int
    def __init__(
        self,
        *,
        centre: Float64s,
        scale: float,
        stops: list[int],
        steps: Float32s | None = None,
        gain: float | None = None,
        drift: float = 0,
        queries_share_steps: bool = False,
    ) -> None: ...
    def confine(
        self, X: Array, factors: Float64s | None, out: Float32s, relative_norms: Float64s
    ) -> None: ...
    def round(
        self,
        coordinates: Float32s,
        records: Int32s,
        *,
        as_queries: bool,
        penalties: Float64s | None = None,
    ) -> None: ...

def least_steps(coordinates: Float32s, start: int, stop: int) -> Float32s: ...
