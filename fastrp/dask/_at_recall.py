"""A search at a promised recall: a pilot chooses the cells' overlap, and an audit checks it.

docs/dask.md has the method and the proof.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array
from fastrp._core.inputs.dask_arrays import Lazy, first_row, rows_that_fit
from fastrp._core.runtime.team import Team
from fastrp.dask import _cells, _shuffle
from fastrp.dask._cells import CellSearch, Centres, Layout
from fastrp.dask._graphs import nearest_graph
from fastrp.dask._tasks import NO_NEIGHBOR
from fastrp.neighbors._approximate import audit, search
from fastrp.neighbors._approximate.ladder import PILOT_QUERIES, RISK, n_audited
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import NO_FILTER, Filter

_SHUFFLE_WEIGHT = 3  # sending the rows to their cells makes lists about so many times as costly
_SEARCH_ROW_BYTES = 400  # that a cell's search holds for each row, besides its code and its results
_CHUNKS_A_CELL = 1.5  # of memory for its search. Smaller cells need more overlap
_MOST_OVERLAP = 8  # cells for each row
_TRAINING_ROWS, _LEAST_TRAINING_ROWS = 64, 8192  # of k-means: for a cell's worth of X, and in all
_MOST_FULLNESS = 2  # a cell that has over so many times its share of the rows is cut into parts
_PIECES_A_CHUNK = 8  # since a task that sends rows holds several copies of each
# For each attempt, the shares of the allowed misses that are left to the cells' edges, and to the
# searches inside them.
_MISSES = (0.4, 0.8), (0.15, 0.3)


class Call(NamedTuple):
    """The checked arguments of a search, in chunks of whole rows."""

    X: Lazy
    Q: Lazy | None
    n_neighbors: int
    metric: Metric
    filter: Filter
    keep_indexes: bool | None

    @property
    def queries(self) -> Lazy:
        return self.X if self.Q is None else self.Q

    @property
    def cell_rows(self) -> int:
        """The rows and queries that a cell holds on average."""
        results = self.n_neighbors * np.dtype(complex).itemsize
        extra_bytes = self.X.shape[1] + _SEARCH_ROW_BYTES + results
        return math.ceil(_CHUNKS_A_CELL * rows_that_fit(self.X, extra_bytes))

    def exactly(self, chosen: Array) -> Array:
        """Return the true results of some queries, which may repeat."""
        distinct, places = np.unique(chosen, return_inverse=True)
        Q, filter = self.queries[distinct], self.filter.of_queries(distinct)
        count = self.n_neighbors + (self.Q is None)
        best = nearest_graph(self.X, Q, count, self.metric, filter, self.keep_indexes).compute()
        if self.Q is None:
            best = np.sort(np.where(best.imag == distinct[:, None], NO_NEIGHBOR, best))
        return best[places, : self.n_neighbors]


def nearest_at_recall(call: Call, recall: float, seed: int) -> tuple[Lazy, Estimate] | None:
    """Return computed results and their measured recall, or None to search exactly instead."""
    X, (m, d), rng = call.X, call.queries.shape, np.random.default_rng(seed)
    are_dense = all(isinstance(each._meta, np.ndarray) for each in (X, call.queries))
    if not (are_dense and search.suits_lists(np.empty((0, d)), call.metric)):
        return None
    budget = search.budget(X, m, call.n_neighbors, recall, NO_FILTER, 1 / _SHUFFLE_WEIGHT)
    if budget <= 0 or call.n_neighbors > search.MOST_NEIGHBORS:
        return None
    # One pass over X serves both samples, but nothing is chosen by the audit's answers.
    pilot, audited = (rng.integers(m, size=size) for size in (PILOT_QUERIES, n_audited(recall)))
    of_pilot, of_audited = np.split(call.exactly(np.append(pilot, audited)), [len(pilot)])
    planner = _Planner(call, pilot, of_pilot.imag.astype(np.int64), rng)
    for at_edges, inside in _MISSES:
        if (layout := planner.layout(at_edges * (1 - recall))) is None:
            break
        cell_seed = int(
            rng.integers(2**62)
        )  # not `seed`, whose first draws chose the audit's sample
        best = _search_cells(call, layout, 1 - inside * (1 - recall), cell_seed).persist()
        are_right = _rows(best, audited).real <= of_audited.real[:, -1:]
        measured = Estimate(are_right.mean(axis=1), limits=(0, 1))
        if audit.lower_bound(measured, RISK / len(_MISSES)) >= recall:
            completed = _completed(call, best)
            return None if completed is None else (completed, measured)
    return None


def _rows(X: Lazy, chosen: Array) -> Array:
    """Read some rows, which may repeat. In order, they need no shuffle."""
    distinct, places = np.unique(chosen, return_inverse=True)
    return np.asarray(X[distinct].compute())[places.reshape(chosen.shape)]


class _Planner:
    """Samples of the rows, and the pilot's queries with their true neighbours, to plan cells by."""

    def __init__(self, call: Call, pilot: Array, true: Array, rng: np.random.Generator) -> None:
        self.call, self.rng, self.is_found = call, rng, true >= 0
        self.sides = [call.X] if call.Q is None else [call.X, call.Q]
        self.fullness = sum(len(each) for each in self.sides) / call.cell_rows
        size = max(math.ceil(_TRAINING_ROWS * self.fullness), _LEAST_TRAINING_ROWS)
        # Each array is read once: for a uniform sample, and for the pilot's own rows.
        wanted = [np.append(true.clip(0), pilot)] if call.Q is None else [true.clip(0), pilot]
        drawn = [
            _rows(side, np.append(rng.integers(len(side), size=size), own))
            for side, own in zip(self.sides, wanted, strict=True)
        ]
        self.samples = [each[:size] for each in drawn]
        self.queries, self.neighbors = drawn[-1][-len(pilot) :], drawn[0][size : size + true.size]

    def layout(self, misses: float) -> Layout | None:
        """Return the layout of the least overlap that parts at most this share of the pairs."""
        for overlap in range(1, _MOST_OVERLAP + 1):
            n_cells = 1 if self.fullness <= _MOST_FULLNESS else math.ceil(overlap * self.fullness)
            centres = Centres.fit(self.samples[0], n_cells, self.call.metric, self.rng)
            count = min(overlap, len(centres.points))  # copies may leave fewer cells
            ours, theirs = (
                centres.nearest(x, count, Team()) for x in (self.queries, self.neighbors)
            )
            theirs = theirs.reshape(*self.is_found.shape, count, 1)
            share_a_cell = (ours[:, None, None, :] == theirs).any(axis=(2, 3))
            if np.mean(self.is_found & ~share_a_cell) <= misses:
                return Layout(centres, count, self._grids(centres, count))
        return None

    def _grids(self, centres: Centres, overlap: int) -> list[Array]:
        n_cells, most_rows = len(centres.points), _MOST_FULLNESS * self.call.cell_rows
        shapes = np.ones((n_cells, 2), int)
        for axis, (side, sample) in enumerate(zip(self.sides, self.samples, strict=True)):
            counts = np.bincount(
                centres.nearest(sample, overlap, Team()).ravel(), minlength=n_cells
            )
            shapes[:, axis] = np.ceil(counts / len(sample) * len(side) / most_rows).clip(1)
        ends = shapes.prod(axis=1).cumsum()
        tasks = np.split(np.arange(ends[-1]), ends[:-1])
        return [each.reshape(shape) for each, shape in zip(tasks, shapes, strict=True)]


def _search_cells(call: Call, layout: Layout, recall: float, seed: int) -> Lazy:
    """Send each row to its cells, search each cell, and send the results back to be merged."""
    filter, sizes = call.filter, call.queries.chunks[0]
    sent = [_sent(layout, False, call.X, filter.allowed, filter.groups)]
    if call.Q is not None:
        sent.append(_sent(layout, True, call.Q, None, filter.query_groups))
    cells = _shuffle.delivered(_shuffle.gathered(*sent), int(layout.grids[-1].max()) + 1)
    starts = np.cumsum([0, *sizes[:-1]])
    cell_search = CellSearch(call.n_neighbors, call.metric, recall, seed, call.Q is None, starts)
    found = cells.map_partitions(
        partial(CellSearch.run, cell_search), meta=_shuffle.packed([]), clear_divisions=True
    )
    partitions = _shuffle.delivered(found, len(sizes)).to_delayed()
    chunks = []
    for start, size, partition in zip(starts, sizes, partitions, strict=True):
        merged = dask.delayed(_cells.merge)(start, (size, call.n_neighbors), partition)
        chunks.append(da.from_delayed(merged, (size, call.n_neighbors), complex))
    return da.concatenate(chunks).rechunk({0: sizes})


def _sent(layout: Layout, are_queries: bool, X: Lazy, *filters: Lazy | None) -> Lazy:
    """Pack the rows of X, with its parts of the filter, for their cells."""
    step = math.ceil(rows_that_fit(X) / _PIECES_A_CHUNK)
    sizes = tuple(min(step, size - first) for size in X.chunks[0] for first in range(0, size, step))
    pieces = [
        None if each is None else each.reshape(len(X), -1).rechunk({0: sizes}, method="tasks")
        for each in (X, *filters)
    ]
    task = partial(_cells.send, layout, are_queries)
    return da.map_blocks(task, *pieces, chunks=(1, 1), meta=np.empty((0, 0), object))


def _completed(call: Call, best: Lazy) -> Lazy | None:
    """Search exactly for the queries that met too few rows, unless they are too many to hold."""
    is_short = best[:, -1].imag < 0
    if (n_short := is_short.sum().compute()) == 0:
        return best
    if n_short > call.cell_rows:
        return None
    short = da.flatnonzero(is_short).compute()
    return best.map_blocks(partial(_with_rows, short, call.exactly(short)), meta=best._meta)


def _with_rows(rows: Array, results: Array, block: Array, block_info: Any = None) -> Array:
    start, block = first_row(block_info), block.copy()
    inside = (rows >= start) & (rows < start + len(block))
    block[rows[inside] - start] = results[inside]
    return block
