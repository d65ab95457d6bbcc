"""The estimators of `fastrp.learn`, as the models that the propositions cover.

That package lies above this one, so its learners are recognised by their fitted attributes.
"""

from functools import partial
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp.distortion._by_distance import NeighborModel
from fastrp.distortion._interface import Model
from fastrp.distortion._layered import FunctionModel, LinearModel, QuadraticModel, as_network
from fastrp.distortion._mimics import TrialRunner, Trials
from fastrp.distortion._model_bound import BoundAt, BoundFactory, summed_bound
from fastrp.distortion._weights import as_linear_layer
from fastrp.projection import Projection


def _is_ours(estimator: Any) -> bool:
    """Say whether it is a fastrp learner. A user's subclass is not: it may predict otherwise."""
    return type(estimator).__module__.startswith("fastrp.learn.")


def explicit_model(learner: Any) -> Model | None:
    """Return a trained learner's scores as a model of the unprojected rows, for a bound.

    Any other of our learners is refused with the reason, and another estimator gives None.
    """
    if not _is_ours(learner):
        return None
    pulled_back = partial(_pulled_back, learner.projection_)
    if hasattr(learner, "coef_"):
        return LinearModel(*as_linear_layer(pulled_back(learner.coef_), learner.intercept_))
    if hasattr(learner, "coefs_"):
        return as_network(learner, pulled_back(learner.coefs_[0].T).T)
    if hasattr(learner, "matrices_"):
        forms = [_quadratic(learner, output) for output in range(len(learner.matrices_))]
        return forms[0] if len(forms) == 1 else _SeveralOutputs(forms)
    reason = _why_no_margin(learner) or (
        "its class can change however little its margin does. Bound the margin instead, with "
        "loss=None or Loss('ramp', margin=...)"
    )
    raise ValueError(
        f"No bound covers this {type(learner).__name__}, since {reason}. "
        "Its distortion(X, k) measures the change instead."
    )


def _pulled_back(R: Projection | None, weights: Array) -> Array:
    """Return rows of weights on the projected features as weights on the original ones."""
    return weights if R is None else R.adjoint(weights, dtype=np.float64, workers=1)


def _quadratic(learner: Any, output: int) -> Model:
    """Return z'Az + w'z + b, where z is the projected row less `mean_`."""
    A, w, mean = learner.matrices_[output], learner.weights_[output], learner.mean_
    values, vectors = np.linalg.eigh(A)
    kept = np.abs(values) >= len(A) * np.finfo(float).eps * np.abs(values).max()
    # The projection skews the eigenvectors, so diagonalise again within their span.
    basis, skew = np.linalg.qr(_pulled_back(learner.projection_, vectors[:, kept].T).T)
    values, vectors = np.linalg.eigh(skew * values[kept] @ skew.T)
    linear = _pulled_back(learner.projection_, (w - 2 * A @ mean)[None])
    bias = learner.intercept_[output : output + 1] + mean @ A @ mean - w @ mean
    return QuadraticModel(np.column_stack([basis @ vectors, linear.T]), values, bias)


class _SeveralOutputs(FunctionModel):
    """Models of one output each, side by side."""

    several_outputs = True

    def __init__(self, parts: list[Model]) -> None:
        super().__init__(lambda rows: np.column_stack([part.predict(rows, 1) for part in parts]))
        self.parts = parts

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        outputs = enumerate(self.parts)
        return summed_bound({f"output_{i}": part.prediction_bound(factory) for i, part in outputs})


def _why_no_margin(learner: Any) -> str | None:
    """Say why one of our learners is not 1-NN between two classes, as a bound needs, if so."""
    if not (hasattr(learner, "index_") and hasattr(learner, "classes_")):
        return "the bounds by distance are for classifiers that follow the one nearest row"
    if getattr(learner, "n_neighbors", 1) != 1:  # prototype learners always use one
        return f"it takes a vote of {learner.n_neighbors} neighbours, and the bound is for one"
    if not isinstance(learner.classes_, np.ndarray):
        return "it predicts several labels a row, and the bound is for one"
    if len(learner.classes_) != 2:
        return (
            f"it has {len(learner.classes_)} classes, and the bound is for two. Fit it on "
            "y == label to set one class against the rest"
        )
    if len(np.unique(learner._codes)) != 2:
        return "all its prototypes have one label, which no projection changes"
    if learner.index_.metric not in ("euclidean", "cosine"):
        return "a projection keeps Euclidean and cosine distances, and its metric is neither"
    if learner.index_.metric == "cosine" and learner.projection_ is not None:
        return "it takes cosines after a projection of its own. Fit it with n_components=None"
    return None


def margin_model(learner: Any) -> Model | None:
    """Return the margin of a learner that is 1-NN between two classes, if it is one."""
    if not _is_ours(learner) or _why_no_margin(learner):
        return None
    points = learner.index_._as_fitted(len(learner._codes))._searcher.points.matrix
    margin = _Margin(points, learner._codes, learner.classes_, learner.index_.metric)
    return margin if learner.projection_ is None else _ProjectedMargin(margin, learner.projection_)


class _Margin(NeighborModel):
    """A 1-NN margin that also has the least-squares mimic, as every estimator does."""

    mimics = Model.mimics

    def trial_runner(self, trials: Trials, predictions: Array) -> TrialRunner:
        if trials.X_fit is None:
            return super().trial_runner(trials, predictions)
        function = FunctionModel(partial(self.predict, workers=trials.team.workers))
        return function.trial_runner(trials, predictions)


class _ProjectedMargin(FunctionModel):
    """The margin of Px, for the learner's own projection P. It moves no further than Px does."""

    def __init__(self, margin: Model, P: Projection) -> None:
        super().__init__(lambda rows: margin.predict(P(rows, workers=1), workers=1))
        self.P = P

    def prediction_bound(self, factory: BoundFactory) -> BoundAt:
        return factory.linear(self.P.matrix().T.astype(np.float64))
