"""One query at a time, for which setting a search up would take longer than the search.

So it is set up once, in a workspace that compiled code then uses again and again.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from fastrp._core.arrays import FLOAT32, LARGEST, Array, Matrix, contiguous, in_range, working_type
from fastrp._core.directions import LIFT, TINY
from fastrp._core.exactness import is_wider_than_float64
from fastrp._core.parallel import Team, checkpoint
from fastrp.neighbors._filters import Filter
from fastrp.neighbors._float_tree import FloatTreeScreen
from fastrp.neighbors._found import no_neighbors
from fastrp.neighbors._search import FAR_OUTSIDE, MANY_NEIGHBORS, NARROW
from fastrp.neighbors._segments import Contents, Segment
from fastrp.neighbors._tree import TreeScreen
from fastrp_ext.core.points import Points
from fastrp_ext.search.collectors import Nearest
from fastrp_ext.search.descents import Descent
from fastrp_ext.search.float_tree_walks import FloatTreeWalk
from fastrp_ext.search.gaps import GapCloser
from fastrp_ext.search.lone_codes import LoneEncoder
from fastrp_ext.search.lone_queries import Leg, LoneSearch, Workspace
from fastrp_ext.search.many_nearest import ManyNearest
from fastrp_ext.search.tree_walks import TreeWalk
from fastrp_ext.search.walks import RowWalk

_MOST_NEIGHBORS = 2048  # more take longer to find than a search does to set up
# Past so many radii, float32 sums of differences cannot tell the rows apart, and each is measured
# again. A scan's products still can, and over so many values that repays setting it up.
_TOO_FAR, _VALUES_TO_SCAN = 3e4, 1 << 18


class LoneIndex(LoneSearch):
    """An index's contents, and the workspaces that have been made for them."""

    def __init__(self, contents: Contents) -> None:
        is_dense = bool(contents.segments) and not contents.segments[0].searcher.points.sparse
        most = min(contents.n_living, _MOST_NEIGHBORS) if is_dense else 0
        super().__init__(contents.d, most, contents.file.watch if contents.file else None)
        self.contents = contents

    def nearest(self, Q: Matrix, n_neighbors: int) -> tuple[Array, Array] | None:
        """Return the distances and ids for an `unwrapped` Q, if it is one sound, dense query."""
        if n_neighbors > self.most or not isinstance(Q, np.ndarray):
            return None
        if Q.shape != (self.d,) and Q.shape != (1, self.d):
            return None
        if is_wider_than_float64(Q.dtype) and not in_range(Q):
            return None
        found = self.search(contiguous(Q, working_type(Q)), n_neighbors)
        return found if found is None or Q.ndim == 1 else (found[0][None], found[1][None])

    def new_workspace(self, dtype: np.dtype[Any], k: int) -> Workspace:
        metric, is_few = self.contents.metric, k < MANY_NEIGHBORS
        query = metric.prepare(np.zeros((1, self.d), dtype), Team(1))
        keys, indices = no_neighbors(1, MANY_NEIGHBORS - 1 if is_few else self.most)
        legs, first = _Legs(query, Nearest if is_few else ManyNearest, keys, indices), None
        for segment in reversed(self.contents.segments):
            first = legs.leg(segment, following=first)
        assert first is not None
        return Workspace(
            first,
            keys=keys,
            indices=indices,
            size=dtype.itemsize,
            fewest=1 if is_few else MANY_NEIGHBORS,
            largest=LARGEST,
            tiny=TINY if metric.lifts_tiny_rows else 0,
            lift=LIFT,
        )


class _Legs:
    """Makes the legs of one workspace."""

    def __init__(
        self, query: Points, collector: type[Nearest | ManyNearest], keys: Array, indices: Array
    ) -> None:
        self._query, self._collector = query, partial(collector, keys=keys, indices=indices)
        self._encoders: dict[tuple[Any, ...], LoneEncoder] = {}

    def leg(self, segment: Segment, following: Leg | None) -> Leg:
        searcher, screen = segment.searcher, segment.searcher.screen
        comparer = searcher.metric.comparer(searcher.points, self._query)
        new_collector = partial(
            self._collector,
            comparer,
            np.zeros(1, np.int64),
            offset=int(segment.ids[0]),
            ids=None if isinstance(segment.ids, range) else segment.ids,
            filter=Filter(allowed=segment.living),
        )
        walk: Descent
        encoder = far_walk = None
        if isinstance(screen, TreeScreen):
            key, encoding = (screen.encoder, searcher.points.norm_ceiling), screen.encoder.encoding
            if key not in self._encoders:
                gaps = GapCloser(**encoding.gaps._asdict()) if encoding.gaps else None
                quantizer = screen.encoder.quantizer
                self._encoders[key] = LoneEncoder(quantizer, comparer, gaps, encoding.axes)
            encoder, collector = self._encoders[key], new_collector(searcher.next_copy)
            walk = TreeWalk(
                screen.tree, collector, encoder.records, encoder.relative_norms, checkpoint
            )
            if searcher.points.d > NARROW:
                far_walk = RowWalk(new_collector(None), checkpoint)
        elif isinstance(screen, FloatTreeScreen):
            walk = FloatTreeWalk(screen.tree, new_collector(searcher.next_copy), checkpoint)
        else:
            walk = RowWalk(new_collector(None), checkpoint)
        rows = searcher.points.matrix
        are_single = max(rows.itemsize, self._query.matrix.itemsize) <= FLOAT32.itemsize
        return Leg(
            walk,
            following=following,
            encoder=encoder,
            far_walk=far_walk,
            far=FAR_OUTSIDE,
            too_far=_TOO_FAR if are_single and rows.size >= _VALUES_TO_SCAN else math.inf,
        )
