"""The squared distances of all pairs of rows, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import FLOAT64, Array, Matrix, contiguous, row_block, working_type
from fastrp._core.blocks import pieces
from fastrp._core.columns import used_columns
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp_ext.core.products import Strips


def clean(X: Matrix) -> Matrix:
    """Return a checked matrix in a form whose rows can be gathered."""
    return row_block(X, 0, X.shape[0], working_type(X)) if sparse.issparse(X) else X


def differences(X: Matrix, i: Array, j: Array) -> Matrix:
    """Return X[i] - X[j] in float64."""
    return X[i].astype(np.float64) - X[j].astype(np.float64)


def triangle(n: int, side: int, seconds_a_pair: float) -> list[tuple[slice, list[slice]]]:
    """Cover the pairs j < i by tiles: `side` values of j, with some runs of values of i."""
    height = 384 if side <= 256 else 192
    span = height * max(1, int(0.02 / (seconds_a_pair * side * height)), 4)
    return [
        (
            slice(j, min(j + side, n)),
            [slice(i, min(i + height, n)) for i in range(top, min(top + span, n), height)],
        )
        for j in range(0, n, side)
        for top in range(j, n, span)
    ]


def area(tiles: list[tuple[slice, list[slice]]]) -> int:
    """Count the pairs in the tiles of a `triangle`."""
    return sum((j.stop - j.start) * (runs[-1].stop - runs[0].start) for j, runs in tiles)


class Pairs:
    """Distances in `dtype` among the `rows` of a `clean` matrix, times 2**-exponent.

    Dense ones come from direct differences, so their relative error is a few epsilons unless they
    underflow. Sparse ones come from norms and products, which cancel for close pairs.
    """

    def __init__(self, X: Matrix, rows: Array, dtype: np.dtype[Any]) -> None:
        self.X, self.rows, self.dtype, self.sparse = X, rows, dtype, sparse.issparse(X)
        values = X.data if self.sparse else X
        exponent = math.frexp(max(float(values.max(initial=0)), -float(values.min(initial=0))))[1]
        self.exponent = exponent if abs(exponent) > 20 else 0
        self.tiny = 1e-250 if dtype == FLOAT64 else 1e-28
        if self.sparse:
            columns, slots = used_columns(X.indices, X.shape[1])
            parts = np.ldexp(X.data.astype(dtype), -self.exponent), slots, X.indptr
            self._compact = sparse.csr_array(parts, (X.shape[0], max(1, len(columns))))
            self._norms = self._compact.power(2).sum(axis=1)
        width = X.size // X.shape[0]
        self.side = 64 * min(max(width // 32, 4), 16, max(1, (1 << 16) // max(width, 1)))
        self.seconds = (400 if self.sparse else width * dtype.itemsize / 3 + 20) * MULTIPLY_SECONDS

    def gather(self, rows: Array) -> Array:
        """Return some rows of a dense X, scaled."""
        block = contiguous(self.X[rows], self.dtype)
        return np.ldexp(block, -self.exponent, out=block) if self.exponent else block

    def doubtful(self) -> Array:
        """Return for each of `rows` the squared distance under which its own are unreliable."""
        if self.sparse:
            return self._norms[self.rows] * 1e-5 + self.tiny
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
        padded = np.resize(others, len(others) + -len(others) % 32)
        packed = Strips(len(padded), self.X.shape[1], self.dtype).put(self.gather(padded))

        def from_differences(rows: slice) -> Array:
            squared = np.empty((rows.stop - rows.start, len(padded) + 16), self.dtype)
            done = 0
            for piece in pieces(self.rows[rows], self.X, 12):
                packed.distances(self.gather(piece), squared[done : done + len(piece), :-16])
                done += len(piece)
            return squared[:, : len(others)]

        return from_differences
