"""Losses and activations: scalar functions with the constants that the bounds need."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from fastrp._core.scalars import as_choice, as_real


def _zero_one(prediction: float, y: float) -> float:
    return 1.0 if prediction * y <= 0 else 0.0


def _hinge(prediction: float, y: float) -> float:
    return 0.0 if prediction * y >= 1 else 1 - prediction * y


def _log_loss(prediction: float, y: float) -> float:
    return math.log1p(math.exp(-abs(prediction))) + max(-prediction * y, 0.0)


def _absolute(prediction: float, y: float) -> float:
    return abs(prediction - y)


def _squared(prediction: float, y: float) -> float:
    return (prediction - y) ** 2


def _relu(t: float) -> float:
    return 0.0 if t < 0 else t


def _sigmoid(t: float) -> float:
    return 1 / (1 + math.exp(-t))


def _identity(t: float) -> float:
    return t


# name: function, Lipschitz constant, largest value, whether it is for labels -1 and 1
_LOSSES: dict[str, tuple[Callable[[float, float], float], float, float, bool]] = {
    "zero_one": (_zero_one, math.inf, 1.0, True),
    "ramp": (_hinge, 1.0, 1.0, True),
    "hinge": (_hinge, 1.0, math.inf, True),
    "logistic": (_log_loss, 1.0, math.inf, True),
    "absolute": (_absolute, 1.0, math.inf, False),
    "squared": (_squared, math.inf, math.inf, False),
}
# name: function, Lipschitz constant, largest magnitude
_ACTIVATIONS: dict[str, tuple[Callable[[float], float], float, float]] = {
    "tanh": (math.tanh, 1.0, 1.0),
    "logistic": (_sigmoid, 0.25, 1.0),
    "relu": (_relu, 1.0, math.inf),
    "identity": (_identity, 1.0, math.inf),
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
            _, slope, top, self.labels = _LOSSES[as_choice(function, "loss", _LOSSES)]
            _refuse_constants(function, lipschitz=lipschitz, labels=labels)
            if function == "zero_one":
                _refuse_constants(function, ceiling=ceiling)
            self.ceiling = min(self.ceiling, top)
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
            name = as_choice(function, "activation", _ACTIVATIONS)
            _refuse_constants(name, lipschitz=lipschitz, ceiling=ceiling)
            _, self.lipschitz, self.ceiling = _ACTIVATIONS[name]

    def __repr__(self) -> str:
        constants = f"lipschitz={self.lipschitz:g}, ceiling={self.ceiling:g}"
        return f"Activation({self.function!r}, {constants})"


def as_loss(loss: Any) -> Loss | None:
    """Return a Loss, given one, its name or its function."""
    return loss if loss is None or isinstance(loss, Loss) else Loss(loss)


def compiled(pointwise: Loss | Activation) -> Any:
    """Return the Numba loop around a loss or an activation."""
    from fastrp_ext.montecarlo import loops

    is_loss = isinstance(pointwise, Loss)
    loop, function = loops.loss_loop if is_loss else loops.activation_loop, pointwise.function
    if isinstance(function, str):
        return loop(_built_in((_LOSSES if is_loss else _ACTIVATIONS)[function][0]))
    # Numba freezes the globals that a function reads, so the user's is compiled afresh each time.
    try:
        return loop(loops.inlined(function))
    except Exception as error:  # Numba's errors have no common base
        name, takes = ("loss", "two floats") if is_loss else ("activation", "one float")
        raise TypeError(
            f"Numba cannot compile the {name} {function!r}; it must take {takes}, return one, "
            "and use only arithmetic, math and NumPy."
        ) from error


@cache
def _built_in(function: Callable[..., float]) -> Any:
    from fastrp_ext.montecarlo import loops

    return loops.inlined(function)


def _limit(value: float | None, name: str) -> float:
    return math.inf if value is None else as_real(value, name, 0, math.inf, "(]")


def _refuse_constants(function: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"{name} is fixed for {function!r}, so leave out {name}={value!r}.")
