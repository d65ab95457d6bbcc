"""Chooses the distortion bound that applies to a fitted model, and finds its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp import bounds
from fastrp._arrays import Matrix
from fastrp._blocks import blocks, squared_norms
from fastrp._fitted import as_model, lipschitz_constant
from fastrp._models import Linear, Lipschitz, NearestNeighbor, Network, Quadratic, check_features
from fastrp._pointwise import Loss
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import KR, smallest
from fastrp.bounds._spectrum import Spectrum, mean_square

# Takes k and the projection's kind and options by keyword.
AtDimension = Callable[..., Bound]


def bounder(
    given: Any, X: Matrix, frame: Any, loss: Loss | None, mimic: str, largest_k: int
) -> AtDimension:
    """Do the work that every k shares, and return the bound as a function of k."""
    model = as_model(given, X, frame)
    trace = mean_square(X)
    if isinstance(model, Linear | Network | Quadratic):
        check_features(X, len(model._first))
    single = not isinstance(model, Linear | Network) or _outputs(model) == 1
    halfspace = single and isinstance(model, Linear) and not isinstance(given, Lipschitz)
    halfspace = halfspace and loss is not None and loss.function == "zero_one"
    if loss is not None and not halfspace and (loss.lipschitz == math.inf or not single):
        raise ValueError(
            f"No bound covers this model with {loss!r}: it needs one output and a Lipschitz loss, "
            "or a two-class linear model and 'zero_one'. Give 'squared' a ceiling, give your own "
            "Loss its lipschitz constant, or pass loss=None."
        )
    if isinstance(given, Lipschitz):
        of_prediction = _lipschitz(lipschitz_constant(given, X, model(X), None), X)
    elif isinstance(model, NearestNeighbor):
        of_prediction = _neighbor(model, X)
    elif isinstance(model, Linear | Network | Quadratic):
        found = bounds.spectrum(X, min(largest_k, 256)) if mimic == "best" else None
        if halfspace and isinstance(model, Linear):
            return _halfspace(model, X, found)
        if isinstance(model, Quadratic):
            of_prediction = _quadratic(model, X, found, trace)
        else:
            of_prediction = _layered(model, X, found)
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

    def at(k: int, **law: Any) -> Bound:
        errors = np.sqrt(bounds.second_moment(model._first, X, k, **law))
        candidates = {"plugin": (through(errors), f"{source}, with the exact second moment")}
        if found is not None:
            norm = through(np.linalg.norm(model._first, axis=0))
            by_norm = (
                bounds.linear_distortion if isinstance(model, Linear) else bounds.network_distortion
            )
            best = by_norm(norm, found, k, mimic="best", **law)
            candidates |= {name: (value, best.source) for name, value in best.details.items()}
        return smallest(candidates, 1.0, math.inf)

    return at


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
