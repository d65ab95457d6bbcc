"""Finds the least k at which each method meets the target."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrp._core.bits import Bits
from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.report._compact import n_candidates
from fastrp.report._linear import mistakes
from fastrp.report._recall import Queries, for_bits, neighbor_count, reranked, search, shares_found
from fastrp.report._reductions import Reductions
from fastrp.report._settings import Settings
from fastrp.report._splits import Split, unit_means

# Standard errors by which an option must meet the target. All ten methods are scored on the same
# rows, and the luckiest of ten is on average 1.5 standard errors better than it really is.
_MARGIN = 1.5
_CLEAR_MARGIN = 3  # standard errors from the tolerance, at which more splits would change nothing
_FEWEST_SPLITS = 2  # before a verdict, since the rows of one split share its fitted models
_ROWS_TO_PASS = 1000  # tested before an early pass, since fewer may all agree by luck

# PCA of wide rows keeps more of few rows than of many, so its test holds out only a few.
_ROWS_PER_HELD, _PCA_QUERIES, _MOST_PCA_SPLITS = 12, 400, 24


def splits_for_pca(units: Array, rng: np.random.Generator) -> list[Split]:
    """Return the splits on which PCA's recall of unseen rows is measured."""
    most_held = max(1, len(units) // _ROWS_PER_HELD)
    count = min(2 + _PCA_QUERIES // most_held, _MOST_PCA_SPLITS)
    return [Split(units, rng, most_held) for _ in range(count)]


class Labels(NamedTuple):
    """The classes of the sample, and in each split which rows the unreduced models get wrong."""

    codes: Array
    splits: list[Split]
    mistakes: list[dict[str, Array]]
    tolerance: float


class Passed(NamedTuple):
    """The figures of a method at a k that meets the target."""

    k: int
    recall: float
    rises: dict[str, float]


@dataclass(eq=False)
class Comparison:
    """Measures the methods against a target: a recall, a tolerance on the labels, or both."""

    reductions: Reductions
    settings: Settings
    sample: Matrix
    pca_splits: list[Split]  # of the sample, from `splits_for_pca`
    searched: Queries  # among the rows that every k is measured on
    whole: Queries  # among all the rows; the same object if those are not too many
    recall: float | None
    labels: Labels | None

    def __post_init__(self) -> None:
        self._truths = [self._neighbors(self.sample, split) for split in self.pca_splits]

    def compare(self, method: str) -> tuple[Passed | None, list[float | None]]:
        """Return the method at the least k that meets the target, and its recall at each k."""
        passed: Passed | None = None
        recalls: list[float | None] = []
        for k in self.settings.ks:
            if not self.reductions.allows(method, k):
                recalls.append(None)
                continue
            recall = self._recall(method, k, self.searched)
            recalls.append(recall.value)
            passed = passed or self._passed(method, k, recall)
        return passed, recalls

    def least_compact(self, method: str) -> Passed | None:
        """Return a method that keeps fewer bytes, at the least size that meets the target."""
        if method == "sign_bits" and self.recall is None:
            return None  # they make a search, which only a recall among all the rows can judge
        for k in self.reductions.compact_sizes(method):
            recall = None if self.recall is None else self._recall(method, k, self.searched)
            if passed := self._passed(method, k, recall):
                return passed
        return None

    def _passed(self, method: str, k: int, recall: Estimate | None) -> Passed | None:
        """Finish the test at one k, given the recall among the searched rows if that is known."""
        if recall is not None and not self._is_enough(recall):
            return None
        if (rises := self._tolerable_rises(method, k)) is None:
            return None
        if recall is None or self.whole is not self.searched:  # recall falls as rows are added
            recall = self._recall(method, k, self.whole)
        return Passed(k, recall.value, rises) if self._is_enough(recall) else None

    def _is_enough(self, recall: Estimate) -> bool:
        return self.recall is None or recall.value - _MARGIN * recall.stderr >= self.recall

    def _recall(self, method: str, k: int, queries: Queries) -> Estimate:
        count = n_candidates(self.whole.n_rows) if method == "sign_bits" else 0
        recall = queries.recall(self.reductions.function(method, k), count)
        if method != "pca" or queries.sampled_share == 0:
            return recall
        gain = queries.sampled_share * self._gain_on_seen_rows(k)
        return Estimate(recall.samples - min(gain, recall.value))

    def _gain_on_seen_rows(self, k: int) -> float:
        """Return how much higher PCA's recall is on rows that it was fitted on than on others."""
        seen, gains = self.reductions.function("pca", k)(self.sample), []
        for split, truth in zip(self.pca_splits, self._truths, strict=True):
            unseen = self.reductions.function("pca", k, split.kept)(self.sample)
            high, low = (shares_found(truth, self._neighbors(Z, split)) for Z in (seen, unseen))
            gains.append(split.mean(high - low))
        return max(0.0, float(np.mean(gains)))

    def _neighbors(self, Z: Matrix, split: Split) -> Array:
        count = neighbor_count(len(split.kept))
        return search(Z[split.kept], Z[split.held], count, self.settings).indices

    def _nearest(self, Z: Matrix, split: Split) -> Array:
        """Return each held-out row's nearest kept row: by the reduced rows, or by reranking."""
        kept, held, settings = split.kept, split.held, self.settings
        if not isinstance(Z, Bits):
            return search(Z[kept], Z[held], 1, settings).indices
        count = min(n_candidates(self.whole.n_rows), len(kept))
        lists = search(Z[kept], Z[held], count, for_bits(settings)).indices
        return reranked(self.sample[kept], self.sample[held], lists, 1, settings)

    def _tolerable_rises(self, method: str, k: int) -> dict[str, float] | None:
        """Return the mean rise of each model's error, or None if one is too large.

        PCA must pass when fitted without the held-out rows, and also as the code fits it. The
        second can be the worse, since one outlier can take a whole axis.
        """
        if self.labels is None:
            return {}
        worst: dict[str, float] = {}
        for refits in (True, False) if method == "pca" else (False,):
            for name, rise in self._rises(method, k, self.labels, refits).items():
                if rise.value + _MARGIN * rise.stderr > self.labels.tolerance:
                    return None
                worst[name] = max(rise.value, worst.get(name, -1))
        return worst

    def _rises(self, method: str, k: int, labels: Labels, refits: bool) -> dict[str, Estimate]:
        """Test on one split after another until the verdict is clear. Each unit is one sample."""
        changes, units = defaultdict(list), []
        Z = self.reductions.function(method, k)(self.sample)
        for split, before in zip(labels.splits, labels.mistakes, strict=True):
            if refits:
                Z = self.reductions.function(method, k, split.kept)(self.sample)
            features = np.asarray(Z) if isinstance(Z, Bits) else Z
            found = self._nearest(Z, split)
            _, after = mistakes(features, labels.codes, split, found, self.settings.team)
            for name, wrong in after.items():
                changes[name].append(wrong.astype(float) - before[name])
            units.append(split.held_units)
            tested = np.concatenate(units)
            rises = {
                name: Estimate(unit_means(np.concatenate(each), tested))
                for name, each in changes.items()
            }
            if len(units) >= _FEWEST_SPLITS and _is_clear(rises, labels.tolerance, len(tested)):
                break
        return rises


def _is_clear(rises: dict[str, Estimate], tolerance: float, n_tested: int) -> bool:
    """Say whether one rise is far above the tolerance, or all are far below it."""
    excess = np.array([each.value - tolerance for each in rises.values()])
    reach = _CLEAR_MARGIN * np.array([each.stderr for each in rises.values()])
    return bool((excess > reach).any() or (n_tested >= _ROWS_TO_PASS and (excess <= -reach).all()))
