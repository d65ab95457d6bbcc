"""Classification by Lipschitz extension."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_real
from fastrp._learning.lipschitz_extension import raise_to_extension
from fastrp._sklearn import all_or_nothing
from fastrp.learn._base import Classifier
from fastrp.learn._sparse_extension import raise_to_sparse_extension
from fastrp.neighbors import nearest


@dataclass(eq=False, repr=False)
class LipschitzClassifier(Classifier):
    """Extend each class's margins from its training rows to all of space, and take the largest.

    A training row z has the margin f(z), half its distance to the nearest row of another class.
    A class scores max f(z) - constant ‖z - u‖ over its rows at the projected point u: the least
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

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and measure their margins."""
        as_real(self.constant, "constant", 0.5, 1e100, "[]")
        Z, _ = self._start(X, y)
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

    def _raise_to_class(self, best: Array, Z: Matrix, code: int, team: Team) -> None:
        """Raise each entry of `best` to one class's score over the constant, if that is higher."""
        X, heights = self._points, self.margins_ / float(self.constant)
        members = np.flatnonzero(self._codes == code)
        if sparse.issparse(X):
            raise_to_sparse_extension(best, Z, X=X, anchors=members, heights=heights, team=team)
        else:
            raise_to_extension(
                best, Z, X=X, anchors=members, heights=heights, constant=1.0, team=team
            )

    def _is_stored(self, Z: Matrix) -> Array:
        return nearest(self._points, Z, workers=self._workers).distances[:, 0] == 0

    def _predict_codes(self, Z: Matrix) -> Array:
        best, winners = np.full(Z.shape[0], -np.inf), np.zeros(Z.shape[0], np.intp)
        team, constant = Team(self._workers), float(self.constant)
        for code in range(len(self.classes_)):
            before = best * constant  # rounded as in `_scores`, so that the same classes tie
            self._raise_to_class(best, Z, code, team)
            winners[best * constant > before] = code
        return winners

    def _scores(self, Z: Matrix) -> Array:
        scores = allocate((Z.shape[0], len(self.classes_)), FLOAT64, "pass fewer rows at a time")
        scores[:], team = -np.inf, Team(self._workers)
        for code, best in enumerate(scores.T):
            self._raise_to_class(best, Z, code, team)
        scores *= float(self.constant)
        return scores
