"""One call of `analyze`: a sample, the sweep of one kind, and then the comparison of all methods.

The sweep draws first, so what a seed gives it does not depend on the comparison.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh

from fastrp import bounds
from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.splits import UNITS_PER_HELD, row_units
from fastrp._core.runtime.team import Advance, Team
from fastrp.projection import Projection
from fastrp.report import Report, _sample
from fastrp.report._advice import labels_decide, recall_target
from fastrp.report._compact import COMPACT_METHODS
from fastrp.report._comparison import Comparison, Labels, splits_for_pca
from fastrp.report._linear import centred_gram
from fastrp.report._notes import notes_on
from fastrp.report._options import Option, Size, make_option
from fastrp.report._pairs import PairedRows
from fastrp.report._recall import Queries
from fastrp.report._reductions import METHODS, Reductions
from fastrp.report._settings import Settings
from fastrp.report._splits import Split
from fastrp.report._sweep import Trial
from fastrp.width import secant_width

# A small sample is noisy and cheap, so by default it gets more trials.
_ROWS_IN_ALL_TRIALS = 16_000
_FEWEST_TRIALS, _MOST_TRIALS = 8, 50
_MOST_COMPARED_TRIALS = 20  # fewer, because every method may be tested on each of them
_WIDTH_CONFIDENCE = 0.999  # that the secant width is under the value that the bound is given


class Run:
    """The sample with its labels and units, and the source of every random draw."""

    def __init__(
        self,
        X: Matrix,
        y: ArrayLike | None,
        groups: ArrayLike | None,
        settings: Settings,
        n_trials: int | None,
    ) -> None:
        self._X, self._settings = X, settings
        self._rng = np.random.default_rng(settings.seed)
        n, labels = X.shape[0], None if y is None else _sample.class_labels(y, X.shape[0])
        n_rows = _sample.sample_size(X, settings.metric, len(labels[0]) if labels else 1)
        self._rows = self._rng.choice(n, n_rows, replace=False)  # PCA's code repeats this draw
        self._codes = _sample.sampled_codes(*labels, self._rows) if labels else None
        self._all_units = row_units(X, groups, settings.team)
        self._units = _sample.sampled_units(self._all_units, self._rows, settings.has_groups)
        default = min(max(_FEWEST_TRIALS, _ROWS_IN_ALL_TRIALS // n_rows), _MOST_TRIALS)
        self._n_trials, self._n_compared = n_trials or default, min(default, _MOST_COMPARED_TRIALS)
        # The splits that the comparison takes over, and the unreduced models' mistakes in each.
        self._splits: list[Split] = []
        self._mistakes: list[dict[str, Array]] = []

    def report(self, given: Any, tolerance: float, recall: float | None) -> Report:
        """Do all the work. `given` is X in the user's own container."""
        steps = (self._n_trials + len(METHODS) + len(COMPACT_METHODS)) * len(self._settings.ks)
        with self._settings.team.bar("Analyzing", steps) as advance:
            report = replace(self._swept(tolerance, advance), recall=recall)
            return self._compared(replace(report, notes=notes_on(report)), given, advance)

    def _swept(self, tolerance: float, advance: Advance) -> Report:
        """Return the report on the kind that the user named."""
        settings, codes, units = self._settings, self._codes, self._units
        ks, kind, team = settings.ks, settings.kind_options["kind"], settings.team
        sample = _sample.swept_rows(self._X[self._rows], kind, settings.metric)
        n_paired = _sample.paired_rows(sample)
        width = secant_width(sample[:n_paired], rng=settings.seed, workers=team.workers)
        paired = PairedRows(sample[:n_paired], team)

        errors, margins = [], []
        by_k: dict[int, list[dict[str, float]]] = {k: [] for k in ks}
        for _ in range(self._n_trials):
            split = Split(units, self._rng)
            trial = Trial(sample, codes, split, settings)
            errors.append({name: split.mean(wrong) for name, wrong in trial.mistakes.items()})
            if trial.margins is not None:
                margins.append(trial.margins)
            if len(self._splits) < self._n_compared:
                self._splits.append(split)
                self._mistakes.append(trial.mistakes)
            for k in ks:
                R = Projection(sample.shape[1], k, **settings.kind_options, rng=self._rng)
                by_k[k].append(trial.measure(R, paired))
                advance(1)

        points = [_estimates(trials) for trials in by_k.values()]
        curves = {name: [point[name] for point in points] for name in points[0]}
        n_units = int(units.max()) + 1
        limits = {
            name: _error_bounds(curves.pop(f"independent_{name}"), n_units) for name in errors[0]
        }
        if kind == "gaussian":
            ceiling = width.interval(_WIDTH_CONFIDENCE)[1]
            limits["distortion"] = [bounds.embedding_distortion(ceiling, k).value for k in ks]
        if "flip_bound" in curves:
            limits["flip_rate"] = [each.value for each in curves.pop("flip_bound")]
        return Report(
            shape=self._X.shape,
            dtype=self._X.dtype.name,
            n_classes=None if codes is None else int(codes.max()) + 1,
            kind=kind,
            metric=settings.metric.name,
            seed=settings.seed,
            n_rows=len(units),
            n_units=n_units,
            n_paired_rows=n_paired,
            spectrum=_variance_shares(sample, team),
            secant_width=width,
            margins=np.concatenate(margins) if margins else None,
            k=ks,
            curves=curves,
            bounds=limits,
            uncompressed=_estimates(errors),
            guessing_error=None if codes is None else _guessing_error(codes, units),
            tolerance=tolerance,
            notes=[],
        )

    def _queries(self, rows: Array | None) -> Queries:
        """Return queries among these rows of X, or among all."""
        X, units = self._X, self._all_units
        if rows is not None:
            X, units = X[np.sort(rows)], units[np.sort(rows)]
        return Queries(X, units, self._all_units[self._rows], self._settings, self._rng)

    def _compared(self, report: Report, given: Any, advance: Advance) -> Report:
        """Return the report with the comparison of all the methods."""
        X, rows, settings, target = self._X, self._rows, self._settings, recall_target(report)
        n, sample, labels = X.shape[0], X[rows], None
        if self._codes is not None and labels_decide(report):
            labels = Labels(self._codes, self._splits, self._mistakes, report.tolerance)
        n_searched = 0 if target is None else _sample.searched_size(X, settings.metric)
        n_searched = max(n_searched, len(rows))
        whole = searched = self._queries(None)
        if n_searched < n:
            searched = self._queries(self._rng.choice(n, n_searched, replace=False))
        size = Size.of(n, sample, settings.metric)
        reductions = Reductions(
            given, X, rows, settings, for_models=labels is not None, is_sparse=size.is_sparse
        )
        splits = splits_for_pca(self._units, self._rng)
        comparison = Comparison(
            reductions, settings, sample, splits, searched, whole, target, labels
        )

        code = reductions.unreduced_code(size.is_sparse)
        rises = dict.fromkeys(report.uncompressed, 0.0) if labels else {}
        options: dict[str, Option | None] = dict.fromkeys(["none", *METHODS, *COMPACT_METHODS])
        options["none"] = make_option("none", size.d, 1.0, rises, code, size, settings)
        recalls = {}
        for method in *METHODS, *COMPACT_METHODS:
            if method in METHODS:
                passed, recalls[method] = comparison.compare(method)
            else:
                passed = comparison.least_compact(method)
            if passed:
                code = reductions.code(method, passed.k)
                as_held = size if reductions.keeps_type(method) else size.in_float32()
                options[method] = make_option(method, *passed, code, as_held, settings)
            advance(len(settings.ks))
        notes = list(report.notes)
        if (centre := reductions.centre(report.kind)) is not None:
            notes.append(f"X is far from the origin: subtract its row {centre} before projecting.")
        return replace(report, options=options, recalls=recalls, n_searched=n_searched, notes=notes)


def _estimates(trials: list[dict[str, float]]) -> dict[str, Estimate]:
    return {
        name: Estimate([t[name] for t in trials], limits=(0, np.inf if name == "distortion" else 1))
        for name in trials[0]
    }


def _error_bounds(rates: list[Estimate], n_units: int) -> list[float]:
    """Bound the error of every trial's classifier at every k at once, from one row of each unit."""
    n_held, n_choices = max(1, n_units // UNITS_PER_HELD), len(rates) * len(rates[0].samples)
    counts = [round(each.samples.max() * n_held) for each in rates]
    return [bounds.holdout(count, n_held, n_choices=n_choices).value for count in counts]


def _guessing_error(codes: Array, units: Array) -> float:
    """Return the error of always naming the commonest class, with each unit counted once."""
    sizes = np.bincount(units)
    return float(1 - np.bincount(codes, 1 / sizes[units]).max() / len(sizes))


def _variance_shares(X: Matrix, team: Team) -> Array:
    """Return the share of the variance along each principal axis, largest first."""
    centred = _sample.near_origin(X, shifts=True)[0]
    values = eigvalsh(centred_gram(centred, team))[::-1].clip(0)
    return values / values.sum() if values[0] else values
