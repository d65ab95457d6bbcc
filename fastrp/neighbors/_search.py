"""The exact search that every distance function shares: build an index, send queries through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.arrays import FLOAT64, Array, Matrix, row_block, working_type
from fastrp._core.columns import used_columns
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.memory import allocate, row_bytes
from fastrp._core.parallel import Team, checkpoint
from fastrp.neighbors._encoding import Frame
from fastrp_ext.core.points import Points
from fastrp_ext.search.collectors import Collector, Nearest
from fastrp_ext.search.indexes import Index, Postings, Tree
from fastrp_ext.search.walks import walk

MAX_POINTS = 2**31 - 1  # in one index
_TILE = 512  # queries that go through an index together
_QUERY_BYTES = 48 << 20  # of queries converted and encoded at a time
_PIECE_BYTES = 512 << 20  # of references that `nearest` indexes at a time


def prepare(
    X: Matrix,
    team: Team,
    rows: slice | None = None,
    *,
    cosine: bool = False,
    like: Points | None = None,
    copy: bool = False,
) -> Points:
    """Return rows of a checked matrix as the kernels read them; dense or sparse `like` others."""
    rows = rows or slice(0, X.shape[0])
    block = row_block(X, rows.start, rows.stop, FLOAT64 if cosine else working_type(X))
    if like is not None and like.sparse != sparse.issparse(block):
        block = sparse.csr_array(block) if like.sparse else block.toarray()
    if sparse.issparse(block):
        block = block.copy() if copy or cosine else block
    elif (copy or cosine) and np.may_share_memory(block, X if isinstance(X, np.ndarray) else 0):
        source, block = block, allocate(block.shape, block.dtype, "use nearest(), which needs none")
        team.split(lambda part: np.copyto(block[part], source[part]), len(block), block.size * 1e-9)
    if not cosine:
        return Points(block)
    points = Points(block, np.empty(block.shape[0], bool))
    team.split(lambda part: points.normalise(part.start, part.stop), points.n, block.size * 3e-9)
    return points


def subset(points: Points, rows: Array | slice) -> Points:
    """Return some rows."""
    return Points(points.matrix[rows], None if points.blank is None else points.blank[rows])


def distinct(points: Points, team: Team) -> tuple[Array, Array]:
    """Return the first of each set of equal rows, and each row's next copy or -1."""
    if points.n > MAX_POINTS:
        raise ValueError(f"X has {points.n} rows; at most {MAX_POINTS} fit one index.")
    hashes = np.empty(points.n, np.uint64)
    seconds = points.n * 5e-9 + points.matrix.size * 3e-10
    team.split(lambda part: points.hash_rows(part.start, part.stop, hashes), points.n, seconds)
    return points.link_copies(hashes)


def squared_bound(distance: float) -> float:
    """Return the b for which s < b says the same as sqrt(s) < distance, in float64."""
    bound = distance * distance
    while bound > 0 and math.sqrt(math.nextafter(bound, 0)) >= distance:
        bound = math.nextafter(bound, 0)
    while math.sqrt(bound) < distance:
        bound = math.nextafter(bound, math.inf)
    return bound


class Queries(NamedTuple):
    """Points ready to go through any index that uses the same frame."""

    points: Points
    records: Array | None = None
    stretches: Array | None = None


def fit_frame(points: Points, team: Team) -> tuple[Frame | None, Queries]:
    """Return one frame for indexes over any subsets of the points, and the points as queries."""
    if points.sparse:
        return None, Queries(points)
    frame = Frame(points.matrix, distinct(points, team)[0], points.n, team)
    return frame, Queries(points, *frame.encode(points.matrix, team))


class Searcher:
    """An index over some points, as elaborate as `n_queries` will repay."""

    def __init__(
        self, points: Points, team: Team, n_queries: float = math.inf, frame: Frame | None = None
    ) -> None:
        self.points, self.frame = points, frame
        if not points.sparse and frame is None and min(n_queries, points.n) <= 8:
            self.index = Index(points, np.arange(points.n), None)
            self.query_seconds = points.n * (2e-8 + points.d * 2e-10)
            return
        rows, next_copy = distinct(points, team)
        links = points, rows, next_copy if len(rows) < points.n else None
        if points.sparse:
            self.index = Postings(*links, *_by_column(points.matrix, rows))
            self.query_seconds = len(rows) * 5e-9 + 5e-6
            return
        self.frame = frame = frame or Frame(points.matrix, rows, n_queries, team)
        self.index = tree = Tree(*links, frame.coder, frame.ordered)
        records, stretches = frame.encode(points.matrix, team)
        nodes = [(0, 0, tree.n_leaves)]
        seconds = records.size * 1e-9 + frame.ordered * len(rows) * 1e-7
        pieces = min(len(team.tiles(len(rows), seconds)), tree.n_leaves // 2)
        while len(nodes) < pieces:
            nodes = [n for pair in team.map(partial(tree.divide, records), nodes) for n in pair]
        team.map(partial(tree.grow, records), nodes)
        tree.close(stretches.max())
        self.query_seconds = len(rows) * frame.pair_cost * MULTIPLY_SECONDS + 3e-7

    def encode(self, points: Points, team: Team) -> Queries:
        """Make points ready to be this index's queries."""
        if self.frame is None:
            return Queries(points)
        return Queries(points, *self.frame.encode(points.matrix, team))

    def batches(self, Q: Matrix | Points, team: Team) -> Iterator[tuple[slice, Queries]]:
        """Yield the rows of Q as queries, a bounded number at a time."""
        X = self.points
        m = Q.n if isinstance(Q, Points) else Q.shape[0]
        values = Q.matrix if isinstance(Q, Points) else Q
        size = 80 + (16 * values.size // max(m, 1) if X.sparse else 6 * X.d)
        step = max(1, _QUERY_BYTES // size)
        for start in range(0, m, step):
            rows = slice(start, min(start + step, m))
            if isinstance(Q, Points):
                points = subset(Q, rows)
            else:
                points = prepare(Q, team, rows, cosine=X.blank is not None, like=X)
            yield rows, self.encode(points, team)

    def run(
        self,
        queries: Queries,
        collector: Callable[..., Collector],
        arguments: tuple[Any, ...],
        team: Team,
        which: Array | None = None,
        *,
        after: Callable[[Array], Any] = len,
        most: int = _TILE,
    ) -> None:
        """Search for the queries, or the int64 `which` of them, and call `after` on each tile."""
        index = self.index
        chosen = np.arange(queries.points.n) if which is None else which
        if isinstance(index, Tree) and index.ordered and index.n_leaves > 32 and len(chosen) > 64:
            # Queries that fall near each other go together, so that they share their leaves.
            chosen = chosen[index.homes(queries.records, chosen).argsort()]

        def tile(part: slice) -> None:
            kept = collector(self.points, queries.points, chosen[part], *arguments)
            walk(index, kept, queries.records, queries.stretches, checkpoint)
            after(chosen[part])

        # Tiles are not cut down to a time: they would share less, and a walk can be interrupted.
        seconds = len(chosen) * self.query_seconds
        team.map(tile, team.tiles(len(chosen), seconds, most=min(most, _TILE), longest=math.inf))

    def merge_nearest(
        self,
        Q: Matrix | Points,
        squared: Array,
        indices: Array,
        team: Team,
        *,
        offset: int = 0,
        excluded: Array | None = None,
        advance: Callable[[float], Any] = float,
    ) -> None:
        """Merge this index's rows, numbered from `offset`, into each query's best so far."""
        most = max(1, (1 << 19) // squared.shape[1])
        for rows, queries in self.batches(Q, team):
            own = None if excluded is None else excluded[rows]
            arguments = squared[rows], indices[rows], offset, own
            self.run(queries, Nearest, arguments, team, after=lambda q: advance(len(q)), most=most)


def no_neighbors(m: int, n_neighbors: int) -> tuple[Array, Array]:
    """Return the squared distances and indices of a search that has found nothing yet."""
    way_out = "ask for fewer neighbours, or pass fewer queries at a time"
    if m * n_neighbors > 1 << 22:
        allocate((m, n_neighbors, 2), np.float64, way_out)  # both must fit at once
    squared = allocate((m, n_neighbors), np.float64, way_out)
    indices = allocate((m, n_neighbors), np.int64, way_out)
    squared.fill(np.inf)
    indices.fill(-1)
    return squared, indices


def nearest_in_pieces(
    X: Matrix,
    Q: Matrix,
    n_neighbors: int,
    team: Team,
    *,
    cosine: bool = False,
    excluded: Array | None = None,
    among: Array | None = None,
) -> tuple[Array, Array]:
    """Return squared distances and indices for checked matrices, indexing X a piece at a time.

    With `among`, only those rows are searched, and indices are places in it.
    """
    n, m = X.shape[0] if among is None else len(among), Q.shape[0]
    squared, indices = no_neighbors(m, n_neighbors)
    total = n * (row_bytes(X) * (1 + cosine) + 64)
    step = math.ceil(n / math.ceil(total / _PIECE_BYTES))
    starts = range(0, n if m else 0, step)
    with team.bar("Searching", m) as advance:
        for start in starts:
            rows = slice(start, min(start + step, n))
            if among is None:
                piece = prepare(X, team, rows, cosine=cosine)
            else:
                piece = prepare(X[among[rows]], team, cosine=cosine)
            Searcher(piece, team, m).merge_nearest(
                Q,
                squared,
                indices,
                team,
                offset=start,
                excluded=excluded,
                advance=lambda done: advance(done / len(starts)),
            )
            del piece  # before the next one is made
    return squared, indices


def _by_column(X: Matrix, rows: Array) -> tuple[Array, Matrix, Array]:
    """Return the columns that some rows use, the rows as CSC over those, and squared norms."""
    X = X[rows] if len(rows) < X.shape[0] else X
    columns, slots = used_columns(X.indices, X.shape[1])
    compact = sparse.csr_array((X.data, slots, X.indptr), (len(rows), max(1, len(columns))))
    owners = np.repeat(np.arange(len(rows)), np.diff(X.indptr))
    norms = np.bincount(owners, np.square(X.data, dtype=np.float64), len(rows))
    return columns, compact.tocsc(), norms.astype(np.float64)


def nearby_order(X: Array, team: Team) -> Array:
    """Return an order of the rows of a dense, checked X that tends to keep near ones together."""
    searcher = Searcher(Points(X), team)
    assert isinstance(searcher.index, Tree)
    records = searcher.encode(searcher.points, team).records
    return searcher.index.homes(records, np.arange(len(X))).argsort()
