import numpy as np
from numpy.typing import NDArray

from fastrp_ext.search.pools import Pool

def augment(
    *,
    free: Pool,
    unseen: Pool,
    roots: NDArray[np.int64],
    mates: NDArray[np.int64],
    hopeless: NDArray[np.bool_],
    reached: NDArray[np.bool_],
    backwards: bool,
) -> int: ...
def match_greedily(
    pools: tuple[Pool, ...], classes: NDArray[np.int64], places: NDArray[np.int64]
) -> NDArray[np.bool_]: ...
