from fastrp_ext.aliases import Int32s, Int64s
from fastrp_ext.search.codes.quantizer import Quantizer
from fastrp_ext.search.codes.tree import Tree

SPARE_RECORDS: int

class RecordTree(Tree):
    def __init__(
        self, quantizer: Quantizer, *, rows: Int64s, records: Int32s, outermost: float
    ) -> None: ...
