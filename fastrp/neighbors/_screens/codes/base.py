"""What the screens of codes share, however their codes are laid out: the queries, and the walk."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from fastrp._core.inputs.arrays import FLOAT32, Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Queries, Screen
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.scan import ScanScreen
from fastrp_ext.core.points import Points
from fastrp_ext.search.codes.gaps import GapCloser
from fastrp_ext.search.codes.tree import Tree
from fastrp_ext.search.codes.walk import TreeWalk
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.single.encode import QueryEncoder
from fastrp_ext.search.single.search import SegmentWalk
from fastrp_ext.search.walk.brute_force import RowWalk

NARROW = 8  # columns, up to which boxes save more than a scan would, for any query
_FAR_OUTSIDE = 8  # times the radius of the ball; codes say little about a query beyond that
# Past so many radii, float32 sums of differences cannot tell the rows apart, and each is measured
# again. A scan's products still can, and over so many values that repays setting it up.
_TOO_FAR, _VALUES_TO_SCAN = 3e4, 1 << 18


class CodeScreen(Screen):
    """Rules rows out by the distance between their codes. A subclass sets the `tree`."""

    tree: Tree

    def __init__(
        self,
        points: Points,
        metric: Metric,
        next_copy: Array | None,
        encoder: Encoder,
        n_codes: int,
    ) -> None:
        super().__init__(points, metric, next_copy)
        self.encoder, self.encoding = encoder, encoder.encoding
        self.query_seconds = in_seconds(n_codes * self.encoding.pair_cost + costs.CODE_QUERY)

    @property
    def query_key(self) -> Hashable:
        return self.encoder, self.points.norm_ceiling

    def encode(self, points: Points, team: Team) -> Queries:
        place = partial(self.metric.place_queries, references=self.points)
        return Queries(points, *self.encoder.encode(points, place, team, as_queries=True))

    def route(self, queries: Queries, chosen: Array) -> list[tuple[Screen, Array]]:
        """Send the queries that lie far outside the ball to a scan."""
        assert queries.relative_norms is not None
        is_far = queries.relative_norms[chosen] > _FAR_OUTSIDE
        if self.points.d <= NARROW or not is_far.any():
            return [(self, chosen)]
        scan = ScanScreen(self.points, self.metric, self.next_copy)
        return [(scan, chosen[is_far]), (self, chosen[~is_far])]

    def walk(self, collector: Collector, queries: Queries) -> None:
        TreeWalk(self.tree, collector, queries.records, queries.relative_norms, checkpoint).walk()

    def single_walk(
        self, new_collector: Callable[[Array | None], Collector], shared: dict[Hashable, Any]
    ) -> SegmentWalk:
        collector, gaps = new_collector(self.next_copy), self.encoding.gaps
        if self.query_key not in shared:
            closer = GapCloser(**gaps._asdict()) if gaps else None
            shared[self.query_key] = QueryEncoder(
                self.encoder.quantizer, collector.comparer, closer, self.encoding.axes
            )
        encoder, X, q = shared[self.query_key], self.points.matrix, collector.comparer.Q.matrix
        are_float32 = max(X.itemsize, q.itemsize) <= FLOAT32.itemsize
        return SegmentWalk(
            TreeWalk(self.tree, collector, encoder.records, encoder.relative_norms, checkpoint),
            encoder=encoder,
            far_walk=RowWalk(new_collector(None), checkpoint) if self.points.d > NARROW else None,
            far=_FAR_OUTSIDE,
            too_far=_TOO_FAR if are_float32 and X.size >= _VALUES_TO_SCAN else math.inf,
        )
