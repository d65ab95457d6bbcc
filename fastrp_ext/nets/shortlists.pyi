from fastrp_ext.aliases import Checkpoint, Int32s, Int64s
from fastrp_ext.nets.deletable import DeletableIndex, Shortlists

ENTRY_BYTES: int

def list_conflicts(
    index: DeletableIndex,
    shortlists: Shortlists,
    queries: Int64s,
    *,
    longest: int,
    checkpoint: Checkpoint,
) -> Int32s: ...
