"""A sample of the queries with their true neighbours, and the recall that an effort gives them."""

from __future__ import annotations

from functools import partial

import numpy as np

from fastrp._core.estimate import Estimate, betting_lower_bound
from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies
from fastrp._core.runtime.team import Team
from fastrp.neighbors._approximate.finder import Effort, Finder
from fastrp.neighbors._approximate.queries import CallQueries
from fastrp.neighbors._approximate.sifting import Reach
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._search.searcher import LastBatch, Searcher
from fastrp_ext.search.approximate.candidates import Candidates
from fastrp_ext.search.approximate.lists import Codes

_PIECE_BYTES = 24 << 20  # of codes that are laid out as leaves at a time, to stay in the cache
_MOST_BYTES = 512 << 20  # of such pieces and their results, over all the threads
_NEIGHBOR_BYTES = 32  # a key and an index, and the key twice more as the parts are merged
_QUERIES_FOR_REACHES = 256  # at most, since each keeps a score for every list


class Sample:
    """Queries that are drawn uniformly and with replacement."""

    def __init__(
        self, finder: Finder, queries: CallQueries, size: int, rng: np.random.Generator
    ) -> None:
        self.finder, self._chosen = finder, rng.integers(queries.m, size=size)
        self._points, self._codes = queries.encoded(finder, self._chosen)
        self._filter = queries.filter.of_queries(self._chosen)
        self._excluded = None if queries.excluded is None else queries.excluded[self._chosen]
        self.true_keys = self._true_keys()

    def _nothing_found(self) -> BestSoFar:
        keys, indices = no_neighbors(len(self._chosen), self.finder.n_neighbors)
        return BestSoFar(keys, indices, excluded=self._excluded, filter=self._filter)

    def _true_keys(self) -> Array:
        """The queries are too few to share out well, so the threads first share out the rows."""
        finder, workers = self.finder, self.finder.team.workers
        query_bytes = _NEIGHBOR_BYTES * finder.n_neighbors + finder.codes.d
        most_parts = _MOST_BYTES // (_PIECE_BYTES + len(self._chosen) * query_bytes)
        n_parts = max(1, min(workers, most_parts))
        ends = [len(finder.codes) * part // n_parts for part in range(n_parts + 1)]
        search = partial(self._exact_keys, Team(workers // n_parts))
        found = finder.team.map(search, list(map(slice, ends, ends[1:])))
        return np.sort(np.hstack(found))[:, : finder.n_neighbors].copy()

    def _exact_keys(self, team: Team, span: slice) -> Array:
        """Use the exact search's own screen, on one piece of the finder's codes at a time."""
        finder, best, last = self.finder, self._nothing_found(), LastBatch()
        points, metric = finder.rows.points, finder.rows.metric
        records, encoder = finder.codes.records, Encoder(finder.encoding)
        step = _PIECE_BYTES // records[0].nbytes
        for start in range(span.start, span.stop, step):
            piece = slice(start, min(start + step, span.stop))
            some, own = best.of_rows(piece), records[piece]
            allowed = some.filter.allowed
            listed = np.arange(len(own)) if allowed is None else np.flatnonzero(allowed)
            if len(listed):
                rows = Rows(points.take(piece), metric, team, Copies(listed, None))
                biases = finder.codes.biases()[piece]
                ranking, biases[:] = biases.copy(), finder.bounding_biases[piece]
                screen = CodeTreeScreen.from_records(rows, encoder, own, finder.outermost)
                biases[:] = ranking  # since the screen has made its own copy of the codes
                Searcher(screen).merge_nearest(self._points, some, team, last=last)
        return best.keys

    def _first_candidates(self) -> Candidates:
        if graph := self.finder.graph:
            return graph.candidates.take(self._chosen)
        return self.finder.begin(self._codes)

    def reaches(self, counts: Array) -> list[tuple[Reach, float]]:
        """Return the reaches at which a query meets so many more lists, with their costs."""
        some = np.arange(min(len(self._chosen), _QUERIES_FOR_REACHES))
        codes = Codes(self._codes.quantizer, self._codes.records[some])
        return self.finder.sifter.reaches(codes, self._first_candidates().take(some), counts)

    def keys(self, effort: Effort) -> Array:
        """Return the keys of the rows that each query finds at this effort."""
        best, candidates = self._nothing_found(), self._first_candidates()
        self.finder.search(self._codes, self._points, effort, candidates, best)
        return best.keys

    def recall(self, effort: Effort) -> Estimate:
        """Return each query's share of rows that are no farther than its true last neighbour."""
        return Estimate((self.keys(effort) <= self.true_keys[:, -1:]).mean(axis=1), limits=(0, 1))


def lower_bound(recall: Estimate, risk: float) -> float:
    """Return a number that exceeds the mean recall of all the queries with a chance of `risk`."""
    return betting_lower_bound(recall.samples, risk)
