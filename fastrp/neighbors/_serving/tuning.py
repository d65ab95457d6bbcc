"""What `NeighborIndex.tune` was asked for, and what has been proven of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Matrix
from fastrp._core.scalars import as_count, as_real
from fastrp.neighbors._serving.audit import least_sample
from fastrp.neighbors._serving.effort import MOST_DEPTH, MOST_LEVELS, Effort
from fastrp.neighbors._storage.fields import ANY, Fields, array_in
from fastrp_ext.search.approximate.best_first import MOST_SLACK

# A tuning's sample has so many queries, or enough to expect so many misses at its recall. It is
# larger than a batch's audit, since every later query gains from a smaller margin.
_LEAST_SAMPLE, _SAMPLED_MISSES = 2000, 50
_MOST_SAMPLE = 30_000  # queries; a recall that needs more is left to the exact search


class Tuning(NamedTuple):
    """A query for which it has no effort is searched exactly."""

    recall: float
    n_neighbors: int
    seed: int
    uses_own_rows: bool  # as its sample, drawn anew each time
    sample: Matrix | None  # the user's, which is never stored
    # By whether they hold under filters, and whether they are for fewer than `n_neighbors`.
    efforts: dict[tuple[bool, bool], Effort]
    n_measured: int = 0  # living rows, when the efforts were last sought
    n_changed: int = 0  # rows that were added or removed since then

    @property
    def sample_size(self) -> int:
        """The most queries that it measures."""
        wanted = round(_SAMPLED_MISSES / (1 - self.recall)) if self.recall < 1 else 0
        return min(max(wanted, _LEAST_SAMPLE), _MOST_SAMPLE)

    @property
    def can_measure(self) -> bool:
        """Whether it has a sample that could prove its recall."""
        size = self.sample_size if self.uses_own_rows else 0
        if self.sample is not None:
            size = self.sample.shape[0]
        is_in_reach = self.recall < 1 and self.n_neighbors <= MOST_DEPTH
        return is_in_reach and size >= least_sample(self.recall)

    def covers(self, n_neighbors: int, recall: float) -> bool:
        """Say whether it speaks for such a query."""
        return n_neighbors <= self.n_neighbors and recall <= self.recall

    def effort(self, n_neighbors: int, is_filtered: bool) -> Effort | None:
        """Return the effort for a query that it covers. Removed rows count as a filter."""
        return self.efforts.get((is_filtered, n_neighbors < self.n_neighbors))

    def fields(self) -> Fields:
        """Return it as a stored index holds it."""
        efforts = [
            {
                "is_filtered": is_filtered,
                "is_fewer": is_fewer,
                "n_levels": effort.n_levels,
                "slack": effort.slack,
                "recalls": effort.recall.samples,
            }
            for (is_filtered, is_fewer), effort in self.efforts.items()
        ]
        kept = {name: value for name, value in self._asdict().items() if name != "sample"}
        return kept | {"efforts": efforts}


def saved_tuning(fields: Fields | None) -> Tuning | None:
    """Undo `Tuning.fields`, and check the result."""
    if fields is None:
        return None
    n_neighbors, efforts = as_count(fields["n_neighbors"], "n_neighbors"), {}
    for each in fields["efforts"]:
        efforts[bool(each["is_filtered"]), bool(each["is_fewer"])] = Effort(
            n_neighbors,
            as_count(each["n_levels"], "n_levels", 1, MOST_LEVELS),
            as_count(each["slack"], "slack", 0, MOST_SLACK),
            Estimate(array_in(each, "recalls", np.float64, ANY), limits=(0, 1)),
        )
    return Tuning(
        recall=as_real(fields["recall"], "recall", 0, 1, "(]"),
        n_neighbors=n_neighbors,
        seed=as_count(fields["seed"], "seed", 0, 2**64 - 1),
        uses_own_rows=bool(fields["uses_own_rows"]),
        sample=None,
        efforts=efforts,
        n_measured=as_count(fields["n_measured"], "n_measured", 0),
        n_changed=as_count(fields["n_changed"], "n_changed", 0),
    )
