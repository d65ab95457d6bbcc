"""Farthest-first traversal of dense rows in a few dimensions, by a k-d tree over them all."""

import math
from functools import partial

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import MAX_ROWS
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Advance, Team, checkpoint
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.float_tree import build_float_tree
from fastrp.nets._space import Space
from fastrp.nets._starts import TAKEN
from fastrp_ext.nets.farthest_tree import MOST_COLUMNS, MOST_IN_A_LEAF, FarthestTree, has_limits

_LEAST_CENTRES = 32  # fewer take less time than building the tree
# A round looks at a level of the tree with _NODES_A_CENTRE nodes for each centre so far, and goes
# down to the key that _ROUND_SHARE of those nodes reach. A smaller share would make more rounds,
# and a larger one would leave less of the work to the threads.
_NODES_A_CENTRE, _ROUND_SHARE = 8, 0.125
_LEAST_KEY = math.ulp(0)  # only a copy of a centre has a lower key


def tree_pays(space: Space, wanted: int) -> bool:
    """Say whether a traversal of `wanted` rows can use a tree, and is quicker for it."""
    points = space.points
    if points.sparse or points.d > MOST_COLUMNS or points.n > MAX_ROWS or wanted < _LEAST_CENTRES:
        return False
    return space.metric.places_alike and has_limits(space.comparer)


def traverse_tree(
    space: Space, row_keys: Array, most: int, bound: float, advance: Advance
) -> tuple[Array, Array]:
    """Return the next centres and their keys, as `_farthest` describes."""
    (tree, rows), n = _build(space, row_keys), space.points.n
    n_starts = int(np.count_nonzero(row_keys == TAKEN))
    places, keys, count = np.empty(most, np.int64), np.empty(most), 0
    while count < most and (greatest := tree.greatest_keys(1)[0]) > 0:
        is_last = greatest < bound
        least = greatest if is_last else max(_least_of_round(tree, n_starts + count), bound)
        room = slice(count, count + 1 if is_last else most)
        added = tree.take(least, places[room], keys[room], checkpoint)
        count += added
        advance(added)
        if is_last or count == most:
            break
        centre_cost = costs.FARTHEST_CENTRE + costs.FARTHEST_LOWERED_KEY * n / (n_starts + count)
        _update(tree, places[count - added : count], in_seconds(added * centre_cost), space.team)
    return rows[places[:count]], keys[:count]


def _least_of_round(tree: FarthestTree, n_centres: int) -> float:
    keys = tree.greatest_keys(min(_power_of_two(_NODES_A_CENTRE * n_centres), tree.n_leaves))
    rank = math.ceil(_ROUND_SHARE * len(keys))
    keys.partition(-rank)
    return max(float(keys[-rank]), _LEAST_KEY)


def _update(tree: FarthestTree, places: Array, seconds: float, team: Team) -> None:
    n_tasks = len(team.tiles(tree.n_leaves, seconds, longest=math.inf))
    n_subtrees = min(_power_of_two(n_tasks), tree.n_leaves)
    update = partial(tree.update, places=places, checkpoint=checkpoint)
    team.map(update, range(n_subtrees, 2 * n_subtrees))
    tree.join_above(n_subtrees)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _build(space: Space, row_keys: Array) -> tuple[FarthestTree, Array]:
    """Return the tree, and the row at each of its places."""
    n, team = space.points.n, space.team
    n_leaves = _power_of_two(math.ceil(n / MOST_IN_A_LEAF))
    leaf_size = math.ceil(n / n_leaves)
    rows = np.arange(n_leaves * leaf_size) % n  # a few come twice, to even out the leaves
    boxes = build_float_tree(space.points, space.metric, rows, leaf_size, team).boxes
    places, keys = np.empty(n, np.int64), np.full(len(rows), TAKEN, np.float64)
    places[rows] = np.arange(len(rows))
    keys[places] = row_keys  # so a row that comes twice counts at only one of its places
    points = space.points.take(rows)
    tree = FarthestTree(space.metric.comparer(points, points), rows, boxes, keys)
    team.split(tree.fill, n_leaves, in_seconds(n * costs.FARTHEST_FILL_ROW))
    tree.join_above(n_leaves)
    return tree, rows
