from fastrp_ext.aliases import Array, Float32s, Float64s, Int32s, Int64s

class Postings:
    def __init__(
        self,
        *,
        rows: Int64s,
        columns: Int64s,
        starts: Int64s,
        places: Int32s,
        values: Array,
        magnitudes: Float64s,
        squares: Float64s,
        by_squares: Int32s,
        level_lengths: Int64s,
        level_norms: Float32s,
        longest_row: int,
    ) -> None: ...
