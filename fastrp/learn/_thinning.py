"""Chooses the few prototypes that give the least sample-compression bound."""

from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.row_blocks import cut
from fastrp._learning.linalg import product
from fastrp.bounds._certificates import rough_compression
from fastrp.neighbors import class_distances

_BLOCK_ROWS = 2048  # whose distances from all the candidates are worked on at a time
_PATIENCE = 10  # prototypes, besides as many again as the best set has, that may bring no gain


def thinned(
    candidates: Matrix, Z: Matrix, codes: Array, n_classes: int, n: int, options: dict[str, Any]
) -> Array:
    """Return the best candidates, ascending, for n training rows of which Z is a sample.

    It keeps adding the one that removes the most errors, under the label that suits it best.
    """
    distances = _distances(candidates, Z, options)
    nearest, is_right = np.full(len(codes), np.inf, np.float32), np.zeros(len(codes), bool)
    # For each candidate, the rows that it would take: of each class, and last the right ones.
    taken = np.zeros((n_classes + 1, distances.shape[1]))

    def count(rows: Array, sign: int) -> None:
        for some in cut(rows, _BLOCK_ROWS):
            kinds = np.append(codes[some], np.full(len(some), n_classes))
            places, signs = (
                np.tile(np.arange(len(some)), 2),
                np.append(np.ones(len(some)), is_right[some]),
            )
            table = sparse.csr_array(
                (sign * signs, (kinds, places)), (len(taken), len(some)), np.float32
            )
            taken[:] += product(table, (distances[some] < nearest[some, None]).astype(np.float32))

    count(np.arange(len(codes)), 1)
    # At first every candidate would take all the rows, so start amid the commonest class.
    commonest = codes == taken[:-1, 0].argmax()
    chosen, risks = [int(np.einsum("i,ij", commonest.astype(np.float32), distances).argmin())], []
    while True:
        rows = np.flatnonzero(distances[:, chosen[-1]] < nearest)
        label = taken[:-1, chosen[-1]].argmax()
        count(rows, -1)
        nearest[rows], is_right[rows] = distances[rows, chosen[-1]], codes[rows] == label
        count(rows, 1)
        risks.append(rough_compression(1 - is_right.mean(), n, len(chosen), n_classes))
        gains, size = taken[:-1].max(axis=0) - taken[-1], int(np.argmin(risks)) + 1
        if gains.max() <= 0 or len(chosen) >= 2 * size + _PATIENCE:
            return np.sort(chosen[:size])
        chosen.append(int(gains.argmax()))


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
