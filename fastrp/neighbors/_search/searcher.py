"""The exact search that every distance function shares: build a screen, send queries through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.sparse_copies import snapshot_rows
from fastrp._core.numerics.row_blocks import evenly_spread
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._metrics import EUCLIDEAN
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._screens import choice, costs
from fastrp.neighbors._screens.base import Queries, Rows, Screen, ScreenBuilder, Workload
from fastrp_ext.core.points import Points
from fastrp_ext.nets.deletable import DeletableIndex
from fastrp_ext.search.collect.collectors import Collector, Nearest
from fastrp_ext.search.collect.many_nearest import ManyNearest
from fastrp_ext.search.metrics.comparers import Comparer

# Makes one tile's collector, from the comparer, the tile's queries and each row's next copy.
NewCollector = Callable[[Comparer, Array, Array | None], Collector]

_TILE = 512  # queries that go through a screen together; more would overflow the caches
_TILE_NEIGHBORS = 1 << 18  # of all the queries in a tile, which bounds its collector's memory
MANY_NEIGHBORS = 16  # from here on, selecting them now and then is quicker than a heap
# A pilot search of one row in so many guesses each query's limit, which spares most heap updates.
_PILOT_SHARE = 16
_NEIGHBORS_TO_GUESS = 128  # with fewer, the pilot holds too few of them to guess well
_ROWS_A_GUESSED_NEIGHBOR = 4  # with fewer, a neighbour is seldom displaced
_GUESS_DEVIATIONS = 2.5  # standard deviations of room, so one query in 100 must search again
_QUERY_BYTES = 48 << 20  # of a batch of queries, which bounds their converted and encoded copy
_QUERY_OVERHEAD = 80  # bytes for each query besides its coordinates
_DENSE_BYTES, _SPARSE_BYTES = 6, 16  # for each value of a query: converted, and coded or indexed


def collector_for(best: BestSoFar) -> NewCollector:
    """Return what makes the collectors that merge rows into each query's best so far."""
    kind = ManyNearest if best.keys.shape[1] >= MANY_NEIGHBORS else Nearest
    return partial(kind, **best._asdict())


class LastBatch:
    """The queries that one search encoded last. Its next segment can often use them as they are."""

    key: tuple[Any, ...] = ()  # everything that those queries depend on
    queries: Queries | None = None


class Searcher:
    """Sends queries through a screen, in batches and tiles, and on all threads."""

    def __init__(self, screen: Screen) -> None:
        self.screen, self.points, self.metric = screen, screen.points, screen.metric

    @classmethod
    def build(
        cls, rows: Rows, workload: Workload | None = None, builder: ScreenBuilder | None = None
    ) -> Searcher:
        """Index rows by the `builder`, or else by the screen that suits the `workload` best."""
        return cls((builder or choice.choose_screen(rows, workload or Workload()))(rows))

    def batches(
        self, Q: Matrix | Points, team: Team, last: LastBatch | None = None
    ) -> Iterator[tuple[slice, Queries]]:
        """Yield the rows of a checked or prepared Q as queries, a bounded number at a time.

        `last` recognises Q by its `id`, so Q must outlive it.
        """
        last = last or LastBatch()
        values = Q.matrix if isinstance(Q, Points) else Q
        m = values.shape[0]
        if self.points.sparse:
            size = _SPARSE_BYTES * values.size // max(m, 1)
        else:
            size = _DENSE_BYTES * self.points.d
        step = max(1, _QUERY_BYTES // (_QUERY_OVERHEAD + size))
        for start in range(0, m, step):
            rows = slice(start, min(start + step, m))
            key = id(Q), rows, self.screen.query_key
            if last.queries is None or last.key != key:
                last.queries = None  # before the next are made
                if isinstance(Q, Points):
                    points = Q.take(rows)
                else:
                    points = self.metric.prepare_queries(snapshot_rows(Q, rows), self.points, team)
                last.key, last.queries = key, self.screen.encode(points, team)
            yield rows, last.queries

    def run(
        self,
        queries: Queries,
        new_collector: NewCollector,
        team: Team,
        which: Array | None = None,
        *,
        after_tile: Callable[[Array], Any] | None = None,
        most: int = _TILE,
    ) -> None:
        """Search for the queries, or the int64 `which` of them, in tiles of at most `most`."""
        chosen = np.arange(queries.points.n) if which is None else which
        comparer = self.metric.comparer(self.points, queries.points)

        def tile(task: tuple[Screen, Array]) -> None:
            screen, some = task
            screen.walk(new_collector(comparer, some, screen.next_copy), queries)
            comparer.check()
            if after_tile:
                after_tile(some)

        tasks = []
        for screen, some in self.screen.route(queries, chosen):
            some, seconds = screen.arrange(queries, some, team), len(some) * screen.query_seconds
            # Tiles are not cut to a time: they would share less, and a walk can be interrupted.
            tiles = team.tiles(
                len(some), seconds, min(screen.least_tile, most), min(most, _TILE), longest=math.inf
            )
            tasks += [(screen, some[each]) for each in tiles]
        team.map(tile, tasks)

    def merge_nearest(
        self,
        Q: Matrix | Points,
        best: BestSoFar,
        team: Team,
        advance: Callable[[float], Any] | None = None,
        last: LastBatch | None = None,
    ) -> None:
        """Merge this index's rows into each query's best so far."""
        after_tile = None if advance is None else lambda done: advance(len(done))
        pilot = self._pilot(best, team)
        for rows, queries in self.batches(Q, team, last):
            batch_best = best.of_queries(rows)
            if pilot:
                sampled = batch_best.filter.of_rows(self._pilot_rows())
                batch_best.keys[:, -1] = pilot._guess_limits(
                    queries, batch_best.keys.shape[1], sampled, team
                )
            self.merge(
                queries, batch_best, team, batch_best.filter.active_queries(), after_tile=after_tile
            )
            if pilot:
                short = np.flatnonzero(batch_best.indices[:, -1] < 0)
                batch_best.keys[short], batch_best.indices[short] = np.inf, -1
                self.merge(queries, batch_best, team, short)

    def merge_nearest_others(self, best: BestSoFar, team: Team, advance: Advance) -> None:
        """Do `merge_nearest` with its own rows as the queries. `best` excludes each one's id."""
        points, screen, n_neighbors = self.points, self.screen, best.keys.shape[1]
        if best.filter.active is not None or not screen.self_join_pays(n_neighbors):
            self.merge_nearest(points, best, team, advance)
            return
        queries, comparer = screen.encode(points, team), self.metric.comparer(points, points)
        collector = Nearest(comparer, np.arange(points.n), screen.next_copy, **best._asdict())
        screen.self_join(collector, queries, team, lambda share: advance(share * points.n))
        seconds = in_seconds(best.keys.size * points.d * costs.NEIGHBOR_COORDINATE)
        team.split(lambda rows: collector.finish_slots(rows.start, rows.stop), points.n, seconds)
        if screen.next_copy is not None:  # later copies are not indexed, so the join left them out
            copies = screen.next_copy[screen.next_copy >= 0].astype(np.int64)
            self.run(queries, partial(Nearest, **best._asdict()), team, copies)

    def merge(
        self,
        queries: Queries,
        best: BestSoFar,
        team: Team,
        which: Array | None = None,
        *,
        after_tile: Callable[[Array], Any] | None = None,
    ) -> None:
        """Do `merge_nearest` for one of the `batches`, or for `which` of its queries."""
        most = max(1, _TILE_NEIGHBORS // best.keys.shape[1])
        self.run(queries, collector_for(best), team, which, after_tile=after_tile, most=most)

    def _pilot(self, best: BestSoFar, team: Team) -> Searcher | None:
        """Return an index of a sample, if guessing each query's limit from it will pay.

        Rows that come in no useful order displace each other about ln(n / k) times over.
        """
        (m, n_neighbors), n = best.keys.shape, self.points.n
        if n_neighbors < _NEIGHBORS_TO_GUESS or best.filter.active is not None:
            return None
        builder = self.screen.pilot_builder()
        pays = n >= _ROWS_A_GUESSED_NEIGHBOR * n_neighbors and m * n_neighbors >= n
        if not (builder and pays and (best.indices[:, 0] < 0).all()):
            return None
        return Searcher(builder(Rows(self.points.take(self._pilot_rows()), self.metric, team)))

    def _pilot_rows(self) -> Array:
        return evenly_spread(self.points.n, self.points.n // _PILOT_SHARE)

    def _guess_limits(
        self, queries: Queries, n_neighbors: int, filter: Filter, team: Team
    ) -> Array:
        """Search this sample for keys that each query's last neighbour seldom exceeds."""
        expected = n_neighbors / _PILOT_SHARE
        rank = math.ceil(expected + _GUESS_DEVIATIONS * math.sqrt(expected))
        best = BestSoFar(*no_neighbors(queries.points.n, rank), filter=filter)
        self.merge(queries, best, team)
        return best.keys[:, -1]

    def deletable(self, queries: Queries, ids: Array) -> DeletableIndex:
        """Return a deletable index of the rows, whose numbers among the queries are `ids`."""
        comparer = self.metric.comparer(self.points, queries.points)
        return self.screen.deletable(comparer, queries, ids)


def nearby_order(X: Array, team: Team) -> Array:
    """Return an order of the rows of a dense, checked X that tends to keep near ones together."""
    screen = Searcher.build(Rows(Points(X), EUCLIDEAN, team)).screen
    return screen.arrange(screen.encode(screen.points, team), np.arange(len(X)), team)
