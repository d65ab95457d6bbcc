"""The two classifiers that `analyze` scores, and how projection flips the linear one's answers."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.team import Team
from fastrp._learning.linalg import gram, product
from fastrp.flips import flip_probability
from fastrp.neighbors import nearest
from fastrp.projection import Projection
from fastrp.report._sample import near_origin
from fastrp.report._splits import Split

_PENALTIES = np.logspace(-6, 1, 15)  # as shares of the largest eigenvalue
ROUNDING = 1e-13  # an eigenvalue under this share of the largest counts as 0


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
        X, origin, unit = near_origin(X, shifts=True)
        self.mean, self.weights = origin + unit * X.mean(axis=0), np.zeros((d, n_classes))
        values, vectors = eigh(centred_gram(X, team), driver="evd")
        values = values.clip(0)
        if values[-1] == 0:  # the rows are all equal
            return
        # Sparse, since there may be thousands of classes. The targets are these less the priors.
        members = sparse.csr_array((np.ones(n), (codes, np.arange(n))), (n_classes, n))
        sums, totals = (members @ X, X.sum(axis=0)) if d < n else (members, np.ones(n))
        sums = sums.toarray() if sparse.issparse(sums) else sums
        targets = product(vectors.T, sums.T - np.outer(totals, self.priors), team)
        total, squares = n * (1 - np.square(self.priors).sum()), np.square(targets).sum(axis=1)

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
        if d >= n:
            solution = product(X.T, solution - solution.mean(axis=0), team)
        self.weights = solution / unit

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

    def flipped(self, R: Projection, projected: Array) -> Array:
        """Say for each row whether its class changes when the model and the rows are projected."""
        together = R(np.vstack([self._weights.T, self._origin]), workers=self._team.workers)
        W, origin = together[:-1].T, together[-1]
        return _scores(projected, origin, W, self._team).argmax(axis=1) != self._top

    def chances(self, k: int) -> Array:
        """Bound each row's chance to flip under a Gaussian R. For two classes this is exact."""
        chances = flip_probability(self._cosines(self._top), k, workers=self._team.workers)
        return chances.sum(axis=1).clip(0, 1)


def mistakes(
    Z: Matrix, codes: Array, split: Split, neighbors: Array, team: Team
) -> tuple[Ridge, dict[str, Array]]:
    """Return the linear model of the kept rows, and the held-out rows that it and 1-NN get wrong.

    `neighbors` lists each held-out row's nearest kept rows.
    """
    known, answers = codes[split.kept], codes[split.held]
    model = Ridge(Z[split.kept], known, codes.max() + 1, team)
    guesses = {"linear_error": model.predict(Z[split.held]), "nn_error": known[neighbors[:, 0]]}
    return model, {name: each != answers for name, each in guesses.items()}
