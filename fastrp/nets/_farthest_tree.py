"""Farthest-first traversal of dense rows in a few dimensions, by a k-d tree over them all."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import MAX_ROWS
from fastrp._core.runtime.team import Advance, Team, checkpoint, no_progress
from fastrp.neighbors._screens.codes.encoding import placed
from fastrp.nets._space import Space
from fastrp.nets._starts import TAKEN, take_starts
from fastrp_ext.nets.farthest_tree import (
    MOST_COLUMNS,
    MOST_IN_A_LEAF,
    FarthestTree,
    has_limits,
    mark_widest,
)

_LEAST_CENTRES = 32  # fewer take less time than building the tree
_LEVEL_SECONDS, _FILL_SECONDS = 5e-9, 2e-8  # for each row: to go down one level, and into its leaf
_CACHED_ROWS = 1 << 14  # that a thread sorts level after level, in its second-level cache
_CENTRE_SECONDS, _LOWERING_SECONDS = (
    1e-6,
    3e-8,
)  # to update: for each centre, and each key it lowers
# A round goes on among the farthest rows of a share of some nodes, of which each centre so far has
# a few. With a smaller share there would be more rounds, and with a larger, less for the threads.
_NODES_A_CENTRE, _ROUND_SHARE = 8, 0.125
_PATIENCE = 8  # times the usual work on starting rows, which is about what searches would take
_LEAST_KEY = math.ulp(0)  # that is not a copy's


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
    (tree, slots), n = _build(space, row_keys), space.points.n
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
        seconds = added * (_CENTRE_SECONDS + _LOWERING_SECONDS * n / (n_starts + count))
        _update(tree, places[count - added : count], seconds, space.team)
    return slots[places[:count]], keys[:count]


def take_starts_in_tree(space: Space, starts: Array) -> tuple[Array, Array] | None:
    """Do as `take_starts` does, or give up if the starts' order makes each lower too many keys."""
    n, greatest = space.points.n, np.empty(len(starts))
    row_keys, greatest[:1] = take_starts(space, starts[:1], no_progress)
    tree, slots = _build(space, row_keys)
    places = np.empty_like(slots)
    places[slots] = np.arange(len(slots))
    # In random order the i-th start lowers the keys of 1 / i of the leaves, and of some about them.
    usual_scans = tree.n_leaves * math.log(len(starts)) + len(starts) * 2**space.points.d
    if not tree.take_given(places[starts[1:]], greatest[1:], _PATIENCE * usual_scans, checkpoint):
        return None
    return np.asarray(tree.keys)[places[:n]], greatest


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
    """Return the tree, and the slot at each of its places: a row, or from n on a spare."""
    n, team, placement = space.points.n, space.team, space.metric.place(space.points)
    positions = np.ascontiguousarray(placed(space.points.matrix, placement.factors), np.float64)
    n_leaves = _power_of_two(math.ceil(n / MOST_IN_A_LEAF))
    slots = _sorted_slots(positions, n_leaves, team)
    rows = np.where(slots < n, slots, slots - n)
    points = space.points.take(rows)
    tree = FarthestTree(space.metric.comparer(points, points), rows, n_leaves, placement.drift)
    team.split(partial(tree.fill, positions, row_keys, slots >= n), n_leaves, n * _FILL_SECONDS)
    tree.enclose()
    tree.join_above(n_leaves)
    return tree, slots


def _sorted_slots(positions: Array, n_leaves: int, team: Team) -> Array:
    """Return the slots leaf after leaf: one for each row, and spares that even out the leaves."""
    size = math.ceil(len(positions) / n_leaves)
    entries = np.arange(n_leaves * size)

    def divide(nodes: Array) -> None:
        checkpoint()
        mark_widest(positions, nodes)
        nodes.partition(nodes.shape[1] // 2, axis=1)

    def grow(subtree: Array) -> None:
        nodes = subtree[None]
        while nodes.shape[1] > size:
            divide(nodes)
            nodes = nodes.reshape(2 * len(nodes), -1)

    seconds = len(entries) * _LEVEL_SECONDS * n_leaves.bit_length()
    n_tasks = min(len(team.tiles(len(entries), seconds, most=_CACHED_ROWS)), n_leaves)
    nodes = entries[None]
    while len(nodes) < n_tasks:
        team.map(divide, list(nodes[:, None]))
        nodes = nodes.reshape(2 * len(nodes), -1)
    team.map(grow, list(nodes))
    return entries.astype(np.uint32).astype(np.int64)
