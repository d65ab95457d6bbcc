"""The rows that a farthest-first traversal is told to start from, and their covering radii.

The radius after each one is the greatest of all the rows' keys, but few rows can decide it. Over a
run of starts it falls to some floor, and only the rows that began the run above the floor matter.
They meet the first half of the run in one search, which gives that half a higher floor, and so on.
"""

from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array, as_array
from fastrp._core.runtime.cached_property import cached_property
from fastrp._core.runtime.costs import EXACT_TERM, in_seconds
from fastrp._core.runtime.team import Advance, checkpoint
from fastrp._core.scalars import as_count
from fastrp.neighbors._results.best_so_far import no_neighbors
from fastrp.neighbors._screens import costs
from fastrp.nets._space import SEQUENTIAL, Space
from fastrp_ext.nets.greedy import meet_centres

TAKEN = -1  # stands for the key of a row that is a centre itself

_GROWTH = 4  # of the starts taken, in each search by all the rows; more would leave lower floors
_FEW_CENTRES = 4  # which repay no index, however many rows meet them


def as_starts(start: Any, n: int) -> Array:
    """Return one row number under n, or a sequence of distinct ones, as an int64 array."""
    if isinstance(start, str) or not np.iterable(start):
        return np.array([as_count(start, "start", 0, n - 1)])
    rows = as_array(start, "start").copy()  # so that what is checked is what is used
    if rows.ndim != 1 or len(rows) == 0:
        raise ValueError(f"start must list one or more row numbers, but has shape {rows.shape}.")
    if rows.dtype.kind not in "iu":
        way_out = "np.flatnonzero(start)" if rows.dtype == bool else "integers"
        raise TypeError(f"start must hold row numbers, not {rows.dtype}; pass {way_out}.")
    for extreme in rows.min(), rows.max():
        as_count(extreme, "Each row in start", 0, n - 1)
    distinct, counts = np.unique(rows, return_counts=True)
    if len(distinct) < len(rows):
        raise ValueError(f"start repeats row {distinct[counts.argmax()]}; list each row once.")
    return rows.astype(np.int64)


def take_starts(space: Space, starts: Array, advance: Advance) -> tuple[Array, Array]:
    """Return every row's key from the nearest start, and the greatest key after each start."""
    n, runs = space.points.n, _Runs(space, starts)
    rows, keys, first = np.arange(n), np.full(n, np.inf), 0
    while first < len(starts):
        stop = min(max(1, _GROWTH * first), len(starts))
        later = runs.lowered(rows, keys, first, stop)
        runs.find_radii(rows, keys, first, stop, floor=max(later.max(), 0))
        advance(stop - first)
        keys, first = later, stop
    return keys, runs.greatest_keys


class _Runs:
    """A run is `starts[first:stop]`. Its `rows` come with the `keys` that they had before it."""

    def __init__(self, space: Space, starts: Array) -> None:
        self._space, self._starts = space, starts
        self._turns = np.full(space.points.n, len(starts))  # each row's place among the starts
        self._turns[starts] = np.arange(len(starts))
        self.greatest_keys = np.empty(len(starts))

    @cached_property
    def _nearest(self) -> tuple[Array, Array]:
        """Room for the searches, which address it by row."""
        return no_neighbors(self._space.points.n, 1)

    def lowered(self, rows: Array, keys: Array, first: int, stop: int) -> Array:
        """Return the keys that some rows have after a run."""
        space, centres = self._space, self._starts[first:stop]
        if len(centres) <= _FEW_CENTRES:
            keys = keys.copy()
            self._meet(rows, keys, centres, floor=0)
        else:
            all_keys, places = self._nearest
            all_keys[rows, 0], places[rows, 0] = keys, -1
            space.merge_nearest(space.index_of_distinct(centres), all_keys, places, rows[keys > 0])
            keys = all_keys[rows, 0]
        keys[self._turns[rows] < stop] = TAKEN
        return keys

    def find_radii(self, rows: Array, keys: Array, first: int, stop: int, floor: float) -> None:
        """Set the `greatest_keys` of a run, the last of which is the `floor`."""
        self.greatest_keys[stop - 1] = floor
        if stop - first == 1:
            return
        rows, keys = rows[keys > floor], keys[keys > floor]
        if stop - first <= _FEW_CENTRES or len(rows) * (stop - first) <= SEQUENTIAL**2:
            self.greatest_keys[first:stop] = self._meet(rows, keys, self._starts[first:stop], floor)
            return
        middle = (first + stop) // 2
        later = self.lowered(rows, keys, first, middle)
        self.find_radii(rows, keys, first, middle, later.max(initial=floor))
        self.find_radii(rows, later, middle, stop, floor)

    def _meet(self, rows: Array, keys: Array, centres: Array, floor: float) -> Array:
        """Do as `meet_centres` does, on all threads."""
        space = self._space

        def tile(part: slice) -> Array:
            return meet_centres(space.comparer, rows[part], keys[part], centres, floor, checkpoint)

        pair_cost = costs.BRUTE_FORCE_PAIR + EXACT_TERM * space.points.matrix.size / space.points.n
        found = space.team.split(tile, len(rows), in_seconds(len(rows) * len(centres) * pair_cost))
        return np.max([np.full(len(centres), floor), *found], axis=0)
