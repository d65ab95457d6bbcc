from fastrp_ext.aliases import Checkpoint, Int16s, Int32s, Int64s
from fastrp_ext.search.codes.records import RecordTree

MOST_SLACK: int
MOST_POOLED: int
MOST_DEGREE: int

class LinkGraph:
    def __init__(
        self, tree: RecordTree, *, starts: Int64s, targets: Int32s, entry: int
    ) -> None: ...

class BestFirst:
    def __init__(self, graph: LinkGraph) -> None: ...
    def gaps(self, records: Int32s, nodes: Int32s) -> Int64s: ...
    def slacks_to_meet(
        self,
        records: Int32s,
        absent: Int32s,
        depths: Int32s,
        wanted: Int32s,
        checkpoint: Checkpoint,
    ) -> Int16s: ...
