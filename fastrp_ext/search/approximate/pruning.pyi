from fastrp_ext.aliases import Array, Int32s, Int64s
from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.lists import Codes

class Pruner:
    def __init__(
        self, codes: Codes, links: Int32s, held_out: Array, cover: float, most_candidates: int
    ) -> None: ...
    def link_forward(self, candidates: Candidates, rows: Int32s) -> None: ...
    def link_back(self, sources: Int32s, starts: Int64s, rows: Int32s) -> None: ...
