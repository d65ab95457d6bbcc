"""The share of each query's nearest rows that are still its nearest after a reduction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.neighbors import Neighbors, nearest
from fastrp.report._settings import Settings
from fastrp.report._splits import unit_means

_MOST_QUERIES = 1000  # with these, a recall is known to about half a point
_NEIGHBORS = 10
_ROWS_PER_NEIGHBOR = 4  # in tiny data, this keeps the recall that chance gives to a quarter
_BLOCK_VALUES = 1 << 24  # reduced and searched at a time: 128 MiB in float64


def neighbor_count(n: int) -> int:
    """Return how many neighbours recall counts among n rows."""
    return min(_NEIGHBORS, max(1, n // _ROWS_PER_NEIGHBOR))


def search(X: Matrix, Q: Matrix, count: int, settings: Settings, **groups: Any) -> Neighbors:
    """Call `nearest` with the checked metric, so that a user's function is compiled only once."""
    options: dict[str, Any] = {"metric": settings.metric, "workers": settings.team.workers}
    return nearest(X, Q, count, **options, **groups)


def shares_found(truth: Array, found: Array) -> Array:
    """Return the share of each row of `truth` that the same row of `found` holds."""
    return (truth[:, :, None] == found[:, None, :]).any(axis=2).mean(axis=1)


class Queries:
    """Some rows of X, each searched for among all the rows outside its own unit.

    They come first from the units that are not in the sample, which PCA never sees.
    """

    def __init__(
        self, X: Matrix, units: Array, sampled: Array, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.n_rows = X.shape[0]
        self._X, self._units, self._settings = X, units, settings
        order, is_sampled = rng.permutation(self.n_rows), np.isin(units, sampled)
        self._rows = order[np.argsort(is_sampled[order], kind="stable")[:_MOST_QUERIES]]
        self.sampled_share = float(is_sampled[self._rows].mean())
        self._truth = self._neighbors(lambda rows: rows)

    def recall(self, reduce: Callable[[Matrix], Matrix]) -> Estimate:
        """Return the recall after `reduce`, with one sample for each unit of the queries."""
        shares = shares_found(self._truth, self._neighbors(reduce))
        return Estimate(unit_means(shares, self._units[self._rows]))

    def _neighbors(self, reduce: Callable[[Matrix], Matrix]) -> Array:
        """Reduce and search a block of rows at a time, since X may be larger than memory."""
        X, n, count = self._X, self.n_rows, neighbor_count(self.n_rows)
        Q, query_units = reduce(X[self._rows]), self._units[self._rows]
        step = max(1, _BLOCK_VALUES // max(X.size // n, Q.size // Q.shape[0], 1))
        distances, indices = [], []
        for start in range(0, n, step):
            Z, units = reduce(X[start : start + step]), self._units[start : start + step]
            most = min(count, len(units))
            found = search(Z, Q, most, self._settings, groups=units, query_groups=query_units)
            distances.append(found.distances)
            indices.append(np.where(found.indices < 0, -1, start + found.indices))
        order = np.hstack(distances).argsort(axis=1, kind="stable")[:, :count]
        return np.take_along_axis(np.hstack(indices), order, axis=1)
