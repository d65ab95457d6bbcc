"""Semi-supervised learning with the compressive distortion as the regulariser."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import eigh

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, as_matrix, check_values
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_count, as_real
from fastrp._learning.linalg import dot, gram, product
from fastrp._sklearn import all_or_nothing, estimator_rows
from fastrp.distortion import Linear
from fastrp.learn import _network
from fastrp.learn._compressive import Halfspace, TwoLayers, affine, linear_start
from fastrp.learn._digest import digest_of
from fastrp.learn._network import Layers, ScaledRows, Term, WithSlopes

_CORNER = 0.05  # |t| is rounded to √(t² + _CORNER²) - _CORNER, which L-BFGS can minimise


@dataclass(eq=False, repr=False, kw_only=True)
class DistortionRegularizedClassifier(TwoLayers, Halfspace):
    """Fit the labelled rows while keeping the model's distortion low on unlabelled ones too.

    This is objective (45) of Kabán and Reeve (2024) in its practical form: the mean loss plus twice
    the distortion. The distortion is the mean total-variation distance by which a projection would
    move a row's class probabilities, so it pushes the boundary away from dense regions. The
    model itself sees every feature, and `projection_` is None. A low objective certifies nothing.

    The objective alone can be least with every unlabelled row in one class. So training first fits
    the labels only, and then also penalises a drift from the class shares that this fit predicts.
    It simulates the plug-in's error on centred rows by normal noise, which has exactly that error's
    covariance under a Gaussian projection; `kind` matters only to `distortion`.

    Parameters
    ----------
    n_components : int or None
        The k at which distortion is penalised; smaller is stricter. None leaves the term out.
    distortion_weight : float
    n_hidden : int
        0 gives a linear model, and more the network of `CompressiveMLPClassifier`.
    activation, output_norm, alpha, max_iter, tol
        As for `CompressiveMLPClassifier`.
    kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    coefs_, intercepts_ : lists of the weights and biases of the one or two layers
    classes_, n_iter_, projection_

    Examples
    --------
    >>> import numpy as np
    >>> sides = np.arange(400) % 2
    >>> X = np.random.default_rng(0).normal(sides[:, None], 1.0, (400, 50))
    >>> model = DistortionRegularizedClassifier(random_state=0)
    >>> model.fit(X[:10], sides[:10], X_unlabeled=X[10:]).score(X, sides) > 0.99
    True
    """

    n_components: int | None = 256
    distortion_weight: float = 2.0
    n_hidden: int = 0
    alpha: float = 0.01

    _projects = False

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, X_unlabeled: Matrix | None = None) -> Self:
        """Find the weights. The distortion is measured on X and `X_unlabeled` together."""
        X, rng = self._start(X, y)
        codes, team = self._encode(y, X.shape[0]), Team(self._workers)
        weight = as_real(self.distortion_weight, "distortion_weight", 0, 1e12, "[]")
        joined = X
        if X_unlabeled is not None:
            more = self._unlabelled_rows(X_unlabeled)
            self._digests = [*self._digests, digest_of(more, team)]  # it is not held out either
            joined = _stacked(X, more)
        everything = ScaledRows(joined, team)
        labelled = ScaledRows(joined[: X.shape[0]], team, like=everything)
        start, limit, activation = self._untrained(X.shape[1], rng)
        terms = [_network.mean_loss(labelled, codes, _network.log_loss, activation)]
        layers = self._train(start, terms, labelled, limit=limit)
        if self.n_components is not None and weight:  # it is not convex, so start from that fit
            shape = everything.n, 1 + len(start.b)
            noise = rng.standard_normal(shape) / math.sqrt(self.n_components)
            terms.append(regularizer(everything, noise, layers, weight, activation))
            layers = self._train(layers, terms, labelled, limit=limit)
        W, b, V, c = labelled.unscaled(layers)
        self.coefs_, self.intercepts_ = ([W], [b + c]) if limit is None else ([W, V], [b, c])
        return self._count_errors(X, codes, X.shape[1] if limit is None else None)

    def _untrained(
        self, d: int, rng: np.random.Generator
    ) -> tuple[Layers, float | None, WithSlopes]:
        if as_count(self.n_hidden, "n_hidden", 0):
            return *self._network_start(d, self._outputs, rng), self._activation.with_slopes
        return linear_start(d, self._outputs, rng), None, _network.no_activation

    def _unlabelled_rows(self, given: Matrix) -> Matrix:
        more = as_matrix(given, "X_unlabeled")
        if more.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X_unlabeled has {more.shape[1]} columns but X has {self.n_features_in_}; "
                "give it the same preprocessing as X."
            )
        check_values(more, "X_unlabeled")
        if hasattr(given, "columns") and more.shape[0]:
            estimator_rows(self, given)  # compares the columns' names
        return more

    def _scores(self, Z: Matrix) -> Array:
        if len(self.coefs_) == 2:
            return super()._scores(Z)
        return affine(Z, self.coefs_[0], self.intercepts_[0], Team(self._workers))

    def _model(self) -> Any:
        if len(self.coefs_) == 2:
            return super()._model()
        return Linear(self.coefs_[0].T, self.intercepts_[0])


def _stacked(X: Matrix, more: Matrix) -> Matrix:
    if sparse.issparse(X) or sparse.issparse(more):
        parts = [sparse.csr_array(part, dtype=FLOAT64) for part in (X, more)]
        return sparse.vstack(parts, format="csr")
    return np.vstack([X, more])


def regularizer(
    rows: ScaledRows, noise: Array, start: Layers, weight: float, activation: WithSlopes
) -> Term:
    """Return `weight` times the rows' distortion plus the drift of the class shares from `start`.

    For Gaussian R, the error W'(R'R - I)x has covariance (W'xx'W + |x|² W'W) / k. Each row gets one
    draw of it, e W'x + |x| √(W'W) g, from its row (e, g) of `noise`, whose variance is 1 / k.
    The drift is the Kullback-Leibler divergence of a block's mean probabilities.
    """
    noise = noise.astype(rows.dtype)
    stretch, scatter = 1 + noise[:, :1], noise[:, 1:] * rows.norms[:, None]
    first_shares: dict[int, Array] = {}

    def term(layers: Layers) -> tuple[float, Layers]:
        values, vectors = eigh(gram(layers.W.T))
        roots = np.sqrt(np.maximum(values, 0) + 1e-6)
        root = product(vectors * roots, vectors.T).astype(rows.dtype)

        def probabilities(products: Array) -> tuple[Array, Callable[[Array], list[Array]]]:
            scores, backward = _network.forward(products, layers, activation)
            p = np.exp(_network.log_probabilities(scores))

            def from_slopes(slopes: Array) -> list[Array]:
                centred = slopes - (p * slopes).sum(axis=1, keepdims=True)
                return backward((p * centred)[:, -scores.shape[1] :])

            return p, from_slopes

        def part(products: Array, some: slice) -> list[Any]:
            p, from_p = probabilities(products)
            q, from_q = probabilities(products * stretch[some] + product(scatter[some], root))
            sizes = np.sqrt(np.square(q - p) + _CORNER**2)
            slopes = (q - p) / (2 * sizes)
            shares = p.mean(axis=0, dtype=FLOAT64) + 1e-9
            ratios = first_shares.setdefault(some.start, shares) / shares
            drift = len(p) * dot(shares * ratios, np.log(ratios))
            value = (sizes - _CORNER).sum(dtype=FLOAT64) / 2 + drift
            (own, *rest), (moved, *more) = from_p(-slopes - ratios.astype(p.dtype)), from_q(slopes)
            later = map(np.add, rest, more)
            return [own + moved * stretch[some], *later, product(scatter[some].T, moved), value]

        W, *rest, in_root, value = (each * weight / rows.n for each in rows.total(layers.W, part))
        # A matrix square root's derivative divides by sums of roots, in the eigenbasis.
        turned = product(product(vectors.T, in_root + in_root.T), vectors)
        in_gram = product(product(vectors, turned / (roots + roots[:, None])), vectors.T)
        return value, Layers(W + product(layers.W, in_gram), *rest)

    term(start)  # records the first shares
    return term
