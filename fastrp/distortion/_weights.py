"""Checks of the weights and biases of a model. Each returns float64 copies."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, as_array, as_matrix, as_vector, check_values


def as_weights(values: Any, name: str, vector_shape: tuple[int, int]) -> Array:
    """Return a checked float64 copy of a matrix, or of a vector in the given shape."""
    dense = as_matrix(values, name).toarray() if sparse.issparse(values) else values
    weights = as_array(dense, name)
    if weights.ndim not in (1, 2) or weights.size == 0:
        raise ValueError(f"{name} must be a vector or a matrix, but has shape {weights.shape}.")
    check_values(weights, name)
    return np.array(weights.reshape(vector_shape) if weights.ndim == 1 else weights, np.float64)


def as_bias(values: ArrayLike, name: str, size: int) -> Array:
    """Return a vector of `size` biases, given those or one for all."""
    bias = as_array(values, name)
    return as_vector(np.full(size, bias.item()) if bias.size == 1 else bias, name, size).copy()


def as_linear_layer(weights: Matrix, intercept: ArrayLike) -> tuple[Array, Array]:
    """Return weights with a column for each output, given a row for each; and the biases."""
    columns = np.ascontiguousarray(as_weights(weights, "weights", (1, -1)).T)
    return columns, as_bias(intercept, "intercept", columns.shape[1])


def as_hidden_layer(hidden: Matrix, hidden_bias: ArrayLike) -> tuple[Array, Array]:
    """Return the weights and biases of a network's first layer."""
    weights = as_weights(hidden, "hidden", (-1, 1))
    return weights, as_bias(hidden_bias, "hidden_bias", weights.shape[1])


def as_later_layer(output: ArrayLike, intercept: ArrayLike, units: int) -> tuple[Array, Array]:
    """Return the weights and biases of a layer that reads the activations of so many units."""
    weights = as_weights(output, "output", (-1, 1))
    if len(weights) != units:
        raise ValueError(
            f"output has {len(weights)} rows but hidden has {units} columns; "
            "hidden takes one column for each unit, and output one row."
        )
    return weights, as_bias(intercept, "intercept", weights.shape[1])
