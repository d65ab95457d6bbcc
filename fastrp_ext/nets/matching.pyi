from fastrp_ext.aliases import Bools, Int64s
from fastrp_ext.nets.deletable import DeletableIndex

def augment(
    *,
    free: DeletableIndex,
    unseen: DeletableIndex,
    roots: Int64s,
    mates: Int64s,
    hopeless: Bools,
    reached: Bools,
    backwards: bool,
) -> int: ...

class GreedyMatching:
    def __init__(self, index: DeletableIndex, paired: Bools) -> None: ...
    def match(self, rows: Int64s, most_seconds: float) -> int: ...
