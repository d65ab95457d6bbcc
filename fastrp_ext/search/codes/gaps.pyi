from fastrp_ext.aliases import Float64s, Int64s

class GapCloser:
    def __init__(
        self, *, bounds: Int64s, starts: Float64s, lengths: Float64s, places: Float64s
    ) -> None: ...
    def close(self, points: Float64s) -> None: ...
