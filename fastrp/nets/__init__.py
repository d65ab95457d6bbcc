"""Prototype selection: γ-nets, farthest-first traversal, and Kontorovich–Weiss condensing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.arrays import Array, Matrix, as_matrix, check_rows, working_type
from fastrp._core.labels import as_labels
from fastrp._core.memory import check_room, row_bytes
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.scalars import as_count, as_real
from fastrp.neighbors import searched_space
from fastrp.neighbors._search import (
    Searcher,
    fit_frame,
    no_neighbors,
    prepare,
    squared_bound,
    subset,
)
from fastrp.projection import Projection
from fastrp_ext.search.collectors import Covered, Nearest
from fastrp_ext.search.greedy import farthest_among, greedy_net
from fastrp_ext.search.matching import Pool, PostingsPool, TreePool, augment, match_greedily

_SEQUENTIAL = 256  # rows that are compared one pair at a time


class Net(NamedTuple):
    """A γ-net: its members' rows, and each row's nearest member and distance to it.

    `X[indices[assignment]]` holds each row's nearest member.
    """

    indices: Array
    assignment: Array
    distances: Array


class _Space:
    """The points of one call, encoded once for every index over a subset of them."""

    def __init__(self, X: Matrix, projection: Projection | None, team: Team) -> None:
        self.team = team
        copies = 0 if projection is not None else 0.5 if X.dtype == working_type(X) else 1.5
        check_room(X, "X", 100 + copies * row_bytes(X))
        self.points = prepare(searched_space(X, None, projection, team)[0], team)
        self.frame, self.queries = fit_frame(self.points, team)

    def index(self, rows: Array) -> Searcher:
        return Searcher(subset(self.points, rows), self.team, frame=self.frame)

    def search(self, rows: Array, collector: Any, arguments: tuple, which: Array | None) -> None:
        self.index(rows).run(self.queries, collector, arguments, self.team, which)

    def pool(self, searcher: Searcher, rows: Array) -> Pool:
        kind = PostingsPool if self.points.sparse else TreePool
        return kind(searcher.index, rows, *self.queries, checkpoint)


def _references(X: Matrix) -> Matrix:
    X = as_matrix(X, "X")
    check_rows(X, "X", 1)
    return X


def gamma_net(
    X: Matrix,
    gamma: float,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Net:
    """Build the greedy γ-net: a row joins if it is at least `gamma` from every earlier member.

    Members are at least `gamma` apart, and every row is under `gamma` from one. Takes at most
    O(n d) time for each member. A row's ties go to the earlier member.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
    gamma : positive float
    projection : Projection, optional
        Work on `projection(X)`.
    workers : int, default: every core available to the process
    progress : bool

    Examples
    --------
    >>> gamma_net([[0], [1], [2], [3]], 2)
    Net(indices=array([0, 2]), assignment=array([0, 0, 1, 1]), distances=array([0., 1., 0., 1.]))
    """
    team = Team(workers, progress)
    bound = squared_bound(as_real(gamma, "gamma", 0, np.inf, "(]"))
    space = _Space(_references(X), projection, team)
    n = space.points.n
    covered = np.zeros(n, bool)

    def members_of(rows: Array, advance: Callable[[float], Any]) -> Array:
        """Settle a growing prefix, and drop at once all the later rows that it covers."""
        if len(rows) <= _SEQUENTIAL:
            advance(len(rows))
            return greedy_net(space.points, rows, bound, checkpoint)
        members, size = [], _SEQUENTIAL
        while len(rows):
            members.append(members_of(rows[:size], advance))
            rows, size = rows[size:], 2 * size
            if len(rows):
                space.search(members[-1], Covered, (bound, covered), rows)
                advance(covered[rows].sum())
                rows = rows[~covered[rows]]
        return np.concatenate(members)

    with team.bar("Covering", n) as advance:
        indices = members_of(np.arange(n), advance)
    squared, assignment = no_neighbors(n, 1)
    squared.fill(bound)  # every row has a member nearer than this
    space.search(indices, Nearest, (squared, assignment), None)
    return Net(indices, assignment.ravel(), np.sqrt(squared.ravel()))


def farthest_first(
    X: Matrix,
    n: int | None = None,
    *,
    gamma: float | None = None,
    start: int = 0,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> tuple[Array, Array]:
    """Order rows so that each is the farthest from all before it. Ties go to the lower index.

    One pass serves every γ: the shortest prefix whose radius is under γ is a γ-net. Takes at most
    O(d) time for each pair of a row and a chosen row.

    Parameters
    ----------
    X : array_like or sparse matrix, one point a row
    n : int, optional
        Stop after this many rows. By default, order them all.
    gamma : positive float, optional
        Stop as soon as the radius is under `gamma`.
    start : int
        The first row.
    projection, workers, progress
        As for `gamma_net`.

    Returns
    -------
    order : int64 array of rows
    radii : float64 array; `radii[i]` is the covering radius of `order[:i + 1]`

    Examples
    --------
    >>> farthest_first([[0], [1], [10], [4]], 3)
    (array([0, 2, 3]), array([10.,  4.,  1.]))
    """
    team = Team(workers, progress)
    X = _references(X)
    total = X.shape[0]
    wanted = total if n is None else as_count(n, "n", 1, total)
    bound = 0.0 if gamma is None else squared_bound(as_real(gamma, "gamma", 0, np.inf, "(]"))
    taken = np.array([as_count(start, "start", 0, total - 1)])
    space = _Space(X, projection, team)
    best = no_neighbors(total, 1)
    squared = best[0].ravel()  # from each row to those taken; -1 once it is taken itself
    order, radii, count = [taken], [], 1
    with team.bar("Traversing", None if gamma else wanted) as advance:
        while True:
            squared[taken] = -1
            space.search(taken, Nearest, best, np.flatnonzero(squared > 0))
            advance(len(taken))
            radius = max(squared.max(), 0.0)
            if count == wanted or radius < bound:
                break
            if radius == 0:  # only copies are left
                taken = np.flatnonzero(squared == 0)[: wanted - count]
                reached = np.zeros(len(taken))
            else:
                rows = _farthest(squared, min(max(_SEQUENTIAL, count // 2), 4096, total - count))
                taken, reached = farthest_among(
                    space.points, rows, squared[rows], wanted - count, bound, checkpoint
                )
            order.append(taken)
            radii.append(reached)
            count += len(taken)
    return np.concatenate(order), np.sqrt(np.concatenate([*radii, [radius]]))


def _farthest(squared: Array, count: int) -> Array:
    """Return the `count` rows that come first by falling distance, then by index."""
    last = np.partition(squared, -count)[-count]
    beyond = np.flatnonzero(squared > last)
    beyond = beyond[np.argsort(-squared[beyond], kind="stable")]
    return np.concatenate([beyond, np.flatnonzero(squared == last)[: count - len(beyond)]])


@overload
def separated_subset(
    X: Matrix,
    y: ArrayLike,
    separation: float,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array: ...
@overload
def separated_subset(
    X: Matrix,
    y: ArrayLike,
    separation: Sequence[float] | Array,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> list[Array]: ...
def separated_subset(
    X: Matrix,
    y: ArrayLike,
    separation: float | Sequence[float] | Array,
    *,
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array | list[Array]:
    """Drop few rows so that any two left with different labels are at least `separation` apart.

    This is Kontorovich and Weiss's (2015) condensing. With two classes it drops the fewest
    possible, by a maximum matching and König's theorem; among such subsets it keeps the fewest of
    the smaller label. With more classes it drops both ends of a matching made greedily in row
    order: at most twice the fewest. Memory is O(n), however many pairs conflict.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
    y : array_like of n labels
    separation : float, or a sequence of them
        Twice the margin. A sequence shares the index and carries the matching along.
    projection, workers, progress
        As for `gamma_net`.

    Returns
    -------
    The kept rows, ascending; a list of such arrays for a sequence.

    Examples
    --------
    >>> separated_subset([[0], [1], [2], [9]], [0, 1, 0, 1], 1.5)
    array([0, 2, 3])
    """
    team = Team(workers, progress)
    X = _references(X)
    classes, codes = as_labels(y, X.shape[0])
    many = np.iterable(separation) and not isinstance(separation, str)
    given: Any = separation if many else [separation]
    bounds = [squared_bound(as_real(s, "separation", 0, np.inf, "[]")) for s in given]
    space = _Space(X, projection, team)
    condense = _konig(space, codes) if len(classes) == 2 else _greedy(space, codes)
    kept = {}
    with team.bar("Separations", len(set(bounds))) as advance:
        for bound in sorted(set(bounds)):
            kept[bound] = np.flatnonzero(~condense(bound))
            advance(1)
    return [kept[bound].copy() for bound in bounds] if many else kept[bounds[0]]


class _Side:
    """Searches for augmenting paths from the unmatched `lefts`, through an index of `rights`."""

    def __init__(self, space: _Space, lefts: Array, rights: Array) -> None:
        self.space, self.searcher = space, space.index(rights)
        searcher, stretches = self.searcher, space.queries.stretches
        self.free, self.unseen = space.pool(searcher, rights), space.pool(searcher, rights)
        # Outlying rows go first: they have the fewest partners to pick from.
        self.lefts = lefts if stretches is None else lefts[np.argsort(-stretches[lefts])]
        self.rights, self.work, self.backwards = rights, 0, False

    def start(self, partners: Array, bound: float) -> None:
        """Set aside, on all threads, the unmatched rows that conflict with nothing."""
        unmatched, found = self.lefts[partners[self.lefts] < 0], np.zeros(len(partners), bool)
        self.searcher.run(self.space.queries, Covered, (bound, found), self.space.team, unmatched)
        self.roots, self.work = unmatched[found[unmatched]], 0

    def phase(self, partners: Array, hopeless: Array, bound: float, deep: bool = True) -> int:
        """Grow the matching, by single pairs only unless `deep`. Returns by how much."""
        mates, roots = partners[self.rights], self.roots[partners[self.roots] < 0]
        self.reached = np.zeros(len(mates), bool)
        self.free.refill(mates < 0, bound)
        self.unseen.refill(np.full(len(mates), deep), bound)
        self.backwards = not self.backwards
        pools = self.free, self.unseen
        found = augment(*pools, roots, mates, hopeless, self.reached, self.backwards)
        partners[self.rights], partners[mates[mates >= 0]] = mates, self.rights[mates >= 0]
        self.work += len(roots) - found + 2 * self.reached.sum()
        return found

    def reach(self, partners: Array, bound: float) -> Array:
        """Flag the `rights` that alternating paths reach, given a maximum matching."""
        mates, front = partners[self.rights], self.roots[partners[self.roots] < 0]
        reached = np.zeros(len(mates), bool)
        # A wide front is followed on all threads, a level at a time; a narrow one, row by row.
        while len(front) > 16 + np.count_nonzero(~reached) // 32:
            found = np.zeros(len(partners), bool)
            self.space.search(front, Covered, (bound, found), self.rights[~reached])
            reached |= found[self.rights]
            front = mates[found[self.rights]]
        self.unseen.refill(~reached, bound)
        hopeless = np.ones(len(partners), bool)
        augment(self.free, self.unseen, front, mates, hopeless, reached, False)
        return reached


def _konig(space: _Space, codes: Array) -> Callable[[float], Array]:
    """Return a function from a squared separation to the dropped rows; call it on rising ones."""
    lefts, rights = np.flatnonzero(codes == 0), np.flatnonzero(codes == 1)
    forward, backward = _Side(space, lefts, rights), _Side(space, rights, lefts)
    partners = np.full(len(codes), -1, np.int64)

    def condense(bound: float) -> Array:
        state = partners, np.zeros(len(codes), bool), bound
        forward.start(partners, bound)
        forward.phase(*state, deep=False)
        backward.start(partners, bound)
        # One side's unmatched rows often reach far more of the graph, so they share the work.
        side = backward
        while side.phase(*state):
            side = min(forward, backward, key=lambda side: side.work)
        reached = forward.reached if side is forward else forward.reach(partners, bound)
        mates, dropped = partners[rights], np.zeros(len(codes), bool)
        dropped[rights[reached]] = dropped[mates[~reached & (mates >= 0)]] = True
        return dropped

    return condense


def _greedy(space: _Space, codes: Array) -> Callable[[float], Array]:
    """Return a function from a squared separation to the rows that a greedy matching drops."""
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    pools = [space.pool(space.index(rows), rows) for rows in groups]
    places = np.empty(len(codes), np.int64)
    for rows in groups:
        places[rows] = np.arange(len(rows))

    def condense(bound: float) -> Array:
        for pool, rows in zip(pools, groups, strict=True):
            pool.refill(np.ones(len(rows), bool), bound)
        return match_greedily(pools, codes.astype(np.int64), places)

    return condense
