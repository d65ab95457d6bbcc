"""Turns what a user calls a model into one of ours. scikit-learn itself is never imported."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix
from fastrp.distortion._models import (
    Function,
    Layered,
    Linear,
    Lipschitz,
    NearestNeighbor,
    Network,
    as_weights,
    check_features,
)
from fastrp.width import distance_ratios

_PROBE_ROWS = 3


def as_model(model: Any, X: Matrix, given: Any) -> Layered | NearestNeighbor:
    """Return the model to run on the checked rows X, which the user passed as `given`."""
    if isinstance(model, Lipschitz):
        return as_model(model._model, X, given)
    if isinstance(model, Layered | NearestNeighbor):
        return model
    if isinstance(model, type):
        raise TypeError(f"model must be a fitted instance, not the class {model.__name__}.")
    if hasattr(model, "predict"):
        return _from_estimator(model, X, given)
    if callable(model):
        return Function(model)
    if isinstance(model, list | tuple) or hasattr(model, "shape"):
        weights = as_weights(model, "model", (1, -1))
        return Linear(weights.T if weights.shape == (X.shape[1], 1) else weights)
    raise TypeError(
        "model must be a weight vector, a fitted estimator, a function of rows or a model from "
        f"fastrp.distortion, not {model!r}."
    )


def lipschitz_constant(model: Lipschitz, X: Matrix, values: Array, workers: int | None) -> float:
    """Return the model's constant, after checking it against its values on the rows of X."""
    if values.ndim != 1:
        raise ValueError(f"Lipschitz needs a model with one output, not {values.shape[1]}.")
    least = distance_ratios(X, values[:, None], workers=workers)[1] if np.ptp(values) else 0.0
    if model._constant is None:
        return least
    if least > model._constant and not math.isclose(least, model._constant, rel_tol=1e-6):
        raise ValueError(
            f"constant={model._constant:g} is too small: between two rows of X the model has a "
            f"slope of {least:g}. Raise it, or leave it out to use that slope."
        )
    return model._constant


def _from_estimator(estimator: Any, X: Matrix, given: Any) -> Layered:
    check_features(X, getattr(estimator, "n_features_in_", X.shape[1]))
    classes = _classes(estimator, X, given)
    scores = _scorer(estimator, given, classes)
    probe = np.random.default_rng(0).random((_PROBE_ROWS, X.shape[1]))
    probe[0] = 0  # shows a wrong intercept, which large weights would hide in their rounding
    model: Layered | None = None
    if getattr(estimator, "out_activation_", None) in ("identity", "logistic", "softmax"):
        weights, biases = estimator.coefs_, estimator.intercepts_
        model = Linear(weights[0].T, biases[0])
        if len(weights) > 1:
            options = {"hidden_bias": biases[0], "intercept": biases[1]}
            model = Network(weights[0], weights[1], estimator.activation, **options)
            for layer in zip(weights[2:], biases[2:], strict=True):
                model._append(*layer)
        scores(probe)  # lets the estimator check the columns' names
    elif np.shape(getattr(estimator, "coef_", 0.0))[-1:] == X.shape[1:]:
        # Link functions, built-in scaling and one-against-one votes all hide behind a coef_.
        model = Linear(estimator.coef_, getattr(estimator, "intercept_", 0.0))
        with np.errstate(all="ignore"):
            ours, theirs = model(probe).ravel(), scores(probe).ravel()
        rounding = 1e-5 * (probe @ np.abs(model._first) + np.abs(model._bias)).ravel()
        if ours.size != theirs.size or not (np.abs(ours - theirs) <= rounding).all():
            model = None
    model = model or Function(scores)
    model._classes = classes
    return model


def _classes(estimator: Any, X: Matrix, given: Any) -> Array | None:
    """Return the class that each score stands for: none if the top score names no class."""
    classes = getattr(estimator, "classes_", None)
    if classes is None:
        return None
    row = X[:1].toarray() if sparse.issparse(X) else X[:1]
    labels = _ask(estimator, "predict", row.astype(np.float64), given)
    if math.prod(np.shape(labels)) > 1 or (_scores_pairs(estimator) and len(classes) > 2):
        return np.empty(0)
    return classes


def _scores_pairs(estimator: Any) -> bool:
    """Say whether each score sets one class against one other."""
    if hasattr(estimator, "steps"):
        return _scores_pairs(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return _scores_pairs(estimator.best_estimator_)
    return getattr(estimator, "decision_function_shape", None) == "ovo"


def _ask(estimator: Any, method: str, rows: Array, given: Any) -> Any:
    """Call the estimator on some rows, under the user's column names if it knows any."""
    if hasattr(estimator, "feature_names_in_") and hasattr(given, "iloc"):
        rows = type(given)(rows, columns=given.columns)
    return getattr(estimator, method)(rows)


def _scorer(estimator: Any, given: Any, classes: Array | None) -> Callable[[Array], Array]:
    """Return the estimator's real-valued output, which for two classes is signed."""
    name = next(
        n for n in ("decision_function", "predict_proba", "predict") if hasattr(estimator, n)
    )
    if name == "predict" and hasattr(estimator, "classes_"):
        raise TypeError(
            f"{type(estimator).__name__} gives labels but no scores; "
            "pass a function that returns a number for each row."
        )
    signed = name == "predict_proba" and (classes is None or len(classes) == 2)

    def scores(rows: Array) -> Array:
        found = np.asarray(_ask(estimator, name, rows, given))
        return found[:, 1] - found[:, 0] if signed and found.shape[1:] == (2,) else found

    return scores
