"""Coarse cells that overlap, and the tasks that fill them, search them and merge their results.

A result is key + 1j * index, as in `_tasks`. Each task uses one thread.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.dask_arrays import first_row, join
from fastrp._core.runtime.team import Team
from fastrp.dask._shuffle import packed, unpacked
from fastrp.dask._tasks import NO_NEIGHBOR
from fastrp.neighbors._approximate import nearest_at_recall
from fastrp.neighbors._metrics import Metric, as_metric
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._search.chunked import nearest_in_pieces

_ITERATIONS = 8  # of k-means, after which a cell's edges hardly move


class Centres(NamedTuple):
    """The centres of the cells, and the metric by which a row is near them."""

    points: Array
    metric: Metric

    @classmethod
    def fit(cls, sample: Array, count: int, metric: Metric, rng: np.random.Generator) -> "Centres":
        """Run k-means. Under the inner product, rows go by direction, as under the cosine."""
        sample = sample.astype(np.float64)
        if not metric.ignores_shifts:
            metric, lengths = as_metric("cosine"), np.linalg.norm(sample, axis=1, keepdims=True)
            sample /= np.where(lengths > 0, lengths, 1)
        centres = cls(rng.permutation(sample)[:count], metric)
        for _ in range(_ITERATIONS):
            homes = centres.nearest(sample, 1, Team())[:, 0]
            order = homes.argsort(kind="stable")
            _, starts, sizes = np.unique(homes[order], return_index=True, return_counts=True)
            centres = cls(np.add.reduceat(sample[order], starts) / sizes[:, None], metric)
        return centres

    def nearest(self, X: Matrix, count: int, team: Team) -> Array:
        """Return each row's nearest cells."""
        return nearest_in_pieces(self.points, X, count, self.metric, team)[1]


class Parcel(NamedTuple):
    """Some rows of X or of Q, with their numbers there and their parts of the filter."""

    are_queries: bool
    ids: Array
    rows: Matrix
    allowed: Array | None
    groups: Array | None

    def take(self, chosen: Array) -> "Parcel":
        """Return some of its rows."""
        ids, rows, allowed, groups = (None if x is None else x[chosen] for x in self[1:])
        assert ids is not None
        return Parcel(self.are_queries, ids, rows, allowed, groups)


class Layout(NamedTuple):
    """Where each row goes: to its `overlap` nearest cells.

    A cell that is too full for one task is cut into parts. `grids[cell][i, j]` is the task that
    searches part i of its rows for part j of its queries. In a graph, a part searches itself.
    """

    centres: Centres
    overlap: int
    grids: list[Array]

    def addressed(self, whole: Parcel) -> Iterator[tuple[int, Parcel]]:
        """Yield the parcels into which some rows are divided, each with its task."""
        cells = self.centres.nearest(whole.rows, self.overlap, Team(1)).ravel()
        order = cells.argsort(kind="stable")
        used, starts = np.unique(cells[order], return_index=True)
        for cell, members in zip(used, np.split(order // self.overlap, starts[1:]), strict=True):
            grid = self.grids[cell].T if whole.are_queries else self.grids[cell]
            # Each cell cuts its rows in its own way, so a pair that one parts may meet in another.
            draws = np.random.default_rng([cell, whole.ids[0]]).integers(
                len(grid), size=len(members)
            )
            for part, tasks in enumerate(grid):
                if len(chosen := members[draws == part]):
                    parcel = whole.take(chosen)
                    yield from ((task, parcel) for task in tasks)


def send(layout: Layout, are_queries: bool, rows: Matrix, *filters: Any, block_info: Any) -> Any:
    """Pack one chunk. Its parts of the filter are each a matrix of one column, or None."""
    allowed, groups = (None if each is None else each[:, 0] for each in filters)
    ids = first_row(block_info) + np.arange(rows.shape[0])
    return packed(layout.addressed(Parcel(are_queries, ids, rows, allowed, groups)))


class CellSearch(NamedTuple):
    """The search of any one task's rows. `query_starts` are those of the chunks of the result."""

    n_neighbors: int
    metric: Metric
    recall: float
    seed: int
    is_graph: bool
    query_starts: Array

    def run(self, partition: Any) -> Any:
        """Return a parcel of query numbers and results for each chunk that the queries are from."""
        parcels = sorted(unpacked(partition), key=lambda parcel: parcel.ids[0])
        X = _joined([each for each in parcels if not each.are_queries])
        Q = X if self.is_graph else _joined([each for each in parcels if each.are_queries])
        del parcels
        if X is None or Q is None or len(X.ids) == self.is_graph:
            return packed([])
        count = min(self.n_neighbors, len(X.ids) - self.is_graph)
        keys, places, _ = nearest_at_recall(
            X.rows,
            None if self.is_graph else Q.rows,
            count,
            self.metric,
            Team(1),
            recall=self.recall,
            seed=self.seed + int(partition.index[0]),
            filter=Filter(X.allowed, X.groups, Q.groups),
            checked=True,
        )
        best = np.full((len(keys), self.n_neighbors), NO_NEIGHBOR)
        best.real[:, :count], best.imag[:, :count] = keys, np.where(places < 0, -1, X.ids[places])
        ends = Q.ids.searchsorted(self.query_starts[1:])
        parts = enumerate(zip(np.split(Q.ids, ends), np.split(best, ends), strict=True))
        return packed((chunk, part) for chunk, part in parts if len(part[0]))


def _joined(parcels: list[Parcel]) -> Parcel | None:
    if not parcels:
        return None
    are_queries, *fields = zip(*parcels, strict=True)
    ids, rows, allowed, groups = (None if x[0] is None else join(list(x), 0) for x in fields)
    assert ids is not None
    return Parcel(are_queries[0], ids, rows, allowed, groups)


def merge(start: int, shape: tuple[int, int], partition: Any) -> Array:
    """Return the results of the queries from `start`, given what each cell found for them."""
    best = np.full(shape, NO_NEIGHBOR)
    for ids, found in unpacked(partition):
        rows = ids - start
        is_first = best.imag[rows, 0] < 0
        best[rows[is_first]] = found[is_first]
        rows = rows[~is_first]
        both = np.sort(np.concatenate([best[rows], found[~is_first]], axis=1), kind="stable")
        # A row that two cells found has the same key in both, so its repeat comes next to it.
        both[:, 1:][both[:, 1:] == both[:, :-1]] = NO_NEIGHBOR
        best[rows] = np.sort(both, kind="stable")[:, : shape[1]]
    return best
