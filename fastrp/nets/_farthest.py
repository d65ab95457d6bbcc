"""Farthest-first traversal. A row's key is that from the nearest of the centres taken so far.

Both methods go on from the keys that the starting rows leave. They return the next centres, and
each one's key when it was taken. They stop after `most` centres, after the first whose key is under
`bound`, or when only copies are left.
"""

import math

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import edited
from fastrp._core.runtime.team import Advance, checkpoint
from fastrp.nets._farthest_tree import traverse_tree, tree_pays
from fastrp.nets._space import SEQUENTIAL, Space
from fastrp.nets._starts import TAKEN, take_starts
from fastrp_ext.nets.greedy import farthest_among

_NARROWING = 8  # rows of a set for each one that is kept up to date while the others wait

# A key and a row. Another row comes before it by a greater key, or by the same and a lower number.
_Rank = tuple[float, int]


def traverse(space: Space, starts: Array, wanted: int, bound: float) -> tuple[Array, Array]:
    """Return up to `wanted` rows and their covering radii; stop once a key is under `bound`."""
    most = wanted - len(starts) + 1  # the key of the row after the last is the last radius
    with space.team.bar("Traversing", None if bound else wanted + 1) as advance:
        row_keys, start_keys = take_starts(space, starts, advance)
        if most == 1 or start_keys[-1] < bound:
            advance(1)
            return starts, space.metric.to_distances(start_keys)
        rows, keys = _next_centres(space, row_keys, most, bound, advance)
        order, keys = np.concatenate([starts, rows]), np.concatenate([start_keys[:-1], keys])
        if len(rows) == most or (len(rows) and keys[-1] < bound):
            return order[:-1], space.metric.to_distances(keys)
        if not bound:
            copies = np.delete(np.arange(space.points.n), order)
            order = np.concatenate([order, copies[: wanted - len(order)]])
        advance(len(order) - len(keys))
    return order, space.metric.to_distances(np.pad(keys, (0, len(order) - len(keys))))


def _next_centres(
    space: Space, row_keys: Array, most: int, bound: float, advance: Advance
) -> tuple[Array, Array]:
    """Run the quicker method, without the blank rows after the first, since they lower no key."""
    blanks = space.metric.blanks(space.points)
    idle = blanks.rows[row_keys[blanks.rows] != TAKEN][1:]
    row_keys[idle] = TAKEN
    method = traverse_tree if tree_pays(space, most) else _traverse_lazily
    rows, keys = method(space, row_keys, most, bound, advance)
    if len(idle) == 0:
        return rows, keys
    rows, keys = np.append(rows, idle), np.append(keys, np.full(len(idle), blanks.key))
    count = min(most, 1 + int(np.count_nonzero(keys >= bound)))
    order = np.lexsort((rows, -keys))[:count]  # as every traversal has its centres
    advance(len(order) - (len(rows) - len(idle)))
    return rows[order], keys[order]


def _traverse_lazily(
    space: Space, row_keys: Array, most: int, bound: float, advance: Advance
) -> tuple[Array, Array]:
    traversal, n = _LazyTraversal(space, row_keys, most, bound, advance), space.points.n
    traversal.take_among(np.arange(n), last=(math.ulp(0), n))
    return traversal.rows[: traversal.count], traversal.reached[: traversal.count]


class _LazyTraversal:
    """Keys only fall, so a row can wait for its updates until the radius has come down to its key.

    The traversal goes on among the farthest eighth of the rows, and in those among their farthest
    eighth, and so on. The others then meet many centres at once, in a search on all threads. Those
    that are nearer than the final radius are left alone for good.
    """

    def __init__(
        self, space: Space, keys: Array, most: int, bound: float, advance: Advance
    ) -> None:
        self._space, self._bound, self._advance = space, bound, advance
        self._keys, self._nearest = keys, (keys.reshape(-1, 1), np.full((len(keys), 1), -1))
        self.rows, self.reached, self.count = np.empty(most, np.int64), np.empty(most), 0
        self._is_over = False

    def _update(self, rows: Array, centres: Array) -> None:
        """Lower the keys of some rows to those from the `centres`."""
        self._space.merge_nearest(self._space.index_of_distinct(centres), *self._nearest, rows)

    def take_among(self, rows: Array, last: _Rank) -> None:
        """Go on until no row is left that comes before `last`, or is it.

        The ascending `rows` include all such rows, and their keys are up to date.
        """
        while len(rows := self._up_to(rows, last)) > SEQUENTIAL:
            rank = self._rank(rows, max(SEQUENTIAL, len(rows) // _NARROWING))
            before = self.count
            self.take_among(rows, rank)
            if self._is_over:
                return
            if self.count == before:
                raise ValueError(edited("X"))
            rows = self._up_to(rows, last)
            self._update(rows, self.rows[before : self.count])
        if len(rows):
            self._take_one_by_one(rows, last)

    def _up_to(self, rows: Array, last: _Rank) -> Array:
        keys = self._keys[rows]
        return rows[(keys > last[0]) | ((keys == last[0]) & (rows <= last[1]))]

    def _rank(self, rows: Array, count: int) -> _Rank:
        """Return the last of the `count` rows that come first."""
        keys = self._keys[rows]
        key = np.partition(keys, -count)[-count]
        return key, rows[keys == key][count - np.count_nonzero(keys > key) - 1]

    def _take_one_by_one(self, rows: Array, last: _Rank) -> None:
        keys = self._keys[rows]
        added = farthest_among(
            self._space.comparer,
            rows,
            keys,
            last=last,
            bound=self._bound,
            taken=self.rows[self.count :],
            reached=self.reached[self.count :],
            checkpoint=checkpoint,
        )
        self._keys[rows] = keys
        self.count += added
        self._is_over = self.count == len(self.rows) or self.reached[self.count - 1] < self._bound
        self._advance(added)
