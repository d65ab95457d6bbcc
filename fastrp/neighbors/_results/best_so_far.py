"""The arrays in which a search keeps each query's best rows so far."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.memory import allocate
from fastrp.neighbors._results.filters import NO_FILTER, Filter

_SMALL_RESULT = 1 << 22  # neighbours; so few fit without a check of the memory limit


class BestSoFar(NamedTuple):
    """Each query's nearest rows so far, and how a `Collector` is to add further rows to them."""

    keys: Array
    indices: Array
    offset: int = 0  # the id of the first of those rows
    excluded: Array | None = None  # for each query, an id that it must not find
    ids: Array | None = None  # of all those rows, unless they are consecutive
    filter: Filter = NO_FILTER

    def of_rows(self, rows: slice) -> BestSoFar:
        """Return the same results, ready for some consecutive rows to be merged in."""
        ids = None if self.ids is None else self.ids[rows]
        offset = self.offset + rows.start if ids is None else int(ids[0])
        return self._replace(offset=offset, ids=ids, filter=self.filter.of_rows(rows))

    def of_queries(self, rows: slice) -> BestSoFar:
        """Return a view of some queries' results."""
        excluded = None if self.excluded is None else self.excluded[rows]
        keys, indices = self.keys[rows], self.indices[rows]
        return BestSoFar(
            keys, indices, self.offset, excluded, self.ids, self.filter.of_queries(rows)
        )


def no_neighbors(m: int, n_neighbors: int) -> tuple[Array, Array]:
    """Return the keys and indices of a search that has found nothing yet."""
    way_out = "ask for fewer neighbours, or pass fewer queries at a time"
    if m * n_neighbors > _SMALL_RESULT:
        allocate((m, n_neighbors, 2), np.float64, way_out)  # both must fit at once
    keys = allocate((m, n_neighbors), np.float64, way_out)
    indices = allocate((m, n_neighbors), np.int64, way_out)
    keys.fill(np.inf)
    indices.fill(-1)
    return keys, indices
