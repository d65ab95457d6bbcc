"""How far a walk along links goes, and the recall that a sample showed for that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array
from fastrp_ext.search.approximate.best_first import MOST_POOLED

MOST_DEPTH = MOST_POOLED // 4  # nodes; the rest of a walk's pool is for those within its slack
_LEAST_DEPTH = 10  # the gap of an earlier node says little of how far the others lie
# For each level of a walk, the rows that a filter may deny, in depths of the first level.
_SPARES = 0, 1, 4
MOST_LEVELS = len(_SPARES)
_NEAR_ROWS = 2  # that a query's codes cannot rule out, for each of that depth
# A level is tried unless a filter should deny so many rows more than its spare ones. The last level
# is worth a longer chance, since the exact search is all that follows it.
_MOST_EXCESS, _MOST_EXCESS_AT_LAST = 0.7, 3
_NOT_MEASURED = Estimate([0], limits=(0, 1))


class Effort(NamedTuple):
    """The slack and the number of levels of a walk, for a tuning of `n_neighbors`."""

    n_neighbors: int
    n_levels: int = 1
    slack: int = 0
    recall: Estimate = _NOT_MEASURED  # what the audit measured

    def levels(self, allowed: Array | None = None) -> Array:
        """Return the depth, slack and spare rows of each level, as `LinkWalk` takes them.

        Given the rows that a filter allows, it leaves out those that most queries would not pass.
        """
        unit, share = max(self.n_neighbors, _LEAST_DEPTH), 1 if allowed is None else allowed.mean()
        spares = [
            unit * each for each in _SPARES[: self.n_levels] if unit * (1 + each) <= MOST_DEPTH
        ]
        n_denied = _NEAR_ROWS * unit * (1 - share) / share if share else np.inf
        levels = [
            (unit + spare, self.slack, spare)
            for spare in spares
            if n_denied - spare <= (_MOST_EXCESS_AT_LAST if spare == spares[-1] else _MOST_EXCESS)
        ]
        return np.array(levels, np.int32).reshape(-1, 3)
