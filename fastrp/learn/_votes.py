"""Counts votes for classes, in memory that does not grow with the number of classes."""

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array


class Tally(NamedTuple):
    """The nonzero cells of a table of votes, sorted by row and then by class."""

    rows: Array
    codes: Array
    totals: Array

    def winners(self) -> Array:
        """Return the winning class of each row, the first on a tie. Each row must have a vote."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        most = np.maximum.reduceat(self.totals, starts)
        tied = np.flatnonzero(self.totals == most[self.rows])
        return self.codes[tied[tied.searchsorted(starts)]]


def tally(rows: Array, codes: Array, n_classes: int, weights: Array | None = None) -> Tally:
    """Count votes, each for the class `codes[i]` in the table's row `rows[i]`."""
    cells, places = np.unique((rows * n_classes + codes).ravel(), return_inverse=True)
    totals = np.bincount(places, None if weights is None else weights.ravel())
    return Tally(cells // n_classes, cells % n_classes, totals)
