"""Models that see a row x only through x @ W. Their mimics estimate those products from Rx."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, as_array, check_values
from fastrp._core.numerics.products import multiplier
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.cached_property import cached_property
from fastrp.distortion._interface import Model, check_features
from fastrp.distortion._mimics import Layers, TrialRunner, Trials
from fastrp.distortion._model_bound import BoundAt, BoundFactory
from fastrp.distortion._pointwise import Activation, activation_loop, is_zero_one
from fastrp.distortion._weights import as_hidden_layer, as_later_layer, as_linear_layer


class LayeredModel(Layers, Model):
    """A `Model` whose mimics are linear maps from Rx to its first layer's products."""

    def predict(self, X: Matrix, workers: int | None) -> Array:
        check_features(X, self.n_features)
        width = max(self.later_width, self.n_products(X.shape[1]))
        products = self.first_layer()
        with np.errstate(over="ignore", invalid="ignore"):
            found = np.concatenate([self.head(products(block)) for _, block in blocks(X, width)])
        check_values(found, "the model's prediction")
        return found

    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        return partial(trials.layered, self)


class LinearModel(LayeredModel):
    """The model x @ first + bias."""

    first: Array

    def __init__(self, first: Array, bias: Array) -> None:
        super().__init__(first)
        self.bias = bias
        self.several_outputs = len(bias) > 1

    def head(self, products: Array) -> Array:
        return _squeezed(products + self.bias)

    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        is_halfspace = not self.several_outputs and self.first.any()
        if is_halfspace and is_zero_one(trials.loss) and trials.X_fit is None:
            return partial(trials.flips, self.first.T, self.bias)
        return super().trial_runner(trials, predictions)

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        return factory.linear(self.first)

    def zero_one_bound(self, factory: BoundFactory) -> BoundAt | None:
        if self.several_outputs:
            return factory.top_class(self.first, self.bias)
        return factory.halfspace(self.first[:, 0], self.bias[0])


class NetworkModel(LayeredModel):
    """A network whose `layers`, each weights and a bias, read the activations before them."""

    first: Array

    def __init__(
        self, first: Array, bias: Array, activation: Activation, layers: list[tuple[Array, Array]]
    ) -> None:
        super().__init__(first)
        self.bias, self.activation, self.layers = bias, activation, layers
        widths = [weights.shape[1] for weights, _ in layers]
        self.later_width, self.several_outputs = max(widths), widths[-1] > 1
        if activation.ceiling < math.inf:  # each unit of the last hidden layer stays within ± that
            swings = 2 * activation.ceiling * np.abs(layers[-1][0]).sum(axis=0)
            self.largest_change = math.hypot(*swings)

    @cached_property
    def _activate(self) -> Callable[[Array, Array], None]:
        """The activation's loop. It is made on first use, since it may need compiling."""
        return activation_loop(self.activation)

    @cached_property
    def _multipliers(self) -> list[Callable[[Array], Array]]:
        return [multiplier(weights) for weights, _ in self.layers]

    def head(self, products: Array) -> Array:
        Z, bias = np.ascontiguousarray(products), self.bias
        for multiply, (_, next_bias) in zip(self._multipliers, self.layers, strict=True):
            writable = np.require(bias, requirements=["W"])  # unpickling may map it read-only
            self._activate(Z, writable)
            Z, bias = multiply(Z), next_bias
        return _squeezed(Z + bias)

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        later = [weights for weights, _ in self.layers]
        return factory.network(self.first, later, self.activation.lipschitz)


class QuadraticModel(LayeredModel):
    """A quadratic whose `first` holds the eigenvectors of its form, and then its linear weights."""

    first: Array

    def __init__(self, first: Array, eigenvalues: Array, bias: Array) -> None:
        super().__init__(first)
        self.eigenvalues, self.bias = eigenvalues, bias

    def head(self, products: Array) -> Array:
        form = np.einsum("ij,j", np.square(products[:, :-1]), self.eigenvalues)  # not BLAS
        return form + products[:, -1] + self.bias

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        return factory.quadratic(self.eigenvalues, np.ascontiguousarray(self.first[:, -1:]))


class FunctionModel(LayeredModel):
    """Any map from rows to predictions.

    `explicit` may build the same map as a model that has a bound. Only a bound asks for that.
    """

    def __init__(
        self, function: Callable[[Array], Any], explicit: Callable[[], Model | None] = lambda: None
    ) -> None:
        super().__init__(None)
        self.function, self.explicit = function, explicit

    def for_bounds(self) -> Model:
        return self.explicit() or self

    def head(self, products: Array) -> Array:
        n = len(products)
        found = as_array(self.function(products), "the model's prediction")
        if found.ndim not in (1, 2) or len(found) != n or found.size == 0:
            raise ValueError(
                f"model gave shape {found.shape} for {n} rows; it must take a 2-D "
                "array and return one prediction, or one row of them, for each row."
            )
        return _squeezed(found.astype(np.float64).reshape(n, -1))

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        raise ValueError(
            "No bound covers a model that is only a function. If it is a Pipeline, pass the last "
            "step and the data that it sees; else wrap it in fastrp.distortion.Lipschitz."
        )


def as_network(estimator: Any, first: Array | None = None) -> Model:
    """Return the layers in an estimator's `coefs_`, perhaps with other weights for the first."""
    weights, biases = estimator.coefs_, estimator.intercepts_
    first = weights[0] if first is None else first
    if len(weights) == 1:
        return LinearModel(*as_linear_layer(first.T, biases[0]))
    layers = [
        as_later_layer(weights[at], biases[at], units=weights[at - 1].shape[1])
        for at in range(1, len(weights))
    ]
    hidden, bias = as_hidden_layer(first, biases[0])
    return NetworkModel(hidden, bias, Activation(estimator.activation), layers)


def _squeezed(predictions: Array) -> Array:
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions
