"""PCA of dense or sparse rows, from the Gram matrix of their shorter side."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from fastrp._core.arrays import FLOAT64, Array, Matrix
from fastrp._core.columns import without_empty_columns
from fastrp._core.parallel import Team, checkpoint
from fastrp._learning.linalg import gram, product
from fastrp.report._sweep import ROUNDING, centred_gram

_AXIS_VALUES = 1 << 22  # of the axes of wide data that are held at a time


class PrincipalAxes:
    """The leading axes of some rows, about their mean if `centred` and else about the origin.

    With fewer rows than columns it keeps each axis as a mixture of the rows, which is smaller.
    """

    def __init__(self, X: Matrix, fitted: Array, count: int, *, centred: bool, team: Team) -> None:
        self._X, self._fitted, self._team = X, fitted, team
        F = self._used_columns()[fitted].astype(FLOAT64)
        self._mixes_rows = F.shape[0] <= F.shape[1]
        products = centred_gram(F, team) if centred else gram(F if self._mixes_rows else F.T, team)
        values, vectors = eigh(products, driver="evd")
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count].copy()
        if self._mixes_rows:
            real = values > ROUNDING * max(values[0], 0)
            vectors = np.where(real, vectors, 0) / np.sqrt(np.where(real, values, 1))
            vectors -= vectors.mean(axis=0) * centred
        self._vectors = vectors

    def _used_columns(self) -> Matrix:
        """Return X; if sparse, without the columns on which no axis has any weight."""
        if not sparse.issparse(self._X):
            return self._X
        X = without_empty_columns(self._X)[1]
        return X[:, np.union1d(X[self._fitted].indices, [0])]  # at least one column

    def coordinates(self, k: int) -> Array:
        """Return every row of X on the first k axes, or on all that there are.

        The mean is left in, since it is taken out only where moving the rows changes nothing.
        """
        X, vectors = self._used_columns(), self._vectors[:, :k]
        if not self._mixes_rows:
            return product(X, vectors.astype(X.dtype), self._team)
        columns = X[self._fitted].T.astype(FLOAT64)
        Z, step = np.empty((X.shape[0], vectors.shape[1]), X.dtype), 1 + _AXIS_VALUES // X.shape[1]
        for start in range(0, Z.shape[1], step):
            checkpoint()
            axes = product(columns, vectors[:, start : start + step], self._team)
            Z[:, start : start + step] = product(X, axes.astype(X.dtype), self._team)
        return Z
