"""The links of one segment, and the searches that follow them."""

from __future__ import annotations

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, are_under
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp._core.scalars import as_count
from fastrp.neighbors._approximate import work
from fastrp.neighbors._results.best_so_far import BestSoFar
from fastrp.neighbors._screens.base import Queries, Screen
from fastrp.neighbors._screens.codes.records import RecordScreen
from fastrp.neighbors._search.searcher import Searcher, collector_for
from fastrp.neighbors._storage.fields import ANY, Fields, are_starts, array_in, require
from fastrp_ext.search.approximate.best_first import MOST_DEGREE, LinkGraph
from fastrp_ext.search.approximate.link_walk import LinkWalk

USUAL_MET = 1000  # nodes that one walk meets, for sizing the threads' tiles


class Links:
    """Node i stands for the screen's record i, and links to targets[starts[i] : starts[i + 1]].

    Every walk begins at the `entry`.
    """

    # The name of its fields in a saved file. It must change with them, and with how a walk goes.
    layout = "links 1"

    def __init__(self, screen: RecordScreen, starts: Array, targets: Array, entry: int) -> None:
        self.screen, self.starts, self.targets, self.entry = screen, starts, targets, entry
        self.graph = LinkGraph(screen.tree, starts=starts, targets=targets, entry=entry)
        self.node_seconds = in_seconds(work.linked_row(screen.points.d))

    def fields(self) -> Fields:
        """Return them as a saved index holds them."""
        arrays = {"starts": self.starts, "targets": self.targets, "entry": self.entry}
        return {"layout": self.layout} | arrays

    @classmethod
    def from_fields(cls, fields: Fields | None, screen: Screen) -> Links | None:
        """Undo `fields` and check the result, or return None if it is another release's."""
        if not (fields and fields["layout"] == cls.layout and isinstance(screen, RecordScreen)):
            return None
        n = len(screen.rows)
        starts = array_in(fields, "starts", np.int64, n + 1)
        targets = array_in(fields, "targets", np.int32, ANY)
        require(are_starts(starts, len(targets)) and np.diff(starts).max() <= MOST_DEGREE, "starts")
        require(are_under(targets, n), "targets")
        return cls(screen, starts, targets, as_count(fields["entry"], "entry", 0, n - 1))

    def nodes_of_rows(self) -> Array:
        """Return the node of each row. Equal rows have the same."""
        screen = self.screen
        nodes, first = np.empty(screen.points.n, np.int32), np.arange(screen.points.n)
        nodes[screen.rows] = np.arange(len(screen.rows))
        if screen.next_copy is not None:
            earlier = np.flatnonzero(screen.next_copy >= 0)
            first[screen.next_copy[earlier]] = earlier
            while (first != (further := first[first])).any():  # each round doubles the steps
                first = further
        return nodes[first]

    def merge_nearest(
        self, Q: Matrix, best: BestSoFar, levels: Array, team: Team, advance: Advance
    ) -> int:
        """Merge the rows that each query meets into its best so far, and count the nodes met."""
        searcher, n_met = Searcher(self.screen), 0
        for rows, queries in searcher.batches(Q, team):
            batch_best = best.of_queries(rows)
            walks = self._walk(queries, batch_best, levels, team, advance)
            searcher.merge(queries, batch_best, team, np.concatenate([each for each, _ in walks]))
            n_met += sum(count for _, count in walks)
        return n_met

    def _walk(
        self, queries: Queries, best: BestSoFar, levels: Array, team: Team, advance: Advance
    ) -> list[tuple[Array, int]]:
        """Return for each tile the queries that its walk declined, and the nodes that it met."""
        screen, m = self.screen, queries.points.n
        comparer = screen.metric.comparer(screen.points, queries.points)
        new_collector = collector_for(best)

        def tile(span: slice) -> tuple[Array, int]:
            collector = new_collector(comparer, np.arange(span.start, span.stop), screen.next_copy)
            walk = LinkWalk(
                self.graph, collector, queries.records, queries.relative_norms, levels, checkpoint
            )
            declined = walk.serve()
            advance(span.stop - span.start)
            return declined, walk.n_met

        return team.split(tile, m, m * USUAL_MET * self.node_seconds)
