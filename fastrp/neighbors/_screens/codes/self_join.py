"""Each row's nearest other rows. Where most pairs must be multiplied, each product serves both.

The leaves are cut into runs, which meet in the rounds of a tournament. No run is in two matches of
one round, so the threads never write to the same row's neighbours.
"""

from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._screens.codes.encoding import Encoding
from fastrp_ext.search.codes.self_join import PairWalk

_LEAST_VISITED = 0.95  # share of the leaves; under it, skipping boxes saves more than symmetry does
_LEAST_LEAVES = 32  # in fewer, most of the time goes to filling the heaps and not to products
_MOST_NEIGHBORS = 1 << 23  # of all the rows together, whose heaps are held at once
# With more neighbours than both of these allow a row, the heaps take most of the time.
_FEW_NEIGHBORS, _ROWS_A_NEIGHBOR = 32, 1000
_RUN_LEAVES = 32  # at most: the codes of a run then stay in the second-level cache
_MATCHES_A_THREAD = 4  # in a round, so that the threads finish it together


def tournament_pays(encoding: Encoding, n_leaves: int, n: int, n_neighbors: int) -> bool:
    """Say whether a tree's n rows find their own neighbours sooner this way than by walks."""
    return (
        encoding.visited >= _LEAST_VISITED
        and encoding.resolves
        and n_leaves >= _LEAST_LEAVES
        and n * n_neighbors <= _MOST_NEIGHBORS
        and n_neighbors <= max(_FEW_NEIGHBORS, n / _ROWS_A_NEIGHBOR)
    )


def hold_tournament(walk: PairWalk, n_leaves: int, team: Team, advance: Advance) -> None:
    """Compare all the runs. In round r, run i meets run i XOR r, so near runs meet early."""
    wanted = max(n_leaves // _RUN_LEAVES, 2 * _MATCHES_A_THREAD * team.workers)
    n_runs = min(1 << (wanted - 1).bit_length(), 1 << (n_leaves.bit_length() - 1))
    runs = [range(i * n_leaves // n_runs, (i + 1) * n_leaves // n_runs) for i in range(n_runs)]
    team.map(walk.within, runs)
    advance(1 / n_runs)
    for difference in range(1, n_runs):
        matches = [(runs[i], runs[i ^ difference]) for i in range(n_runs) if i < i ^ difference]
        team.map(lambda match: walk.between(*match), matches)
        advance(1 / n_runs)
