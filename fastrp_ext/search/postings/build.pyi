from fastrp_ext.aliases import Array, Checkpoint, Float32s, Float64s, Int32s, Int64s
from fastrp_ext.core.points import Points

def list_by_column(
    X: Points, entries: Array, rows: Int64s, slots: Int32s, n_columns: int, checkpoint: Checkpoint
) -> tuple[Int64s, Int32s, Array, Float64s]: ...
def measure_levels(
    starts: Int64s,
    places: Int32s,
    values: Array,
    level_lengths: Int64s,
    n_rows: int,
    checkpoint: Checkpoint,
) -> tuple[Float64s, Float32s]: ...
