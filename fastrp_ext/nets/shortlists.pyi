from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastrp_ext.nets.deletable import DeletableIndex, Shortlists

ENTRY_BYTES: int

def list_conflicts(
    index: DeletableIndex,
    shortlists: Shortlists,
    queries: NDArray[np.int64],
    *,
    longest: int,
    checkpoint: Callable[[], None],
) -> NDArray[np.int32]: ...
