"""Turns a fitted scikit-learn estimator into a `Model`. scikit-learn itself is never imported."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix
from fastrp.distortion._interface import Model, check_features
from fastrp.distortion._layered import FunctionModel, LinearModel, NetworkModel
from fastrp.distortion._pointwise import Activation
from fastrp.distortion._weights import as_hidden_layer, as_later_layer, as_linear_layer

_PROBE_ROWS = 3  # the origin and two random rows, on which a model shows whether it is linear
_PROBE_ROUNDING = 1e-5  # of the terms' total size; allows for an estimator that sums in float32


def from_estimator(estimator: Any, X: Matrix, given: Any) -> Model:
    """Return the estimator as a linear model or a network if it is one, or else as a function."""
    d = X.shape[1]
    check_features(X, getattr(estimator, "n_features_in_", d))
    classes = _classes(estimator, X, given)
    scores = _scorer(estimator, given, classes)
    probe = np.random.default_rng(0).random((_PROBE_ROWS, d))
    probe[0] = 0  # shows a wrong intercept, which large weights would hide in their rounding
    model: Model = FunctionModel(scores)
    if _is_perceptron(estimator):
        model = _from_perceptron(estimator)
        scores(probe)  # lets the estimator check the columns' names
    elif _has_coefficients(estimator, d):
        # Link functions, built-in scaling and one-against-one votes all hide behind a coef_.
        intercept = getattr(estimator, "intercept_", 0.0)
        linear = LinearModel(*as_linear_layer(estimator.coef_, intercept))
        if _agree_on(probe, linear, scores):
            model = linear
    model.classes = classes
    return model


def _is_perceptron(estimator: Any) -> bool:
    """Say whether it is a multi-layer perceptron whose last layer gives predictions or logits."""
    return getattr(estimator, "out_activation_", None) in ("identity", "logistic", "softmax")


def _has_coefficients(estimator: Any, d: int) -> bool:
    return np.shape(getattr(estimator, "coef_", 0.0))[-1:] == (d,)


def _from_perceptron(estimator: Any) -> Model:
    weights, biases = estimator.coefs_, estimator.intercepts_
    if len(weights) == 1:
        return LinearModel(*as_linear_layer(weights[0].T, biases[0]))
    first, bias = as_hidden_layer(weights[0], biases[0])
    layers = [
        as_later_layer(weights[at], biases[at], units=weights[at - 1].shape[1])
        for at in range(1, len(weights))
    ]
    return NetworkModel(first, bias, Activation(estimator.activation), layers)


def _agree_on(probe: Array, model: LinearModel, scores: Callable[[Array], Array]) -> bool:
    """Say whether the linear model gives the estimator's scores, up to rounding."""
    with np.errstate(all="ignore"):
        ours, theirs = model.predict(probe, workers=1).ravel(), scores(probe).ravel()
    rounding = _PROBE_ROUNDING * (probe @ np.abs(model.first) + np.abs(model.bias)).ravel()
    return ours.size == theirs.size and bool((np.abs(ours - theirs) <= rounding).all())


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
