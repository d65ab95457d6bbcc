"""One query at a time, for which setting a search up would take longer than the search.

So it is set up once, in a workspace that compiled code then uses again and again.
"""

from collections.abc import Hashable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import LARGEST, Array, Matrix, contiguous, in_range
from fastrp._core.inputs.exactness import is_wider_than_float64
from fastrp._core.numerics.norms import LIFT, TINY
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._results.best_so_far import no_neighbors
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._search.searcher import MANY_NEIGHBORS
from fastrp.neighbors._serving.effort import Effort
from fastrp_ext.search.approximate.link_walk import LinkWalk
from fastrp_ext.search.collect.collectors import Nearest
from fastrp_ext.search.collect.many_nearest import ManyNearest
from fastrp_ext.search.single.search import SegmentWalk, Workspace, WorkspaceList

_MOST_NEIGHBORS = 2048  # finding more takes so long that the set-up no longer matters


class SingleQuerySearch(WorkspaceList):
    """An index's contents, and the workspaces that have been made for them."""

    def __init__(self, contents: IndexContents) -> None:
        is_dense = bool(contents.segments) and not contents.segments[0].searcher.points.sparse
        most = min(contents.n_living, _MOST_NEIGHBORS) if is_dense else 0
        super().__init__(contents.d, most, contents.file.watch if contents.file else None)
        self.contents, self._is_filtered = contents, contents.has_removed_linked_rows()
        if contents.tuning:
            self.tuned_recall = contents.tuning.recall
            self.tuned_neighbors = min(contents.tuning.n_neighbors, most + 1)

    def effort(self, n_neighbors: int) -> Effort | None:
        """Return the effort of a query that the tuning covers, or None if it is exact."""
        tuning = self.contents.tuning
        return tuning.effort(n_neighbors, self._is_filtered) if tuning else None

    def nearest(self, Q: Matrix, n_neighbors: int, recall: float) -> tuple[Array, Array] | None:
        """Return the distances and ids for an `unwrapped` Q, if it is one sound, dense query."""
        if n_neighbors > self.most or not isinstance(Q, np.ndarray):
            return None
        if Q.shape != (self.d,) and Q.shape != (1, self.d):
            return None
        if is_wider_than_float64(Q.dtype) and not in_range(Q):
            return None
        result = self.search(contiguous(Q, self.contents.metric.query_type(Q)), n_neighbors, recall)
        return result if result is None or Q.ndim == 1 else (result[0][None], result[1][None])

    def new_workspace(self, dtype: np.dtype[Any], k: int, follows_links: bool) -> Workspace:
        metric, is_few = self.contents.metric, k < MANY_NEIGHBORS
        fewest, most = (1, MANY_NEIGHBORS - 1) if is_few else (MANY_NEIGHBORS, self.most)
        effort = self.effort(k) if follows_links else None
        if follows_links and k == self.tuned_neighbors:
            fewest = most = k
        elif follows_links:  # fewer neighbours have an effort of their own
            most = min(most, self.tuned_neighbors - 1)
        query = metric.prepare(np.zeros((1, self.d), dtype), Team(1))
        keys, indices = no_neighbors(1, most)
        collector = partial(Nearest if is_few else ManyNearest, keys=keys, indices=indices)
        walks: list[SegmentWalk] = []
        shared: dict[Hashable, Any] = {}
        for segment in self.contents.segments:
            new_collector = partial(
                collector,
                metric.comparer(segment.searcher.points, query),
                np.zeros(1, np.int64),
                offset=int(segment.ids[0]),
                ids=None if isinstance(segment.ids, range) else segment.ids,
                filter=Filter(allowed=segment.living),
            )
            walk = segment.searcher.screen.single_walk(new_collector, shared)
            if effort and segment.links and walk.encoder:
                walk.link_walk = LinkWalk(
                    segment.links.graph,
                    new_collector(segment.searcher.screen.next_copy),
                    walk.encoder.records,
                    walk.encoder.relative_norms,
                    effort.levels(segment.living),
                    checkpoint,
                )
            walks.append(walk)
        for walk, following in pairwise(walks):
            walk.following = following
        return Workspace(
            walks[0],
            keys=keys,
            indices=indices,
            size=dtype.itemsize,
            fewest=fewest,
            follows_links=follows_links,
            largest=LARGEST,
            tiny=TINY if metric.lifts_tiny_rows else 0,
            lift=LIFT,
        )
