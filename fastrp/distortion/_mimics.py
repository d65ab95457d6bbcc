"""The trials of `compressive_distortion`.

Each scores a mimic: a model of the projected rows that stands in for a model of the original ones.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.arrays import FLOAT64, Array, Matrix, working_type
from fastrp._core.blocks import BLOCK, blocks
from fastrp._core.memory import allocate
from fastrp._core.parallel import Team
from fastrp._core.products import multiplier
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp._learning.least_squares import LeastSquares
from fastrp.distortion._change import Change, measure
from fastrp.distortion._interface import Model
from fastrp.distortion._layered import LayeredModel
from fastrp.distortion._pointwise import Loss, is_zero_one
from fastrp.flips import flip_rate
from fastrp.projection import Projection

# Takes k, and returns every trial's mean change.
TrialRunner = Callable[[int], Array]

_BATCH = 16  # the most trials that share one conversion of each block of rows
_BATCH_VALUES = 4 * BLOCK  # that the trials of one batch hold between them: 32 MiB a thread
_ROWS_A_WORD = 128  # each of a random word's 64 bits chooses between two rows


class Fitting(NamedTuple):
    """The rows that least squares fits on.

    With `split` they are X, and each trial fits on a random half and scores the other.
    """

    rows: Matrix
    split: bool


def distortion_samples(
    model: Model,
    X: Matrix,
    ks: list[int],
    *,
    y: Any,
    loss: Loss | None,
    fitting: Fitting | None,
    kind_options: dict[str, Any],
    n_trials: int,
    seed: int,
    team: Team,
) -> Array:
    """Return each trial's mean change, in a row for each k. No `fitting` means the plug-in."""
    samples = allocate((len(ks), n_trials), FLOAT64, "lower n_trials")
    predictions = model.predict(X, team.workers)
    change = measure(predictions, loss, y, model.classes)
    with team.bar("Distortion", samples.size) as advance:
        trials = Trials(
            X=X,
            loss=loss,
            change=change,
            fitting=fitting,
            kind_options=kind_options,
            seed=seed,
            seeds=trial_seeds(seed, Purpose.DISTORTION, n_trials).tolist(),
            team=team,
            advance=advance,
        )
        run = model.trial_runner(trials, predictions)
        for found, k in zip(samples, ks, strict=True):
            found[:] = run(k)
    if not np.isfinite(samples).all():
        raise ValueError(
            "The model or the loss gave NaN or infinity on the mimic's input, which can lie far "
            "outside the range of X; define them everywhere, or rescale X."
        )
    return samples


@dataclass(frozen=True, kw_only=True)
class Trials:
    """One call's trials. `one_by_one`, `flips` and `layered` are the ways to run them at one k."""

    X: Matrix
    loss: Loss | None
    change: Change
    fitting: Fitting | None
    kind_options: dict[str, Any]  # the projections' kind, density and nonzeros
    seed: int  # the call's
    seeds: list[int]  # each trial's
    team: Team
    advance: Callable[[float], Any]

    def is_zero_one_plugin(self) -> bool:
        """Say whether the trials count the rows whose class the plug-in changes."""
        return is_zero_one(self.loss) and self.fitting is None

    def one_by_one(self, predict: Callable[[Projection], Array], k: int) -> Array:
        """Score a mimic that predicts for all the rows at once, on threads of its own."""

        def score(batch: list[Projection]) -> list[float]:
            return [self.change(predict(R), slice(None)) / self.X.shape[0] for R in batch]

        return self._deal(score, k, 1, Team(1))

    def flips(self, weights: Array, intercept: Array, k: int) -> Array:
        """Score a halfspace's plug-in under the 0-1 loss, with the kernel that keeps ties exact."""
        rate = flip_rate(
            self.X,
            weights,
            k,
            intercept=intercept,
            n_trials=len(self.seeds),
            rng=self.seed,
            workers=self.team.workers,
            **self.kind_options,
        )
        self.advance(len(self.seeds))
        return rate.samples

    def layered(self, model: LayeredModel, k: int) -> Array:
        """Score a linear map of the projected rows: the plug-in, or least squares."""
        W, d = model.first, self.X.shape[1]
        m = model.n_products(d)
        if W is not None and self.fitting is None and _pulling_back_pays(m, k):
            size = _batch_size(values_a_trial=d * m)
            return self._deal(partial(self._pulled_back, model, W, size), k, size, self.team)
        # The user's own function may not be safe to call from two threads.
        dealer, workers = (Team(1), self.team.workers) if W is None else (self.team, 1)
        trials_a_thread = -(-len(self.seeds) // dealer.workers)  # rounded up
        # A trial holds least squares' k by k + m sums, and R.
        size = min(_batch_size(values_a_trial=k * (k + m + d)), trials_a_thread)
        return self._deal(partial(self._projected, model, workers), k, size, dealer)

    def _deal(
        self, score: Callable[[list[Projection]], Any], k: int, size: int, dealer: Team
    ) -> Array:
        """Score the trials in batches of `size`, on the threads of `dealer`."""

        def run(start: int) -> Array:
            seeds = self.seeds[start : start + size]
            batch = [
                Projection(self.X.shape[1], k, rng=seed, **self.kind_options) for seed in seeds
            ]
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the result
                found = score(batch)
            self.advance(len(batch))
            return found

        return np.concatenate(dealer.map(run, range(0, len(self.seeds), size)))

    def _pulled_back(
        self, model: LayeredModel, W: Array, size: int, batch: list[Projection]
    ) -> Array:
        """Score the plug-in as X @ (R'RW), without projecting X."""
        d, m = W.shape
        # Always a whole batch, so that a trial's bits do not depend on how many follow it.
        pulled = np.zeros((d, size * m))
        columns = [slice(t * m, (t + 1) * m) for t in range(len(batch))]
        for own, R in zip(columns, batch, strict=True):
            pulled[:, own] = R.adjoint(R(W.T, workers=1), workers=1).T
        multiply, totals = multiplier(pulled), np.zeros(len(batch))
        for rows, block in blocks(self.X, max(model.later_width, size * m)):
            inputs = multiply(block)
            totals += [self.change(model.head(inputs[:, own]), rows) for own in columns]
        return totals / self.X.shape[0]

    def _projected(self, model: LayeredModel, workers: int, batch: list[Projection]) -> Array:
        """Score a mimic that projects the rows, and restores the model's products from them."""
        (n, d), k = self.X.shape, batch[0].shape[0]
        width = max(k, model.n_products(d), model.later_width)
        split = self.fitting is not None and self.fitting.split
        scored = [_random_half(n, R.seed) if split else np.ones(n, bool) for R in batch]
        if self.fitting is None:
            maps = [_plugin_map(model, R, workers) for R in batch]
        else:
            maps = _fitted_maps(model, batch, self.fitting, scored, width=width, workers=workers)
        totals = np.zeros(len(batch))
        for rows, block in blocks(self.X, width, working_type(self.X)):
            for t, (R, mask, restore) in enumerate(zip(batch, scored, maps, strict=True)):
                if mask[rows].any():
                    Y = R(block[mask[rows]] if split else block, workers=workers)
                    at = rows.start + np.flatnonzero(mask[rows])
                    totals[t] += self.change(model.head(restore(Y)), at)
        return totals / [mask.sum() for mask in scored]


def _pulling_back_pays(n_products: int, k: int) -> bool:
    """Say whether X @ (R'RW) clearly beats projecting X: n_products sums a row against k."""
    return n_products <= max(1, k // 2)


def _batch_size(values_a_trial: int) -> int:
    return max(1, min(_BATCH, _BATCH_VALUES // values_a_trial))


def _plugin_map(model: LayeredModel, R: Projection, workers: int) -> Callable[[Array], Array]:
    """Return the map from projected rows Rx to the model's products with R'Rx."""
    if model.first is None:
        return partial(R.adjoint, dtype=np.float64, workers=workers)
    return multiplier(R(model.first.T, workers=workers).T)


def _fitted_maps(
    model: LayeredModel,
    batch: list[Projection],
    fitting: Fitting,
    scored: list[Array],
    *,
    width: int,
    workers: int,
) -> list[Callable[[Array], Array]]:
    """Return each trial's least-squares map from projected rows to the model's products."""
    k, d = batch[0].shape
    fits = [LeastSquares(k, model.n_products(d)) for _ in batch]
    products = model.first_layer()
    for rows, block in blocks(fitting.rows, width, working_type(fitting.rows)):
        targets = products(block)
        for R, mask, fit in zip(batch, scored, fits, strict=True):
            chosen = ~mask[rows] if fitting.split else slice(None)
            fit.add(R(block[chosen], workers=workers), targets[chosen])
    return [multiplier(fit.solve()) for fit in fits]


def _random_half(n: int, seed: int) -> Array:
    """Choose one row of each consecutive pair, so that sorted data is split evenly too."""
    words = trial_seeds(seed, Purpose.DISTORTION, n // _ROWS_A_WORD + 1)
    first = np.unpackbits(words.astype("<u8").view(np.uint8)).view(bool)
    return np.column_stack([first, ~first]).ravel()[:n]
