"""The points of one call, encoded once for every index over a subset of them."""

from functools import partial

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.duplicates import Copies
from fastrp._core.runtime.cached_property import cached_property
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp.neighbors._arguments import searched_space
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import choice
from fastrp.neighbors._screens.base import Queries, Rows, ScreenBuilder, Workload
from fastrp.neighbors._search.searcher import Searcher
from fastrp.projection import Projection
from fastrp_ext.nets.collectors import Conflicts, Covered
from fastrp_ext.search.collect.collectors import Nearest

SEQUENTIAL = 256  # rows that are compared one pair at a time, since an index would not repay itself
_ROW_OVERHEAD = 200  # bytes of results and bookkeeping for each row
_CODE_SHARE = 0.5  # the size of a row's code over the row's


class Space:
    """The rows of an `as_matrix` result, checked, perhaps projected, and ready to be queries."""

    def __init__(
        self, X: Matrix, metric: Metric, projection: Projection | None, team: Team
    ) -> None:
        copies = _CODE_SHARE + (X.dtype != metric.query_type(X)) if projection is None else 0
        check_room(X, "X", _ROW_OVERHEAD + copies * metric.prepared_bytes(X))
        self.metric, self.team = metric, team
        self.points = metric.prepare(searched_space(X, None, projection, metric, team)[0], team)
        metric.check_for_nets(self.points)
        self.comparer = metric.comparer(self.points, self.points)

    @cached_property
    def _builder(self) -> ScreenBuilder:
        workload = Workload(self.points.n, 1, for_subsets=True)
        return choice.choose_screen(Rows(self.points, self.metric, self.team), workload)

    @cached_property
    def queries(self) -> Queries:
        """All the rows, ready to search any index. Every index would encode them alike."""
        screen = self._builder(Rows(self.points.take(slice(0, 1)), self.metric, self.team))
        return screen.encode(self.points, self.team)

    def index(self, rows: Array | None, copies: Copies | None = None) -> Searcher:
        """Return an index over some rows or all. It looks for `copies`, unless they are given."""
        some = self.queries if rows is None else self.queries.take(rows)
        return Searcher(self._builder(Rows(some.points, self.metric, self.team, copies, some)))

    def index_of_distinct(self, rows: Array) -> Searcher:
        """The same without looking for copies, which would only be measured one by one."""
        return self.index(rows, Copies(np.arange(len(rows)), None))

    def conflicts(self, rows: Array, bound: float) -> Array:
        """Flag at [i, j] whether j < i and the key of rows[i] and rows[j] is under `bound`."""
        places, flags = np.empty(self.points.n, np.int64), np.zeros((len(rows), len(rows)), bool)
        places[rows] = np.arange(len(rows))
        collector = partial(Conflicts, bound=bound, places=places, flags=flags)
        self.index_of_distinct(rows).run(self.queries, collector, self.team, rows)
        return flags

    def covered(self, index: Searcher, which: Array, bound: float) -> Array:
        """Flag each of the rows `which` whose key from some row of the index is under `bound`."""
        found = np.zeros(self.points.n, bool)
        index.run(self.queries, partial(Covered, bound=bound, found=found), self.team, which)
        return found[which]

    def merge_nearest(
        self, index: Searcher, keys: Array, places: Array, which: Array | None = None
    ) -> None:
        """Merge the index's rows into the best so far of all the rows, or of `which` of them."""
        index.run(self.queries, partial(Nearest, keys=keys, indices=places), self.team, which)
