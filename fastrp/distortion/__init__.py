"""How much a fitted model changes when it may see only a random projection of its input.

The compressive distortion of Kabán and Reeve (2024, Def 1) is the mean change under the best
stand-in, or mimic, on the projected data. Any particular mimic can only do worse, so what is
measured here is an upper estimate.

`_models` has the public model classes, and turns any argument into the `Model` of `_interface`.
Those are in `_layered` and `_by_distance`; `_fitted` and `_learners` read them from estimators, and
`_weights` checks their arrays. A model runs its trials through `_mimics`, which scores them by
`_change`, and finds its bound through `_model_bound`. `_pointwise` has the losses and activations,
and `_rademacher` the trials of `rademacher_complexity`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, check_rows
from fastrp._core.inputs.column_names import check_column_names, check_row_order, column_names
from fastrp._core.inputs.labels import as_labels
from fastrp._core.numerics.norms import TINY
from fastrp._core.numerics.row_blocks import as_rows
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_choice, as_count, as_seed
from fastrp._core.seeds import MAX_K, MAX_TRIALS, Purpose, check_kind, trial_seeds
from fastrp._learning.least_squares import check_solvable
from fastrp.bounds import Bound
from fastrp.distortion import _models
from fastrp.distortion._change import as_targets, change_by_guessing, measure
from fastrp.distortion._interface import Model, check_features
from fastrp.distortion._mimics import Trials
from fastrp.distortion._model_bound import BoundFactory
from fastrp.distortion._models import Linear, Lipschitz, NearestNeighbor, Network, Quadratic
from fastrp.distortion._pointwise import Activation, Loss, as_loss, is_zero_one
from fastrp.distortion._rademacher import run_trials

__all__ = [
    "Activation",
    "Linear",
    "Lipschitz",
    "Loss",
    "LowerEstimate",
    "NearestNeighbor",
    "Network",
    "Quadratic",
    "UpperEstimate",
    "compressive_distortion",
    "distortion_bound",
    "rademacher_complexity",
]


class UpperEstimate(Estimate):
    """An `Estimate` whose true mean is at least the quantity of interest."""


class LowerEstimate(Estimate):
    """An `Estimate` whose true mean is at most the quantity of interest."""


class _Options(TypedDict, total=False):
    """The keywords of `distortion_bound`, for its overloads."""

    y: ArrayLike | None
    loss: Any
    mimic: str
    density: float | None
    nonzeros: int | None
    workers: int | None
    progress: bool


class _TrialOptions(_Options, total=False):
    X_fit: Matrix | None
    n_trials: int
    rng: Rng


@overload
def compressive_distortion(
    model: Any, X: Matrix, k: int, kind: str = ..., **options: Unpack[_TrialOptions]
) -> UpperEstimate: ...
@overload
def compressive_distortion(
    model: Any, X: Matrix, k: Iterable[int], kind: str = ..., **options: Unpack[_TrialOptions]
) -> list[UpperEstimate]: ...
def compressive_distortion(
    model: Any,
    X: Matrix,
    k: int | Iterable[int],
    kind: str = "gaussian",
    *,
    y: ArrayLike | None = None,
    loss: str | Callable[[float, float], float] | Loss | None = None,
    mimic: str = "plugin",
    X_fit: Matrix | None = None,
    n_trials: int = 100,
    density: float | None = None,
    nonzeros: int | None = None,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> UpperEstimate | list[UpperEstimate]:
    """Estimate, from above, how much a model's loss changes when its input is projected.

    Each trial draws a projection R, builds a mimic of the model that sees only Rx, and averages
    the absolute change over the rows of X. A trial takes O(n d k) time, and O((n + k) d) for a
    linear model's plug-in. Intercepts and biases are never projected.

    Parameters
    ----------
    model
        A `Linear`, `Network`, `Quadratic`, `NearestNeighbor` or `Lipschitz`; a weight vector; a
        fitted scikit-learn estimator; or a function from a 2-D array of rows to predictions.
        A classifier's prediction is its decision function, an MLP's logits, or else its
        probabilities; for a two-class 1-NN learner of `fastrp.learn` it is the margin. Under
        "zero_one" it is the class that `predict` gives.
    X : array_like or sparse, of shape (n, d)
    k : int, or a sequence of them
    kind, density, nonzeros
        As in `Projection`.
    y : array_like of shape (n,), optional
        Without it, a classification loss gives each row the label that changes it the most.
    loss : str, callable or Loss, optional
        By default the change is in the prediction itself, and Euclidean for several outputs.
        For a two-class linear model, "zero_one" with the plug-in is `flip_rate`: a tie is a
        change, whatever the label.
    mimic : "plugin" or "least_squares"
        The plug-in is model(R'Rx). Least squares feeds the model the best linear reconstruction
        of x from Rx; it usually does far better, but needs many more than 2 k rows, and k
        of at most 2,048.
    X_fit : array_like or sparse, optional
        The rows to fit least squares on. By default each trial fits on a random half of X and
        scores the other half. Passing X itself gives the distortion on these rows alone.
    n_trials : int
    rng : None, int, or anything else that `numpy.random.default_rng` takes
    workers : int, default: every core
    progress : bool

    Returns
    -------
    UpperEstimate, or a list of them for a sequence of k
        Its error is over the projections only, and not over the sample X. Its `interval` is open
        above unless the loss or the prediction is bounded.

    Examples
    --------
    >>> from fastrp.datasets import make_low_rank
    >>> data = make_low_rank(1000, 200, rank=8, rng=0)
    >>> plugin = compressive_distortion(data.weights, data.X, [8, 32], rng=0)
    >>> [round(estimate.value, 1) for estimate in plugin]
    [0.3, 0.1]
    >>> compressive_distortion(data.weights, data.X, 8, mimic="least_squares").value < 1e-4
    True
    """
    team = Team(workers, progress)
    rows, ks = _as_rows_to_project(X, "X"), _dimensions(k)
    check_row_order(X, y=y)
    for each in ks:
        check_kind(rows.shape[1], each, kind, density, nonzeros)
    n_trials, seed = as_count(n_trials, "n_trials", 1, MAX_TRIALS), as_seed(rng)
    loss = as_loss(loss)
    model = _models.as_model(model, rows, X, counts_errors=is_zero_one(loss))
    as_choice(mimic, "mimic, for this model,", model.mimics)
    fit_rows = _rows_to_fit(mimic, rows, X, X_fit, ks)
    samples = allocate((len(ks), n_trials), FLOAT64, "lower n_trials")
    predictions = model.predict(rows, team.workers)
    with team.bar("Distortion", samples.size) as advance:
        trials = Trials(
            X=rows,
            loss=loss,
            change=measure(predictions, loss, y, model.classes),
            X_fit=fit_rows,
            split=mimic == "least_squares" and X_fit is None,
            kind_options={"kind": kind, "density": density, "nonzeros": nonzeros},
            seed=seed,
            seeds=trial_seeds(seed, Purpose.DISTORTION, n_trials).tolist(),
            team=team,
            advance=advance,
        )
        run = model.trial_runner(trials, predictions)
        for found, each in zip(samples, ks, strict=True):
            found[:] = run(each)
    estimates = [_estimate(found, model, loss) for found in samples]
    return estimates if np.iterable(k) else estimates[0]


def _estimate(samples: Array, model: Model, loss: Loss | None) -> UpperEstimate:
    """Return the trials with the upper limit that the model and the loss set, if they set one."""
    if not np.isfinite(samples).all():
        raise ValueError(
            "The model or the loss gave NaN or infinity on the mimic's input, which can lie far "
            "outside the range of X; define them everywhere, or rescale X."
        )
    ceiling, slope = (math.inf, 1.0) if loss is None else (loss.ceiling, loss.lipschitz)
    if max(slope, model.largest_change) < math.inf:
        # A trial can pass slope * largest_change by rounding, or if a user's constant is wrong.
        ceiling = min(ceiling, max(slope * model.largest_change, float(samples.max())))
    return UpperEstimate(np.minimum(samples, ceiling), limits=(0, ceiling))


def _as_rows_to_project(X: Any, name: str) -> Matrix:
    """Check the rows. The mimics square them, so they must not all be tiny."""
    rows = as_rows(X, name)
    # Only floats can be, and the first row usually shows that they are not.
    if rows.dtype.kind == "f" and float(abs(rows[:1]).max()) < TINY:
        largest = max(float(rows.max()), -float(rows.min()))
        if 0 < largest < TINY:
            raise ValueError(
                f"The largest magnitude in {name} is {largest:.3g}, so its squares may underflow; "
                f"rescale {name}, and the model to match."
            )
    return rows


def _dimensions(k: Any) -> list[int]:
    several = np.iterable(k) and not isinstance(k, str)
    return [as_count(each, "k", 1, MAX_K) for each in (k if several else [k])]


def _rows_to_fit(mimic: str, X: Matrix, given: Any, X_fit: Matrix | None, ks: list[int]) -> Matrix:
    """Return the checked rows that the mimic fits on, or None for the plug-in."""
    if mimic == "plugin":
        if X_fit is not None:
            raise ValueError("The plug-in fits nothing; pass mimic='least_squares' with X_fit.")
        return None
    check_solvable(max(ks, default=1))
    if X_fit is None:
        check_rows(X, "X", 2)
        return X
    rows = _as_rows_to_project(X_fit, "X_fit")
    if rows.shape[1] != X.shape[1]:
        raise ValueError(f"X_fit has {rows.shape[1]} columns but X has {X.shape[1]}.")
    check_column_names(column_names(X_fit), column_names(given), "X_fit", "X")
    return rows


@overload
def distortion_bound(
    model: Any, X: Matrix, k: int, kind: str = ..., **options: Unpack[_Options]
) -> Bound: ...
@overload
def distortion_bound(
    model: Any, X: Matrix, k: Iterable[int], kind: str = ..., **options: Unpack[_Options]
) -> list[Bound]: ...
def distortion_bound(
    model: Any,
    X: Matrix,
    k: int | Iterable[int],
    kind: str = "gaussian",
    *,
    y: ArrayLike | None = None,
    loss: str | Loss | None = None,
    mimic: str = "plugin",
    density: float | None = None,
    nonzeros: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Bound | list[Bound]:
    """Bound a model's mean distortion on the rows of X, by the best result that applies to it.

    It reads the norms from the model and the moments or spectrum from X, and draws nothing.

    Parameters
    ----------
    model, X, k, kind, loss, density, nonzeros, workers, progress
        As in `compressive_distortion`. A bare function has no bound unless wrapped in `Lipschitz`.
    y : array_like of shape (n,), optional
        It is only checked: the bound holds whatever the targets are.
    mimic : "plugin" or "best"
        "plugin" bounds what `compressive_distortion` measures by default. "best" bounds the
        distortion itself, and under a Lipschitz loss also least squares with `X_fit=X`.
        Nothing bounds least squares on rows that it was not fitted on.

    Returns
    -------
    Bound, or a list of them for a sequence of k

    Examples
    --------
    >>> distortion_bound([1, 0], [[1, 0], [0, 1]], 150)
    Bound(at most 0.1; plugin=0.1)
    """
    team = Team(workers, progress)
    rows, ks = as_rows(X, "X"), _dimensions(k)
    densities = [check_kind(rows.shape[1], each, kind, density, nonzeros)[1] for each in ks]
    if isinstance(mimic, str) and mimic == "least_squares":
        raise ValueError(
            "No bound covers mimic='least_squares', which can err without limit on rows that it "
            "was not fitted on. With X_fit=X and a Lipschitz loss, mimic='best' bounds it for a "
            "linear model, a network or a quadratic."
        )
    best = as_choice(mimic, "mimic", ("plugin", "best")) == "best"
    loss = as_loss(loss)
    given = _models.as_model(model, rows, X, counts_errors=is_zero_one(loss))
    model = given.for_bounds()
    check_features(rows, model.n_features)
    predictions = model.predict(rows, team.workers)
    if model.several_outputs and is_zero_one(loss):
        measure(predictions, loss, y, given.classes)  # refuses outputs that name no class
    elif y is not None and not model.several_outputs:
        if loss is None:
            as_labels(y, rows.shape[0])
        else:
            as_targets(loss, y, rows.shape[0], given.classes)
    factory = BoundFactory(rows, best=best, largest_k=max(ks, default=1), team=team)
    bound_at = partial(model.loss_bound(factory, loss), kind=kind, nonzeros=nonzeros)
    guessing = change_by_guessing(predictions, loss)
    found = [
        replace(bound_at(each, density=checked), guessing=guessing)
        for each, checked in zip(ks, densities, strict=True)
    ]
    return found if np.iterable(k) else found[0]


def rademacher_complexity(
    losses: Matrix,
    *,
    n_trials: int = 256,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> LowerEstimate:
    """Estimate the empirical Rademacher complexity of a finite set of models.

    That is the mean, over random signs s, of the largest `losses[i] @ s / n`. The class that the
    models came from can only have more, so for it this is a lower estimate and proves no bound.
    Takes O(n_models n n_trials) time.

    Parameters
    ----------
    losses : array_like or sparse, of shape (n_models, n)
        Each model's loss on each point.
    n_trials : int
        Each averages the signs s and -s.
    rng, workers, progress : as in `compressive_distortion`

    Examples
    --------
    >>> every_labelling = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> rademacher_complexity(every_labelling, rng=0).value
    0.5
    """
    team = Team(workers, progress)
    losses = as_rows(losses, "losses")
    n_trials = as_count(n_trials, "n_trials", 1, MAX_TRIALS)
    samples, most = run_trials(losses, n_trials, as_seed(rng), team)
    return LowerEstimate(samples, limits=(0, most))
