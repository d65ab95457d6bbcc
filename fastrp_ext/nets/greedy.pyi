from fastrp_ext.aliases import Bools, Checkpoint, Float64s, Int64s
from fastrp_ext.search.metrics.comparers import Comparer

def greedy_net(
    comparer: Comparer, rows: Int64s, bound: float, checkpoint: Checkpoint
) -> Int64s: ...
def greedy_from_conflicts(flags: Bools) -> Bools: ...
def greedy_from_lists(conflicts: Int64s) -> Int64s: ...
def meet_centres(
    comparer: Comparer,
    rows: Int64s,
    keys: Float64s,
    centres: Int64s,
    floor: float,
    checkpoint: Checkpoint,
) -> Float64s: ...
def farthest_among(
    comparer: Comparer,
    rows: Int64s,
    keys: Float64s,
    *,
    last: tuple[float, int],
    bound: float,
    taken: Int64s,
    reached: Float64s,
    checkpoint: Checkpoint,
) -> int: ...
