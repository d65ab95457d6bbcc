"""The screen for dense rows: their integer codes, in the leaves of a k-d tree."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastrp._core.inputs.arrays import Array, are_under
from fastrp._core.runtime.costs import COPY_VALUE
from fastrp._core.runtime.memory import aligned_empty
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp._core.scalars import as_real
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, ScreenBuilder, Workload
from fastrp.neighbors._screens.codes.base import CodeScreen
from fastrp.neighbors._screens.codes.encoding import Encoder, saved_encoding
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._screens.codes.reuse import reused_encoder
from fastrp.neighbors._screens.codes.self_join import hold_tournament, tournament_pays
from fastrp.neighbors._screens.kd_tree import by_home, grow_on_threads
from fastrp.neighbors._storage.fields import Fields, array_in, distinct_rows_in, require
from fastrp_ext.core.geometry import BOX, LEAF
from fastrp_ext.core.points import Points
from fastrp_ext.nets.deletable import DeletableIndex, DeletableTree
from fastrp_ext.search.codes.build import TreeBuilder
from fastrp_ext.search.codes.self_join import PairWalk
from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.metrics.comparers import Comparer

_VISITED_IN_NO_ORDER = 0.5  # share of the leaves; under it, the tree brings the near rows first


class TreeArrays(NamedTuple):
    """A tree. Nodes are numbered in preorder, and each splits its leaves in the middle."""

    rows: Array  # int64: the distinct rows, leaf after leaf
    leaves: Array  # int32 (n_leaves, words, LEAF): their records, transposed
    boxes: Array  # int16 (n_nodes, 2 * BOX): the least leading coordinates, then the greatest
    splits: Array  # int16 (n_nodes, 2): a coordinate, and its least value on the right
    outermost: float  # at least the relative norm of every row


class CodeTreeScreen(CodeScreen):
    """Also rules whole nodes out by their boxes."""

    layout = "code tree 1"

    def __init__(
        self,
        points: Points,
        metric: Metric,
        next_copy: Array | None,
        encoder: Encoder,
        arrays: TreeArrays,
    ) -> None:
        super().__init__(points, metric, next_copy, encoder, len(arrays.rows))
        self.arrays = arrays
        self.tree = Tree(encoder.quantizer, ordered=self.encoding.ordered, **arrays._asdict())

    @classmethod
    def build(cls, rows: Rows, encoder: Encoder | None = None) -> Self:
        """Without an `encoder`, it plans one for an index whose use is not known."""
        encoder = encoder or Encoder(Survey(rows, Workload()).best_encoding())
        if rows.as_queries and rows.metric.places_alike and encoder.encoding.steps is None:
            # In int16 a row has the same record as a query has.
            _, records, norms = rows.as_queries
            assert records is not None and norms is not None
            return cls.from_records(rows, encoder, records, norms.max())
        records, norms = encoder.encode(rows.points, rows.metric.place, rows.team, as_queries=False)
        outermost = norms.max()
        del norms  # in few dimensions they are as large as the leaves
        return cls.from_records(rows, encoder, records, outermost)

    @classmethod
    def from_records(cls, rows: Rows, encoder: Encoder, records: Array, outermost: float) -> Self:
        """Index rows that are encoded already. No relative norm of theirs exceeds `outermost`."""
        points, metric, (distinct, next_copy) = rows.points, rows.metric, rows.copies
        if not metric.places_alike:  # what a far query takes off its limit fails with penalties
            outermost = math.inf
        n_leaves, ordered = math.ceil(len(distinct) / LEAF), encoder.encoding.ordered
        arrays = {
            "rows": distinct,  # which the builder sorts into leaves, in place
            "leaves": aligned_empty((n_leaves, encoder.quantizer.words, LEAF), np.int32),
            "boxes": np.empty((2 * n_leaves - 1, 2 * BOX), np.int16),
            "splits": np.zeros((2 * n_leaves - 1, 2), np.int16),
        }
        builder = TreeBuilder(encoder.quantizer, records, ordered=ordered, **arrays)
        cost = records.size * COPY_VALUE + ordered * len(distinct) * costs.SORT_INTO_TREE
        grow_on_threads(builder, n_leaves, cost, rows.team)
        return cls(points, metric, next_copy, encoder, TreeArrays(outermost=outermost, **arrays))

    def fields(self) -> Fields:
        return self.arrays._asdict() | {"encoding": self.encoding.fields()}

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        encoder = Encoder(saved_encoding(fields["encoding"], points.d))
        rows = distinct_rows_in(fields, points.n, next_copy)
        n_leaves = math.ceil(len(rows) / LEAF)
        arrays = TreeArrays(
            rows=rows,
            leaves=array_in(fields, "leaves", np.int32, n_leaves, encoder.quantizer.words, LEAF),
            boxes=array_in(fields, "boxes", np.int16, 2 * n_leaves - 1, 2 * BOX),
            splits=array_in(fields, "splits", np.int16, 2 * n_leaves - 1, 2),
            outermost=as_real(fields["outermost"], "outermost", 0, math.inf, "[]"),
        )
        require(are_under(arrays.splits[:, 0], BOX), "splits")
        return cls(points, metric, next_copy, encoder, arrays)

    def arrange(self, queries: Queries, chosen: Array, team: Team) -> Array:
        if not self.tree.ordered:
            return chosen
        return by_home(partial(self.tree.homes, queries.records), self.tree.n_leaves, chosen, team)

    def self_join_pays(self, n_neighbors: int) -> bool:
        return self.metric.places_alike and tournament_pays(
            self.encoding, self.tree.n_leaves, self.points.n, n_neighbors
        )

    def self_join(self, collector: Collector, queries: Queries, team: Team, done: Advance) -> None:
        walk = PairWalk(self.tree, collector, queries.records, queries.relative_norms, checkpoint)
        hold_tournament(walk, self.tree.n_leaves, team, done)

    def builder_for(self, points: Points) -> ScreenBuilder | None:
        encoder = reused_encoder(self.encoder, self.metric, self.points, points)
        return partial(self.build, encoder=encoder) if encoder else None

    def pilot_builder(self) -> ScreenBuilder | None:
        in_no_order = self.encoding.visited >= _VISITED_IN_NO_ORDER
        return partial(self.build, encoder=self.encoder) if in_no_order else None

    def deletable(self, comparer: Comparer, queries: Queries, ids: Array) -> DeletableIndex:
        return DeletableTree(
            self.tree,
            comparer,
            records=queries.records,
            relative_norms=queries.relative_norms,
            next_copy=self.next_copy,
            ids=ids,
            checkpoint=checkpoint,
        )
