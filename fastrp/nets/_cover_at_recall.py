"""A net that covers every row, and of whose members a proven share have no other within γ.

The rows come in a random order, in waves that double. A row is dropped only for a member that was
measured to be within γ, and no member is ever dropped, so a missed neighbour cannot harm the cover.
docs/recall.md has the method and the proof.
"""

from functools import partial

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import Advance, Team, no_progress
from fastrp.neighbors._approximate import audit, search
from fastrp.neighbors._approximate.ladder import RISK, n_audited
from fastrp.neighbors._approximate.within import rows_within
from fastrp.neighbors._results.best_so_far import no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._screens.base import Rows, Workload
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._search.chunked import nearest_in_pieces
from fastrp.neighbors._search.rerank import best_candidates
from fastrp.nets._cover import cover
from fastrp.nets._space import Space
from fastrp_ext.nets.greedy import greedy_from_lists

_DOUBLINGS = 5  # from the first wave, which is exact and takes a thousandth of an exact net's pairs
# The rows of a wave that no member covers have few conflicts, since dense places are covered early.
_CONFLICTS = 6
# For each attempt, the misses that a step may have, as a share of the members that may be too near.
# On embeddings about as many members are spoiled as twice that, and the audit needs a margin.
_MISSES = 0.25, 0.05
_COARSER = 2  # a step's sample is so many times smaller than the audit's, since it proves nothing
# An exact net takes half the pairs of a row and a member, and this one takes three searches.
_SHARE_OF_PAIRS = 1 / 6


def cover_at_recall(
    space: Space, bound: float, advance: Advance, recall: float, seed: int
) -> tuple[Array, Array, Array, Estimate | None]:
    """Do as `cover` does. Unless that was exact, also return the audit of its members."""
    X, metric, team = space.points.matrix, space.metric, Team(space.team.workers)
    rng = np.random.default_rng(seed)
    if search.may_be_approximate(X, None, _CONFLICTS, metric, recall, NO_FILTER):
        ends = np.ceil(len(X) / 2 ** np.arange(_DOUBLINGS, 0, -1)).astype(int)
        first, *waves = map(np.sort, np.split(rng.permutation(len(X)), ends))
        seeds, cells, _ = cover(Space(X[first], metric, None, team), bound, no_progress)
        for misses in _MISSES if _lists_pay(space, len(seeds) / len(first), recall) else ():
            covering = np.full(len(X), -1)
            covering[first] = first[seeds][cells]
            advance(len(first))
            for wave in waves:
                _add_wave(space, covering, wave, bound, recall, misses, rng)
                advance(len(wave))
            members, advance = _members(covering), no_progress
            measured = _share_apart(space, members, bound, recall, rng)
            if audit.lower_bound(measured, RISK / len(_MISSES)) >= recall:
                return members, *_assigned(space, covering, bound, rng), measured
    return *cover(space, bound, advance), None


def _lists_pay(space: Space, share_kept: float, recall: float) -> bool:
    """Weigh them against the exact net, if it kept as large a share as that of the first wave."""
    points = space.points
    survey = Survey(Rows(points, space.metric, space.team), Workload(points.n, 1))
    share = _SHARE_OF_PAIRS * share_kept * search.unpruned_share(survey, points.d)
    return search.budget(points.matrix, points.n, 1, recall, NO_FILTER, share) > 0


def _members(covering: Array) -> Array:
    """Return the rows that cover themselves, given a member for each row that has had its turn."""
    return np.flatnonzero(covering == np.arange(len(covering)))


def _add_wave(
    space: Space,
    covering: Array,
    wave: Array,
    bound: float,
    recall: float,
    misses: float,
    rng: np.random.Generator,
) -> None:
    """Give each row of a wave a member within the bound, which may be the row itself."""
    X, members = space.points.matrix, _members(covering)
    within = partial(
        rows_within,
        bound=bound,
        metric=space.metric,
        team=Team(space.team.workers),
        recall=max(0, 1 - _COARSER * (1 - recall)),
        misses=misses * (1 - recall),
        rng=rng,
    )
    found = within(X[members], X[wave], 1)[1][:, 0]
    covering[wave] = np.where(found < 0, wave, members[found])
    if len(left := wave[found < 0]) > 1:
        _, conflicts = within(X[left], None, min(_CONFLICTS, len(left) - 1))
        covering[left] = left[greedy_from_lists(conflicts)]


def _share_apart(
    space: Space, members: Array, bound: float, recall: float, rng: np.random.Generator
) -> Estimate:
    """Draw members uniformly and with replacement, and see exactly if another is too near each."""
    X, chosen = space.points.matrix, rng.integers(len(members), size=n_audited(recall))
    team = Team(space.team.workers)
    keys, _ = nearest_in_pieces(
        X, X[members[chosen]], 1, space.metric, team, excluded=chosen, among=members
    )
    return Estimate(keys[:, 0] >= bound, limits=(0, 1))


def _assigned(
    space: Space, covering: Array, bound: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the nearest member that each row finds within the bound, and its distance."""
    X, metric, team = space.points.matrix, space.metric, Team(space.team.workers)
    members, (keys, assignment) = _members(covering), no_neighbors(len(X), 1)
    keys[members, 0], assignment[members, 0] = 0, np.arange(len(members))
    others, M = np.flatnonzero(assignment < 0), X[members]
    # The least effort will do, since a row that finds no member keeps the one that it had.
    keys[others], assignment[others] = rows_within(
        M, X[others], 1, bound, metric, team, recall=0, misses=1, rng=rng
    )
    missed = np.flatnonzero(assignment < 0)
    had = members.searchsorted(covering[missed])[:, None]
    keys[missed], assignment[missed] = best_candidates(M, X[missed], had, 1, metric, team)
    return assignment.ravel(), metric.to_distances(keys.ravel())
