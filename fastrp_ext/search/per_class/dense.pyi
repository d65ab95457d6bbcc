from fastrp_ext.aliases import Array, Checkpoint, Float64s, Int64s

COLUMN_MULTIPLE: int

class QueryStrips:
    def __init__(self, values: Array, d: int, origin: Float64s, unit: float) -> None: ...
    def encode(self, strips: slice) -> None: ...

class ClassScan:
    def __init__(
        self, values: Array, sizes: Int64s, groups: Int64s | None, queries: QueryStrips
    ) -> None: ...
    def run(
        self,
        strips: slice,
        *,
        query_groups: Int64s | None,
        columns: Int64s,
        keys: Float64s,
        checkpoint: Checkpoint,
    ) -> None: ...
