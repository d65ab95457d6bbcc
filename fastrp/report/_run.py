"""One call of `analyze`: a sample, the sweep of one kind, and then the comparison of all methods.

The sweep draws first, so what a seed gives it does not depend on the comparison.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh

from fastrp import bounds
from fastrp._core.arrays import FLOAT64, Array, Matrix
from fastrp._core.estimate import Estimate
from fastrp._core.parallel import Advance, Team
from fastrp._core.scalars import as_seed
from fastrp.projection import Projection
from fastrp.report import Report, _sample
from fastrp.report._advice import labels_decide, recall_target
from fastrp.report._comparison import METHODS, Comparison, Labelled
from fastrp.report._notes import notes_on
from fastrp.report._options import Size
from fastrp.report._pairs import PairedRows
from fastrp.report._splits import MOST_QUERIES, Settings, Split
from fastrp.report._sweep import Trial, centred_gram, error_bound, held_rows
from fastrp.width import secant_width

# A small sample is noisy and cheap, so by default it gets more trials.
_ROWS_IN_ALL_TRIALS = 16_000
_FEWEST_TRIALS, _MOST_TRIALS = 8, 50
_MOST_COMPARED_TRIALS = 20  # each of them may be run for every method
_WIDTH_CONFIDENCE = 0.999  # that the secant width is under the value that the bound is given


class _Outcome(NamedTuple):
    """What one trial of the sweep found."""

    uncompressed: dict[str, float]
    margins: Array | None
    by_k: list[dict[str, float]]


class Run:
    """The sample and its labels, and the source of every draw."""

    def __init__(
        self, X: Matrix, y: ArrayLike | None, settings: Settings, n_trials: int | None, seed: int
    ) -> None:
        self._X, self._settings, self._seed = X, settings, seed
        self._draws = np.random.default_rng(seed)
        n, n_rows = X.shape[0], _sample.sample_size(X, settings.metric)
        self._rows = self._draws.choice(n, n_rows, replace=False)
        self._codes = None if y is None else _sample.class_codes(y, n, self._rows)
        default = min(max(_FEWEST_TRIALS, _ROWS_IN_ALL_TRIALS // n_rows), _MOST_TRIALS)
        self._n_trials, self._n_compared = n_trials or default, min(default, _MOST_COMPARED_TRIALS)
        self._orders: list[Array] = []  # of the sample, in the trials that the comparison repeats

    def report(self, tolerance: float, recall: float | None) -> Report:
        """Do all the work."""
        steps = (self._n_trials + len(METHODS)) * len(self._settings.ks)
        with self._settings.team.bar("Analyzing", steps) as advance:
            report = replace(self._swept(tolerance, advance), recall=recall)
            return self._compared(replace(report, notes=notes_on(report)), advance)

    def _outcomes(self, sample: Matrix, n_paired: int, advance: Advance) -> list[_Outcome]:
        settings, codes, draws = self._settings, self._codes, self._draws
        paired, outcomes = PairedRows(sample[:n_paired], settings.team), []
        for _ in range(self._n_trials):
            order = draws.permutation(sample.shape[0])
            if len(self._orders) < self._n_compared:
                self._orders.append(order)
            trial, by_k = Trial(sample, codes, order, settings.metric, settings.team), []
            for k in settings.ks:
                R = Projection(sample.shape[1], k, **settings.kind_options, rng=draws)
                by_k.append(trial.measure(R, paired))
                advance(1)
            margins = None if codes is None else trial.margins
            outcomes.append(_Outcome(trial.uncompressed, margins, by_k))
        return outcomes

    def _swept(self, tolerance: float, advance: Advance) -> Report:
        """Return the report on the kind that the user named."""
        settings, codes, n_rows = self._settings, self._codes, len(self._rows)
        ks, kind, team = settings.ks, settings.kind_options["kind"], settings.team
        sample = _sample.swept_rows(self._X[self._rows], kind, settings.metric)
        n_paired = _sample.paired_rows(sample)
        width = secant_width(sample[:n_paired], rng=self._seed, workers=team.workers)
        outcomes = self._outcomes(sample, n_paired, advance)

        baseline = _estimates([each.uncompressed for each in outcomes])
        by_k = [_estimates([each.by_k[at] for each in outcomes]) for at in range(len(ks))]
        curves = {name: [found[name] for found in by_k] for name in by_k[0]}
        limits = {
            name: [error_bound(each.samples, n_rows, len(ks)).value for each in curves[name]]
            for name in baseline
        }
        if kind == "gaussian":
            ceiling = width.interval(_WIDTH_CONFIDENCE)[1]
            limits["distortion"] = [bounds.embedding_distortion(ceiling, k).value for k in ks]
        if "flip_bound" in curves:
            limits["flip_rate"] = [each.value for each in curves.pop("flip_bound")]
        margins = [each.margins for each in outcomes if each.margins is not None]
        return Report(
            shape=self._X.shape,
            dtype=self._X.dtype.name,
            n_classes=None if codes is None else int(codes.max()) + 1,
            kind=kind,
            metric=settings.metric.name,
            seed=self._seed,
            n_rows=n_rows,
            n_paired_rows=n_paired,
            spectrum=_variance_shares(sample, team),
            secant_width=width,
            margins=np.concatenate(margins) if margins else None,
            k=ks,
            curves=curves,
            bounds=limits,
            uncompressed=baseline,
            guessing_error=None if codes is None else float(1 - np.bincount(codes).max() / n_rows),
            tolerance=tolerance,
            notes=[],
        )

    def _splits(self, X: Matrix, orders: list[Array], n_held: int, team: Team) -> list[Split]:
        settings = replace(self._settings, team=team)
        X = _sample.compared_rows(X, settings.metric)
        n_fitted = len(self._rows) - held_rows(len(self._rows))
        return [
            Split(X, order[:n_held], order[n_held:], n_fitted, as_seed(self._draws), settings)
            for order in orders
        ]

    def _wider_splits(self, count: int, team: Team) -> list[Split]:
        """Return splits of more rows than the sample has."""
        X, n = self._X, self._X.shape[0]
        if count < n:
            X = X[np.sort(self._draws.choice(n, count, replace=False))]
        orders = [self._draws.permutation(count) for _ in self._orders]
        return self._splits(X, orders, min(held_rows(len(self._rows)), MOST_QUERIES), team)

    def _compared(self, report: Report, advance: Advance) -> Report:
        """Return the report with the comparison of all the methods."""
        X, rows, settings, target = self._X, self._rows, self._settings, recall_target(report)
        n_wider = _sample.searched_size(X, settings.ks[-1], settings.metric)
        widens = target is not None and n_wider > len(rows)
        team = settings.team
        labelled, sampled = None, []
        if labels_decide(report) or not widens:
            sampled = self._splits(X[rows], self._orders, held_rows(len(rows)), team)
        if labels_decide(report):
            assert self._codes is not None
            errors = report.uncompressed, report.curves
            labelled = Labelled(self._codes, sampled, *errors, report.tolerance)
        searched = self._wider_splits(n_wider, team) if widens else sampled
        size = Size.of(X.shape[0], X[rows], settings.metric)
        comparison = Comparison(settings, size, searched, target, labelled)
        options, recalls = comparison.findings(advance)
        return replace(report, options=options, recalls=recalls, n_searched=len(searched[0].kept))


def _estimates(trials: list[dict[str, float]]) -> dict[str, Estimate]:
    return {
        name: Estimate([t[name] for t in trials], limits=(0, np.inf if name == "distortion" else 1))
        for name in trials[0]
    }


def _variance_shares(X: Matrix, team: Team) -> Array:
    """Return the share of the variance along each principal axis, largest first."""
    values = eigvalsh(centred_gram(X.astype(FLOAT64), team))[::-1].clip(0)
    return values / values.sum()
