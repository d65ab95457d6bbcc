from typing import Protocol

from fastrp_ext.aliases import Bools, Float64s, Int32s, Int64s
from fastrp_ext.search.metrics.comparers import Comparer

class RowFilter(Protocol):
    @property
    def allowed(self) -> Bools | None: ...
    @property
    def groups(self) -> Int64s | None: ...
    @property
    def query_groups(self) -> Int64s | None: ...

class Collector:
    comparer: Comparer
    queries: memoryview
    def finish_slots(self, start: int, stop: int) -> None: ...

class Nearest(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: Int64s,
        next_copy: Int32s | None,
        *,
        keys: Float64s,
        indices: Int64s,
        offset: int = 0,
        ids: Int64s | None = None,
        excluded: Int64s | None = None,
        filter: RowFilter | None = None,
    ) -> None: ...

class Within(Collector):
    def __init__(
        self,
        comparer: Comparer,
        queries: Int64s,
        next_copy: Int32s | None,
        *,
        bound: float,
        counts: Int64s,
        starts: Int64s,
        indices: Int64s,
        keys: Float64s,
        offset: int,
        ids: Int64s | None,
        excluded: Int64s | None,
        filter: RowFilter | None,
    ) -> None: ...

def sort_matches(
    first_indices: Int64s,
    first_keys: Float64s,
    starts: Int64s,
    indices: Int64s,
    keys: Float64s,
    by_key: bool,
) -> None: ...
