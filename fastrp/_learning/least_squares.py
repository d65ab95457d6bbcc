"""The linear map from projected rows that best restores what a model reads of them."""

import numpy as np

from fastrp._core.inputs.arrays import FLOAT64, Array
from fastrp._core.runtime.memory import allocate

_LARGEST_K = 2048  # the solve takes O(k³) time, which is about a second at this size
# For each feature, what rounding may add to an eigenvalue, as a share of the largest, with room.
_ROUNDING = 8 * float(np.finfo(float).eps)


def check_solvable(k: int) -> None:
    """Refuse a target dimension that is too large for least squares."""
    if k > _LARGEST_K:
        raise ValueError(
            f"Least squares takes k of at most {_LARGEST_K}, not {k}; lower k or use the plug-in."
        )


class LeastSquares:
    """A regression of m targets on k features, fed a block of rows at a time."""

    def __init__(self, k: int, m: int) -> None:
        check_solvable(k)
        self._sums = allocate((k, k + m), FLOAT64, "lower k, or use the plug-in mimic")
        self._sums[:] = 0
        self._gram, self._cross = self._sums[:, :k], self._sums[:, k:]

    def add(self, features: Array, targets: Array) -> None:
        """Add some rows to the normal equations."""
        features = np.asarray(features, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):  # `solve` refuses an overflow
            self._gram += features.T @ features
            self._cross += features.T @ targets

    def solve(self) -> Array:
        """Return the (k, m) coefficients of least norm.

        Directions lost to rounding are dropped. That leaves a worse mimic, never an invalid one.
        """
        from scipy.linalg import lstsq  # slow to import, and most calls do without it

        if not np.isfinite(self._sums).all():
            raise ValueError("The least-squares fit overflows; rescale X or the model.")
        rounding = _ROUNDING * len(self._gram)
        return lstsq(self._gram, self._cross, cond=rounding, lapack_driver="gelsy")[0]
