"""What the two kinds of k-d tree share: building on threads, and ordering the queries."""

from collections.abc import Callable

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team
from fastrp.neighbors._screens import costs
from fastrp_ext.search.codes.build import TreeBuilder
from fastrp_ext.search.float_tree.tree import FloatTreeBuilder

# With fewer leaves they all stay in the cache, and fewer queries make a single tile anyway.
_LEAVES_WORTH_ARRANGING, _QUERIES_WORTH_ARRANGING = 32, 64


def grow_on_threads(
    builder: TreeBuilder | FloatTreeBuilder, n_leaves: int, cost: float, team: Team
) -> None:
    """Build a tree of either kind, at about this `cost`."""
    n_tasks = min(len(team.tiles(n_leaves, in_seconds(cost))), n_leaves // 2)
    nodes = [builder.root()]
    while len(nodes) < n_tasks:
        nodes = [child for children in team.map(builder.divide, nodes) for child in children]
    team.map(builder.grow, nodes)
    builder.enclose()


def by_home(homes: Callable[[Array], Array], n_leaves: int, chosen: Array, team: Team) -> Array:
    """Sort queries by their home, the leaf that each falls in, so that a tile shares its leaves."""
    if n_leaves <= _LEAVES_WORTH_ARRANGING or len(chosen) <= _QUERIES_WORTH_ARRANGING:
        return chosen
    seconds = in_seconds(len(chosen) * costs.SORT_INTO_TREE)
    leaves = team.split(lambda tile: homes(chosen[tile]), len(chosen), seconds)
    return chosen[np.concatenate(leaves).argsort()]
