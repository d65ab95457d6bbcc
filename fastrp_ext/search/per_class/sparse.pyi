from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.postings.index import Postings

def scan_postings(
    postings: Postings,
    comparer: Comparer,
    sizes: NDArray[np.int64],
    groups: NDArray[np.int64] | None,
    queries: slice,
    *,
    query_groups: NDArray[np.int64] | None,
    columns: NDArray[np.int64],
    keys: NDArray[np.float64],
    checkpoint: Callable[[], None],
) -> None: ...
