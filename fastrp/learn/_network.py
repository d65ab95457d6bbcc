"""The model that every gradient-trained learner is a case of, its losses, and its training.

The model is activation(x @ W + b) @ V + c, on rows scaled by `ScaledRows`. An objective is a sum of
terms, each a function from `Layers` to a value and its gradient.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, working_type
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._learning.activations import ACTIVATIONS
from fastrp._learning.linalg import dot, gram, product, whitener
from fastrp.learn import _lbfgs

_BLOCK = 2048  # rows; fixed, so that sums do not depend on the number of threads
_MOST_WHITENED = 1024  # features; whitening takes cubic time in them
_GRAM_ROUNDING = 1e-5  # bounds the error of a float32 Gram matrix, as a share of its trace


class Layers(NamedTuple):
    """The weights of a model, or a gradient with respect to them."""

    W: Array
    b: Array
    V: Array
    c: Array


# An activation that also gives its slopes.
WithSlopes = Callable[[Array], tuple[Array, Any]]
# Gives the summed loss of some rows' scores and targets, and its gradient in the scores.
Loss = Callable[[Array, Array], tuple[float, Array]]
Term = Callable[[Layers], tuple[float, Layers]]


# The activations that a network may have: the bounded ones, as the theory asks.
BOUNDED_ACTIVATIONS = [name for name, each in ACTIVATIONS.items() if each.ceiling < math.inf]
no_activation: WithSlopes = ACTIVATIONS["identity"].with_slopes


def log_probabilities(scores: Array) -> Array:
    """Return a column for each class. A lone score is the second class's log-odds."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    # By columns, since NumPy reduces short rows slowly.
    return special.log_softmax(np.asfortranarray(scores), axis=1)


def log_loss(scores: Array, codes: Array) -> tuple[float, Array]:
    logs, own = log_probabilities(scores), (np.arange(len(codes)), codes)
    gradient = np.exp(logs)
    gradient[own] -= 1
    return -logs[own].sum(dtype=FLOAT64), gradient[:, -scores.shape[1] :]


def squared_loss(scores: Array, targets: Array) -> tuple[float, Array]:
    residuals = scores - targets[:, None].astype(scores.dtype)
    return np.square(residuals).sum(dtype=FLOAT64) / 2, residuals


class ScaledRows:
    """Training rows, centred and scaled to a mean squared norm of 1, in blocks.

    Centring would make sparse rows dense. So they are only moved by a `typical_row`, and `shift`,
    the small remainder of their mean, is subtracted inside each product. Dense blocks are also
    kept transposed, because the products read along rows. `like` lends its centre and scale.
    """

    def __init__(self, Z: Matrix, team: Team, like: ScaledRows | None = None) -> None:
        (self.n, self.d), self.team, is_sparse = Z.shape, team, sparse.issparse(Z)
        step = max(_BLOCK, self.d)  # so that the blocks' gradients are no larger than the rows
        self.slices = [slice(at, min(at + step, self.n)) for at in range(0, self.n, step)]
        self.dtype = FLOAT64 if is_sparse else working_type(Z)
        self._origin: Matrix = like._origin if like else typical_row(Z)

        def moved(rows: slice) -> Matrix:
            return moved_block(Z, rows, self._origin)

        self._centre: Array = (
            like._centre if like else sum(moved(rows).sum(0) for rows in self.slices) / self.n
        )
        self.mean = (self._origin.toarray() if is_sparse else self._origin)[0] + self._centre
        squares = np.concatenate(team.map(lambda s: _squares(moved(s), self._centre), self.slices))
        spread = like.scale if like else math.sqrt((squares / self.n).sum())
        if not spread and 0 < abs(Z).max() < 1e-150:
            raise ValueError("X has a spread too small to square; rescale it.")
        self.scale: float = spread or 1.0
        self.norms = (np.sqrt(squares) / self.scale).astype(self.dtype)
        self.shift = self._centre / self.scale * is_sparse

        def scaled(rows: slice) -> tuple[Matrix, Matrix]:
            if is_sparse:
                block = moved(rows) / self.scale
                return block, block.T
            block = ((moved(rows) - self._centre) / self.scale).astype(self.dtype, order="C")
            return block, np.ascontiguousarray(block.T)

        self._blocks, self._transposes = zip(*team.map(scaled, self.slices), strict=True)

    def total(self, W: Array, part: Callable[[Array, slice], Sequence[Any]]) -> list[Any]:
        """Return the sums over the blocks of `part(block @ W, rows)`, which gives a list of arrays.

        The first array is a gradient in the products, and is turned into the gradient in W.
        """
        weights = W.astype(self.dtype, order="F")  # as each product reads it
        offset = product(W.T, self.shift).astype(self.dtype)
        team = self.team if len(self.slices) == 1 else None  # or threads take whole blocks

        def one(at: int) -> list[Any]:
            products = product(self._blocks[at], weights, team) - offset
            gradient, *rest = part(products, self.slices[at])
            return [product(self._transposes[at], gradient, team), gradient.sum(axis=0), *rest]

        parts = self.team.map(one, range(len(self.slices)))
        pulled, sums, *rest = (np.sum(each, 0, FLOAT64) for each in zip(*parts, strict=True))
        return [pulled - np.outer(self.shift, sums), *rest]

    def whitening(self, damping: float) -> Array | None:
        """Return T with T'(covariance + damping)T = I, if the rows are narrow enough."""
        if self.d > _MOST_WHITENED:
            return None
        moments = sum(gram(each, self.team).astype(FLOAT64) for each in self._transposes) / self.n
        damping = max(damping, _GRAM_ROUNDING * np.trace(moments))
        mean = sum(each.sum(axis=1, dtype=FLOAT64) for each in self._transposes) / self.n
        cross = np.outer(mean - self.shift / 2, self.shift)  # centres the moments at the shift
        return whitener(moments - cross - cross.T + damping * np.eye(self.d), damping, self.team)

    def unscaled(self, layers: Layers) -> Layers:
        """Return the same model, for the rows as they were given."""
        W = layers.W / self.scale
        return layers._replace(W=W, b=layers.b - product(W.T, self.mean))


def _squares(block: Matrix, centre: Array) -> Array:
    """Return each row's squared distance from a centre, which must be small or sums cancel."""
    if sparse.issparse(block):
        sums = block.power(2).sum(axis=1) - 2 * product(block, centre) + dot(centre, centre)
        return np.maximum(sums, 0)
    return np.square(block - centre).sum(axis=1)


def forward(
    products: Array, layers: Layers, activation: WithSlopes
) -> tuple[Array, Callable[[Array], list[Array]]]:
    """Return the scores, and the map from a gradient in them to those in products, b, V and c."""
    b, V, c = (array.astype(products.dtype) for array in layers[1:])
    H, slopes = activation(products + b)

    def backward(gradient: Array) -> list[Array]:
        inner = product(gradient, V.T) * slopes
        return [inner, inner.sum(axis=0), product(gradient.T, H).T, gradient.sum(axis=0)]

    return product(H, V) + c, backward


def mean_loss(rows: ScaledRows, targets: Array, loss: Loss, activation: WithSlopes) -> Term:
    """Return the term that is the mean loss of the rows."""

    def term(layers: Layers) -> tuple[float, Layers]:
        def part(products: Array, some: slice) -> list[Any]:
            scores, backward = forward(products, layers, activation)
            value, gradient = loss(scores, targets[some])
            return [*backward(gradient), value]

        *gradient, value = (each / rows.n for each in rows.total(layers.W, part))
        return value, Layers(*gradient)

    return term


def new_layers(d: int, V: Array, spread: float, rng: np.random.Generator) -> Layers:
    """Return starting weights, whose products with scaled rows have about this deviation."""
    units, outputs = V.shape
    room = 3 * _lbfgs.HISTORY  # copies of W that the solver holds, which must fit in memory
    allocate((room, d, units), FLOAT64, "set or lower n_components")
    return Layers(spread * rng.standard_normal((d, units)), np.zeros(units), V, np.zeros(outputs))


def train(
    start: Layers,
    terms: Sequence[Term],
    rows: ScaledRows,
    decay: float | Array,
    limit: float | None,
    max_iter: int,
    tol: float,
) -> tuple[Layers, int]:
    """Minimise the terms plus sum(decay * W**2) / 2 by L-BFGS; return the weights and the steps.

    V stays as it starts, unless each of its columns is given a `limit` on its 1-norm. Such a column
    is limit * 2 p q / (|p|² + |q|²) for free vectors p and q, which fills that ball smoothly.
    """
    # The solver moves W in whitened coordinates. The damping sets its speed, not the objective.
    whiten = rows.whitening(20 * float(np.min(decay)) + 0.1 / rows.d)
    whiten_back = None if whiten is None else np.ascontiguousarray(whiten.T)
    free = [np.zeros_like(start.W), start.b, start.c]  # the first is how far W has moved
    if limit is not None:
        free.extend(_factors(start.V / limit) * math.sqrt(limit * len(start.V)))
    cuts = np.cumsum([array.size for array in free])[:-1]

    def unpack(flat: Array) -> tuple[Layers, list[Array]]:
        pieces = zip(np.split(flat, cuts), free, strict=True)
        W, b, c, *pair = (piece.reshape(like.shape) for piece, like in pieces)
        V = start.V if limit is None else 2 * limit * pair[0] * pair[1] / _column_squares(pair)
        return Layers(start.W + (W if whiten is None else product(whiten, W)), b, V, c), pair

    def objective(flat: Array) -> tuple[float, Array]:
        layers, pair = unpack(flat)
        values, gradients = zip(*(term(layers) for term in terms), strict=True)
        W, b, V, c = (np.sum(each, axis=0) for each in zip(*gradients, strict=True))
        W += decay * layers.W
        gradient = [W if whiten_back is None else product(whiten_back, W), b, c]
        if limit is not None:
            along, squares = (V * layers.V).sum(axis=0), _column_squares(pair)
            gradient += [2 * (limit * V * q - along * p) / squares for p, q in (pair, pair[::-1])]
        value = sum(values) + (decay * layers.W**2).sum() / 2
        return float(value), np.concatenate(gradient, axis=None)

    found = _lbfgs.minimize(objective, np.concatenate(free, axis=None), max_iter, tol)
    if not found.converged:
        message = f"Training stopped at max_iter={max_iter}; raise max_iter, tol or alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return unpack(found.x)[0], found.n_steps


def _factors(V: Array) -> Array:
    """Return p and q with 2 p q = V and |p|² + |q|² ≈ 1, for columns of 1-norm at most 1."""
    # Without some slack p = ±q, and no gradient step would ever part them.
    slack = np.maximum(1 - np.abs(V).sum(axis=0), 1e-3) / len(V)
    plus, minus = np.sqrt(np.abs(V) + slack + V), np.sqrt(np.abs(V) + slack - V)
    return np.array([plus + minus, plus - minus]) / 2


def _column_squares(pair: Sequence[Array]) -> Array:
    return np.square(pair).sum(axis=(0, 1))
