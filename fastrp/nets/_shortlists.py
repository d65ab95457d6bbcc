"""Lists the rows that may conflict with each query, on all threads and within a memory budget."""

import math

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import checkpoint
from fastrp.neighbors._search.searcher import Searcher
from fastrp.nets._space import Space
from fastrp_ext.nets.deletable import DeletableIndex, Shortlists
from fastrp_ext.nets.shortlists import ENTRY_BYTES, list_conflicts

UNLISTED = -1
_TILE = 256  # queries that share each load of a leaf
# Leaves in one list. A query that conflicts with rows of more soon finds one without a list.
_LONGEST = 128
_FIXED_BYTES, _ROW_BYTES = 8 << 20, 16  # that the lists may take: in all, and more for each row
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2  # whose multiples spread evenly, modulo 1


def shortlist(
    space: Space, index: Searcher, remaining: DeletableIndex, shortlists: Shortlists, queries: Array
) -> tuple[Array, Array]:
    """Add to the `shortlists`. Returns the queries in some order, and their lengths or UNLISTED.

    It stops once the lists have filled their memory, or if most of them turn out too long.
    """
    if len(queries) == 0:
        return queries, queries
    team, screen = space.team, index.screen
    queries = screen.arrange(space.queries, queries, team)
    lengths = np.full(len(queries), UNLISTED)
    most_entries = (_FIXED_BYTES + _ROW_BYTES * space.points.n) / ENTRY_BYTES
    n_entries = excess_failures = 0

    def tile(part: slice) -> None:
        nonlocal n_entries, excess_failures  # a lost update would only move the stop a little
        if n_entries < most_entries and excess_failures <= 0:
            lengths[part] = found = list_conflicts(
                remaining, shortlists, queries[part], longest=_LONGEST, checkpoint=checkpoint
            )
            n_failures = int(np.count_nonzero(found == UNLISTED))
            n_entries += int(found.sum()) + n_failures
            excess_failures += 2 * n_failures - len(found)

    seconds = len(queries) * screen.query_seconds
    tiles = team.tiles(len(queries), seconds, most=_TILE, longest=math.inf)
    # Neighbouring tiles are alike, so the first few are taken from all over.
    team.map(tile, [tiles[at] for at in np.argsort(np.arange(len(tiles)) * _GOLDEN_STEP % 1)])
    return queries, lengths
