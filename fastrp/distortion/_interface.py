"""What `compressive_distortion` and `distortion_bound` ask of a model.

The public classes in `_models` only check and store their arguments. For each call, they and
everything else that a user may pass are turned into a `Model`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.distortion._mimics import TrialRunner, Trials
from fastrp.distortion._model_bound import BoundAt, BoundFactory, scaled_bound
from fastrp.distortion._pointwise import Loss, is_zero_one


class Model(ABC):
    """A fitted model, with its mimics and its bounds. Every X has been checked by `as_rows`."""

    classes: Array | None = None  # a classifier's labels, one for each sign or output
    n_features: int | None = None  # None if it is not known without calling the model
    several_outputs = False  # False also if it is not known without calling the model
    largest_change = math.inf  # the furthest that a mimic's prediction can lie from the model's
    mimics: tuple[str, ...] = ("plugin", "least_squares")

    @abstractmethod
    def predict(self, X: Matrix, workers: int | None) -> Array:
        """Return a prediction, or a row of them, for each row of X."""

    @abstractmethod
    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        """Choose how `trials` scores the mimic, given the model's predictions for its rows."""

    def for_bounds(self) -> Model:
        """Return the same model in the form that a bound can read."""
        return self

    @abstractmethod
    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        """Choose how `factory` bounds the mean change in the prediction."""

    def zero_one_bound(self, factory: BoundFactory) -> BoundAt | None:
        """Choose how `factory` bounds the share of rows that change class, if any result does."""
        return None

    def loss_bound(self, factory: BoundFactory, loss: Loss | None) -> BoundAt:
        """Bound the mean change in the loss, or without one in the prediction."""
        if loss is None:
            return self.prediction_bound(factory)
        if is_zero_one(loss) and (of_flips := self.zero_one_bound(factory)):
            return of_flips
        if loss.lipschitz == math.inf or self.several_outputs:
            raise ValueError(
                f"No bound covers this model with {loss!r}: it needs one output and a Lipschitz "
                "loss, or a linear model and 'zero_one'. Take 'ramp' for 'zero_one', give "
                "'squared' a ceiling or your own Loss its lipschitz constant, or pass loss=None."
            )
        return scaled_bound(self.prediction_bound(factory), loss.lipschitz, loss.ceiling)


def check_features(X: Matrix, d: int | None) -> None:
    """Refuse data that does not have the d columns that a model takes, if d is known."""
    if d not in (None, X.shape[1]):
        raise ValueError(
            f"X has {X.shape[1]} columns but the model takes {d}; "
            "pass the data as the model saw it, before any projection."
        )
