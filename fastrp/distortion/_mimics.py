"""The mimics: models of the projected rows that stand in for a model of the original ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastrp._core.arrays import Array, Matrix, working_type
from fastrp._core.blocks import BLOCK, blocks
from fastrp._core.least_squares import LeastSquares
from fastrp._core.parallel import Team
from fastrp._core.products import multiplier
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp.distortion._change import Change
from fastrp.distortion._models import Head, Layered, Linear
from fastrp.flips import flip_rate
from fastrp.projection import Projection
from fastrp_ext.core.products import Strips

_BATCH = 16  # trials that share one conversion of each block of rows
_ANCHORS = 256  # rows and anchors of a Lipschitz extension that are compared at a time


@dataclass(frozen=True)
class Trials:
    """Runs one call's trials. Each public method returns every trial's mean change at one k."""

    X: Matrix
    change: Change
    law: dict[str, Any]
    seeds: list[int]
    team: Team
    advance: Callable[[float], Any]

    def one_by_one(self, predict: Callable[[Projection], Array], k: int) -> Array:
        """Score a mimic that predicts for all the rows at once, on threads of its own."""

        def score(batch: list[Projection]) -> list[float]:
            return [self.change(predict(R), slice(None)) / self.X.shape[0] for R in batch]

        return self._deal(score, k, 1, Team(1))

    def flips(self, model: Linear, seed: int, k: int) -> Array:
        """Score a halfspace's plug-in under the 0-1 loss, with the kernel that keeps ties exact."""
        options: dict[str, Any] = {"n_trials": len(self.seeds), "workers": self.team.workers}
        rate = flip_rate(
            self.X, model._first.T, k, intercept=model._bias, rng=seed, **options, **self.law
        )
        self.advance(len(self.seeds))
        return rate.samples

    def layered(
        self, model: Layered, head: Head, fit_on: Matrix | None, split: bool, k: int
    ) -> Array:
        """Score a linear map of the projected rows: the plug-in, or least squares on `fit_on`.

        With `split`, `fit_on` is X, and each trial fits on a random half and scores the other.
        """
        W, d = model._first, self.X.shape[1]
        m = d if W is None else W.shape[1]
        if W is not None and fit_on is None and m <= max(1, k // 2):
            size = _batch_size(d * m)
            score = partial(self._pulled_back, W, head, max(model._width, size * m), size)
            return self._deal(score, k, size, self.team)
        # The user's own function may not be safe to call from two threads.
        dealer, workers = (Team(1), self.team.workers) if W is None else (self.team, 1)
        size = min(_batch_size(k * (k + m + d)), -(-len(self.seeds) // dealer.workers))
        score = partial(self._projected, model, head, fit_on, split, workers)
        return self._deal(score, k, size, dealer)

    def _deal(
        self, score: Callable[[list[Projection]], Any], k: int, size: int, dealer: Team
    ) -> Array:
        def run(start: int) -> Array:
            seeds = self.seeds[start : start + size]
            batch = [Projection(self.X.shape[1], k, rng=seed, **self.law) for seed in seeds]
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the result
                found = score(batch)
            self.advance(len(batch))
            return found

        return np.concatenate(dealer.map(run, range(0, len(self.seeds), size)))

    def _pulled_back(
        self, W: Array, head: Head, width: int, size: int, batch: list[Projection]
    ) -> Array:
        """Score the plug-in as X @ (R'RW), without projecting X: cheaper for a narrow W."""
        d, m = W.shape
        # Always a whole batch, so that a trial's bits do not depend on how many follow it.
        pulled = np.zeros((d, size * m))
        columns = [slice(t * m, (t + 1) * m) for t in range(len(batch))]
        for own, R in zip(columns, batch, strict=True):
            pulled[:, own] = R.adjoint(R(W.T, workers=1), workers=1).T
        multiply, totals = multiplier(pulled), np.zeros(len(batch))
        for rows, block in blocks(self.X, width):
            inputs = multiply(block)
            totals += [self.change(head(inputs[:, own]), rows) for own in columns]
        return totals / self.X.shape[0]

    def _projected(
        self,
        model: Layered,
        head: Head,
        fit_on: Matrix | None,
        split: bool,
        workers: int,
        batch: list[Projection],
    ) -> Array:
        (n, d), k, W = self.X.shape, batch[0].shape[0], model._first
        m = d if W is None else W.shape[1]
        width = max(k, m, model._width)
        scored = [_random_half(n, R.seed) if split else np.ones(n, bool) for R in batch]
        maps: list[Callable[[Array], Array]]
        if fit_on is not None:
            fits, inputs = [LeastSquares(k, m) for _ in batch], model._inputs()
            for rows, block in blocks(fit_on, width, working_type(fit_on)):
                targets = inputs(block)
                for R, mask, fit in zip(batch, scored, fits, strict=True):
                    chosen = ~mask[rows] if split else slice(None)
                    fit.add(R(block[chosen], workers=workers), targets[chosen])
            maps = [multiplier(fit.solve()) for fit in fits]
        elif W is None:
            maps = [partial(R.adjoint, dtype=np.float64, workers=workers) for R in batch]
        else:
            maps = [multiplier(R(W.T, workers=workers).T) for R in batch]
        totals = np.zeros(len(batch))
        for rows, block in blocks(self.X, width, working_type(self.X)):
            for t, (R, mask, restore) in enumerate(zip(batch, scored, maps, strict=True)):
                if mask[rows].any():
                    Y = R(block[mask[rows]] if split else block, workers=workers)
                    at = rows.start + np.flatnonzero(mask[rows])
                    totals[t] += self.change(head(restore(Y)), at)
        return totals / [mask.sum() for mask in scored]


def _batch_size(values_per_trial: int) -> int:
    return max(1, min(_BATCH, 4 * BLOCK // values_per_trial))


def _random_half(n: int, seed: int) -> Array:
    """Choose one row of each consecutive pair, so that sorted data is split evenly too."""
    words = trial_seeds(seed, Purpose.DISTORTION, n // 128 + 1)
    first = np.unpackbits(words.astype("<u8").view(np.uint8)).view(bool)
    return np.column_stack([first, ~first]).ravel()[:n]


def extension(X: Matrix, values: Array, constant: float, team: Team, R: Projection) -> Array:
    """Return, at each projected row, the largest values[z] - constant |Rz - Rx| over the rows z."""
    n, k = len(values), R.shape[0]
    order = np.argsort(-values, kind="stable")
    Y, falling = R(X, dtype=np.float64, workers=team.workers)[order], values[order]
    best = falling.copy()  # each row is its own first candidate
    starts = range(0, n, _ANCHORS)
    anchors = [Y[start : start + _ANCHORS] for start in starts]
    packed = [Strips(len(part), k, Y.dtype).put(part) for part in anchors]

    def tile(rows: slice) -> None:
        open_rows = np.arange(rows.start, rows.stop)
        for start, strips in zip(starts, packed, strict=True):
            # The values fall, so a row is done once they no longer exceed its best.
            open_rows = open_rows[best[open_rows] < falling[start]]
            if open_rows.size == 0:
                break
            heights = falling[start : start + _ANCHORS]
            squares = np.empty((len(open_rows), len(heights)))
            strips.distances(Y[open_rows], squares)
            reached = (heights - constant * np.sqrt(squares)).max(axis=1)
            best[open_rows] = np.maximum(best[open_rows], reached)

    team.split(tile, n, n * n * (k + 60) * 3e-11, _ANCHORS, _ANCHORS)
    return best[np.argsort(order)]
