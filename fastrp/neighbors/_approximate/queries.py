"""The queries of one call, of which any can be had as prepared points and as codes."""

from __future__ import annotations

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.sparse_copies import snapshot
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.runtime.team import Team
from fastrp.neighbors._approximate.finder import Finder
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import Filter
from fastrp_ext.core.points import Points
from fastrp_ext.search.approximate.lists import Codes


class CallQueries:
    """The checked rows of Q or, with no Q, those of X, each of which must then not find itself.

    They make a *graph* if they are the rows, and so can share their codes and follow their links.
    """

    def __init__(
        self, X: Array, Q: Matrix | None, metric: Metric, filter: Filter, team: Team
    ) -> None:
        self.matrix = X if Q is None else Q if isinstance(Q, np.ndarray) else snapshot(Q).tocsr()
        self.m, self.filter = self.matrix.shape[0], filter
        self.excluded = np.arange(self.m) if Q is None else None
        self.make_a_graph = metric.places_alike and (Q is None or _are_equal(X, Q, team))

    def encoded(self, finder: Finder, chosen: Array | slice) -> tuple[Points, Codes]:
        """Return some of them as the finder takes them."""
        groups, rows = self.filter.of_queries(chosen).query_groups, finder.rows
        if self.make_a_graph:
            codes = Codes(finder.codes.quantizer, finder.codes.records[chosen], groups)
            return rows.points.take(chosen), codes
        points = rows.metric.prepare_queries(self.matrix[chosen], rows.points, rows.team)
        return points, finder.encode(points, groups)


def _are_equal(X: Array, Q: Matrix, team: Team) -> bool:
    """Recognise `nearest(X, X)`, which is a graph in which each row finds itself too."""
    if not (isinstance(Q, np.ndarray) and Q.shape == X.shape and np.array_equal(Q[0], X[0])):
        return False
    seconds = in_seconds(X.size * COPY_VALUE)
    return all(team.split(lambda rows: np.array_equal(X[rows], Q[rows]), len(X), seconds))
