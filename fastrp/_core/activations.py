"""The built-in activations, for the distortion models and for training."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.arrays import Array


class BuiltInActivation(NamedTuple):
    """One activation, in the forms that its users need, and the constants that bounds need."""

    of_float: Callable[[float], float]  # Numba compiles it into a loop
    of_array: Callable[[Array], Array]  # keeps the array's float type
    slope_at_value: Callable[[Array], Any]  # the derivative, given what `of_array` returned
    lipschitz: float
    ceiling: float  # the largest magnitude

    def with_slopes(self, inputs: Array) -> tuple[Array, Any]:
        """Return the activations and their derivatives."""
        values = self.of_array(inputs)
        return values, self.slope_at_value(values)


def _expit(inputs: Array) -> Array:
    from scipy import special  # slow to import, and the distortion models do without it

    return special.expit(inputs)


ACTIVATIONS = {
    "tanh": BuiltInActivation(
        of_float=math.tanh,
        of_array=np.tanh,
        slope_at_value=lambda values: 1 - values * values,
        lipschitz=1.0,
        ceiling=1.0,
    ),
    "logistic": BuiltInActivation(
        of_float=lambda t: 1 / (1 + math.exp(-t)),
        of_array=_expit,
        slope_at_value=lambda values: values * (1 - values),
        lipschitz=0.25,
        ceiling=1.0,
    ),
    "relu": BuiltInActivation(
        of_float=lambda t: 0.0 if t < 0 else t,
        of_array=lambda inputs: np.maximum(inputs, 0),
        slope_at_value=lambda values: values > 0,
        lipschitz=1.0,
        ceiling=math.inf,
    ),
    "identity": BuiltInActivation(
        of_float=lambda t: t,
        of_array=lambda inputs: inputs,
        slope_at_value=lambda values: 1,
        lipschitz=1.0,
        ceiling=math.inf,
    ),
}
