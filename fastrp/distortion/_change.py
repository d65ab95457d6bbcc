"""How far a mimic's predictions, or their losses, lie from the model's."""

from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array, as_vector
from fastrp._core.inputs.labels import as_labels
from fastrp.distortion._pointwise import Loss, is_zero_one, loss_loop

# Takes a mimic's predictions for some rows, and the index of those rows; gives the total change.
Change = Callable[[Array, Any], float]


def measure(original: Array, loss: Loss | None, y: Any, classes: Array | None) -> Change:
    """Return the measure of change from the model's predictions `original`."""
    if loss is None:
        return lambda found, rows: _lengths(found - original[rows]).sum()
    if original.ndim == 2:
        return _class_changes(original, loss, y, classes)
    loop = loss_loop(loss)
    choices = as_targets(loss, y, len(original), classes)

    def losses(predictions: Array, targets: Array) -> Array:
        return loop(np.ascontiguousarray(predictions), targets, 1 / loss.margin, loss.ceiling)

    before = [losses(original, targets) for targets in choices]
    for values in before:
        bad = np.flatnonzero(~((values >= 0) & (values < np.inf)))
        if bad.size:
            raise ValueError(
                f"loss gives {values[bad[0]]} in row {bad[0]}; it must be finite and at least 0."
            )

    def change(found: Array, rows: Any) -> float:
        after = [losses(found, targets[rows]) for targets in choices]
        moved = [np.abs(new - old[rows]) for new, old in zip(after, before, strict=True)]
        if np.max(moved) > loss.ceiling:  # clipping the mean to the ceiling would understate it
            raise ValueError(
                "loss gives a negative value on the mimic's input; it must be at least 0."
            )
        # A loss may map NaN to a number, which would hide it.
        return np.max(moved, axis=0).sum() if np.isfinite(found).all() else np.nan

    return change


def change_by_guessing(original: Array, loss: Loss | None) -> float:
    """Bound the mean change, for any targets, of a mimic that always gives one prediction."""
    n = len(original)
    if original.ndim == 2 and is_zero_one(loss):
        return float(1 - np.bincount(original.argmax(axis=1)).max() / n)
    if loss is not None and loss.labels and isinstance(loss.function, str):
        change = measure(original, loss, None, None)
        guesses = original.min(), np.median(original), original.max()
        return float(min(change(np.full(n, guess), slice(None)) for guess in guesses)) / n
    distances = _lengths(original - np.median(original, axis=0))
    if loss is None:
        return float(distances.mean())
    return float(np.minimum(loss.lipschitz * distances, loss.ceiling).mean())


def _lengths(steps: Array) -> Array:
    """Return the size of each number, or the norm of each row, even if its squares underflow."""
    if steps.ndim == 1:
        return np.abs(steps)
    unit = np.ldexp(0.5, np.frexp(np.abs(steps).max())[1])  # a power of two, so no digit changes
    return np.linalg.norm(steps / unit, axis=1) * unit


def _class_changes(original: Array, loss: Loss, y: Any, classes: Array | None) -> Change:
    """Count the rows whose top class changes or, given y, whose correctness does."""
    n, outputs = original.shape
    if not is_zero_one(loss):
        raise ValueError(
            f"A model with {outputs} outputs takes loss=None or, if each scores one class, "
            f"'zero_one'; not {loss.function!r}."
        )
    if classes is not None and len(classes) != outputs:
        raise ValueError(
            f"The largest of this model's {outputs} outputs does not name its class, as with "
            "several labels a row; pass loss=None."
        )
    top = original.argmax(axis=1)
    truth = top if y is None else _positions(y, n, classes, outputs)
    right = top == truth

    def change(found: Array, rows: Any) -> float:
        moved = (found.argmax(axis=1) == truth[rows]) != right[rows]
        return moved.sum() if np.isfinite(found).all() else np.nan

    return change


def as_targets(loss: Loss, y: Any, n: int, classes: Array | None) -> list[Array]:
    """Return the targets as floats; without labels, both that a row could have."""
    labels = loss.labels
    if labels is None:
        labels = classes is not None or (y is not None and not _is_numeric(y))
    if labels and y is None:
        return [np.full(n, -1.0), np.full(n, 1.0)]
    if labels:
        return [2.0 * _positions(y, n, classes, 2) - 1]
    if y is None:
        raise ValueError(f"loss={loss.function!r} needs the targets; pass y.")
    return [as_vector(y, "y", n).copy()]


def _is_numeric(y: Any) -> bool:
    values = np.asarray(y)
    if values.dtype == object:  # as a column cut from a mixed table is
        return all(isinstance(v, Number) and not isinstance(v, bool) for v in values.flat)
    return values.dtype.kind in "fiu"


def _positions(y: Any, n: int, classes: Array | None, count: int) -> Array:
    """Return each label's position among the model's classes, or else among those of y."""
    seen, codes = as_labels(y, n)
    if classes is None:
        if len(seen) == count:
            return codes
        if count != 2 or seen.tolist() not in ([-1], [1]):
            raise ValueError(
                f"y has {len(seen)} classes but the model tells {count} apart; "
                "give labels of every class and no other, or leave y out."
            )
        classes = np.array([-1, 1])
    known = {label: at for at, label in enumerate(np.asarray(classes).tolist())}
    strangers = [label for label in seen.tolist() if label not in known]
    if strangers or len(known) != count:
        raise ValueError(
            f"y has the labels {seen[:10].tolist()}, but the model scores {count} classes and "
            f"knows {list(known)[:10]}; pass the labels that it was fitted on."
        )
    return np.array([known[label] for label in seen.tolist()])[codes]
