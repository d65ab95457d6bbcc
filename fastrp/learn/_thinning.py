"""Chooses the few prototypes that give the least sample-compression bound."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.row_blocks import cut
from fastrp._learning.linalg import product
from fastrp.bounds._certificates import rough_compression
from fastrp.neighbors import class_distances

_BLOCK_ROWS = 2048  # whose distances from all the candidates are worked on at a time
_MOST_JUDGES = 60_000  # rows whose errors are counted; for 2,000 candidates that takes 480 MB
_PATIENCE = 10  # prototypes that may be added in a row without lowering the bound
_STARTS = 4  # first prototypes that are tried, since a poor one can cost several points
_ROUNDS = 2  # of adding and then exchanging, each of which takes as long and gains less


def thinned(
    Z: Matrix,
    codes: Array,
    n_classes: int,
    candidates: Array,
    distinct: Array,
    options: dict[str, Any],
) -> Array:
    """Return the best of the rows `candidates`, ascending. The `distinct` ones come shuffled.

    It keeps adding the one that removes the most errors. An early choice may suit the later ones
    badly, so each is then exchanged for the best there is, or dropped.
    """
    judges = np.sort(distinct[-_MOST_JUDGES:])
    distances = _distances(Z[candidates], Z[judges], options)
    choice = _Choice(distances, codes[judges], codes[candidates], n_classes, len(distinct))
    starts = range(min(_STARTS, len(candidates)))
    _, best = min(_grown(choice, [start]) for start in starts)
    for _ in range(_ROUNDS):
        least, best = _grown(choice, best)
        for member in list(best):
            if others := [each for each in best if each != member]:
                without = choice.risk_of(others), others
                exchanged = others + choice.best_addition()
                least, best = min((least, best), without, (choice.risk_of(exchanged), exchanged))
    return np.sort(candidates[best])


def _grown(choice: "_Choice", chosen: list[int]) -> tuple[float, list[int]]:
    """Keep adding candidates, and return the least bound on the way with its prototypes."""
    least, best = choice.risk_of(chosen), chosen
    while len(chosen) < len(best) + _PATIENCE and (more := choice.best_addition()):
        chosen = chosen + more
        least, best = min((least, best), (choice.risk_of(chosen), chosen))
    return least, best


class _Choice:
    """The prototypes that were tried last, and what each candidate would change of their errors."""

    def __init__(
        self, distances: Array, codes: Array, own_codes: Array, n_classes: int, n: int
    ) -> None:
        self.own_codes = own_codes  # of the candidates
        self.distances, self.codes, self.n_classes, self.n = distances, codes, n_classes, n
        self.nearest, self.is_right = np.zeros(len(codes), np.float32), np.zeros(len(codes), bool)
        # For each candidate, the rows that it would take: of each class, and last the right ones.
        self.taken = np.zeros((n_classes + 1, distances.shape[1]))
        self.column = cache(lambda candidate: distances[:, candidate].copy())

    def risk_of(self, chosen: list[int]) -> float:
        """Take these prototypes, each labelled by its rows' vote, and return the bound."""
        nearest, cells = self.column(chosen[0]).copy(), np.zeros(len(self.codes), np.intp)
        for cell, distances in enumerate(map(self.column, chosen)):
            cells[distances < nearest] = cell
            np.minimum(nearest, distances, out=nearest)
        votes = np.bincount(
            cells * self.n_classes + self.codes, minlength=len(chosen) * self.n_classes
        )
        is_right = votes.reshape(len(chosen), -1).argmax(axis=1)[cells] == self.codes
        changed = np.flatnonzero((nearest != self.nearest) | (is_right != self.is_right))
        self._count(changed, -1)
        self.nearest, self.is_right = nearest, is_right
        self._count(changed, 1)
        return rough_compression(1 - is_right.mean(), self.n, len(chosen), self.n_classes)

    def best_addition(self) -> list[int]:
        """Return the candidate that would remove the most errors, unless none would remove any."""
        # Each is judged under its own label. A free choice of label leads to worse sets.
        gains = self.taken[self.own_codes, np.arange(len(self.own_codes))] - self.taken[-1]
        return [int(gains.argmax())] if gains.max() > 0 else []

    def _count(self, rows: Array, sign: int) -> None:
        for some in cut(rows, _BLOCK_ROWS):
            kinds = np.append(self.codes[some], np.full(len(some), self.n_classes))
            places = np.tile(np.arange(len(some)), 2)
            weights = sign * np.append(np.ones(len(some)), self.is_right[some]).astype(np.float32)
            table = sparse.csr_array((weights, (kinds, places)), (len(self.taken), len(some)))
            would_take = self.distances[some] < self.nearest[some, None]
            self.taken += product(table, would_take.astype(np.float32))


def _distances(candidates: Matrix, Z: Matrix, options: dict[str, Any]) -> Array:
    """Return each row's distance from each candidate, in a unit that suits float32."""
    own_classes, unit = np.arange(candidates.shape[0]), 0.0
    distances = np.empty((Z.shape[0], len(own_classes)), np.float32)
    for start in range(0, Z.shape[0], _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = class_distances(candidates, own_classes, Z[rows], **options)
        unit = unit or float(np.median(block[0])) or float(block.max())
        distances[rows] = np.minimum(block / (unit or 1), np.finfo(np.float32).max)
    return distances
