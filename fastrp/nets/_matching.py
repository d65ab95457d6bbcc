"""Condensing. Two rows conflict if their labels differ and their key is under a bound."""

import math

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies, first_copies
from fastrp.nets._shortlists import UNLISTED, shortlist
from fastrp.nets._space import Space
from fastrp_ext.core.hashes import link_copies
from fastrp_ext.nets.deletable import Shortlists
from fastrp_ext.nets.matching import GreedyMatching, augment

# A front is worth an index of its own once it has this many rows, and one for so many unreached.
_LEAST_WIDE_FRONT, _UNREACHED_A_FRONT_ROW = 16, 32
# The greedy matching lists the conflicts of a block of rows at a time, among the rows then left.
_BLOCKS, _LEAST_BLOCK = 16, 2048  # more blocks would leave too few queries to share the leaves
_LISTING_SHARE = 0.5  # of a query's forecast time, which is rough and can be far too long
_LARGE_CLASS = 1 / 8  # of the rows; the pairs within smaller classes are too few to matter


class KonigCover:
    """For two classes: the fewest rows that touch every conflict, from a maximum matching."""

    def __init__(self, space: Space, codes: Array) -> None:
        lefts, self._rights = np.flatnonzero(codes == 0), np.flatnonzero(codes == 1)
        self._partners = np.full(len(codes), -1, np.int64)
        self._shortlists = Shortlists(len(codes))
        self._forward = _Side(space, lefts, self._rights, self._partners, self._shortlists)
        self._backward = _Side(space, self._rights, lefts, self._partners, self._shortlists)

    def dropped(self, bound: float) -> Array:
        """Flag the rows to drop. Call it on rising bounds, since it keeps its matching."""
        forward, backward, rights = self._forward, self._backward, self._rights
        hopeless = np.zeros(len(self._partners), bool)
        self._shortlists.clear()
        forward.start(bound)
        forward.grow(hopeless, deep=False)
        if forward.has_most_lists:  # phases are then quicker than listing the other side too
            side = other = forward
        else:  # in the end no pair is reached from both sides, so one of them reaches at most half
            backward.start(bound)
            side, other = backward, forward
        while side.grow(hopeless, deep=True):
            n_pairs = np.count_nonzero(self._partners[rights] >= 0)
            if side.reached.sum() > n_pairs / 2:
                side, other = other, side
        reached = forward.reached if side is forward else forward.reachable()
        mates, dropped = self._partners[rights], np.zeros(len(self._partners), bool)
        dropped[rights[reached]] = dropped[mates[~reached & (mates >= 0)]] = True
        return dropped


class _Side:
    """Searches for augmenting paths from the unmatched `lefts`, through an index of `rights`.

    `partners` gives each row's partner or -1, and both sides keep it up to date.
    """

    def __init__(
        self, space: Space, lefts: Array, rights: Array, partners: Array, shortlists: Shortlists
    ) -> None:
        self._space, self._index = space, space.index(rights)
        self._free = self._index.deletable(space.queries, rights)
        self._unseen = self._index.deletable(space.queries, rights)
        self._shortlists = shortlists
        # Outlying rows go first: they have the fewest partners to pick from.
        norms = space.queries.relative_norms
        self._lefts = lefts if norms is None else lefts[np.argsort(-norms[lefts])]
        self._rights, self._partners, self._backwards = rights, partners, False

    def start(self, bound: float) -> None:
        """List the conflicts that fit, and set aside the unmatched rows that have none."""
        space, self._bound = self._space, bound
        self._unseen.refill(np.ones(len(self._rights), bool), bound, self._shortlists)
        rows, lengths = shortlist(space, self._index, self._unseen, self._shortlists, self._lefts)
        has_conflict = np.zeros(len(self._partners), bool)
        has_conflict[rows] = lengths > 0
        unknown = self._unmatched(rows[lengths == UNLISTED])
        if len(unknown):
            has_conflict[unknown] = space.covered(self._index, unknown, bound)
        self._roots = self._unmatched(self._lefts[has_conflict[self._lefts]])
        self.has_most_lists = np.mean(lengths == UNLISTED) < 0.5

    def _unmatched(self, rows: Array) -> Array:
        return rows[self._partners[rows] < 0]

    def grow(self, hopeless: Array, deep: bool) -> int:
        """Grow the matching, by single pairs only unless `deep`. Returns by how much."""
        partners, rights = self._partners, self._rights
        mates, roots = partners[rights], self._unmatched(self._roots)
        self.reached = np.zeros(len(mates), bool)
        self._free.refill(mates < 0, self._bound, self._shortlists)
        self._unseen.refill((mates >= 0) & deep, self._bound, self._shortlists)
        self._backwards = not self._backwards
        found = augment(
            free=self._free,
            unseen=self._unseen,
            roots=roots,
            mates=mates,
            hopeless=hopeless,
            reached=self.reached,
            backwards=self._backwards,
        )
        partners[rights], partners[mates[mates >= 0]] = mates, rights[mates >= 0]
        return found

    def reachable(self) -> Array:
        """Flag the `rights` that alternating paths reach, given a maximum matching."""
        space, mates = self._space, self._partners[self._rights]
        # No path reaches an unmatched row, unless X is edited. They have no mates to go on from.
        matched = mates >= 0
        front, reached = self._unmatched(self._roots), np.zeros(len(mates), bool)
        # A wide front is followed on all threads, a level at a time; a narrow one, row by row.
        while not self.has_most_lists and _is_wide(front, reached):
            unreached = np.flatnonzero(matched & ~reached)
            covered = space.covered(space.index(front), self._rights[unreached], self._bound)
            reached[unreached[covered]] = True
            front = mates[unreached[covered]]
        self._unseen.refill(matched & ~reached, self._bound, self._shortlists)
        augment(
            free=self._free,
            unseen=self._unseen,
            roots=front,
            mates=mates,
            hopeless=np.ones(len(self._partners), bool),
            reached=reached,
            backwards=False,
        )
        return reached


def _is_wide(front: Array, reached: Array) -> bool:
    n_unreached = int(np.count_nonzero(~reached))
    return len(front) > _LEAST_WIDE_FRONT + n_unreached // _UNREACHED_A_FRONT_ROW


class GreedyCover:
    """For any number of classes: both ends of a matching that is made greedily, in row order."""

    def __init__(self, space: Space, codes: Array) -> None:
        self._space, self._codes = space, codes.astype(np.int64)
        copies = _copies_within_classes(space, self._codes)
        self._index = space.index(None, copies)
        self._remaining = self._index.deletable(space.queries, np.arange(len(codes)))

    def dropped(self, bound: float) -> Array:
        """Flag the rows to drop."""
        n = len(self._codes)
        paired, shortlists = np.zeros(n, bool), Shortlists(n)
        self._remaining.refill(~paired, bound, shortlists, self._codes)
        matching, step = GreedyMatching(self._remaining, paired), max(_LEAST_BLOCK, n // _BLOCKS)
        for start in range(0, n, step):
            rows = np.arange(start, min(start + step, n))
            rows = rows[matching.match(rows, self._listing_seconds(n - start)) :]
            rows = rows[~paired[rows]]
            self._remaining.recount()
            shortlist(self._space, self._index, self._remaining, shortlists, rows)
            matching.match(rows, math.inf)
            shortlists.clear()
        return paired

    def _listing_seconds(self, n_rows: int) -> float:
        """Return less than listing adds to the time for each row, when so many are left."""
        seconds = self._index.screen.query_seconds * n_rows / len(self._codes)
        return _LISTING_SHARE * seconds / self._space.team.workers


def _copies_within_classes(space: Space, codes: Array) -> Copies:
    """Link the equal rows of each class.

    The dense rows of a large class go together, so that its queries can pass over their leaves.
    """
    n, first = len(codes), first_copies(space.points.matrix, space.team)
    has_copies = (first != np.arange(n)).any()
    if has_copies:
        _, firsts, sets = np.unique(codes * n + first, return_index=True, return_inverse=True)
        first = firsts[sets]
    distinct = np.flatnonzero(first == np.arange(n))
    is_large = np.bincount(codes) >= _LARGE_CLASS * n
    if is_large.any() and not space.points.sparse:
        groups = (np.cumsum(is_large) * is_large).astype(np.uint8)
        distinct = distinct[np.argsort(groups[codes[distinct]], kind="stable")]
    return Copies(distinct, link_copies(first) if has_copies else None)
