"""Losses and activations: scalar functions with the constants that the bounds need."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import quoted
from fastrp._core.scalars import as_choice, as_real
from fastrp._learning.activations import ACTIVATIONS


def _hinge(predictions: Array, y: Array) -> Array:
    return np.maximum(1 - predictions * y, 0)


def _log_loss(predictions: Array, y: Array) -> Array:
    return np.log1p(np.exp(-np.abs(predictions))) + np.maximum(-predictions * y, 0)


class _BuiltInLoss(NamedTuple):
    function: Callable[[Array, Array], Array]
    labels: bool  # whether y is -1 or 1
    lipschitz: float = math.inf
    ceiling: float = math.inf


_LOSSES = {
    "zero_one": _BuiltInLoss(lambda p, y: 1.0 * (p * y <= 0), labels=True, ceiling=1.0),
    "ramp": _BuiltInLoss(_hinge, labels=True, lipschitz=1.0, ceiling=1.0),
    "hinge": _BuiltInLoss(_hinge, labels=True, lipschitz=1.0),
    "logistic": _BuiltInLoss(_log_loss, labels=True, lipschitz=1.0),
    "absolute": _BuiltInLoss(lambda p, y: np.abs(p - y), labels=False, lipschitz=1.0),
    "squared": _BuiltInLoss(lambda p, y: np.square(p - y), labels=False),
}


class Loss:
    """A loss of one prediction p and its target y.

    Parameters
    ----------
    function : str or callable
        "zero_one", "ramp", "hinge" or "logistic" for two classes, "absolute" or "squared" for
        regression, or your own `function(p, y)` of two floats, which Numba compiles into the loop.
    margin : float
        The loss sees p / margin. The ramp falls from 1 at y p = 0 to 0 at y p = margin.
    ceiling : float, optional
        The loss is clipped here. Risk bounds need a finite one.
    lipschitz : float, optional
        The Lipschitz constant in p of your own function. Only bounds need it.
    labels : bool, optional
        Whether your own function takes y as -1 or 1, rather than as given. By default it does if
        the model is a fitted classifier or y is not numeric.

    Attributes
    ----------
    lipschitz, ceiling : float
        The constants after `margin` and clipping; infinite where there is none.

    Examples
    --------
    >>> Loss("ramp", margin=0.5)
    Loss('ramp', lipschitz=2, ceiling=1)
    >>> Loss("squared", ceiling=9)
    Loss('squared', lipschitz=6, ceiling=9)
    """

    def __init__(
        self,
        function: str | Callable[[float, float], float],
        *,
        margin: float = 1.0,
        ceiling: float | None = None,
        lipschitz: float | None = None,
        labels: bool | None = None,
    ) -> None:
        self.function = function
        self.margin = as_real(margin, "margin", 1e-150, 1e150, "[]")
        self.ceiling = _limit(ceiling, "ceiling")
        self.labels = labels
        slope = _limit(lipschitz, "lipschitz")
        if not callable(function):
            built_in = _LOSSES[as_choice(function, "loss", _LOSSES)]
            slope, self.labels = built_in.lipschitz, built_in.labels
            _refuse_constants(function, lipschitz=lipschitz, labels=labels)
            if function == "zero_one":
                _refuse_constants(function, ceiling=ceiling)
            self.ceiling = min(self.ceiling, built_in.ceiling)
            if function == "squared":
                slope = 2 * math.sqrt(self.ceiling)
        self.lipschitz = slope / self.margin

    def __repr__(self) -> str:
        return f"Loss({self.function!r}, lipschitz={self.lipschitz:g}, ceiling={self.ceiling:g})"


class Activation:
    """A hidden unit's activation.

    Parameters
    ----------
    function : str or callable
        "tanh", "logistic", "relu", "identity", or your own function of one float, which Numba
        compiles into the loop.
    lipschitz, ceiling : float, optional
        Your own function's Lipschitz constant and largest magnitude. Only bounds need them.

    Examples
    --------
    >>> Activation("logistic")
    Activation('logistic', lipschitz=0.25, ceiling=1)
    """

    def __init__(
        self,
        function: str | Callable[[float], float],
        *,
        lipschitz: float | None = None,
        ceiling: float | None = None,
    ) -> None:
        self.function = function
        self.lipschitz, self.ceiling = _limit(lipschitz, "lipschitz"), _limit(ceiling, "ceiling")
        if not callable(function):
            name = as_choice(function, "activation", ACTIVATIONS)
            _refuse_constants(name, lipschitz=lipschitz, ceiling=ceiling)
            self.lipschitz, self.ceiling = ACTIVATIONS[name].lipschitz, ACTIVATIONS[name].ceiling

    def __repr__(self) -> str:
        constants = f"lipschitz={self.lipschitz:g}, ceiling={self.ceiling:g}"
        return f"Activation({self.function!r}, {constants})"


def as_loss(loss: Any) -> Loss | None:
    """Return a Loss, given one, its name or its function."""
    return loss if loss is None or isinstance(loss, Loss) else Loss(loss)


def is_zero_one(loss: Loss | None) -> bool:
    """Say whether the loss only counts errors."""
    return loss is not None and loss.function == "zero_one"


def loss_loop(loss: Loss) -> Callable[[Array, Array, float, float], Array]:
    """Return the map from (predictions, targets, scale, ceiling) to the losses, which keeps NaN."""
    if not isinstance(name := loss.function, str):
        return _compiled(loss)

    def losses(predictions: Array, targets: Array, scale: float, ceiling: float) -> Array:
        with np.errstate(all="ignore"):  # the caller refuses what is not finite
            return np.minimum(_LOSSES[name].function(predictions * scale, targets), ceiling)

    return losses


def activation_loop(activation: Activation) -> Callable[[Array, Array], None]:
    """Return the function of (Z, bias) that sets Z to the activations of Z + bias."""
    if not isinstance(name := activation.function, str):
        return _compiled(activation)

    def activate(Z: Array, bias: Array) -> None:
        with np.errstate(all="ignore"):  # the caller refuses what is not finite
            ACTIVATIONS[name].of_array(np.add(Z, bias, out=Z), out=Z)

    return activate


def _compiled(pointwise: Loss | Activation) -> Any:
    """Return the Numba loop around the user's loss or activation."""
    from fastrp_ext.montecarlo import loops

    is_loss = isinstance(pointwise, Loss)
    loop = loops.loss_loop if is_loss else loops.activation_loop
    function: Any = pointwise.function
    # Numba freezes the globals that a function reads, so it is compiled afresh each time.
    try:
        return loop(loops.inlined(function))
    except Exception as error:  # Numba's errors have no common base
        name, takes = ("loss", "two floats") if is_loss else ("activation", "one float")
        raise TypeError(
            f"Numba cannot compile the {name} {function!r}; it must take {takes}, return one, "
            "and use only arithmetic, math and NumPy."
        ) from error


def _limit(value: float | None, name: str) -> float:
    return math.inf if value is None else as_real(value, name, 0, math.inf, "(]")


def _refuse_constants(function: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(
                f"{name} is fixed for {function!r}, so leave out {name}={quoted(value)}."
            )
