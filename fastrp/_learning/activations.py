"""The built-in activations, for the distortion models and for training."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array


class BuiltInActivation(NamedTuple):
    """One activation, its derivative, and the constants that bounds need."""

    of_array: Callable[..., Array]  # keeps the array's float type; `out` may be the array itself
    slope_at_value: Callable[[Array], Any]  # the derivative, given what `of_array` returned
    lipschitz: float
    ceiling: float  # the largest magnitude

    def with_slopes(self, inputs: Array) -> tuple[Array, Any]:
        """Return the activations and their derivatives."""
        values = self.of_array(inputs)
        return values, self.slope_at_value(values)


def _expit(inputs: Array, out: Array | None = None) -> Array:
    from scipy import special  # slow to import, and the other activations do without it

    return special.expit(inputs, out=out)


ACTIVATIONS = {
    "tanh": BuiltInActivation(
        of_array=np.tanh,
        slope_at_value=lambda values: 1 - values * values,
        lipschitz=1.0,
        ceiling=1.0,
    ),
    "logistic": BuiltInActivation(
        of_array=_expit,
        slope_at_value=lambda values: values * (1 - values),
        lipschitz=0.25,
        ceiling=1.0,
    ),
    "relu": BuiltInActivation(
        of_array=lambda inputs, out=None: np.maximum(inputs, 0, out=out),
        slope_at_value=lambda values: values > 0,
        lipschitz=1.0,
        ceiling=math.inf,
    ),
    "identity": BuiltInActivation(
        of_array=lambda inputs, out=None: inputs,
        slope_at_value=lambda values: 1,
        lipschitz=1.0,
        ceiling=math.inf,
    ),
}
