from typing import Any

from fastrp_ext.aliases import Float32s
from fastrp_ext.search.codes.gaps import GapCloser
from fastrp_ext.search.codes.quantizer import Quantizer
from fastrp_ext.search.metrics.comparers import Comparer

class QueryEncoder:
    records: Any  # memory views
    relative_norms: Any
    def __init__(
        self,
        quantizer: Quantizer,
        comparer: Comparer,
        gaps: GapCloser | None,
        axes: Float32s | None,
    ) -> None: ...
