from fastrp_ext.aliases import Int16s, Int32s, Int64s
from fastrp_ext.search.codes.quantizer import Quantizer

class Tree:
    n_leaves: int
    ordered: bool
    def __init__(
        self,
        quantizer: Quantizer,
        *,
        ordered: bool,
        rows: Int64s,
        leaves: Int32s,
        boxes: Int16s,
        splits: Int16s,
        outermost: float,
    ) -> None: ...
    def homes(self, records: Int32s | None, queries: Int64s) -> Int32s: ...
