from fastrp_ext.aliases import Int16s, Int32s, Int64s
from fastrp_ext.search.codes.quantizer import Quantizer

class TreeBuilder:
    def __init__(
        self,
        quantizer: Quantizer,
        records: Int32s,
        *,
        ordered: bool,
        rows: Int64s,
        leaves: Int32s,
        boxes: Int16s,
        splits: Int16s,
    ) -> None: ...
    def root(self) -> dict[str, int]: ...
    def divide(self, node: dict[str, int]) -> list[dict[str, int]]: ...
    def grow(self, node: dict[str, int]) -> None: ...
    def enclose(self) -> None: ...
