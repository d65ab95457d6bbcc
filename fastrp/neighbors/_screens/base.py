"""The interface of a screen, which rules rows out cheaply and offers a collector the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies, find_copies
from fastrp._core.runtime.cached_property import cached_property
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._storage.fields import Fields
from fastrp_ext.core.points import Points
from fastrp_ext.nets.deletable import DeletableIndex
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.single.search import SegmentWalk


class Workload(NamedTuple):
    """The searches that a screen is built for. The defaults stand for an unknown use."""

    n_queries: int = 10_000
    n_neighbors: int = 10
    # Whether screens will be built over many subsets, and must all take the same queries.
    for_subsets: bool = False


class Rows:
    """The prepared points that a screen is built over, and the threads that build it.

    `as_queries` are the same points, if a screen from the same builder has encoded them already.
    """

    def __init__(
        self,
        points: Points,
        metric: Metric,
        team: Team,
        copies: Copies | None = None,
        as_queries: Queries | None = None,
    ) -> None:
        self.points, self.metric, self.team, self._known_copies = points, metric, team, copies
        self.as_queries = as_queries

    @cached_property
    def copies(self) -> Copies:
        """The sets of equal rows. A screen need index only the first of each."""
        return self._known_copies or find_copies(self.points.matrix, self.team)


class Queries(NamedTuple):
    """Points that are ready to go through a screen, with their codes if it uses any."""

    points: Points
    records: Array | None = None
    relative_norms: Array | None = None

    def take(self, rows: Array) -> Queries:
        """Return some of the queries."""
        if self.records is None or self.relative_norms is None:
            return Queries(self.points.take(rows))
        return Queries(self.points.take(rows), self.records[rows], self.relative_norms[rows])


class Screen(ABC):
    """A structure over fixed rows, which many threads may search at once.

    It may offer too many rows but never too few, so it decides a search's time and not its result.
    A subclass defines the abstract methods. The others have defaults that are always right.
    """

    # The name of its fields in a saved file. It must change whenever they or their meaning do.
    layout: ClassVar[str]
    takes_sparse_rows: ClassVar[bool] = False  # if so, it takes no dense ones
    takes_bits: ClassVar[bool] = False  # if so, it serves only the metrics that count bits
    is_an_index: ClassVar[bool] = True  # false if there is nothing to build
    least_tile: ClassVar[int] = 1  # a tile's queries are a multiple of this, as fewer take as long
    query_seconds: float  # roughly what one query among many takes

    def __init__(self, points: Points, metric: Metric, next_copy: Array | None) -> None:
        """`next_copy` links each row to its next equal one or -1, if only the first is indexed."""
        self.points, self.metric, self.next_copy = points, metric, next_copy

    @classmethod
    @abstractmethod
    def build(cls, rows: Rows) -> Self:
        """Index some rows."""

    @abstractmethod
    def fields(self) -> Fields:
        """Return its own arrays and numbers, which must mean the same on every CPU."""

    @classmethod
    @abstractmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        """Undo `fields`, and check every shape and every value that a kernel uses as an address."""

    @abstractmethod
    def walk(self, collector: Collector, queries: Queries) -> None:
        """Offer the collector every row that could matter to its queries, and then finish it."""

    @abstractmethod
    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        """Return a compiled walk that serves one dense query after another.

        `new_collector` takes `next_copy`, or None for a walk that offers every copy itself. The
        walks of one index may leave each other an encoder in `shared`, under their `query_key`.
        """

    @property
    def query_key(self) -> Hashable:
        """All that `encode` depends on. Screens with equal keys can take each other's queries."""
        encodes_nothing = type(self).encode is Screen.encode
        return None if encodes_nothing else self

    def encode(self, points: Points, team: Team) -> Queries:
        """Make prepared points ready to be queries."""
        return Queries(points)

    def route(self, queries: Queries, chosen: Array) -> list[tuple[Screen, Array]]:
        """Share the `chosen` queries among itself and any simpler screen that suits some better."""
        return [(self, chosen)]

    def arrange(self, queries: Queries, chosen: Array, team: Team) -> Array:
        """Return the `chosen` queries in the order in which they are best cut into tiles."""
        return chosen

    def self_join_pays(self, n_neighbors: int) -> bool:
        """Say whether `self_join` is quicker than walks."""
        return False

    def self_join(self, collector: Collector, queries: Queries, team: Team, done: Advance) -> None:
        """Do `walk` on all threads for its own distinct rows. Calls of `done` add up to 1."""
        raise NotImplementedError

    def builder_for(self, points: Points) -> ScreenBuilder | None:
        """Return a builder that indexes new points as this screen's were, if that suits them."""
        return None

    def pilot_builder(self) -> ScreenBuilder | None:
        """Return a builder for a pilot search of a sample, if walks meet near rows no sooner."""
        return None

    def deletable(self, comparer: Comparer, queries: Queries, ids: Array) -> DeletableIndex:
        """Return an index from which searches delete the rows that they find, for condensing."""
        rows = np.arange(len(ids))
        return DeletableIndex(rows, comparer, next_copy=None, ids=ids, checkpoint=checkpoint)


ScreenBuilder = Callable[[Rows], Screen]
