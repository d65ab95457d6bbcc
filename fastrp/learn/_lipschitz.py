"""Classification by Lipschitz extension."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.metrics import euclidean_distances

from fastrp._core.arrays import FLOAT64, Array, Matrix, row_block
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.scalars import as_real
from fastrp.learn._base import Classifier
from fastrp.neighbors import nearest
from fastrp_ext.core.products import Strips

_ANCHORS = 512  # training rows that are compared with a tile of queries at a time
_QUERIES = 192


@dataclass(eq=False, repr=False)
class LipschitzClassifier(Classifier):
    """Extend each class's margins from its training rows to all of space, and take the largest.

    A training row z has the margin f(z), half its distance to the nearest row of another class.
    A class scores max f(z) - constant |z - u| over its rows at the projected point u: the least
    Lipschitz extension of f (Kabán and Reeve, 2024, Lemma 23). So a row deep inside its class
    reaches further than a stray one. Predicting compares each query with every training row.

    Parameters
    ----------
    constant : float, at least 0.5
        The Lipschitz constant. As it grows, the classifier becomes 1-NN.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    margins_ : ndarray, f for each training row
    classes_, projection_

    Examples
    --------
    >>> model = LipschitzClassifier().fit([[0], [4], [6]], ["a", "a", "b"])
    >>> model.margins_
    array([3., 1., 1.])
    >>> model.decision_function([[0], [6]])
    array([-4.,  1.])
    """

    constant: float = 1.0

    _searches = True

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and measure their margins."""
        as_real(self.constant, "constant", 0.5, 1e100, "[]")
        Z, _ = self._start(X)
        codes = self._encode(y, Z.shape[0])
        margins = np.empty(len(codes))
        for code in range(len(self.classes_)):
            own = codes == code
            margins[own] = nearest(Z[~own], Z[own], workers=self._workers).distances[:, 0] / 2
        self._points = Z.copy() if self.projection_ is None else Z
        self._codes, self.margins_ = codes, margins
        return self

    def decision_function(self, X: Matrix) -> Array:
        """Return each class's score, or for two classes half the second's less half the first's."""
        scores = self._scores(self._rows(X))
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def _scores(self, Z: Matrix) -> Array:
        m, team = Z.shape[0], Team(self._workers)
        scores = np.full((m, len(self.classes_)), -np.inf)
        heights = self.margins_ / float(self.constant)
        for code, best in enumerate(scores.T):
            members = np.flatnonzero(self._codes == code)
            for anchors in np.split(members, range(_ANCHORS, len(members), _ANCHORS)):
                checkpoint()
                _raise_to_cones(best, Z, self._points[anchors], heights[anchors], team)
        return scores * float(self.constant)


def _raise_to_cones(best: Array, Z: Matrix, apexes: Matrix, heights: Array, team: Team) -> None:
    """Raise best[i] to the largest heights[j] - |Z[i] - apexes[j]|."""
    squares = _squared_distances(row_block(apexes, 0, len(heights), FLOAT64))

    def tile(rows: slice) -> None:
        depths = squares(row_block(Z, rows.start, rows.stop, FLOAT64))
        np.sqrt(depths, out=depths)
        depths -= heights
        np.maximum(best[rows], -depths.min(axis=1), out=best[rows])

    seconds = len(best) * (apexes.size * 1e-10 + len(heights) * 3e-9)
    team.split(tile, len(best), seconds, most=_QUERIES)


def _squared_distances(points: Matrix) -> Callable[[Matrix], Array]:
    """Return the function from a block of float64 rows to their squared distances to `points`."""
    if sparse.issparse(points):
        return lambda rows: euclidean_distances(rows, points, squared=True)
    packed = Strips(len(points), points.shape[1], FLOAT64).put(points)

    def squares(rows: Matrix) -> Array:
        out = np.empty((rows.shape[0], len(points)))
        packed.distances(rows.toarray() if sparse.issparse(rows) else rows, out)
        return out

    return squares
