"""A classifier's `predict`, for the 0-1 loss. Its scores stand in only where they agree with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix
from fastrp._core.blocks import BLOCK
from fastrp.distortion._interface import Model

Predict = Callable[[Array], Any]

_CHECKED_ROWS = 1024  # of X, on which the scores are compared with `predict`
_SEGMENTS = 4  # between rows of X, and as many between far points, to search for a boundary
_FAR = 100  # times the largest value in X: random points so far out fall in different classes
_HALVINGS = 30  # of a segment; its ends are then near the boundary, but not within rounding


def class_indicators(predict: Predict, classes: Array, rows: Array) -> Array:
    """Return the predicted class: -1 or 1 for two classes, and otherwise a flag for each class."""
    is_class = np.asarray(predict(rows)).reshape(len(rows), 1) == np.asarray(classes)
    if not is_class.any(axis=1).all():
        raise ValueError(
            "The model predicts a label that is not in its classes_; "
            "pass a function that returns a score for each row."
        )
    return np.where(is_class[:, 1], 1.0, -1.0) if len(classes) == 2 else is_class


def sample_rows(X: Matrix, most: int) -> Array:
    """Return a dense float64 copy of evenly spaced rows: at most `most`, and at most a block."""
    n, d = X.shape
    rows = X[np.linspace(0, n - 1, min(n, most, max(1, BLOCK // d))).astype(np.intp)]
    return (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)


def names_the_predicted_class(model: Model, predict: Predict, classes: Array, X: Matrix) -> bool:
    """Say whether the top score is the class of `predict`, on rows of X and beside the boundary.

    A shifted threshold may show on no row of X, but it shows between two points of different class.
    """
    rows = sample_rows(X, _CHECKED_ROWS)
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
