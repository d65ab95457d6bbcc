"""The trials of `compressive_distortion`.

Each scores a mimic: a model of the projected rows that stands in for a model of the original ones.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, working_type
from fastrp._core.numerics.products import multiplier
from fastrp._core.numerics.row_blocks import BLOCK, blocks
from fastrp._core.runtime.team import Advance, Team
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp._learning.least_squares import LeastSquares
from fastrp.distortion._change import Change
from fastrp.distortion._pointwise import Loss
from fastrp.flips import flip_rate
from fastrp.projection import Projection

# Takes k, and returns every trial's mean change.
TrialRunner = Callable[[int], Array]

_BATCH = 16  # the most trials that share one conversion of each block of rows
_BATCH_VALUES = 4 * BLOCK  # the most values that one batch holds, which is 32 MiB a thread
_ROWS_PER_WORD = 128  # each of a random word's 64 bits chooses between two rows


class Layers(ABC):
    """The function head(x @ first). A `first` of None stands for the identity."""

    later_width = 1  # the width of the widest layer in `head`

    def __init__(self, first: Array | None) -> None:
        self.first = first
        self.n_features = None if first is None else len(first)

    @abstractmethod
    def head(self, products: Array) -> Array:
        """Return the predictions, given X @ first, which it may overwrite."""

    def n_products(self, d: int) -> int:
        """Return the length of x @ first, for x of length d."""
        return d if self.first is None else self.first.shape[1]

    def first_layer(self) -> Callable[[Matrix], Array]:
        """Return the map from a block of rows to a fresh, dense block @ first."""
        if self.first is not None:
            return multiplier(self.first)
        return lambda rows: (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class Trials:
    """One call's trials. `one_by_one`, `flips` and `layered` are the ways to run them at one k."""

    X: Matrix
    loss: Loss | None
    change: Change
    X_fit: Matrix | None  # the rows that least squares fits on; None for the plug-in
    split: bool  # whether X_fit is X, of which each trial fits one half and scores the other
    kind_options: dict[str, Any]  # the projections' kind, density and nonzeros
    seed: int  # of the whole call
    seeds: list[int]  # of each trial's projection
    team: Team
    advance: Advance

    def one_by_one(self, predict: Callable[[Projection], Array], k: int) -> Array:
        """Score a mimic that predicts for all the rows at once, on threads of its own."""

        def score(batch: list[Projection]) -> list[float]:
            return [self.change(predict(R), slice(None)) / self.X.shape[0] for R in batch]

        return self._in_batches(score, k, 1, Team(1))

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

    def layered(self, model: Layers, k: int) -> Array:
        """Score a linear map of the projected rows: the plug-in, or least squares."""
        W, d = model.first, self.X.shape[1]
        m = model.n_products(d)
        # X @ (R'RW) takes m sums a row, and projecting X takes k.
        if W is not None and self.X_fit is None and m <= max(1, k // 2):
            size = _batch_size(values_per_trial=d * m)
            return self._in_batches(partial(self._pulled_back, model, W, size), k, size, self.team)
        # Trials run one at a time for a user's function, which may not be thread-safe.
        threads, workers = (Team(1), self.team.workers) if W is None else (self.team, 1)
        trials_per_thread = -(-len(self.seeds) // threads.workers)  # rounded up
        # A trial holds least squares' k by k + m sums, and R.
        size = min(_batch_size(values_per_trial=k * (k + m + d)), trials_per_thread)
        return self._in_batches(partial(self._projected, model, workers), k, size, threads)

    def _in_batches(
        self, score: Callable[[list[Projection]], Any], k: int, size: int, threads: Team
    ) -> Array:
        """Score the trials in batches of `size`, on the threads of `threads`."""

        def run(start: int) -> Array:
            seeds = self.seeds[start : start + size]
            batch = [
                Projection(self.X.shape[1], k, rng=seed, **self.kind_options) for seed in seeds
            ]
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the result
                found = score(batch)
            self.advance(len(batch))
            return found

        return np.concatenate(threads.map(run, range(0, len(self.seeds), size)))

    def _pulled_back(self, model: Layers, W: Array, size: int, batch: list[Projection]) -> Array:
        """Score the plug-in as X @ (R'RW), without projecting X."""
        d, m = W.shape
        # The last batch is padded, so that a trial's rounding does not depend on n_trials.
        pulled = np.zeros((d, size * m))
        columns = [slice(t * m, (t + 1) * m) for t in range(len(batch))]
        for own, R in zip(columns, batch, strict=True):
            pulled[:, own] = R.adjoint(R(W.T, workers=1), workers=1).T
        multiply, totals = multiplier(pulled), np.zeros(len(batch))
        for rows, block in blocks(self.X, max(model.later_width, size * m)):
            inputs = multiply(block)
            totals += [self.change(model.head(inputs[:, own]), rows) for own in columns]
        return totals / self.X.shape[0]

    def _projected(self, model: Layers, workers: int, batch: list[Projection]) -> Array:
        """Score a mimic that projects the rows, and restores the model's products from them."""
        (n, d), k = self.X.shape, batch[0].shape[0]
        width = max(k, model.n_products(d), model.later_width)
        scored = [_random_half(n, R.seed) if self.split else np.ones(n, bool) for R in batch]
        if self.X_fit is None:
            maps = [_plugin_map(model, R, workers) for R in batch]
        else:
            maps = self._fitted_maps(model, batch, scored, width, workers)
        totals = np.zeros(len(batch))
        for rows, block in blocks(self.X, width, working_type(self.X)):
            for t, (R, mask, restore) in enumerate(zip(batch, scored, maps, strict=True)):
                if mask[rows].any():
                    Y = R(block[mask[rows]] if self.split else block, workers=workers)
                    at = rows.start + np.flatnonzero(mask[rows])
                    totals[t] += self.change(model.head(restore(Y)), at)
        return totals / [mask.sum() for mask in scored]

    def _fitted_maps(
        self, model: Layers, batch: list[Projection], scored: list[Array], width: int, workers: int
    ) -> list[Callable[[Array], Array]]:
        """Return each trial's least-squares map from projected rows to the model's products."""
        k, d = batch[0].shape
        fits = [LeastSquares(k, model.n_products(d)) for _ in batch]
        products = model.first_layer()
        for rows, block in blocks(self.X_fit, width, working_type(self.X_fit)):
            targets = products(block)
            for R, mask, fit in zip(batch, scored, fits, strict=True):
                chosen = ~mask[rows] if self.split else slice(None)
                fit.add(R(block[chosen], workers=workers), targets[chosen])
        return [multiplier(fit.solve()) for fit in fits]


def _batch_size(values_per_trial: int) -> int:
    return max(1, min(_BATCH, _BATCH_VALUES // values_per_trial))


def _plugin_map(model: Layers, R: Projection, workers: int) -> Callable[[Array], Array]:
    """Return the map from projected rows Rx to the model's products with R'Rx."""
    if model.first is None:
        return partial(R.adjoint, dtype=np.float64, workers=workers)
    return multiplier(R(model.first.T, workers=workers).T)


def _random_half(n: int, seed: int) -> Array:
    """Choose one row of each consecutive pair, so that sorted data is split evenly too."""
    words = trial_seeds(seed, Purpose.DISTORTION, n // _ROWS_PER_WORD + 1)
    first = np.unpackbits(words.astype("<u8").view(np.uint8)).view(bool)
    return np.column_stack([first, ~first]).ravel()[:n]
