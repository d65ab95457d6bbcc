"""The greedy γ-net."""

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import Advance, checkpoint
from fastrp.neighbors._results.best_so_far import no_neighbors
from fastrp.nets._space import SEQUENTIAL, Space
from fastrp_ext.nets.greedy import greedy_from_conflicts, greedy_net

# Where this share of a prefix became members, the next one's conflicts are few enough to be listed
# on all threads, up to this many rows: a flag for each pair then still fits the cache.
_MOSTLY_MEMBERS, _MOST_AT_ONCE = 0.3, 2048


def cover(space: Space, bound: float, advance: Advance) -> tuple[Array, Array, Array]:
    """Return the members, and each row's nearest member and distance to it."""
    n, blanks = space.points.n, space.metric.blanks(space.points)
    # These neither cover a row nor are covered, and a screen could not tell them apart.
    isolated = blanks.rows if bound <= blanks.key else blanks.rows[:0]
    advance(len(isolated))
    covering = _members_among(space, np.delete(np.arange(n), isolated), bound, advance)
    members = np.sort(np.concatenate([covering, isolated]), kind="stable")
    keys, assignment = no_neighbors(n, 1)
    keys.fill(bound)  # every row has a member nearer than this
    keys[members, 0], assignment[members, 0] = 0, np.arange(len(members))
    if len(others := np.flatnonzero(assignment < 0)):
        space.merge_nearest(space.index_of_distinct(covering), keys, assignment, others)
        found = others[assignment[others, 0] >= 0]  # all of them, unless X is edited
        assignment[found] = assignment[covering, 0][assignment[found]]
    return members, assignment.ravel(), space.metric.to_distances(keys.ravel())


def _members_among(
    space: Space, rows: Array, bound: float, advance: Advance, conflicts_are_rare: bool = False
) -> Array:
    """Settle a growing prefix, and drop at once all the later rows that it covers."""
    if len(rows) <= SEQUENTIAL:
        advance(len(rows))
        return greedy_net(space.comparer, rows, bound, checkpoint)
    members, size = [], _MOST_AT_ONCE if conflicts_are_rare else SEQUENTIAL
    while len(rows):
        prefix, rows, size = rows[:size], rows[size:], 2 * size
        if conflicts_are_rare and SEQUENTIAL < len(prefix) <= _MOST_AT_ONCE:
            members.append(prefix[greedy_from_conflicts(space.conflicts(prefix, bound))])
            advance(len(prefix))
        else:
            members.append(_members_among(space, prefix, bound, advance, conflicts_are_rare))
        conflicts_are_rare = len(members[-1]) >= _MOSTLY_MEMBERS * len(prefix)
        if len(rows):
            covered = space.covered(space.index_of_distinct(members[-1]), rows, bound)
            advance(covered.sum())
            rows = rows[~covered]
    return np.concatenate(members)
