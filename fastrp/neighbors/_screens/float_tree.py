"""The screen for dense rows of few columns: a k-d tree on their own values."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastrp._core.inputs.arrays import Array, are_under, working_type
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Rows, Screen
from fastrp.neighbors._screens.kd_tree import by_home, grow_on_threads
from fastrp.neighbors._storage.fields import Fields, array_in, distinct_rows_in, require
from fastrp_ext.core.geometry import LEAF
from fastrp_ext.core.points import Points
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.float_tree.tree import FloatTree, FloatTreeBuilder
from fastrp_ext.search.float_tree.walk import FloatTreeWalk
from fastrp_ext.search.single.search import SegmentWalk


class FloatTreeArrays(NamedTuple):
    """A tree with the nodes of `TreeArrays`. Its leaves are read from the rows when needed."""

    rows: Array  # int64: the distinct rows, leaf after leaf
    boxes: Array  # float64 (n_nodes, 2, d): the least coordinates, and the greatest
    axes: Array  # int32 (n_nodes,): the coordinate that is split
    cuts: Array  # float64 (n_nodes,): its least value on the right


def build_float_tree(
    points: Points, metric: Metric, rows: Array, leaf_size: int, team: Team
) -> FloatTreeArrays:
    """Return a tree over some `rows` of the points, which it sorts into leaves in place."""
    n_leaves = math.ceil(len(rows) / leaf_size)
    n_nodes = 2 * n_leaves - 1
    arrays = FloatTreeArrays(
        rows=rows,
        boxes=np.empty((n_nodes, 2, points.d)),
        axes=np.zeros(n_nodes, np.int32),
        cuts=np.zeros(n_nodes),
    )
    placed, factors = points.matrix, metric.place(points).factors
    dtype = working_type(placed)
    if factors is not None:
        placed = np.multiply(placed, factors[:, None], out=np.empty_like(placed, dtype))
    placed = placed.astype(dtype, copy=False)
    builder = FloatTreeBuilder(
        metric.comparer(points, points), placed, leaf_size, **arrays._asdict()
    )
    grow_on_threads(builder, n_leaves, len(rows) * costs.SORT_INTO_TREE, team)
    return arrays


class FloatTreeScreen(Screen):
    """Rules out whole nodes by their boxes, and measures the other leaves exactly."""

    layout = "float tree 1"

    def __init__(
        self, points: Points, metric: Metric, next_copy: Array | None, arrays: FloatTreeArrays
    ) -> None:
        super().__init__(points, metric, next_copy)
        self.arrays, self.tree = arrays, FloatTree(**arrays._asdict())
        self.query_seconds = in_seconds(points.d * costs.FLOAT_TREE_COORDINATE)

    @classmethod
    def build(cls, rows: Rows) -> Self:
        points, metric, (distinct, next_copy) = rows.points, rows.metric, rows.copies
        arrays = build_float_tree(points, metric, distinct, LEAF, rows.team)
        return cls(points, metric, next_copy, arrays)

    def fields(self) -> Fields:
        return self.arrays._asdict()

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        rows = distinct_rows_in(fields, points.n, next_copy)
        n_nodes = 2 * math.ceil(len(rows) / LEAF) - 1
        arrays = FloatTreeArrays(
            rows=rows,
            boxes=array_in(fields, "boxes", np.float64, n_nodes, 2, points.d),
            axes=array_in(fields, "axes", np.int32, n_nodes),
            cuts=array_in(fields, "cuts", np.float64, n_nodes),
        )
        require(are_under(arrays.axes, points.d), "axes")
        return cls(points, metric, next_copy, arrays)

    def arrange(self, queries: Queries, chosen: Array, team: Team) -> Array:
        homes = partial(self.tree.homes, self.metric.comparer(self.points, queries.points))
        return by_home(homes, self.tree.n_leaves, chosen, team)

    def walk(self, collector: Collector, queries: Queries) -> None:
        FloatTreeWalk(self.tree, collector, checkpoint).walk()

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        return SegmentWalk(FloatTreeWalk(self.tree, new_collector(self.next_copy), checkpoint))
