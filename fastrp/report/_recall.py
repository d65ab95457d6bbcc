"""The share of each query's nearest rows that are still its nearest after a reduction."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastrp._core.bits import stored_rows
from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.neighbors import Neighbors, nearest
from fastrp.neighbors._metrics import BY_NAME
from fastrp.neighbors._search.rerank import best_candidates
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


def for_bits(settings: Settings) -> Settings:
    """Return the settings of a search among sign bits."""
    return replace(settings, metric=BY_NAME["hamming"])


def reranked(X: Matrix, Q: Matrix, candidates: Array, count: int, settings: Settings) -> Array:
    """Return the indices that `rerank` gives, where a query may also have too few candidates."""
    return best_candidates(X, Q, np.sort(candidates), count, settings.metric, settings.team)[1]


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
        self._count = neighbor_count(self.n_rows)
        self._truth = self._neighbors(lambda rows: rows, self._count, settings)

    def recall(self, reduce: Callable[[Matrix], Matrix], n_candidates: int = 0) -> Estimate:
        """Return the recall after `reduce`, with one sample for each unit of the queries.

        With `n_candidates` it gives bits, and so many of the nearest by those are reranked.
        """
        settings = self._settings
        if n_candidates:
            lists = self._neighbors(reduce, n_candidates, for_bits(settings))
            found = reranked(self._X, self._X[self._rows], lists, self._count, settings)
        else:
            found = self._neighbors(reduce, self._count, settings)
        return Estimate(unit_means(shares_found(self._truth, found), self._units[self._rows]))

    def _neighbors(
        self, reduce: Callable[[Matrix], Matrix], count: int, settings: Settings
    ) -> Array:
        """Reduce and search a block of rows at a time, since X may be larger than memory."""
        X, n = self._X, self.n_rows
        Q, query_units = reduce(X[self._rows]), self._units[self._rows]
        step = max(1, _BLOCK_VALUES // max(X.size // n, stored_rows(Q).size // Q.shape[0], 1))
        distances, indices = [], []
        for start in range(0, n, step):
            Z, units = reduce(X[start : start + step]), self._units[start : start + step]
            most = min(count, len(units))
            found = search(Z, Q, most, settings, groups=units, query_groups=query_units)
            distances.append(found.distances)
            indices.append(np.where(found.indices < 0, -1, start + found.indices))
        order = np.hstack(distances).argsort(axis=1, kind="stable")[:, :count]
        return np.take_along_axis(np.hstack(indices), order, axis=1)
