"""Splits of the sample, and averages in which each independent unit counts once.

A unit is a set of equal rows, or a group; see `_core/numerics/splits.py`.
"""

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.splits import hold_out


class Split:
    """The rows to test on, those of a random quarter of the units or fewer, and the rest."""

    def __init__(
        self, units: Array, rng: np.random.Generator, most_held: int | None = None
    ) -> None:
        self.held, self.kept = hold_out(units, rng, most_held)
        self.held_units = units[self.held]

    def mean(self, values: Array) -> float:
        """Average a value of each held-out row within each unit, and then over the units."""
        return float(unit_means(values, self.held_units).mean())

    def one_per_unit(self, values: Array) -> Array:
        """Return the values of one random row of each held-out unit, which are independent."""
        return values[np.unique(self.held_units, return_index=True)[1]]  # the sample is shuffled


def unit_means(values: Array, units: Array) -> Array:
    """Return the mean of the values in each unit that has any."""
    places = np.unique(units, return_inverse=True)[1]
    return np.bincount(places, values) / np.bincount(places)
