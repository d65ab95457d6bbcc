"""Turns a fitted scikit-learn estimator into a `Model`. scikit-learn itself is never imported."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.column_names import check_column_names, column_names
from fastrp._core.numerics.row_blocks import BLOCK
from fastrp.distortion._interface import Model, check_features
from fastrp.distortion._layered import FunctionModel, LinearModel, as_network
from fastrp.distortion._learners import explicit_model, margin_model
from fastrp.distortion._weights import as_linear_layer

Predict = Callable[[Array], Any]

_PROBE_ROWS = 3  # random ones, and as many of X, on which a model shows whether it is linear
_PROBE_ROUNDING = 1e-5  # of the terms' total size; allows for an estimator that sums in float32
_CHECKED_ROWS = 1024  # of X, on which the scores are compared with `predict`
_SEGMENTS = 4  # between rows of X, and as many between far points, to search for a boundary
_FAR = 100  # times the largest value in X: random points so far out fall in different classes
_HALVINGS = 30  # of a segment; its ends are then near the boundary, but not within rounding


def from_estimator(estimator: Any, X: Matrix, given: Any, *, counts_errors: bool) -> Model:
    """Return the estimator as a linear model or a network if it is one, or else as a function.

    With `counts_errors`, a classifier's model gives the class that `predict` does.
    """
    check_features(X, getattr(estimator, "n_features_in_", None))
    predict = partial(_call, estimator, "predict", given)
    labels = predict(_sample_rows(X, 1))  # also lets the estimator check the columns' names
    if hasattr(estimator, "feature_names_in_"):  # not every estimator that has them checks them
        fitted_names = tuple(map(str, estimator.feature_names_in_))
        check_column_names(column_names(given), fitted_names, "X", "the model")
    classes = getattr(estimator, "classes_", None)
    if classes is not None and math.prod(np.shape(labels)) > 1:
        classes = np.empty(0)  # with several labels a row, no score names a class
    model = _by_weights(estimator, X, given, classes)
    if counts_errors and classes is not None and len(classes):
        if model is None or not _names_the_predicted_class(model, predict, classes, X):
            indicators = partial(_class_indicators, predict, classes)
            model = FunctionModel(indicators, partial(explicit_model, estimator))
    elif model is None:
        model = margin_model(estimator) or _as_function(estimator, given, classes)
    model.classes = classes
    return model


def check_scores_predict(model: Model, estimator: Any, X: Matrix, given: Any) -> None:
    """Refuse a classifier whose scores, as `model` gives them, do not decide its predictions."""
    predict, classes = partial(_call, estimator, "predict", given), model.classes
    if classes is None or len(classes) == 0:
        return
    if not _names_the_predicted_class(model, predict, classes, X):
        raise ValueError(
            f"The scores of this {type(estimator).__name__} do not name the class that it "
            "predicts, so Lipschitz cannot count its errors; pass it without Lipschitz."
        )


def _by_weights(estimator: Any, X: Matrix, given: Any, classes: Array | None) -> Model | None:
    """Return the linear model or network that gives the estimator's scores, if there is one."""
    if getattr(estimator, "out_activation_", None) in ("identity", "logistic", "softmax"):
        return as_network(estimator)  # a perceptron whose last layer gives predictions or logits
    d, method = X.shape[1], _score_method(estimator)
    if method is None or np.shape(getattr(estimator, "coef_", 0.0))[-1:] != (d,):
        return None
    # A coef_ proves nothing: the estimator may add a link function, scaling or pairwise votes.
    linear = LinearModel(*as_linear_layer(estimator.coef_, getattr(estimator, "intercept_", 0.0)))
    probe = np.vstack(
        [np.random.default_rng(0).random((_PROBE_ROWS, d)), _sample_rows(X, _PROBE_ROWS)]
    )
    probe[0] = 0  # shows a wrong intercept, which large weights would hide in their rounding
    return linear if _agree_on(probe, linear, _scorer(estimator, method, given, classes)) else None


def _agree_on(probe: Array, model: LinearModel, scores: Predict) -> bool:
    """Say whether the linear model gives the estimator's scores, up to rounding."""
    with np.errstate(all="ignore"):
        ours, theirs = model.predict(probe, workers=1).ravel(), scores(probe).ravel()
    rounding = _PROBE_ROUNDING * (np.abs(probe) @ np.abs(model.first) + np.abs(model.bias)).ravel()
    return ours.size == theirs.size and bool((np.abs(ours - theirs) <= rounding).all())


def _as_function(estimator: Any, given: Any, classes: Array | None) -> Model:
    method = _score_method(estimator)

    def refuse(rows: Array) -> Array:
        """A bound gives its own reason first, so this waits until scores are asked for."""
        raise TypeError(
            f"{type(estimator).__name__} gives labels but no scores; pass loss='zero_one', "
            "or a function that returns a number for each row."
        )

    scores = refuse if method is None else _scorer(estimator, method, given, classes)
    model = FunctionModel(scores, partial(explicit_model, estimator))
    if method == "predict_proba" and classes is not None and len(classes):
        model.largest_change = 2.0 if len(classes) == 2 else math.sqrt(2)
    return model


def _score_method(estimator: Any) -> str | None:
    """Return the method that gives the estimator's real-valued output, if it has one."""
    for name in "decision_function", "predict_proba":
        if hasattr(estimator, name):
            return name
    return None if hasattr(estimator, "classes_") else "predict"


def _scorer(estimator: Any, method: str, given: Any, classes: Array | None) -> Predict:
    """Return the estimator's real-valued output, which for two classes is signed."""
    signed = method == "predict_proba" and (classes is None or len(classes) == 2)

    def scores(rows: Array) -> Array:
        found = np.asarray(_call(estimator, method, given, rows))
        return found[:, 1] - found[:, 0] if signed and found.shape[1:] == (2,) else found

    return scores


def _call(estimator: Any, method: str, given: Any, rows: Array) -> Any:
    """Call the estimator on some rows, under the user's column names if it knows any."""
    names = column_names(given) if hasattr(estimator, "feature_names_in_") else None
    if names and hasattr(given, "iloc"):
        rows = type(given)(rows, columns=given.columns)
    elif names:  # polars or Arrow
        rows = getattr(given, "from_pydict", type(given))(dict(zip(names, rows.T, strict=True)))
    return getattr(estimator, method)(rows)


def _class_indicators(predict: Predict, classes: Array, rows: Array) -> Array:
    """Return the predicted class: -1 or 1 for two classes, and otherwise a flag for each class."""
    is_class = np.asarray(predict(rows)).reshape(len(rows), 1) == np.asarray(classes)
    if not is_class.any(axis=1).all():
        raise ValueError(
            "The model predicts a label that is not in its classes_; "
            "pass a function that returns a score for each row."
        )
    return np.where(is_class[:, 1], 1.0, -1.0) if len(classes) == 2 else is_class


def _sample_rows(X: Matrix, most: int) -> Array:
    """Return a dense float64 copy of evenly spaced rows: at most `most`, and at most a block."""
    n, d = X.shape
    rows = X[np.linspace(0, n - 1, min(n, most, max(1, BLOCK // d))).astype(np.intp)]
    return (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)


def _names_the_predicted_class(model: Model, predict: Predict, classes: Array, X: Matrix) -> bool:
    """Say whether the top score is the class of `predict`, on rows of X and beside the boundary.

    A shifted threshold may show on no row of X, but it shows between two points of different class.
    """
    rows = _sample_rows(X, _CHECKED_ROWS)
    if model.predict(rows[:1], workers=1).size != (1 if len(classes) == 2 else len(classes)):
        return False
    some = rows[:: 1 + len(rows) // (2 * _SEGMENTS)]
    far = np.random.default_rng(0).uniform(-_FAR, _FAR, (_SEGMENTS, X.shape[1]))
    far *= np.abs(rows).max() or 1
    starts, ends = np.vstack([some, far]), np.vstack([some[::-1], -far])
    for points in rows, *_beside_the_boundary(model, starts, ends):
        top, is_tie = _top_classes(model, points)
        predicted = np.asarray(predict(points)).reshape(-1)
        if not ((np.asarray(classes)[top] == predicted) | is_tie).all():
            return False
    return True


def _beside_the_boundary(model: Model, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Shrink each segment around a change of the top class, if its ends differ in that."""
    first, _ = _top_classes(model, starts)
    for _ in range(_HALVINGS):
        middles = (starts + ends) / 2
        same = _top_classes(model, middles)[0] == first
        starts[same], ends[~same] = middles[same], middles[~same]
    return starts, ends


def _top_classes(model: Model, points: Array) -> tuple[Array, Array]:
    """Return the position of each point's top class, and whether its lone score is a tie."""
    scores = model.predict(points.copy(), workers=1)
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp), scores == 0
    return scores.argmax(axis=1), np.zeros(len(points), bool)
