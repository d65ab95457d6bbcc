from fastrp_ext.aliases import Bools, Checkpoint, Float64s, Int32s, Int64s
from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.postings.index import Postings

class Shortlists:
    def __init__(self, n_queries: int) -> None: ...
    def clear(self) -> None: ...

class DeletableIndex:
    def __init__(
        self,
        rows: Int64s,
        comparer: Comparer,
        *,
        next_copy: Int32s | None,
        ids: Int64s,
        checkpoint: Checkpoint,
    ) -> None: ...
    def refill(
        self, present: Bools, bound: float, shortlists: Shortlists, classes: Int64s | None = None
    ) -> None: ...
    def recount(self) -> None: ...

class DeletablePostings(DeletableIndex):
    def __init__(
        self,
        postings: Postings,
        comparer: Comparer,
        *,
        next_copy: Int32s | None,
        ids: Int64s,
        checkpoint: Checkpoint,
    ) -> None: ...

class DeletableTree(DeletableIndex):
    def __init__(
        self,
        tree: Tree,
        comparer: Comparer,
        *,
        records: Int32s | None,
        relative_norms: Float64s | None,
        next_copy: Int32s | None,
        ids: Int64s,
        checkpoint: Checkpoint,
    ) -> None: ...
