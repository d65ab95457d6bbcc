"""PCA as scikit-learn defines it, from the Gram matrix of the shorter side of the rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.used_columns import without_empty_columns
from fastrp._core.runtime.team import Team, checkpoint
from fastrp._learning.linalg import gram, product
from fastrp.report._linear import ROUNDING, centred_gram
from fastrp.report._sample import near_origin

_AXIS_VALUES = 1 << 22  # of the axes of wide data that are held at a time: 32 MiB


class PrincipalAxes:
    """The leading axes of some rows, about their mean if `centred` and else about the origin.

    With fewer rows than columns it stores each axis as a mixture of the rows, which is smaller.
    It calls `rows` for them again whenever it needs them, so that many fits can be kept at once.
    """

    def __init__(
        self, rows: Callable[[], Matrix], count: int, *, centred: bool, team: Team
    ) -> None:
        self._rows, self._centred, self._team = rows, centred, team
        X, origin, unit = self._fitted_rows()
        self._mean = centred * (origin + unit * X.mean(axis=0))
        self._is_wide = is_wide = X.shape[0] <= X.shape[1]
        products = centred_gram(X, team) if centred else gram(X if is_wide else X.T, team)
        values, vectors = eigh(products, driver="evd")
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count].copy()
        if is_wide:
            real = values > ROUNDING * max(values[0], 0)
            vectors = np.where(real, vectors, 0) / np.sqrt(np.where(real, values, 1))
            vectors -= vectors.mean(axis=0) * centred
        self._vectors = vectors

    def _fitted_rows(self) -> tuple[Matrix, Array, float]:
        X = self._rows()
        if sparse.issparse(X):
            self._columns, X = without_empty_columns(X)
        return near_origin(X, shifts=self._centred)

    def coordinates(self, X: Matrix, k: int) -> Array:
        """Return float64 rows on the first k axes, or on all that there are."""
        if sparse.issparse(X):
            X = self._over_fitted_columns(X)
        vectors, step, parts = self._vectors[:, :k], 1 + _AXIS_VALUES // X.shape[1], []
        mixed = self._fitted_rows()[0] if self._is_wide else None
        for start in range(0, vectors.shape[1], step):
            checkpoint()
            axes = vectors[:, start : start + step]
            if mixed is not None:
                axes = product(mixed.T, axes, self._team)
            # scikit-learn makes each axis's largest weight positive. A user's metric may see that.
            axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
            parts.append(product(X, axes, self._team) - product(axes.T, self._mean))
        return np.hstack(parts)

    def _over_fitted_columns(self, X: Matrix) -> Matrix:
        """Return `X[:, self._columns]`. SciPy would allocate an entry for each of the d columns."""
        is_fitted = np.isin(X.indices, self._columns)
        places = self._columns.searchsorted(X.indices) * is_fitted
        parts = X.data * is_fitted, places, X.indptr
        return sparse.csr_array(parts, (X.shape[0], len(self._mean)))
