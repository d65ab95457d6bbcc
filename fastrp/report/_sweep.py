"""The measurements behind `analyze`: a random split of a sample, and a projection for each k."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from fastrp import bounds
from fastrp._core.arrays import FLOAT64, Array, Matrix
from fastrp._core.parallel import Team
from fastrp._core.recall import recall
from fastrp._learning.linalg import gram, product
from fastrp.flips import flip_probability
from fastrp.neighbors import nearest
from fastrp.neighbors._metrics import Function, Metric
from fastrp.projection import Projection
from fastrp.report._pairs import PairedRows

NEIGHBORS = 10  # whose recall is measured
ROWS_PER_HELD = 4  # a trial tests on a quarter of the rows
_KEPT_PER_NEIGHBOR = 4  # in a tiny sample, keeps the recall that chance gives to a quarter
_PENALTIES = np.logspace(-6, 1, 15)  # as shares of the largest eigenvalue
ROUNDING = 1e-13  # an eigenvalue under this share of the largest counts as 0
_LEAST_VARIANCE = 1e-280  # where no row exceeds 1; a smaller one's penalties would underflow


def centred_gram(X: Matrix, team: Team) -> Array:
    """Return C'C for the centred rows C if d < n, else CC'. X must lie around the origin."""
    n, d = X.shape
    if d < n:
        sums = X.sum(axis=0)
        return gram(X.T, team) - np.outer(sums, sums / n)
    products = gram(X, team)
    products -= products.mean(axis=0)
    return products - products.mean(axis=1, keepdims=True)


class Ridge:
    """Least squares on class indicators, penalised as generalised cross-validation suggests.

    It needs one eigendecomposition, of the Gram matrix of the shorter side of X.
    """

    def __init__(self, X: Matrix, codes: Array, n_classes: int, team: Team) -> None:
        n, d = X.shape
        self.priors, self._team = np.bincount(codes, minlength=n_classes) / n, team
        Y = (codes[:, None] == np.arange(n_classes)) - self.priors
        X = X.astype(FLOAT64)
        self.mean, self.weights = X.sum(axis=0) / n, np.zeros((d, n_classes))
        values, vectors = eigh(centred_gram(X, team), driver="evd")
        values = values.clip(0)
        if values[-1] <= max(ROUNDING * n * np.square(self.mean).sum(), _LEAST_VARIANCE):
            return  # the rows are all equal, as far as rounding shows
        targets = product(vectors.T, product(X.T, Y, team) if d < n else Y, team)
        total, squares = np.square(Y).sum(), np.square(targets).sum(axis=1)

        def risk(penalty: float) -> float:
            damped = values + penalty
            if d < n:
                residual = max(total - (squares / damped * (1 + penalty / damped)).sum(), 0)
            else:
                residual = (squares * np.square(penalty / damped)).sum()
            # The criterion is erratic near interpolation, so the fit is charged one more row.
            return residual / max(n - 2 - (values / damped).sum(), 1e-9) ** 2

        penalty = min(_PENALTIES[::-1] * values[-1], key=risk)
        solution = product(vectors, targets / (values + penalty)[:, None], team)
        self.weights = solution if d < n else product(X.T, solution - solution.mean(axis=0), team)

    def predict(self, X: Matrix) -> Array:
        """Return the class of each row."""
        return (_scores(X, self.mean, self.weights, self._team) + self.priors).argmax(axis=1)

    def origin(self) -> Array:
        """Return the point nearest to the mean at which all the classes tie."""
        gaps = self.priors.mean() - self.priors
        values, vectors = eigh(gram(self.weights.T, self._team))
        real = values > ROUNDING * values[-1]
        shares = product(vectors[:, real], product(vectors[:, real].T, gaps) / values[real])
        return self.mean + product(self.weights, shares)


def _scores(X: Matrix, origin: Array, W: Array, team: Team) -> Array:
    """Return (X - origin) @ W."""
    return product(X, W, team) - product(W.T, origin)


def _all_distances(X: Matrix, Q: Matrix, team: Team) -> Array:
    """Return the distance from each row of Q to each of the few rows of X."""
    distances, indices = nearest(X, Q, X.shape[0], workers=team.workers)
    return np.take_along_axis(distances, indices.argsort(axis=1), axis=1)


class Flips:
    """A linear model as hyperplanes through one point, about which the rows are then projected.

    That leaves no intercept, so the chance of crossing each hyperplane is known exactly.
    """

    def __init__(self, model: Ridge, X: Matrix, team: Team) -> None:
        self._origin, self._weights, self._team = model.origin(), model.weights, team
        self._scores = _scores(X, self._origin, self._weights, team)
        origin = sparse.csr_array(self._origin[None]) if sparse.issparse(X) else self._origin[None]
        self._lengths = _all_distances(origin, X, team)[:, 0]
        self._normals = _all_distances(self._weights.T, self._weights.T, team)
        self._top = self._scores.argmax(axis=1)

    def _cosines(self, codes: Array) -> Array:
        """Return each row's normalised margin between the given class and each of the others."""
        others = np.arange(len(self._normals)) != codes[:, None]
        leads = np.take_along_axis(self._scores, codes[:, None], 1) - self._scores
        sizes = self._normals[codes] * self._lengths[:, None]
        cosines = np.divide(leads, sizes, out=np.zeros_like(leads), where=sizes > 0)
        return cosines[others].reshape(len(codes), -1).clip(-1, 1)

    def margins(self, codes: Array) -> Array:
        """Return each row's least normalised margin, which is negative if it is misclassified."""
        return self._cosines(codes).min(axis=1)

    def rate(self, R: Projection, projected: Array) -> float:
        """Return the share of the rows whose class changes when model and rows are projected."""
        together = R(np.vstack([self._weights.T, self._origin]), workers=self._team.workers)
        W, origin = together[:-1].T, together[-1]
        return float(np.mean(_scores(projected, origin, W, self._team).argmax(axis=1) != self._top))

    def bound(self, k: int) -> float:
        """Bound the mean of `rate` for Gaussian R by a union, which is exact for two classes."""
        chances = flip_probability(self._cosines(self._top), k, workers=self._team.workers)
        return float(chances.sum(axis=1).clip(0, 1).mean())


class Trial:
    """A split of the sample, in this `order`, into a quarter to test on and the rest."""

    def __init__(
        self, X: Matrix, codes: Array | None, order: Array, metric: Metric, team: Team
    ) -> None:
        self._X, self._codes, self._metric, self._team = X, codes, metric, team
        self._held, self._kept = np.split(order, [held_rows(len(order))])
        self._truth = self._neighbors(X)
        self.uncompressed: dict[str, float] = {}
        if codes is not None:
            model, self.uncompressed = self._errors(X, codes, self._truth)
            self._flips = Flips(model, X[self._held], team)
            self.margins = self._flips.margins(codes[self._held])

    def _neighbors(self, Z: Matrix) -> Array:
        count = neighbor_count(len(self._kept))
        return neighbors(Z[self._kept], Z[self._held], count, self._metric, self._team)

    def _reduced_neighbors(self, Z: Array) -> Array:
        try:
            return self._neighbors(Z)
        except ValueError as error:
            if not isinstance(self._metric, Function):
                raise
            raise ValueError(
                f"metric={self._metric.name} works on X, but not on rows reduced to "
                f"k={Z.shape[1]}; make it take rows of any length and sign."
            ) from error

    def _errors(self, Z: Matrix, codes: Array, found: Array) -> tuple[Ridge, dict[str, float]]:
        return errors_after(Z, codes, self._held, self._kept, found, self._team)

    def measure(self, R: Projection, paired: PairedRows) -> dict[str, float]:
        """Return what one projection does."""
        Z = R(self._X, workers=self._team.workers)
        distortion, found = paired.distortion(Z, self._team), self._reduced_neighbors(Z)
        results = {"distortion": distortion, "recall": recall(self._truth, found)}
        if self._codes is not None:
            results |= self._errors(Z, self._codes, found)[1]
            results["flip_rate"] = self._flips.rate(R, Z[self._held])
            if R.kind == "gaussian":
                results["flip_bound"] = self._flips.bound(R.shape[0])
        return results


def errors_after(
    Z: Matrix, codes: Array, held: Array, kept: Array, found: Array, team: Team
) -> tuple[Ridge, dict[str, float]]:
    """Return the linear model of the kept rows, its error, and that of the neighbours `found`."""
    known, answers = codes[kept], codes[held]
    model = Ridge(Z[kept], known, codes.max() + 1, team)
    guesses = {"linear_error": model.predict(Z[held]), "nn_error": known[found[:, 0]]}
    return model, {name: float(np.mean(each != answers)) for name, each in guesses.items()}


def neighbors(
    X: Matrix, Q: Matrix, count: int, metric: Metric, team: Team, where: Array | None = None
) -> Array:
    """Return the rows of X nearest to each of Q, without compiling a user's function again."""
    options: dict[str, Any] = {"metric": metric, "where": where, "workers": team.workers}
    return nearest(X, Q, count, **options).indices


def neighbor_count(n_kept: int) -> int:
    """Return how many neighbours recall counts among so many rows."""
    return min(NEIGHBORS, max(1, n_kept // _KEPT_PER_NEIGHBOR))


def held_rows(n: int) -> int:
    """Return how many of n rows a trial tests on."""
    return n // ROWS_PER_HELD


def error_bound(rates: Any, n: int, n_choices: int) -> bounds.Bound:
    """Bound the true error rate of every trial's classifier at once, from a sample of n rows."""
    held = held_rows(n)
    return bounds.holdout(round(max(rates) * held), held, n_choices=n_choices * len(rates))
