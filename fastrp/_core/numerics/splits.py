"""Hold-out splits that keep dependent rows together.

A unit is a set of rows that must stay on one side of a split: equal rows, and the rows of one
group. A model that is tested on a copy of a training row looks better than it is.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.labels import as_labels
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.runtime.team import Team

UNITS_PER_HELD = 4  # a split holds out a quarter of the units


def row_units(X: Matrix, groups: ArrayLike | None, team: Team) -> Array:
    """Return the unit of each row of a checked matrix, numbered in order of appearance.

    `groups` is the user's argument, unchecked. Two groups that share a row become one unit.
    """
    n, first = X.shape[0], first_copies(X, team)
    if groups is None:
        return renumbered(first)
    codes = as_labels(groups, n, "groups")[1]
    links = sparse.coo_array((np.ones(n, bool), (codes, codes[first])), shape=(n, n))
    return renumbered(connected_components(links, directed=False)[1][codes])


def renumbered(labels: Array) -> Array:
    """Return the labels numbered from 0 in order of appearance."""
    _, starts, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(starts))[places]


def hold_out(
    units: Array, rng: np.random.Generator, most_rows: int | None = None
) -> tuple[Array, Array]:
    """Return the rows of a random quarter of the units, and the other rows, in random unit order.

    `units` takes every value from 0 to its largest. Fewer units are held out if their rows would
    exceed `most_rows`. Each side has a unit at least, but if there is only one it is kept.
    """
    sizes = np.bincount(units)
    order = rng.permutation(len(sizes))
    ends = np.cumsum(sizes[order])
    n_held = len(sizes) // UNITS_PER_HELD
    if most_rows is not None:
        n_held = min(n_held, int(ends.searchsorted(most_rows, "right")))
    cut = ends[max(n_held, 1) - 1] if len(sizes) > 1 else 0
    rows = np.argsort(np.argsort(order)[units], kind="stable")
    return rows[:cut], rows[cut:]
