"""The linear map from projected rows that best restores what a model reads of them."""

from __future__ import annotations

import numpy as np

from fastrp._core.arrays import FLOAT64, Array, Matrix
from fastrp._core.memory import allocate

_LARGEST_K = 2048  # the solve takes O(k^3) time and cannot be interrupted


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

    def add(self, features: Array, targets: Matrix) -> None:
        features = features.astype(np.float64, copy=False)
        self._gram += features.T @ features
        self._cross += features.T @ targets

    def solve(self) -> Array:
        """Return the (k, m) coefficients of least norm.

        Directions lost to rounding are dropped. That leaves a worse mimic, never an invalid one.
        """
        if not np.isfinite(self._sums).all():
            raise ValueError("The least-squares fit overflows; rescale X or the model.")
        values, vectors = np.linalg.eigh(self._gram)
        kept = values > len(values) * np.finfo(float).eps * values[-1]
        return vectors[:, kept] @ (vectors[:, kept].T @ self._cross / values[kept, None])
