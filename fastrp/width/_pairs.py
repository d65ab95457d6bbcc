"""The squared distances of all pairs of rows, a block at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, contiguous, row_block, working_type
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.numerics.products import empty_padded
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.numerics.used_columns import without_empty_columns
from fastrp._core.runtime.costs import (
    DIFFERENCE_TERM,
    SPARSE_PRODUCT_TERM,
    WRITE_OUTPUT,
    in_seconds,
)
from fastrp._core.runtime.team import TILE_SECONDS
from fastrp_ext.core.geometry import LEAF, strip_width, tile_height
from fastrp_ext.core.products import Strips

TOO_FEW_ROWS = "X has fewer than two distinct rows, so no two points are apart; pass more data."

# A tile's columns come in leaves of LEAF rows. Longer rows take more leaves, because each run of
# rows is copied once for each tile.
_VALUES_PER_LEAF = 32  # a tile has one leaf for every so many values of a row
_FEWEST_LEAVES, _MOST_LEAVES = 4, 16
_PACKED_VALUES = 1 << 22  # the most in a tile's columns, unless a single leaf has more
_RUN_ROWS = 384  # halved in a wider tile, so that a run's distances stay in cache
_FEWEST_RUNS = 4  # in a tile, to repay packing its columns

_SAFE_EXPONENT = 20  # data whose largest magnitude is within 2**±20 is not rescaled
_TINY_FLOAT32, _TINY_FLOAT64 = 1e-28, 1e-250  # a smaller sum may hold squares that underflowed
_CANCELLED = 1e-5  # under this share of a squared norm, a sparse distance has lost 5 digits


class PairTile(NamedTuple):
    """The pairs of some `columns` with each of the `runs` of rows."""

    columns: slice
    runs: list[slice]


def gatherable(X: Matrix) -> Matrix:
    """Return a checked matrix in a form whose rows can be gathered."""
    return row_block(X, 0, X.shape[0], working_type(X)) if sparse.issparse(X) else X


def differences(X: Matrix, i: Array, j: Array) -> Matrix:
    """Return X[i] - X[j] in float64."""
    return X[i].astype(np.float64) - X[j].astype(np.float64)


def pair_tiles(n: int, side: int, seconds_per_pair: float) -> list[PairTile]:
    """Cover the pairs j < i by tiles: `side` values of j, with some runs of values of i."""
    height = _RUN_ROWS if side <= _FEWEST_LEAVES * LEAF else _RUN_ROWS // 2
    span = height * max(int(TILE_SECONDS / (seconds_per_pair * side * height)), _FEWEST_RUNS)
    return [
        PairTile(
            columns=slice(j, min(j + side, n)),
            runs=[slice(i, min(i + height, n)) for i in range(top, min(top + span, n), height)],
        )
        for j in range(0, n, side)
        for top in range(j, n, span)
    ]


def count_pairs(tiles: list[PairTile]) -> int:
    """Count the pairs in the result of `pair_tiles`."""
    return sum((j.stop - j.start) * (runs[-1].stop - runs[0].start) for j, runs in tiles)


def _tile_side(row_values: int) -> int:
    """Return the columns in a tile, for rows of so many stored values."""
    wanted = min(max(row_values // _VALUES_PER_LEAF, _FEWEST_LEAVES), _MOST_LEAVES)
    fit = max(1, _PACKED_VALUES // (LEAF * max(row_values, 1)))
    return LEAF * min(wanted, fit)


class Pairs:
    """Distances in `dtype` among the `rows` of a `gatherable` matrix, times 2**-exponent.

    Dense ones come from direct differences, so their relative error is a few epsilons unless they
    underflow. Sparse ones come from the norms and products of `centred` rows, since merging each
    pair's columns is far slower. Those cancel for close pairs, so the caller measures every pair
    under `accuracy_limits` from its own difference. The others keep about 10 digits.
    """

    def __init__(self, X: Matrix, rows: Array, dtype: np.dtype[Any]) -> None:
        self.X, self.rows, self.dtype, self.sparse = X, rows, dtype, sparse.issparse(X)
        values = X.data if self.sparse else X
        exponent = math.frexp(max(float(values.max(initial=0)), -float(values.min(initial=0))))[1]
        self.exponent = exponent if abs(exponent) > _SAFE_EXPONENT else 0
        self.tiny = _TINY_FLOAT64 if dtype == FLOAT64 else _TINY_FLOAT32
        if self.sparse:
            self.centred = moved_block(X, slice(0, X.shape[0]), typical_row(X))
            self.centred.data = np.ldexp(self.centred.data, -self.exponent)
            _, self._compact = without_empty_columns(self.centred)
            self._norms = self._compact.power(2).sum(axis=1)
        row_values = X.size // X.shape[0]
        self.side = _tile_side(row_values)
        dense_seconds = in_seconds(row_values * DIFFERENCE_TERM + WRITE_OUTPUT, dtype.itemsize)
        self.seconds = in_seconds(SPARSE_PRODUCT_TERM) if self.sparse else dense_seconds

    def gather(self, rows: Array) -> Array:
        """Return some rows of a dense X, scaled."""
        block = contiguous(self.X[rows], self.dtype)
        return np.ldexp(block, -self.exponent, out=block) if self.exponent else block

    def accuracy_limits(self) -> Array:
        """Return for each of `rows` the squared distance under which its own are unreliable."""
        if self.sparse:
            return self._norms[self.rows] * _CANCELLED + self.tiny
        return np.full(len(self.rows), self.tiny, self.dtype)

    def against(self, columns: slice) -> Callable[[slice], Array]:
        """Return a function from some of `rows` to their squared distances to `columns` of them."""
        others = self.rows[columns]
        if self.sparse:
            transposed = self._compact[others].T.tocsr()

            def from_products(rows: slice) -> Array:
                squared = (self._compact[self.rows[rows]] @ transposed).toarray()
                squared *= -2
                squared += self._norms[self.rows[rows], None] + self._norms[others]
                return squared

            return from_products
        # Whole strips only, so that a pair's bits do not depend on where it falls.
        padded = np.resize(others, len(others) + -len(others) % strip_width(self.dtype))
        packed = Strips(len(padded), self.X.shape[1], self.dtype).put(self.gather(padded))

        def from_differences(rows: slice) -> Array:
            squared = empty_padded(rows.stop - rows.start, len(padded), self.dtype)
            done = 0
            for piece in pieces(self.rows[rows], self.X, least=tile_height(self.dtype)):
                packed.distances(self.gather(piece), squared[done : done + len(piece)])
                done += len(piece)
            return squared[:, : len(others)]

        return from_differences
