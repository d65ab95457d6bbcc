"""The worst change of a distance among the same rows, under one projection after another."""

import numpy as np

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.runtime.team import Team
from fastrp._learning.linalg import gram
from fastrp.width import distance_ratios
from fastrp.width._ratios import extreme_places

_MOST_TABLED = 1024  # rows whose distances are stored, in 8 MiB
_CANCELLING = 1e-6  # a squared distance under this share of the squared norms has lost its digits
_UNDERFLOWING = 1e-280  # a squared distance under this has lost its digits too


class PairedRows:
    """Stores the distances before projection, so that they are computed only once.

    They come from inner products, which are fast but can cancel. So they only pick the rows that
    may hold an extreme, and `distance_ratios` measures those exactly.
    """

    def __init__(self, X: Matrix, team: Team) -> None:
        self._X = X
        self._doubtful_rows = np.arange(X.shape[0])
        self._inverses: Array | None = None
        if X.shape[0] <= _MOST_TABLED:
            squares, norms = _squared_distances(X, team)
            doubtful = squares < _CANCELLING * (norms + norms[:, None]) + _UNDERFLOWING
            self._doubtful_rows = np.flatnonzero(doubtful.sum(axis=1) > 1)  # 1 is the diagonal
            if not doubtful.all():
                self._inverses = 1 / np.where(doubtful, np.nan, squares)

    def distortion(self, Z: Array, team: Team) -> float:
        """Return the largest relative change of a distance. Z starts with the rows' images."""
        rows = self._doubtful_rows
        if self._inverses is not None:
            ratios = _squared_distances(Z[: len(self._inverses)], team)[0]
            ratios *= self._inverses
            rows = np.union1d(rows, extreme_places(ratios))
        low, high = distance_ratios(self._X[rows], Z[rows], workers=team.workers)
        return max(1 - low, high - 1)


def _squared_distances(X: Matrix, team: Team) -> tuple[Array, Array]:
    """Return the squared distances between all the rows, and the rows' squared norms."""
    squares = gram(X.astype(FLOAT64), team)
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return squares, norms
