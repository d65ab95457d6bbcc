"""The public model classes, and `as_model`, which turns whatever a user passes into a `Model`.

These classes only check and store their arguments. Pickles hold their attributes' names.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.inputs.arrays import Array, Matrix, as_vector
from fastrp._core.inputs.column_names import (
    ColumnNames,
    check_column_names,
    check_row_order,
    column_names,
)
from fastrp._core.inputs.labels import as_labels
from fastrp._core.messages import quoted
from fastrp._core.numerics.row_blocks import as_rows
from fastrp._core.scalars import as_real
from fastrp.distortion import _weights
from fastrp.distortion._by_distance import LipschitzModel, NeighborModel
from fastrp.distortion._fitted import check_scores_predict, from_estimator
from fastrp.distortion._interface import Model
from fastrp.distortion._layered import FunctionModel, LinearModel, NetworkModel, QuadraticModel
from fastrp.distortion._pointwise import Activation
from fastrp.flips._geometry import weight_names


def as_model(model: Any, X: Matrix, given: Any, *, counts_errors: bool) -> Model:
    """Return the model to run on the checked rows X, which the user passed as `given`.

    `counts_errors` says that the loss is "zero_one", so that a classifier's class is what matters.
    """
    if isinstance(model, _Predictor):
        return model._model_for(given)
    if isinstance(model, Lipschitz):
        return model._as_model(X, given, counts_errors)
    if isinstance(model, type):
        raise TypeError(f"model must be a fitted instance, not the class {model.__name__}.")
    if hasattr(model, "predict"):
        return from_estimator(model, X, given, counts_errors=counts_errors)
    if callable(model):
        return FunctionModel(model)
    if isinstance(model, list | tuple) or hasattr(model, "shape"):
        weights = _weights.as_weights(model, "model", (1, -1))
        check_column_names(column_names(given), weight_names(model), "X", "the model")
        is_column = weights.shape == (X.shape[1], 1)
        return LinearModel(*_weights.as_linear_layer(weights.T if is_column else weights, 0.0))
    raise TypeError(
        "model must be a weight vector, a fitted estimator, a function of rows or a model from "
        f"fastrp.distortion, not {quoted(model)}."
    )


class _Predictor:
    """A public model that can be called."""

    _names: ColumnNames = None  # of the features, if the model was given any

    def _as_model(self) -> Model:
        raise NotImplementedError

    def _model_for(self, given: Any) -> Model:
        check_column_names(column_names(given), self._names, "X", "the model")
        return self._as_model()

    def __call__(self, X: Matrix) -> Array:
        """Return the prediction for each row of X."""
        return self._model_for(X).predict(as_rows(X, "X"), workers=None)


class Linear(_Predictor):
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

    def __init__(self, weights: Matrix, intercept: ArrayLike = 0.0) -> None:
        self._first, self._bias = _weights.as_linear_layer(weights, intercept)
        self._names = column_names(weights)

    def _as_model(self) -> Model:
        return LinearModel(self._first, self._bias)


class Network(_Predictor):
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

    def __init__(
        self,
        hidden: Matrix,
        output: ArrayLike,
        activation: str | Callable[[float], float] | Activation = "tanh",
        *,
        hidden_bias: ArrayLike = 0.0,
        intercept: ArrayLike = 0.0,
    ) -> None:
        self._first, self._bias = _weights.as_hidden_layer(hidden, hidden_bias)
        self._names = weight_names(hidden, by_row=True)
        if not isinstance(activation, Activation):
            activation = Activation(activation)
        self._activation = activation
        self._layers = [_weights.as_later_layer(output, intercept, units=len(self._bias))]

    def _as_model(self) -> Model:
        return NetworkModel(self._first, self._bias, self._activation, self._layers)


class Quadratic(_Predictor):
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

    def __init__(
        self, matrix: Matrix, weights: ArrayLike | None = None, intercept: ArrayLike = 0.0
    ) -> None:
        A = _weights.as_weights(matrix, "matrix", (1, -1))
        d = len(A)
        if A.shape != (d, d):
            raise ValueError(f"matrix must be square, but has shape {A.shape}.")
        linear = np.zeros(d) if weights is None else as_vector(weights, "weights", d)
        self._bias = _weights.as_bias(intercept, "intercept", 1)
        self._names = column_names(matrix) or weight_names(weights)
        check_column_names(weight_names(matrix, by_row=True), self._names, "matrix.T", "matrix")
        check_column_names(weight_names(weights), self._names, "weights", "matrix")
        self._eigenvalues, directions = np.linalg.eigh((A + A.T) / 2)
        self._first = np.column_stack([directions, linear])

    def _as_model(self) -> Model:
        return QuadraticModel(self._first, self._eigenvalues, self._bias)


class NearestNeighbor(_Predictor):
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
        check_row_order(X, y=y)
        self._points, self._names = as_rows(X, "X"), column_names(X)
        self._classes, self._codes = as_labels(y, self._points.shape[0])
        if len(self._classes) != 2:
            raise ValueError(
                f"y has {len(self._classes)} classes, but a margin needs 2; "
                "pass y == label to set one class against the rest."
            )

    def _as_model(self) -> Model:
        return NeighborModel(self._points, self._codes, self._classes)


class Lipschitz:
    """Any model with one output, taken as a member of the class of Lipschitz functions.

    Its mimic is u -> max over the rows z of model(z) - constant ‖Rz - u‖ (Kabán and Reeve,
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

    def _as_model(self, X: Matrix, given: Any, counts_errors: bool) -> Model:
        inner = as_model(self._model, X, given, counts_errors=False)  # its scores, not its class
        if counts_errors and hasattr(self._model, "predict"):
            check_scores_predict(inner, self._model, X, given)
        return LipschitzModel(inner, self._constant)
