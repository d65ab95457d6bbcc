"""The fitted models whose distortion can be measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, as_array, as_matrix, as_vector, check_values
from fastrp._core.blocks import as_rows, blocks
from fastrp._core.labels import as_labels
from fastrp._core.products import multiplier
from fastrp._core.scalars import as_real
from fastrp.distortion._pointwise import Activation, compiled
from fastrp.neighbors import nn_margin
from fastrp.projection import Projection

Head = Callable[[Array], Array]


class Layered:
    """A model that sees x only through x @ W. A mimic estimates those products from Rx."""

    _first: Array | None  # W, of shape (d, m); None stands for the identity
    _classes: Array | None = None  # a fitted classifier's labels, one for each sign or output
    _width = 1  # the most values a row that the later layers hold

    def _head(self) -> Head:
        """Return the map from X @ W, which it may overwrite, to predictions."""
        raise NotImplementedError

    def _predict(self, X: Matrix, head: Head) -> Array:
        d = X.shape[1]
        if self._first is not None:
            check_features(X, len(self._first))
        width = max(self._width, d if self._first is None else self._first.shape[1])
        inputs = self._inputs()
        with np.errstate(over="ignore", invalid="ignore"):
            found = np.concatenate([head(inputs(block)) for _, block in blocks(X, width)])
        check_values(found, "the model's prediction")
        return found

    def _inputs(self) -> Callable[[Matrix], Array]:
        """Return the map from a block of rows to a fresh, dense block @ W."""
        if self._first is not None:
            return multiplier(self._first)
        return lambda rows: (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)

    def __call__(self, X: Matrix) -> Array:
        """Return the prediction for each row of X."""
        return self._predict(as_rows(X, "X"), self._head())


class Linear(Layered):
    """The model x @ weights + intercept. Under the 0-1 loss it is a halfspace.

    Parameters
    ----------
    weights : array_like of shape (d,), or (n_outputs, d) like scikit-learn's `coef_`
    intercept : float, or one for each output

    Examples
    --------
    >>> Linear([1, -1], 0.5)([[3, 1]])
    array([2.5])
    """

    _first: Array

    def __init__(self, weights: Matrix, intercept: ArrayLike = 0.0) -> None:
        self._first = np.ascontiguousarray(as_weights(weights, "weights", (1, -1)).T)
        self._bias = _as_bias(intercept, "intercept", self._first.shape[1])

    def _head(self) -> Head:
        return lambda Z: _squeezed(Z + self._bias)

    def _is_halfspace(self) -> bool:
        return len(self._bias) == 1 and bool(self._first.any())


class Network(Layered):
    """The two-layer network activation(x @ hidden + hidden_bias) @ output + intercept.

    Parameters
    ----------
    hidden : array_like of shape (d, n_units)
    output : array_like of shape (n_units,) or (n_units, n_outputs)
    activation : str, callable or Activation
    hidden_bias : float, or one for each unit
    intercept : float, or one for each output

    Examples
    --------
    >>> Network([[1, -1]], [1, 1], "relu")([[-3], [2]])
    array([3., 2.])
    """

    _first: Array

    def __init__(
        self,
        hidden: Matrix,
        output: ArrayLike,
        activation: str | Callable[[float], float] | Activation = "tanh",
        *,
        hidden_bias: ArrayLike = 0.0,
        intercept: ArrayLike = 0.0,
    ) -> None:
        self._first = as_weights(hidden, "hidden", (-1, 1))
        self._bias = _as_bias(hidden_bias, "hidden_bias", self._first.shape[1])
        self._activation = (
            activation if isinstance(activation, Activation) else Activation(activation)
        )
        self._layers: list[tuple[Array, Array]] = []
        self._append(output, intercept)

    def _append(self, output: ArrayLike, intercept: ArrayLike) -> None:
        """Add a layer that reads the activations of the last one."""
        weights = as_weights(output, "output", (-1, 1))
        units = len(self._layers[-1][1] if self._layers else self._bias)
        if len(weights) != units:
            raise ValueError(
                f"output has {len(weights)} rows but hidden has {units} columns; "
                "hidden takes one column for each unit, and output one row."
            )
        self._layers.append((weights, _as_bias(intercept, "intercept", weights.shape[1])))
        self._width = max(self._width, weights.shape[1])

    def _head(self) -> Head:
        activate = compiled(self._activation)

        def head(Z: Array) -> Array:
            Z, bias = np.ascontiguousarray(Z), self._bias
            for weights, next_bias in self._layers:
                activate(Z, np.require(bias, requirements=["W"]))  # unpickling may map it read-only
                Z, bias = Z @ weights, next_bias
            return _squeezed(Z + bias)

        return head


class Quadratic(Layered):
    """The model x @ matrix @ x + x @ weights + intercept. Building it takes O(d^3) time.

    Parameters
    ----------
    matrix : array_like of shape (d, d)
    weights : array_like of shape (d,), optional
    intercept : float

    Examples
    --------
    >>> Quadratic([[1, 0], [0, -1]], [0, 1])([[3, 2]])
    array([7.])
    """

    _first: Array

    def __init__(
        self, matrix: Matrix, weights: ArrayLike | None = None, intercept: ArrayLike = 0.0
    ) -> None:
        A = as_weights(matrix, "matrix", (1, -1))
        d = len(A)
        if A.shape != (d, d):
            raise ValueError(f"matrix must be square, but has shape {A.shape}.")
        linear = np.zeros(d) if weights is None else as_vector(weights, "weights", d)
        self._bias = _as_bias(intercept, "intercept", 1)
        self._eigenvalues, directions = np.linalg.eigh((A + A.T) / 2)
        self._first = np.column_stack([directions, linear])

    def _head(self) -> Head:
        return lambda Z: np.square(Z[:, :-1]) @ self._eigenvalues + Z[:, -1] + self._bias


class Function(Layered):
    """Any map from rows to predictions."""

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self._first = None
        self._function = function

    def _head(self) -> Head:
        def head(rows: Array) -> Array:
            found = as_array(self._function(rows), "the model's prediction")
            if found.ndim not in (1, 2) or len(found) != len(rows) or found.size == 0:
                raise ValueError(
                    f"model gave shape {found.shape} for {len(rows)} rows; it must take a 2-D "
                    "array and return one prediction, or one row of them, for each row."
                )
            return _squeezed(found.astype(np.float64).reshape(len(rows), -1))

        return head


class NearestNeighbor:
    """The 1-NN margin: half the distance to the smaller label's points less that to the larger's.

    Its mimic is the same rule on the projected points.

    Parameters
    ----------
    X : array_like or sparse, of shape (n, d)
        The prototypes. They are not copied.
    y : array_like of shape (n,), with two classes

    Examples
    --------
    >>> NearestNeighbor([[0], [4]], ["no", "yes"])([[1], [4]])
    array([-1.,  2.])
    """

    def __init__(self, X: Matrix, y: ArrayLike) -> None:
        self._points = as_rows(X, "X")
        self._classes, self._codes = as_labels(y, self._points.shape[0])
        if len(self._classes) != 2:
            raise ValueError(
                f"y has {len(self._classes)} classes, but a margin needs 2; "
                "pass y == label to set one class against the rest."
            )

    def __call__(self, X: Matrix) -> Array:
        """Return the margin of each row of X."""
        return self._margins(as_rows(X, "X"))

    def _margins(self, X: Matrix, workers: int | None = None, R: Projection | None = None) -> Array:
        check_features(X, self._points.shape[1])
        return nn_margin(self._points, self._codes, X, projection=R, workers=workers)


class Lipschitz:
    """Any model with one output, taken as a member of the class of Lipschitz functions.

    Its mimic is u -> max over the rows z of model(z) - constant |Rz - u| (Kabán and Reeve,
    Lemma 23). That is built on the rows it is scored on, so it speaks for those rows only, and a
    trial takes O(n^2 k) time.

    Parameters
    ----------
    model : anything else that `compressive_distortion` accepts
    constant : float, default: the least that the rows allow

    Examples
    --------
    >>> from fastrp import compressive_distortion
    >>> model = Lipschitz(lambda X: X[:, 0], 1.0)
    >>> compressive_distortion(model, [[-1], [1]], 1, "sign", rng=0).value
    0.0
    """

    def __init__(self, model: Any, constant: float | None = None) -> None:
        self._model = model
        self._constant = None if constant is None else as_real(constant, "constant", 0, ends="[)")


def check_features(X: Matrix, d: int) -> None:
    """Refuse data that the model was not fitted for."""
    if X.shape[1] != d:
        raise ValueError(
            f"X has {X.shape[1]} columns but the model takes {d}; "
            "pass the data as the model saw it, before any projection."
        )


def as_weights(values: Any, name: str, vector_shape: Sequence[int]) -> Array:
    """Return a checked float64 copy of a matrix, or of a vector in the given shape."""
    weights = (
        as_matrix(values, name).toarray() if sparse.issparse(values) else as_array(values, name)
    )
    if weights.ndim not in (1, 2) or weights.size == 0:
        raise ValueError(f"{name} must be a vector or a matrix, but has shape {weights.shape}.")
    check_values(weights, name)
    return np.array(weights.reshape(vector_shape) if weights.ndim == 1 else weights, np.float64)


def _as_bias(values: ArrayLike, name: str, size: int) -> Array:
    bias = as_array(values, name)
    return as_vector(np.full(size, bias.item()) if bias.size == 1 else bias, name, size).copy()


def _squeezed(predictions: Array) -> Array:
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions
