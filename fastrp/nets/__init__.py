"""Prototype selection: γ-nets, farthest-first traversal, and Kontorovich–Weiss condensing.

_cover            the greedy γ-net
_cover_at_recall  a net of which a proven share of the members are apart
_farthest         farthest-first traversal
_farthest_tree    the same in a few dimensions, by a k-d tree
_starts           the rows that a traversal is told to start from
_matching         condensing, by matchings in the graph of conflicts
_shortlists       which rows may conflict with each query
_space            the rows of one call, encoded once for every index over some of them
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.inputs.labels import as_labels
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_real
from fastrp.neighbors._arguments import as_recall_and_seed, as_references
from fastrp.neighbors._metrics import Distance, Metric, as_net_metric
from fastrp.nets._cover_at_recall import cover_at_recall
from fastrp.nets._farthest import traverse
from fastrp.nets._matching import GreedyCover, KonigCover
from fastrp.nets._space import Space
from fastrp.nets._starts import as_starts
from fastrp.projection import Projection

__all__ = ["Net", "Traversal", "farthest_first", "gamma_net", "separated_subset"]

_NET_BYTES = 24  # for each row, at most: its place in each of a Net's arrays


class _NetArrays(NamedTuple):
    indices: Array
    assignment: Array
    distances: Array


class Net(_NetArrays):
    """A γ-net of the rows of X, as a named tuple of three arrays.

    Attributes
    ----------
    indices : int64 array
        The rows that are members, ascending.
    assignment : int64 array of shape (n,)
        Each row's nearest member, as a place in `indices`. So `X[indices[assignment]]` holds those
        members.
    distances : float64 array of shape (n,)
        Each row's distance to that member.
    recall : Estimate, or None
        If the net is approximate, the audit's share of members that have no other within γ. It is
        not a part of the tuple.
    """

    recall: Estimate | None = None


class Traversal(NamedTuple):
    """The result of `farthest_first`, as a named tuple of two arrays.

    Attributes
    ----------
    order : int64 array of rows
    radii : float64 array
        `radii[i]` is the covering radius of `order[:i + 1]`: the greatest distance from any row to
        the nearest of those.
    """

    order: Array
    radii: Array


class _Options(TypedDict, total=False):
    """The keywords of `gamma_net` and `separated_subset`, for their overloads."""

    metric: str | Distance
    projection: Projection | None
    workers: int | None
    progress: bool


class _NetOptions(_Options, total=False):
    recall: float | None
    rng: Rng


@overload
def gamma_net(X: Matrix, gamma: float, **options: Unpack[_NetOptions]) -> Net: ...
@overload
def gamma_net(
    X: Matrix, gamma: Sequence[float] | Array, **options: Unpack[_NetOptions]
) -> list[Net]: ...
def gamma_net(
    X: Matrix,
    gamma: float | Sequence[float] | Array,
    *,
    recall: float | None = None,
    rng: Rng = None,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Net | list[Net]:
    """Build the greedy γ-net: a row joins if it is at least `gamma` from every earlier member.

    Members are at least `gamma` apart, and every row is under `gamma` from one. Takes at most
    O(n d) time for each member. A row's ties go to the earlier member.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
    gamma : positive float, or a sequence of them
        A sequence gives a list of nets, for which X is checked, projected and encoded once.
    recall : float in (0, 1], optional
        Allow a quicker net, from rows in a random order. It still covers every row. This share of
        its members have no other within `gamma`, which an audit proves with probability 0.99. Each
        row is assigned a member within `gamma`, which may not be its nearest.
    rng : int, Generator or None
        Seeds a net at a recall.
    metric : {"euclidean", "cosine", "manhattan", "hamming", "jaccard"}, or a function
        Under the cosine a zero row is at distance 1 from every other row, zero or not. Like any
        member, one that joins is assigned to itself, at distance 0. A function is as for
        `NeighborIndex`, but must also be symmetric, never negative, and 0 between equal rows.
    projection : Projection, optional
        Work on `projection(X)`.
    workers : int, default: every core available to the process
    progress : bool

    Returns
    -------
    `Net`, or a list of them for a sequence of gammas

    Examples
    --------
    >>> gamma_net([[0], [1], [2], [3]], 2)
    Net(indices=array([0, 2]), assignment=array([0, 0, 1, 1]), distances=array([0., 1., 0., 1.]))
    """
    team, chosen = Team(workers, progress), as_net_metric(metric)
    bounds = [_gamma_bound(each, chosen) for each in _scales(gamma)]
    recall, seed = as_recall_and_seed(recall, rng)
    chosen, X = chosen.read(X, "X")
    X = as_references(X)
    if _is_sequence(gamma):
        check_room(X, "X", _NET_BYTES * len(bounds), "pass fewer gammas at a time")
    space = Space(X, chosen, projection, team)
    nets = []
    with team.bar("Covering", len(bounds) * X.shape[0]) as advance:
        for bound in bounds:
            indices, assignment, distances, measured = cover_at_recall(
                space, bound, advance, recall, seed
            )
            nets.append(Net(indices, assignment, distances))
            nets[-1].recall = measured
    return nets if _is_sequence(gamma) else nets[0]


def farthest_first(
    X: Matrix,
    n: int | None = None,
    *,
    gamma: float | None = None,
    start: int | Sequence[int] | Array = 0,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Traversal:
    """Order rows so that each is the farthest from all before it. Ties go to the lower index.

    One pass serves every γ: the shortest prefix whose radius is under γ is a γ-net. Takes at most
    O(d) time for each pair of a row and a chosen row.

    Parameters
    ----------
    X : array_like or sparse matrix, one point a row
    n : int, optional
        Stop after this many rows, those of `start` included. By default, order them all.
    gamma : positive float, optional
        Stop as soon as the radius is under `gamma`, but not before the last row of `start`.
    start : int, or a sequence of distinct ones
        The rows that come first, in this order. Pass an earlier `order` to extend it.
    metric, projection, workers, progress
        As for `gamma_net`.

    Returns
    -------
    order, radii : `Traversal`

    Examples
    --------
    >>> farthest_first([[0], [1], [10], [4]], 3)
    Traversal(order=array([0, 2, 3]), radii=array([10.,  4.,  1.]))
    >>> farthest_first([[0], [1], [10], [4]], 3, start=[3, 1])
    Traversal(order=array([3, 1, 2]), radii=array([6., 6., 1.]))
    """
    team, chosen = Team(workers, progress), as_net_metric(metric)
    chosen, X = chosen.read(X, "X")
    X = as_references(X)
    total = X.shape[0]
    wanted = total if n is None else as_count(n, "n", 1, total)
    bound = 0.0 if gamma is None else _gamma_bound(gamma, chosen)
    starts = as_starts(start, total)
    if wanted < len(starts):
        raise ValueError(
            f"n is {wanted} but start has {len(starts)} rows, which n includes; "
            f"for {wanted} more, pass n={wanted + len(starts)}."
        )
    return Traversal(*traverse(Space(X, chosen, projection, team), starts, wanted, bound))


@overload
def separated_subset(
    X: Matrix, y: ArrayLike, separation: float, **options: Unpack[_Options]
) -> Array: ...
@overload
def separated_subset(
    X: Matrix, y: ArrayLike, separation: Sequence[float] | Array, **options: Unpack[_Options]
) -> list[Array]: ...
def separated_subset(
    X: Matrix,
    y: ArrayLike,
    separation: float | Sequence[float] | Array,
    *,
    metric: str | Distance = "euclidean",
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
    metric, projection, workers, progress
        As for `gamma_net`.

    Returns
    -------
    ndarray, or a list of them for a sequence of separations
        The kept rows, ascending.

    Examples
    --------
    >>> separated_subset([[0], [1], [2], [9]], [0, 1, 0, 1], 1.5)
    array([0, 2, 3])
    """
    team, chosen = Team(workers, progress), as_net_metric(metric)
    check_row_order(X, y=y)
    chosen, X = chosen.read(X, "X")
    X = as_references(X)
    classes, codes = as_labels(y, X.shape[0])
    many, given = _is_sequence(separation), _scales(separation)
    bounds = [chosen.key_bound(as_real(each, "separation", 0, np.inf, "[]")) for each in given]
    space = Space(X, chosen, projection, team)
    conflicts = KonigCover(space, codes) if len(classes) == 2 else GreedyCover(space, codes)
    kept = {}
    with team.bar("Separations", len(set(bounds))) as advance:
        for bound in sorted(set(bounds)):
            kept[bound] = np.flatnonzero(~conflicts.dropped(bound))
            advance(1)
    return [kept[bound].copy() for bound in bounds] if many else kept[bounds[0]]


def _is_sequence(scale: Any) -> bool:
    return np.iterable(scale) and not isinstance(scale, str)


def _scales(scale: Any) -> list[Any]:
    return list(scale) if _is_sequence(scale) else [scale]


def _gamma_bound(gamma: float, metric: Metric) -> float:
    return metric.key_bound(as_real(gamma, "gamma", 0, np.inf, "(]"))
