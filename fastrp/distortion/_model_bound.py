"""Chooses the distortion bound that applies to a fitted model, and finds its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from fastrp import bounds
from fastrp._core.arrays import Matrix
from fastrp._core.blocks import blocks, squared_norms
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import KR, smallest
from fastrp.bounds._spectrum import Spectrum, mean_square
from fastrp.distortion._fitted import lipschitz_constant
from fastrp.distortion._models import (
    Layered,
    Linear,
    Lipschitz,
    NearestNeighbor,
    Network,
    Quadratic,
    check_features,
)
from fastrp.distortion._pointwise import Loss

# Takes k and the projection's kind and options by keyword.
AtDimension = Callable[..., Bound]


def bounder(
    given: Any,
    model: Layered | NearestNeighbor,
    X: Matrix,
    loss: Loss | None,
    spectrum: Callable[[], Spectrum | None],
    workers: int | None,
) -> AtDimension:
    """Do the work that every k shares, and return the bound as a function of k.

    `model` is what the user's `given` became. `spectrum` gives None if the plug-in is meant.
    """
    trace = mean_square(X)
    if isinstance(model, Linear | Network | Quadratic):
        check_features(X, len(model._first))
    single = not isinstance(model, Linear | Network) or _outputs(model) == 1
    zero_one = loss is not None and loss.function == "zero_one"
    if zero_one and single and isinstance(model, Linear) and not isinstance(given, Lipschitz):
        return _halfspace(model, X, spectrum())
    if loss is not None and (loss.lipschitz == math.inf or not single):
        raise ValueError(
            f"No bound covers this model with {loss!r}: it needs one output and a Lipschitz loss, "
            "or a two-class linear model and 'zero_one'. Give 'squared' a ceiling, give your own "
            "Loss its lipschitz constant, or pass loss=None."
        )
    if isinstance(given, Lipschitz):
        of_prediction = _lipschitz(lipschitz_constant(given, X, model(X), workers), X)
    elif isinstance(model, NearestNeighbor):
        of_prediction = _neighbor(model, X)
    elif isinstance(model, Quadratic):
        of_prediction = _quadratic(model, X, spectrum(), trace)
    elif isinstance(model, Linear | Network):
        of_prediction = _layered(model, X, spectrum())
    else:
        raise ValueError(
            "No bound covers a model that is only a function. If it is a Pipeline, pass the last "
            "step and the data that it sees; else wrap it in fastrp.distortion.Lipschitz."
        )
    slope, ceiling = (1.0, math.inf) if loss is None else (loss.lipschitz, loss.ceiling)

    def of_loss(k: int, **law: Any) -> Bound:
        bound = of_prediction(k, **law)
        terms = {name: slope * term for name, term in bound.terms.items()}
        details = {name: slope * term for name, term in bound.details.items()}
        return summed(terms, bound.source, ceiling, 1.0, **details)

    return of_loss


def _outputs(model: Linear | Network) -> int:
    return len(model._layers[-1][1] if isinstance(model, Network) else model._bias)


def _halfspace(model: Linear, X: Matrix, found: Spectrum | None) -> AtDimension:
    weights, intercept = model._first[:, 0], bool(model._bias[0])
    scores = model(X)
    reach = np.sqrt(squared_norms(X)) * math.hypot(*weights)
    # Where no projection can move the score, the margin is as good as any.
    margins = np.divide(scores, reach, out=1.0 * (scores == model._bias), where=reach > 0)
    rank = None if found is None else found.rank

    def at(k: int, **law: Any) -> Bound:
        return bounds.halfspace_distortion(
            margins.clip(-1, 1), k, intercept=intercept, rank=rank, **law
        )

    return at


def _layered(model: Linear | Network, X: Matrix, found: Spectrum | None) -> AtDimension:
    # The output moves by at most `gains[i]` per unit of input i, and `gain` per unit of them all.
    gains, gain, source = np.ones(model._first.shape[1]), 1.0, f"{KR}, Prop 9"
    if isinstance(model, Network):
        if model._activation.lipschitz == math.inf:
            raise ValueError("A bound needs the activation's constant; give Activation lipschitz.")
        second, *later = (weights * model._activation.lipschitz for weights, _ in model._layers)
        onward = math.prod(float(np.linalg.norm(weights, 2)) for weights in later)
        gains = onward * np.linalg.norm(second, axis=1)
        gain, source = onward * float(np.linalg.norm(second, 2)), f"{KR}, Prop 10"

    def through(errors: Any) -> float:
        return min(float(gains @ errors), gain * math.hypot(*errors))

    W = model._first
    by_norm = bounds.linear_distortion if isinstance(model, Linear) else bounds.network_distortion
    moments_at_1 = cache(lambda **law: bounds.second_moment(W, X, 1, **law))

    def plugin(k: int, **law: Any) -> Bound:
        terms = {"plugin": through(np.sqrt(moments_at_1(**law) / k))}
        return summed(terms, f"{source}, with the exact second moment", math.inf)

    if found is None:
        return plugin
    signal = sum(np.square(block @ W).sum(axis=0) for _, block in blocks(X, W.shape[1]))

    def best(k: int, **law: Any) -> Bound:
        general = by_norm(through(np.linalg.norm(W, axis=0)), found, k, mimic="best", **law)
        candidates = {name: (value, general.source) for name, value in general.details.items()}
        # The plug-in is unbiased, so shrinking it towards 0 by the best factor leaves a mean
        # squared error whose inverse is the sum of the inverses of those at the two ends.
        with np.errstate(divide="ignore"):
            errors = (X.shape[0] / signal + k / moments_at_1(**law)) ** -0.5
        candidates["shrunk"] = (through(errors), f"{source}, with a shrunk plug-in")
        return smallest(candidates, 1.0, math.inf)

    return best


def _quadratic(model: Quadratic, X: Matrix, found: Spectrum | None, trace: float) -> AtDimension:
    nuclear = float(np.abs(model._eigenvalues).sum())
    linear = _layered(Linear(model._first[:, -1]), X, found)

    def at(k: int, **law: Any) -> Bound:
        if found is None:  # the plug-in's bound reads only the trace
            bound = bounds.quadratic_distortion(nuclear, [trace], k, **law)
        else:
            bound = bounds.quadratic_distortion(nuclear, found, k, mimic="best", **law)
        terms = {"quadratic": bound.value, "linear": linear(k, **law).value}
        return summed(terms, bound.source, math.inf)

    return at


def _neighbor(model: NearestNeighbor, X: Matrix) -> AtDimension:
    check_features(X, model._points.shape[1])
    diameter, width = _extent(X, model._points)

    return lambda k, **law: bounds.neighbor_distortion(1.0, diameter, k, width=width, **law)


def _lipschitz(constant: float, X: Matrix) -> AtDimension:
    diameter, width = _extent(X)
    return lambda k, **law: bounds.lipschitz_distortion(constant, diameter, k, width=width, **law)


def _extent(*parts: Matrix) -> tuple[float, float]:
    """Bound the diameter and Gaussian width of a set of rows, by a ball that holds them."""
    n, d = sum(part.shape[0] for part in parts), parts[0].shape[1]
    if any(map(sparse.issparse, parts)):
        square = max(squared_norms(part).max() for part in parts)
    else:
        centre = parts[0].mean(axis=0, dtype=np.float64)
        square = max(squared_norms(b - centre).max() for part in parts for _, b in blocks(part))
    return 2 * math.sqrt(square), math.sqrt(square * min(d, 2 * math.log(n)))
