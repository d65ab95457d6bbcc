import numpy as np
from numpy.typing import NDArray

def orthonormalise(rows: NDArray[np.float32]) -> None: ...
