"""Products with a packed matrix. No kernel calls BLAS, whose bits depend on the batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import FLOAT64, Array, Matrix, contiguous
from fastrp._core.costs import DRAW_SECONDS, MULTIPLY_SECONDS
from fastrp._core.parallel import Team
from fastrp_ext.core.memory import readable
from fastrp_ext.core.products import Strips

_PIECE = 1 << 17  # variates drawn at a time


def draw_into(
    block: Any, variates: Any, columns: Array, rows: range, dtype: Any, team: Team, step: int = 256
) -> Any:
    """Fill a packed matrix with the variates of some rows and columns, and return it."""

    def draw(piece: slice) -> None:
        # Rows a power of two apart would all compete for the same few cache lines.
        part = np.empty((len(rows), piece.stop - piece.start + 16), dtype)[:, :-16]
        variates.fill(columns[piece], rows.start, part)
        block.put(part, piece.start)

    seconds = len(rows) * len(columns) * DRAW_SECONDS
    team.split(draw, len(columns), seconds, step, max(step, _PIECE // len(rows)))
    return block


def apply_block(block: Any, X: Array, out: Array, scale: float, add: bool = False) -> float:
    """Set `out` to a block's product with any rows, or add to it. Returns their sum of squares."""
    if not readable(X):
        X = contiguous(X, out.dtype)
    if not add and readable(out):
        return block.apply(X, out, scale)
    part = np.empty(out.shape, out.dtype)
    squares = block.apply(X, part, scale)
    store(part, out, add)
    return squares


def store(part: Array, out: Array, add: bool) -> None:
    if add:
        with np.errstate(over="ignore", invalid="ignore"):
            out += part
    else:
        out[:] = part


def multiplier(W: Array) -> Callable[[Matrix], Array]:
    """Return block -> block @ W in float64, on one thread."""
    d, m = W.shape
    packed = Strips(m, d, FLOAT64).put(np.ascontiguousarray(W.T, np.float64))

    def multiply(block: Matrix) -> Array:
        if sparse.issparse(block):
            return block @ W
        out = np.empty((len(block), m))
        apply_block(packed, block.astype(np.float64, copy=False), out, 1.0)
        return out

    return multiply


def times_transpose(A: Array, B: Array, team: Team) -> Array:
    """Return A @ B.T on the team's threads. BLAS would start, and leave spinning, its own."""
    packed = Strips(len(B), B.shape[1], B.dtype).put(np.ascontiguousarray(B))
    A, product = np.ascontiguousarray(A), np.empty((len(A), len(B)), B.dtype)
    seconds = A.size * len(B) * MULTIPLY_SECONDS
    team.split(lambda rows: packed.apply(A[rows], product[rows]), len(A), seconds, packed.height)
    return product
