"""Models whose mimics work from the distances between projected rows."""

import math
from functools import partial

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.team import Team
from fastrp._learning.lipschitz_extension import raise_to_extension
from fastrp.distortion._interface import Model, check_features
from fastrp.distortion._mimics import TrialRunner, Trials
from fastrp.distortion._model_bound import BoundAt, BoundFactory
from fastrp.neighbors import nn_margin
from fastrp.projection import Projection
from fastrp.width import distance_ratios

_SLOPE_ROUNDING = 1e-6  # a measured slope may exceed a true constant by this share, in rounding


class NeighborModel(Model):
    """The 1-NN margin among `points`, whose `codes` are positions among two `classes`."""

    mimics: tuple[str, ...] = ("plugin",)

    def __init__(
        self, points: Matrix, codes: Array, classes: Array, metric: str = "euclidean"
    ) -> None:
        self.points, self.codes, self.classes, self.metric = points, codes, classes, metric
        self.n_features = points.shape[1]

    def predict(self, X: Matrix, workers: int | None) -> Array:
        check_features(X, self.n_features)
        return nn_margin(self.points, self.codes, X, metric=self.metric, workers=workers)

    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        def mimic(R: Projection) -> Array:
            workers = trials.team.workers
            return nn_margin(
                self.points, self.codes, trials.X, metric=self.metric, projection=R, workers=workers
            )

        return partial(trials.one_by_one, mimic)

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        bound = factory.cosine_neighbor if self.metric == "cosine" else factory.neighbor
        return bound(self.points)


class LipschitzModel(Model):
    """Another model, taken as a Lipschitz function. A `constant` of None is measured."""

    mimics = ("plugin",)

    def __init__(self, inner: Model, constant: float | None) -> None:
        self.inner, self.constant = inner, constant
        self.classes, self.n_features = inner.classes, inner.n_features
        self.several_outputs = inner.several_outputs

    def predict(self, X: Matrix, workers: int | None) -> Array:
        return self.inner.predict(X, workers)

    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        constant = self._constant_on(trials.X, predictions, trials.team.workers)
        self.largest_change = float(np.ptp(predictions))  # the mimic stays within their range
        mimic = partial(_extension, trials.X, predictions, constant, trials.team)
        return partial(trials.one_by_one, mimic)

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        predictions = self.predict(factory.X, factory.workers)
        return factory.lipschitz(self._constant_on(factory.X, predictions, factory.workers))

    def _constant_on(self, X: Matrix, values: Array, workers: int) -> float:
        """Return the constant, after checking it against the model's values on the rows of X."""
        if values.ndim != 1:
            raise ValueError(f"Lipschitz needs a model with one output, not {values.shape[1]}.")
        least = distance_ratios(X, values[:, None], workers=workers).high if np.ptp(values) else 0.0
        if self.constant is None:
            return least
        only_rounding = math.isclose(least, self.constant, rel_tol=_SLOPE_ROUNDING)
        if least > self.constant and not only_rounding:
            raise ValueError(
                f"constant={self.constant:g} is too small: between two rows of X the model has a "
                f"slope of {least:g}. Raise it, or leave it out to use that slope."
            )
        return self.constant


def _extension(X: Matrix, values: Array, constant: float, team: Team, R: Projection) -> Array:
    """Return, at each projected row, the largest values[z] - constant |Rz - Rx| over the rows z."""
    order = np.argsort(-values, kind="stable")  # so that the search can stop early
    Y, falling = R(X, dtype=np.float64, workers=team.workers)[order], values[order]
    best = falling.copy()  # each row is its own first candidate
    raise_to_extension(
        best, Y, X=Y, anchors=np.arange(len(Y)), heights=falling, constant=constant, team=team
    )
    return best[np.argsort(order)]
