"""Compressive empirical risk minimisation: linear, quadratic and two-layer models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from fastrp import bounds
from fastrp._core.inputs.arrays import Array, Matrix, as_vector
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp._learning.activations import ACTIVATIONS, BuiltInActivation
from fastrp._learning.linalg import product
from fastrp._sklearn import all_or_nothing
from fastrp.distortion import Linear, Network
from fastrp.learn import _network
from fastrp.learn._base import Classifier, Predictor, count_errors
from fastrp.learn._network import (
    BOUNDED_ACTIVATIONS,
    Layers,
    Loss,
    ScaledRows,
    Term,
    log_loss,
    mean_loss,
    new_layers,
)

_MOST_QUADRATIC = 1024  # features, at which the matrix of each output takes 8 MiB


@dataclass(eq=False, repr=False, kw_only=True)
class GradientTrained(Predictor):
    """A predictor whose weights L-BFGS finds."""

    alpha: float = 0.01
    max_iter: int = 1000
    tol: float = 1e-5

    def _train(
        self,
        start: Layers,
        terms: Sequence[Term],
        rows: ScaledRows,
        *,
        decay: float | Array = 1.0,
        limit: float | None = None,
    ) -> Layers:
        decay = decay * as_real(self.alpha, "alpha", 0, 1e12, "[]") / rows.n
        stop = as_count(self.max_iter, "max_iter", 1, 10**7), as_real(self.tol, "tol", 0, 1, "[)")
        layers, self.n_iter_ = _network.train(start, terms, rows, decay, limit, *stop)
        return layers

    def _pulled_back(self, weights: Array) -> Array:
        """Return rows of weights on the projected features as weights on the original ones."""
        R = self.projection_
        return weights if R is None else R.adjoint(weights, workers=self._workers)


class Probabilistic(GradientTrained, Classifier):
    """A classifier whose scores are logits."""

    @property
    def _outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def decision_function(self, X: Matrix) -> Array:
        """Return each class's logit, or for two classes the log-odds of the second."""
        scores = self._scores(self._rows(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Matrix) -> Array:
        """Return the probability of each class, in the order of `classes_`."""
        return np.exp(_network.log_probabilities(self._scores(self._rows(X))))


class Halfspace(Probabilistic):
    """A classifier that, for two classes, is a halfspace in some fixed features."""

    def _count_errors(self, Z: Matrix, codes: Array, n_features: int | None) -> Self:
        """Record the evidence for `bounds.halfspace`. Without `n_features`, there is none."""
        self._evidence = self._evidence_without_copies = None
        if self._outputs == 1 and n_features is not None:
            wrong = ~(self._scores(Z)[:, 0] * (2 * codes - 1) > 0)  # a score of 0 counts as wrong
            self._evidence = *count_errors(wrong), n_features
            self._evidence_without_copies = *count_errors(wrong[self._is_first_copy(Z)]), n_features
        return self

    def _training_bound(self, *evidence: int, **options: Any) -> bounds.Bound:
        return bounds.halfspace(*evidence, **options)


def linear_start(d: int, outputs: int, rng: np.random.Generator) -> Layers:
    """Return a linear model with zero weights, as a network whose V is the identity."""
    return new_layers(d, np.eye(outputs), 0, rng)


def affine(Z: Matrix, W: Array, b: Array, team: Team) -> Array:
    """Return Z @ W + b in float64, without a whole copy of Z."""
    return np.concatenate([product(block, W, team) for _, block in blocks(Z, W.shape[1])]) + b


@dataclass(eq=False, repr=False, kw_only=True)
class CompressiveLinearClassifier(Halfspace):
    """Logistic regression on the projected rows. For two classes, `certificate()` needs no data.

    It minimises the summed log loss plus alpha ‖coef‖² / 2, after the rows are centred and scaled
    by one factor to a mean squared norm of 1; so alpha does not depend on the data's units.

    Parameters
    ----------
    alpha : float
    max_iter, tol
        L-BFGS stops after `max_iter` steps, or once a step lowers the objective by `tol` a row.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    coef_, intercept_ : ndarrays of shapes (n_outputs, k) and (n_outputs,)
        For the projected rows, unscaled. Two classes have one output, and more have one each.
    classes_, n_iter_, projection_

    Examples
    --------
    >>> import numpy as np
    >>> y = np.arange(2000) % 2
    >>> X = np.random.default_rng(0).normal(y[:, None], 0.3, (2000, 500))
    >>> model = CompressiveLinearClassifier(n_components=20, random_state=0).fit(X, y)
    >>> model.score(X, y), round(model.certificate().value, 2)
    (1.0, 0.08)
    """

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and find the weights."""
        Z, rng = self._start(X, y)
        codes, rows = self._encode(y, Z.shape[0]), ScaledRows(Z, Team(self._workers))
        terms = [mean_loss(rows, codes, log_loss, _network.no_activation)]
        start = linear_start(rows.d, self._outputs, rng)
        W, b, _, c = rows.unscaled(self._train(start, terms, rows))
        self.coef_, self.intercept_ = W.T, b + c
        return self._count_errors(Z, codes, rows.d)

    def _scores(self, Z: Matrix) -> Array:
        return affine(Z, self.coef_.T, self.intercept_, Team(self._workers))

    def _model(self) -> Linear:
        return Linear(self._pulled_back(self.coef_), self.intercept_)


@dataclass(eq=False, repr=False, kw_only=True)
class CompressiveQuadraticClassifier(Halfspace):
    """Logistic regression on z'Az + w'z + b for projected rows z, with a nuclear-norm penalty.

    It minimises the summed log loss plus alpha (‖A‖* + ‖w‖² / 2), on rows scaled as in
    `CompressiveLinearClassifier`. The nuclear norm is what limits the distortion of such a model
    (Kabán and Reeve, 2024, Prop 11). It takes at most 1,024 features after projection.

    Parameters
    ----------
    rank : int or None
        Each A has at most this many positive eigenvalues, and as many negative. Time is in
        proportion. None sets no limit, which makes the problem convex.
    alpha, max_iter, tol
        As for `CompressiveLinearClassifier`.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    mean_ : ndarray of shape (k,); z is a projected row less this
    matrices_, weights_, intercept_ : A, w and b, each with one entry for each output
    classes_, n_iter_, projection_

    Examples
    --------
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], ["same", "same", "other", "other"]
    >>> CompressiveQuadraticClassifier(random_state=0).fit(X, y).predict([[2, 3]])
    array(['same'], dtype='<U5')
    """

    alpha: float = 0.3
    rank: int | None = 4

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and find the weights."""
        Z, rng = self._start(X, y)
        k = Z.shape[1]
        if k > _MOST_QUADRATIC:
            raise ValueError(
                f"A quadratic model of {k} features is too large; "
                f"set n_components to {_MOST_QUADRATIC} or, better, far less."
            )
        codes, rows = self._encode(y, Z.shape[0]), ScaledRows(Z, Team(self._workers))
        rank = k if self.rank is None else min(k, as_count(self.rank, "rank"))
        outputs = self._outputs

        # Write A = PP' - NN'. The least |P|² + |N|² over such factors is the nuclear norm of A. So
        # the model is a network whose first units are linear and whose others square their input.
        def activation(A: Array) -> tuple[Array, Array]:
            H, slopes = A * A, 2 * A
            H[:, :outputs], slopes[:, :outputs] = A[:, :outputs], 1
            return H, slopes

        signs = np.kron(np.repeat([1.0, -1.0], rank)[:, None], np.eye(outputs))
        start = new_layers(k, np.vstack([np.eye(outputs), signs]), 0.1, rng)
        loss = mean_loss(rows, codes, log_loss, activation)

        def loss_without_biases(layers: Layers) -> tuple[float, Layers]:
            value, gradient = loss(layers)
            return value, gradient._replace(b=start.b)  # b stays 0, or it would add to w

        decay = np.repeat([1.0, 2.0], [outputs, len(signs)])
        W, _, _, self.intercept_ = self._train(start, [loss_without_biases], rows, decay=decay)
        self.mean_, self.weights_ = rows.mean, W[:, :outputs].T / rows.scale
        factors = W[:, outputs:] / rows.scale
        if np.abs(factors).max(initial=0) > 1e150:
            raise ValueError(f"X has a spread of {rows.scale:.0e}, too small to square; rescale X.")
        self.matrices_ = np.array([product(factors * column, factors.T) for column in signs.T])
        return self._count_errors(Z, codes, k * (k + 3) // 2)

    def _scores(self, Z: Matrix) -> Array:
        team = Team(self._workers)

        def score(z: Array) -> Array:
            forms = [np.einsum("ij,ij->i", product(z, A, team), z) for A in self.matrices_]
            return np.column_stack(forms) + product(z, self.weights_.T, team) + self.intercept_

        return np.concatenate([score(block - self.mean_) for _, block in blocks(Z, Z.shape[1])])


@dataclass(eq=False, repr=False, kw_only=True)
class TwoLayers(GradientTrained):
    """A network with a bounded activation and a limit on the 1-norm of its output weights."""

    n_hidden: int = 64
    activation: str = "tanh"
    output_norm: float = 30.0
    alpha: float = 0.3

    @property
    def _activation(self) -> BuiltInActivation:
        return ACTIVATIONS[as_choice(self.activation, "activation", BOUNDED_ACTIVATIONS)]

    def _network_start(
        self, d: int, outputs: int, rng: np.random.Generator
    ) -> tuple[Layers, float]:
        """Return starting weights and the limit on the output weights."""
        units = as_count(self.n_hidden, "n_hidden", 1, 2**16)
        limit = as_real(self.output_norm, "output_norm", 1e-12, 1e12, "[]")
        V = rng.uniform(-1, 1, (units, outputs)) * min(limit, units**0.5) / units
        return new_layers(d, V, 1, rng)._replace(b=rng.uniform(-1, 1, units)), limit

    def _fit_network(
        self, Z: Matrix, targets: Array, loss: Loss, outputs: int, rng: np.random.Generator
    ) -> Layers:
        rows = ScaledRows(Z, Team(self._workers))
        start, limit = self._network_start(rows.d, outputs, rng)
        terms = [mean_loss(rows, targets, loss, self._activation.with_slopes)]
        return rows.unscaled(self._train(start, terms, rows, limit=limit))

    def _store(self, W: Array, b: Array, V: Array, c: Array) -> Self:
        self.coefs_, self.intercepts_ = [W, V], [b, c]
        return self

    def _scores(self, Z: Matrix) -> Array:
        (W, V), (b, c) = self.coefs_, self.intercepts_
        activation, team = self._activation.of_array, Team(self._workers)
        hidden = (activation(product(block, W, team) + b) for _, block in blocks(Z, len(b)))
        return np.concatenate([product(H, V, team) for H in hidden]) + c

    def _model(self) -> Any:
        (W, V), (b, c) = self.coefs_, self.intercepts_
        return Network(self._pulled_back(W.T).T, V, self.activation, hidden_bias=b, intercept=c)


@dataclass(eq=False, repr=False, kw_only=True)
class CompressiveMLPClassifier(TwoLayers, Probabilistic):
    """The two-layer network of Kabán (2019) on the projected rows, under the log loss.

    Parameters
    ----------
    n_hidden : int
    activation : "tanh" or "logistic"
    output_norm : float
        The most that the absolute values of one output's weights may add up to.
    alpha, max_iter, tol
        As for `CompressiveLinearClassifier`; alpha penalises the first layer.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    coefs_, intercepts_ : lists of the two layers' weights and biases, as in scikit-learn's MLP
    classes_, n_iter_, projection_

    Examples
    --------
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]] * 10, [0, 0, 1, 1] * 10
    >>> CompressiveMLPClassifier(random_state=0).fit(X, y).predict(X[:4])
    array([0, 0, 1, 1])
    """

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and find the weights."""
        Z, rng = self._start(X, y)
        codes = self._encode(y, Z.shape[0])
        return self._store(*self._fit_network(Z, codes, log_loss, self._outputs, rng))


@dataclass(eq=False, repr=False, kw_only=True)
class CompressiveMLPRegressor(RegressorMixin, TwoLayers):
    """The network of `CompressiveMLPClassifier`, with its parameters, under the squared loss.

    y is one number a row. It is standardised for training, so `output_norm` counts in standard
    deviations of y.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = CompressiveMLPRegressor(random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Project the rows of X and find the weights."""
        Z, rng = self._start(X, y)
        y = as_vector(self._column(y), "y", Z.shape[0])
        mean, spread = y.mean(), y.std() or np.ptp(y)  # the squares of tiny values underflow
        targets = (y - mean) / (spread or 1)
        W, b, V, c = self._fit_network(Z, targets, _network.squared_loss, 1, rng)
        return self._store(W, b, V * spread, c * spread + mean)

    def predict(self, X: Matrix) -> Array:
        """Return the network's output for each row of X."""
        return self._scores(self._rows(X))[:, 0]
