from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.postings.index import Postings

class Shortlists:
    def __init__(self, n_queries: int) -> None: ...
    def clear(self) -> None: ...

class DeletableIndex:
    def __init__(
        self,
        rows: NDArray[np.int64],
        comparer: Comparer,
        *,
        next_copy: NDArray[np.int32] | None,
        ids: NDArray[np.int64],
        checkpoint: Callable[[], None],
    ) -> None: ...
    def refill(
        self,
        present: NDArray[np.bool_],
        bound: float,
        shortlists: Shortlists,
        classes: NDArray[np.int64] | None = None,
    ) -> None: ...
    def recount(self) -> None: ...

class DeletablePostings(DeletableIndex):
    def __init__(
        self,
        postings: Postings,
        comparer: Comparer,
        *,
        next_copy: NDArray[np.int32] | None,
        ids: NDArray[np.int64],
        checkpoint: Callable[[], None],
    ) -> None: ...

class DeletableTree(DeletableIndex):
    def __init__(
        self,
        tree: Tree,
        comparer: Comparer,
        *,
        records: NDArray[np.int32] | None,
        relative_norms: NDArray[np.float64] | None,
        next_copy: NDArray[np.int32] | None,
        ids: NDArray[np.int64],
        checkpoint: Callable[[], None],
    ) -> None: ...
