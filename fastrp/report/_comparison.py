"""Finds the least k at which each method meets the target, with no more trials than that takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.estimate import Estimate
from fastrp._core.parallel import Advance
from fastrp._core.seeds import KINDS
from fastrp.report._advice import WORTHWHILE, best
from fastrp.report._options import Option, Size, memory, priced
from fastrp.report._recommendation import is_within, paired_rises
from fastrp.report._splits import MOST_QUERIES, Settings, Split

METHODS = ("pca", "first_columns", *KINDS)
Findings = tuple[dict[str, Option | None], dict[str, list[float | None]]]

_FEWEST_QUERIES = 100  # behind any recall that is shown
_DEVIATIONS = 3  # from the limit, at which more trials would hardly change a verdict
_ROW_DEVIATION = 0.5  # the most that one row's recall or error can scatter by
_SPREAD_TRIALS = 3  # the fewest whose own spread is trusted
_ROWS_TO_PASS = 1000  # tested before an early pass, since fewer may all agree by luck
# An option that cannot be advised, whatever it keeps, gets this share of the trials, or two.
_ROUGH_SHARE, _FEWEST_ROUGH = 0.25, 2


@dataclass(frozen=True)
class Labelled:
    """The labels of the sample, its splits, and the errors that the sweep found on them."""

    codes: Array
    splits: list[Split]
    uncompressed: dict[str, Estimate]
    curves: dict[str, list[Estimate]]  # of the kind that the user named
    tolerance: float


@dataclass(eq=False)
class Comparison:
    """A target: a recall on the `searched` splits, a tolerance on the `labelled` ones, or both."""

    settings: Settings
    size: Size
    searched: list[Split]
    recall: float | None
    labelled: Labelled | None
    _recalls: dict[tuple[str, int], list[float]] = field(default_factory=dict)

    def findings(self, advance: Advance) -> Findings:
        """Return `Report.options` and `Report.recalls`."""
        rises = dict.fromkeys(self.labelled.uncompressed, 0.0) if self.labelled else {}
        unreduced = priced("none", self.size.d, self.size, self.settings, 1.0, rises)
        found: dict[str, Option | None] = {"none": unreduced}

        def compare(method: str, k_to_beat: float) -> Option | None:
            option = self._least(method, k_to_beat)
            self._mean_recalls(method)
            advance(len(self.settings.ks))
            return option

        first = ["pca", "first_columns", self.settings.kind_options["kind"]]
        for methods in first, [kind for kind in KINDS if kind not in first]:
            task = partial(compare, k_to_beat=best(found).k)
            found |= zip(methods, map(task, methods), strict=True)
        recalls = {method: self._mean_recalls(method) for method in METHODS}
        return {method: found[method] for method in ("none", *METHODS)}, recalls

    def _least(self, method: str, k_to_beat: float) -> Option | None:
        """Return the method at the least k that meets the target, if there is one."""
        for k in self.settings.ks:
            if not self.searched[0].allows(method, k):
                break
            saves = memory(method, k, self.size) <= WORTHWHILE * memory("none", k, self.size)
            matters = (saves and k <= k_to_beat) or method == self.settings.kind_options["kind"]
            if self._keeps_neighbors(method, k, matters):
                rises = self._tolerable_rises(method, k, matters)
                if rises is not None:
                    recall = self._mean_recall(method, k)
                    return priced(method, k, self.size, self.settings, recall, rises)
        return None

    def _mean_recalls(self, method: str) -> list[float | None]:
        """Return the mean recall at each k that the method allows."""
        allows = self.searched[0].allows
        return [
            self._mean_recall(method, k) if allows(method, k) else None for k in self.settings.ks
        ]

    @property
    def _n_queries(self) -> int:
        return min(len(self.searched[0].held), MOST_QUERIES)

    def _recall_in(self, trial: int, method: str, k: int) -> float:
        known = self._recalls.setdefault((method, k), [])
        known += [split.recall(method, k) for split in self.searched[len(known) : trial + 1]]
        return known[trial]

    def _mean_recall(self, method: str, k: int) -> float:
        trials = min(math.ceil(_FEWEST_QUERIES / self._n_queries), len(self.searched))
        self._recall_in(trials - 1, method, k)
        return float(np.mean(self._recalls[method, k]))

    def _keeps_neighbors(self, method: str, k: int, matters: bool) -> bool:
        target = self.recall
        if target is None:
            return True

        def shortfall(trial: int) -> dict[str, float]:
            return {"recall": target - self._recall_in(trial, method, k)}

        found = _settled(shortfall, 0, _most_trials(self.searched, matters), self._n_queries)
        return (is_within(found, 0) or not matters) and self._mean_recall(method, k) >= target

    def _tolerable_rises(self, method: str, k: int, matters: bool) -> dict[str, float] | None:
        """Return the mean rise of each model's error, or None if one is too large."""
        labelled = self.labelled
        if labelled is None:
            return {}
        before, splits = labelled.uncompressed, labelled.splits

        def rise(trial: int) -> dict[str, float]:
            after = splits[trial].errors(method, k, labelled.codes)
            return {name: after[name] - before[name].samples[trial] for name in before}

        if method == self.settings.kind_options["kind"]:
            at = self.settings.ks.index(k)
            rises = paired_rises(labelled.curves, before, at)
        else:
            trials = _most_trials(splits, matters)
            rises = _settled(rise, labelled.tolerance, trials, len(splits[0].held))
        means = {name: each.value for name, each in rises.items()}
        if not matters:  # the standard error of so few trials is mostly noise
            return means if max(means.values()) <= labelled.tolerance else None
        return means if is_within(rises, labelled.tolerance) else None


def _most_trials(splits: list[Split], matters: bool) -> int:
    return len(splits) if matters else max(_FEWEST_ROUGH, int(_ROUGH_SHARE * len(splits)))


def _settled(
    losses: Callable[[int], dict[str, float]], limit: float, most_trials: int, n_tested: int
) -> dict[str, Estimate]:
    """Run trials of `n_tested` rows until it is clear whether all the losses are within a limit."""
    trials: list[dict[str, float]] = []
    for count in range(1, most_trials + 1):
        trials.append(losses(count - 1))
        found = {name: Estimate([each[name] for each in trials]) for name in trials[0]}
        excess = np.array([each.value - limit for each in found.values()])
        spread = _DEVIATIONS * np.array([each.stderr for each in found.values()])
        if excess.max() > _DEVIATIONS * _ROW_DEVIATION / math.sqrt(count * n_tested):
            break
        passes = count * n_tested >= _ROWS_TO_PASS and (excess <= -spread).all()
        if count >= _SPREAD_TRIALS and (passes or (excess > spread).any()):
            break
    return found
