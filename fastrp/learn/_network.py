"""The model that every gradient-trained learner is a case of, its losses, and its training.

The model is activation(x @ W + b) @ V + c, on rows scaled by `ScaledRows`. An objective is a sum of
terms, each a function from `Layers` to a value and its gradient.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from fastrp._core.activations import ACTIVATIONS
from fastrp._core.arrays import FLOAT64, Array, Matrix, row_block, working_type
from fastrp._core.memory import allocate
from fastrp._core.parallel import Team

_BLOCK = 2048  # rows; fixed, so that sums do not depend on the number of threads
_MOST_WHITENED = 1024  # features
_HISTORY = 20  # steps that L-BFGS remembers

_pools = cache(ThreadpoolController)


class Layers(NamedTuple):
    """The weights of a model, or a gradient with respect to them."""

    W: Array
    b: Array
    V: Array
    c: Array


# An activation that also gives its slopes.
WithSlopes = Callable[[Array], tuple[Array, Any]]
# Gives the summed loss of some rows' scores and targets, and its gradient in the scores.
LossWithGradient = Callable[[Array, Array], tuple[float, Array]]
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

    Sparse rows stay sparse, and `shift` is subtracted from them inside each product.
    """

    def __init__(self, Z: Matrix, team: Team, like: ScaledRows | None = None) -> None:
        (self.n, self.d), self.team = Z.shape, team
        step = max(_BLOCK, self.d)  # so that the blocks' gradients are no larger than the rows
        self.slices = [slice(at, min(at + step, self.n)) for at in range(0, self.n, step)]
        self.dtype = FLOAT64 if sparse.issparse(Z) else working_type(Z)

        def block(rows: slice) -> Matrix:
            return row_block(Z, rows.start, rows.stop, FLOAT64)

        self.mean: Array = like.mean if like else sum(block(s).sum(0) for s in self.slices) / self.n
        squares = np.concatenate([_squares_about(block(s), self.mean) for s in self.slices])
        spread = like.scale if like else math.sqrt((squares / self.n).sum())
        if not spread and 0 < abs(Z).max() < 1e-150:
            raise ValueError("X has a spread too small to square; rescale it.")
        self.scale: float = spread or 1.0
        self.norms = (np.sqrt(squares) / self.scale).astype(self.dtype)
        self.shift = self.mean / self.scale * sparse.issparse(Z)
        self.blocks = [
            block(rows) / self.scale
            if sparse.issparse(Z)
            else ((block(rows) - self.mean) / self.scale).astype(self.dtype)
            for rows in self.slices
        ]

    def total(self, W: Array, part: Callable[[Array, slice], Sequence[Any]]) -> list[Any]:
        """Sum, over the blocks, what `part` makes of their products with W.

        It returns the gradient in those products first, which comes back as the gradient in W.
        """
        weights, offset = W.astype(self.dtype), (self.shift @ W).astype(self.dtype)

        def one(at: int) -> list[Any]:
            block = self.blocks[at]
            gradient, *rest = part(block @ weights - offset, self.slices[at])
            return [block.T @ gradient, gradient.sum(axis=0), *rest]

        parts = self.team.map(one, range(len(self.blocks)))
        pulled, sums, *rest = (np.sum(each, 0, FLOAT64) for each in zip(*parts, strict=True))
        return [pulled - np.outer(self.shift, sums), *rest]

    def whitening(self, damping: float) -> Array | None:
        """Return (covariance + damping)^(-1/2), if the rows are narrow enough."""
        if self.d > _MOST_WHITENED:
            return None
        grams = [block.T @ block for block in self.blocks]
        gram = sum(g.toarray() if sparse.issparse(g) else g.astype(FLOAT64) for g in grams)
        values, vectors = np.linalg.eigh(gram / self.n - np.outer(self.shift, self.shift))
        return vectors / np.sqrt(np.maximum(values, 0) + damping) @ vectors.T

    def unscaled(self, layers: Layers) -> Layers:
        """Return the same model, for the rows as they were given."""
        W = layers.W / self.scale
        return layers._replace(W=W, b=layers.b - self.mean @ W)


def _squares_about(block: Matrix, centre: Array) -> Array:
    if sparse.issparse(block):
        return np.maximum(block.power(2).sum(axis=1) - 2 * (block @ centre) + centre @ centre, 0)
    return np.square(block - centre).sum(axis=1)


def forward(
    products: Array, layers: Layers, activation: WithSlopes
) -> tuple[Array, Callable[[Array], list[Array]]]:
    """Return the scores, and the map from a gradient in them to those in products, b, V and c."""
    b, V, c = (array.astype(products.dtype) for array in layers[1:])
    H, slopes = activation(products + b)

    def backward(gradient: Array) -> list[Array]:
        inner = gradient @ V.T * slopes
        return [inner, inner.sum(axis=0), H.T @ gradient, gradient.sum(axis=0)]

    return H @ V + c, backward


def mean_loss(
    rows: ScaledRows, targets: Array, loss: LossWithGradient, activation: WithSlopes
) -> Term:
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
    """Return starting weights, whose first layer gives products of about this spread."""
    units, outputs = V.shape
    allocate((3 * _HISTORY, d, units), FLOAT64, "set or lower n_components")  # the solver's room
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
    whiten = rows.whitening(20 * float(np.min(decay)) + 0.1 / rows.d)  # only speeds the solver up
    first = start.W if whiten is None else np.linalg.solve(whiten, start.W)
    free = [first, start.b, start.c]
    if limit is not None:
        free.extend(_factors(start.V / limit) * math.sqrt(limit * len(start.V)))
    cuts = np.cumsum([array.size for array in free])[:-1]

    def unpack(flat: Array) -> tuple[Layers, list[Array]]:
        pieces = zip(np.split(flat, cuts), free, strict=True)
        W, b, c, *pair = (piece.reshape(like.shape) for piece, like in pieces)
        V = start.V if limit is None else 2 * limit * pair[0] * pair[1] / _column_squares(pair)
        return Layers(W if whiten is None else whiten @ W, b, V, c), pair

    def objective(flat: Array) -> tuple[float, Array]:
        layers, pair = unpack(flat)
        values, gradients = zip(*(term(layers) for term in terms), strict=True)
        W, b, V, c = (np.sum(each, axis=0) for each in zip(*gradients, strict=True))
        W += decay * layers.W
        gradient = [W if whiten is None else whiten @ W, b, c]
        if limit is not None:
            along, squares = (V * layers.V).sum(axis=0), _column_squares(pair)
            gradient += [2 * (limit * V * q - along * p) / squares for p, q in (pair, pair[::-1])]
        return sum(values) + (decay * layers.W**2).sum() / 2, np.concatenate(gradient, axis=None)

    options = dict(maxiter=max_iter, maxfun=50 * max_iter, maxcor=_HISTORY, ftol=tol, gtol=1e-10)
    with _pools().limit(limits=1, user_api="blas"):  # the team's threads take a block each
        flat = np.concatenate(free, axis=None)
        result = optimize.minimize(objective, flat, jac=True, method="L-BFGS-B", options=options)
        layers = unpack(result.x)[0]
    if result.status == 1:
        message = f"Training stopped at max_iter={max_iter}; raise max_iter, tol or alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return layers, int(result.nit)


def _factors(V: Array) -> Array:
    """Return p and q with 2 p q = V and |p|² + |q|² ≈ 1, for columns of 1-norm at most 1."""
    # Without some slack p = ±q, and no gradient step would ever part them.
    slack = np.maximum(1 - np.abs(V).sum(axis=0), 1e-3) / len(V)
    plus, minus = np.sqrt(np.abs(V) + slack + V), np.sqrt(np.abs(V) + slack - V)
    return np.array([plus + minus, plus - minus]) / 2


def _column_squares(pair: Sequence[Array]) -> Array:
    return np.square(pair).sum(axis=(0, 1))
