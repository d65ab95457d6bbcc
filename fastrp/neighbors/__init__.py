"""Exact nearest neighbours.

Rows are ranked by the float64 sum of squared differences, taken in column order, and then by
index. Fast arithmetic only rules rows out, under a proven bound on its rounding.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, as_matrix, check_rows, check_values
from fastrp._core.labels import as_labels
from fastrp._core.memory import allocate, check_room, memory_limit, row_bytes
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.scalars import as_choice, as_count, as_real, check_format
from fastrp.neighbors._rerank import as_candidates
from fastrp.neighbors._search import (
    Searcher,
    nearest_in_pieces,
    no_neighbors,
    prepare,
    squared_bound,
)
from fastrp.projection import Projection
from fastrp_ext.core.memory import readable
from fastrp_ext.core.points import Points
from fastrp_ext.search.collectors import Nearest, Within

METRICS = ("euclidean", "cosine")
_FORMAT = 1
_FIRST_ROOM = 1 << 21  # matches that a radius search lists before it knows their count


class Neighbors(NamedTuple):
    """Float64 distances and int64 row indices, each of shape (m, n_neighbors), closest first."""

    distances: Array
    indices: Array


class NeighborIndex:
    """An index for exact nearest-neighbour and radius searches. Threads may share it.

    It copies X, and takes at most three times its size in the working type. Whether the search
    prunes is decided from a sample, and never changes a result.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
    metric : {"euclidean", "cosine"}
        The cosine distance is 1 - cos; a zero row is at distance 1 from every row.
    workers : int, default: every core available to the process
    progress : bool

    Examples
    --------
    >>> index = NeighborIndex([[0, 0], [3, 4], [3, 0]])
    >>> index.query([[3, 1]], n_neighbors=2)
    Neighbors(distances=array([[1., 3.]]), indices=array([[2, 1]]))
    """

    def __init__(
        self,
        X: Matrix,
        *,
        metric: str = "euclidean",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        team = Team(workers, progress)
        cosine = as_choice(metric, "metric", METRICS) == "cosine"
        X = as_matrix(X, "X")
        check_rows(X, "X", 1)
        way_out = "an index copies X, but nearest() works through it a piece at a time"
        check_room(X, "X", row_bytes(X) * (1.5 + cosine) + 64, way_out)
        with team.bar("Indexing", X.shape[0]) as advance:
            check_values(X, "X", team)
            self._searcher = Searcher(prepare(X, team, cosine=cosine, copy=True), team)
            advance(X.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """(n, d), the shape of X."""
        return self._searcher.points.n, self._searcher.points.d

    @property
    def metric(self) -> str:
        """Either "euclidean" or "cosine"."""
        return METRICS[self._searcher.points.blank is not None]

    def _queries(self, Q: Matrix | None, team: Team) -> tuple[Matrix, int, Array | None]:
        """Return the queries, their number, and the row that each must not find."""
        n, d = self.shape
        if Q is None:
            return self._searcher.points, n, np.arange(n)
        Q = checked_queries(Q, d, team)
        return Q, Q.shape[0], None

    def query(
        self,
        Q: Matrix | None = None,
        n_neighbors: int = 1,
        *,
        workers: int | None = None,
        progress: bool = False,
    ) -> Neighbors:
        """Find the rows of X closest to each row of Q. Ties go to the lower index.

        With `Q=None`, each row of X is searched against all the other rows.
        """
        team = Team(workers, progress)
        n_neighbors = neighbor_count(n_neighbors, self.shape[0], Q is None)
        queries, m, excluded = self._queries(Q, team)
        squared, indices = no_neighbors(m, n_neighbors)
        with team.bar("Searching", m) as advance:
            self._searcher.merge_nearest(
                queries, squared, indices, team, excluded=excluded, advance=advance
            )
        return Neighbors(to_distances(squared, self.metric), indices)

    def query_radius(
        self,
        Q: Matrix | None,
        radius: float,
        *,
        workers: int | None = None,
        progress: bool = False,
    ) -> sparse.csr_array:
        """Return every distance under `radius`, as a CSR array of shape (m, n).

        A distance of 0 is a stored entry. With `Q=None`, each row of X is searched against all
        the other rows.
        """
        team = Team(workers, progress)
        radius = as_real(radius, "radius", 0, np.inf, "[]")
        bound = 2 * radius if self.metric == "cosine" else squared_bound(radius)
        queries, m, excluded = self._queries(Q, team)
        counts, room = np.zeros(m, np.int64), max(1, min(64, _FIRST_ROOM // max(m, 1)))
        listed, listed_squared = np.empty((m, room), np.int64), np.empty((m, room))
        totals = [0]

        def search(starts: Array, indices: Array, squared: Array, again: bool) -> None:
            for rows, batch in self._searcher.batches(queries, team):
                which = np.flatnonzero(counts[rows] > room) if again else None
                own = None if excluded is None else excluded[rows]

                def tally(done: Array, found: Array = counts[rows]) -> None:
                    advance(len(done))
                    totals[0] += 0 if again else int(found[done].sum())
                    if 16 * totals[0] > memory_limit():
                        raise ValueError(
                            f"radius={radius} gives over {totals[0]:,} matches, more than memory "
                            "holds; lower it, or pass fewer queries at a time."
                        )

                arguments = bound, counts[rows], starts[rows.start :], indices, squared, own
                self._searcher.run(batch, Within, arguments, team, which, after=tally)

        # The first search counts, and lists the short rows; a second lists the long ones.
        with team.bar("Searching", m) as advance:
            search(np.arange(m + 1) * room, listed.ravel(), listed_squared.ravel(), False)
        indptr = np.concatenate([[0], np.cumsum(counts)])
        way_out = "lower the radius, or pass fewer queries at a time"
        indices = allocate((int(indptr[-1]),), np.int64, way_out)
        squared = allocate(indices.shape, np.float64, way_out)
        short = np.nonzero(np.arange(room) < counts[:, None])
        places = indptr[short[0]] + short[1]
        indices[places], squared[places] = listed[short], listed_squared[short]
        if long := int((counts > room).sum()):
            with team.bar("Listing", long) as advance:
                search(indptr, indices, squared, True)

        def tidy(rows: slice) -> None:
            starts = indptr[rows.start : rows.stop + 1]
            span = slice(starts[0], starts[-1])
            parts = to_distances(squared[span], self.metric), indices[span], starts - starts[0]
            block = sparse.csr_array(parts, (len(starts) - 1, self.shape[0]))
            block.sort_indices()
            squared[span], indices[span] = block.data, block.indices

        team.split(tidy, m, len(indices) * 5e-8)
        return sparse.csr_array((squared, indices, indptr), shape=(m, self.shape[0]))

    def __repr__(self) -> str:
        return "<NeighborIndex of {} points in {} dimensions, {}>".format(*self.shape, self.metric)

    def __getstate__(self) -> dict[str, Any]:
        # Only the points are stored, as plain arrays; loading rebuilds the rest.
        points = self._searcher.points
        X = points.matrix
        stored = (X.data, X.indices, X.indptr) if points.sparse else X
        return {"format": _FORMAT, "shape": self.shape, "points": stored, "blank": points.blank}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, _FORMAT, "NeighborIndex")
        X, team = state["points"], Team()
        X = sparse.csr_array(X, shape=state["shape"]) if isinstance(X, tuple) else X
        X = prepare(as_matrix(X, "X"), team).matrix
        self._searcher = Searcher(Points(X, state["blank"]), team)


def nearest(
    X: Matrix,
    Q: Matrix | None = None,
    n_neighbors: int = 1,
    *,
    metric: str = "euclidean",
    projection: Projection | None = None,
    n_candidates: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """Find the rows of X closest to each query, exactly. Ties go to the lower index.

    Takes at most O(m n d) time, and far less on data with a decaying spectrum. X is indexed a
    piece at a time, so it may be a memory map larger than memory.

    Parameters
    ----------
    X, Q : array_like or sparse matrices of shapes (n, d) and (m, d)
        With `Q=None`, each row of X is searched against all the other rows.
    n_neighbors : int, from 1 to n
    metric : {"euclidean", "cosine"}
    projection : Projection, optional
        Search among `projection(X)` for `projection(Q)`.
    n_candidates : int, optional
        Take this many neighbours in the projected space, and rerank them in the original one.
    workers : int, default: every core available to the process
    progress : bool

    Examples
    --------
    >>> nearest([[0, 0], [3, 4]], [[3, 0]], n_neighbors=2)
    Neighbors(distances=array([[3., 4.]]), indices=array([[0, 1]]))
    """
    team = Team(workers, progress)
    cosine = as_choice(metric, "metric", METRICS) == "cosine"
    X = as_matrix(X, "X")
    check_rows(X, "X", 1)
    wanted = n_neighbors = neighbor_count(n_neighbors, X.shape[0], Q is None)
    if n_candidates is not None:
        if projection is None:
            raise ValueError(f"n_candidates={n_candidates!r} needs projection=; pass or drop both.")
        wanted = min(as_count(n_candidates, "n_candidates", n_neighbors), X.shape[0] - (Q is None))
    Q = None if Q is None else as_matrix(Q, "Q")
    way_out = "ask for fewer neighbours, or pass fewer queries at a time"
    check_room(X if Q is None else Q, "X" if Q is None else "Q", 16 * wanted + 8, way_out)
    references, queries = searched_space(X, Q, projection, team)
    excluded = np.arange(X.shape[0]) if Q is None else None
    squared, indices = nearest_in_pieces(
        references, queries, wanted, team, cosine=cosine, excluded=excluded
    )
    if n_candidates is not None:
        indices.sort(axis=1)
        squared, indices = _rerank(X, X if Q is None else Q, indices, n_neighbors, cosine, team)
    return Neighbors(to_distances(squared, metric), indices)


def rerank(
    X: Matrix,
    Q: Matrix,
    candidates: ArrayLike,
    n_neighbors: int = 1,
    *,
    metric: str = "euclidean",
    workers: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """Find the best of each query's candidate rows of X, exactly as `nearest` ranks them.

    `candidates` is an integer array of shape (m, c), such as an approximate search gives. Repeats
    count once, and -1 stands for no candidate. Takes O(m c d) time.

    Examples
    --------
    >>> rerank([[0], [1], [5]], [[0]], [[2, 1]])
    Neighbors(distances=array([[1.]]), indices=array([[1]]))
    """
    team = Team(workers, progress)
    cosine = as_choice(metric, "metric", METRICS) == "cosine"
    X = as_matrix(X, "X")
    check_rows(X, "X", 1)
    X, Q = searched_space(X, as_matrix(Q, "Q"), None, team)
    n_neighbors = neighbor_count(n_neighbors, X.shape[0], False)
    lists = as_candidates(candidates, Q.shape[0], X.shape[0], n_neighbors)
    squared, indices = _rerank(X, Q, lists, n_neighbors, cosine, team)
    return Neighbors(to_distances(squared, metric), indices)


def _rerank(
    X: Matrix, Q: Matrix, lists: Array, n_neighbors: int, cosine: bool, team: Team
) -> tuple[Array, Array]:
    squared, indices = no_neighbors(len(lists), n_neighbors)
    alone, whole = Team(1), None
    in_place = not cosine and sparse.issparse(X) is False and X.dtype.kind == "f" and readable(X)
    if in_place:
        whole = Points(X)
    elif sparse.issparse(X) or (X.size <= min(lists.size * X.shape[1], 1 << 26)):
        whole = prepare(X, team, cosine=cosine)
    Q = Q.tocsr() if sparse.issparse(Q) else Q

    def tile(rows: slice) -> None:
        points, offered = whole, lists[rows]
        if points is None:  # convert only the rows that this tile needs
            used = np.unique(offered[offered >= 0])
            points = prepare(X[used], alone, cosine=cosine)
            offered = np.where(offered < 0, -1, used.searchsorted(offered))
        queries = prepare(Q, alone, rows, cosine=cosine, like=points)
        kept = Nearest(points, queries, np.arange(queries.n), squared[rows], indices[rows])
        kept.consider(offered, checkpoint)
        if whole is None:
            indices[rows] = used[indices[rows]]
        advance(queries.n)

    values = lists.shape[1] * (50 + X.size // X.shape[0])
    with team.bar("Reranking", len(lists)) as advance:
        most = max(1, (1 << 22) // max(values, 1))
        team.split(tile, len(lists), len(lists) * values * 5e-10, most=most)
    return squared, indices


def class_distances(
    X: Matrix,
    y: ArrayLike,
    Q: Matrix | None = None,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Return each query's distance to the nearest row of each class, in `np.unique(y)` order.

    The result has shape (m, n_classes). With `Q=None`, each row of X is measured against all the
    other rows, so the only row of a class is at distance infinity from that class.

    Examples
    --------
    >>> class_distances([[0], [1], [5]], ["a", "a", "b"], [[2]])
    array([[1., 3.]])
    """
    X = as_matrix(X, "X")
    check_rows(X, "X", 1)
    classes, codes = as_labels(y, X.shape[0])
    return _class_distances(X, codes, len(classes), Q, projection, Team(workers, progress))


def _class_distances(
    X: Matrix, codes: Array, count: int, Q: Matrix | None, projection: Projection | None, team: Team
) -> Array:
    X, queries = searched_space(X, Q, projection, team)
    X = X.tocsr() if sparse.issparse(X) else X
    distances = allocate((queries.shape[0], count), np.float64, "pass fewer queries at a time")
    with team.bar("Classes", count) as advance:
        for code in range(count):
            members = codes == code
            excluded = np.where(members, np.cumsum(members) - 1, -1) if Q is None else None
            own = np.flatnonzero(members)
            squared, _ = nearest_in_pieces(X, queries, 1, team, excluded=excluded, among=own)
            distances[:, code] = squared[:, 0]
            advance(1)
    return np.sqrt(distances, out=distances)


def nn_margin(
    X: Matrix,
    y: ArrayLike,
    Q: Matrix | None = None,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Return half the distance to the smaller label less half the distance to the larger one.

    This is the nearest-neighbour margin of Kabán and Reeve (2024, eq. 36) for two classes; it is
    positive where 1-NN predicts the larger label. The arguments are those of `class_distances`.

    Examples
    --------
    >>> nn_margin([[0], [4]], [-1, 1], [[3]])
    array([1.])
    """
    X = as_matrix(X, "X")
    classes, codes = as_labels(y, X.shape[0])
    if len(classes) != 2:
        raise ValueError(
            f"y must hold two classes, not {len(classes)}; class_distances takes any number."
        )
    distances = _class_distances(X, codes, 2, Q, projection, Team(workers, progress))
    return (distances[:, 0] - distances[:, 1]) / 2


def neighbor_count(n_neighbors: int, n: int, leave_one_out: bool) -> int:
    """Check `n_neighbors` against the rows that a query can find."""
    count = as_count(n_neighbors, "n_neighbors")
    if count > n - leave_one_out:
        rows = f"{n - 1} other rows, as Q is None" if leave_one_out else f"{n} rows"
        raise ValueError(f"n_neighbors is {count} but X has only {rows}; ask for fewer.")
    return count


def checked_queries(Q: Matrix, d: int, team: Team) -> Matrix:
    """Check queries for references of d columns."""
    Q = as_matrix(Q, "Q")
    if Q.shape[1] != d:
        raise ValueError(
            f"Q has {Q.shape[1]} columns but X has {d}; "
            "if X was projected, apply the same projection to Q."
        )
    check_values(Q, "Q", team)
    return Q


def searched_space(
    X: Matrix, Q: Matrix | None, projection: Projection | None, team: Team
) -> tuple[Matrix, Matrix]:
    """Check an `as_matrix` result and its queries, and project them if asked to."""
    Q = None if Q is None else checked_queries(Q, X.shape[1], team)
    if projection is not None:
        if not isinstance(projection, Projection):
            raise TypeError(
                f"projection must be a Projection or None, not {type(projection).__name__}; "
                "build one with Projection(d, k)."
            )
        X = projection(X, workers=team.workers, progress=team.shows_progress)
        if Q is not None:
            Q = projection(Q, workers=team.workers)
            check_values(Q, "projection(Q)", team)
    check_values(X, "X" if projection is None else "projection(X)", team)
    return X, X if Q is None else Q


def to_distances(squared: Array, metric: str) -> Array:
    """Turn squared distances into the metric's, in place."""
    if metric == "cosine":
        return np.minimum(np.multiply(squared, 0.5, out=squared), 2, out=squared)
    return np.sqrt(squared, out=squared)
