from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastrp_ext.search.collectors import Collector
from fastrp_ext.search.indexes import Index

def walk(
    index: Index,
    collector: Collector,
    records: NDArray[Any] | None,
    stretches: NDArray[Any] | None,
    checkpoint: Callable[[], None],
) -> None: ...
