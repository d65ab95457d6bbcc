"""Products with a packed matrix. No kernel calls BLAS, whose bits depend on the batch."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT32, FLOAT64, Array, Matrix, contiguous
from fastrp._core.runtime.costs import DRAW_VARIATE, in_seconds
from fastrp._core.runtime.team import Team
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import DEPTH, LINE
from fastrp_ext.core.memory import readable
from fastrp_ext.core.products import Strips

_PIECE = 1 << 17  # variates drawn at a time, which stay in cache until they are packed
_ROW_PADDING = LINE // FLOAT32.itemsize  # values that fill a cache line at least


class DenseBlock(Protocol):
    """A packed matrix M that dense rows are multiplied by."""

    height: int  # the rows that its tile takes at once

    def apply(self, X: Array, out: Array, scale: float = 1) -> float:
        """Set out = scale * X @ M.T, and return the sum of squares of X."""

    def apply_transposed(self, A: Array, out: Array, scale: float = 1) -> float:
        """Do `apply` for X = A.T, with the same bits."""


class _Fillable(Protocol):
    def put(self, part: Array, first: int = 0) -> Any:
        """Store `part` as the columns from `first`."""


Fillable = TypeVar("Fillable", bound=_Fillable)


def empty_padded(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """Return an empty array with a gap after each row.

    Rows a power of two apart would all compete for the same few cache lines.
    """
    return np.empty((rows, columns + _ROW_PADDING), dtype)[:, :columns]


def draw_into(
    block: Fillable,
    variates: Variates,
    columns: Array,
    rows: range,
    dtype: np.dtype[Any],
    team: Team,
    step: int = DEPTH,
) -> Fillable:
    """Fill a packed matrix with the variates of some rows and columns, and return it.

    Each piece starts at a multiple of `step` columns, as the block's `put` demands.
    """

    def draw(piece: slice) -> None:
        part = empty_padded(len(rows), piece.stop - piece.start, dtype)
        variates.fill(columns[piece], rows.start, part)
        block.put(part, piece.start)

    seconds = in_seconds(len(rows) * len(columns) * DRAW_VARIATE)
    team.split(draw, len(columns), seconds, multiple=step, most=max(step, _PIECE // len(rows)))
    return block


def lies_by_columns(X: Array) -> bool:
    """Say whether X is as in Fortran order: nearer its next row than its next column."""
    return min(X.shape) > 1 and 0 < abs(X.strides[0]) < abs(X.strides[1])


def is_read_in_place(X: Array) -> bool:
    """Say whether `apply_block` needs no copy of X."""
    return readable(X.T if lies_by_columns(X) else X)


def apply_block(block: DenseBlock, X: Array, out: Array, scale: float, add: bool = False) -> float:
    """Set `out` to a block's product with any rows, or add to it. Returns their sum of squares."""
    apply: Callable[[Array, Array, float], float] = block.apply
    if not readable(X):
        if lies_by_columns(X):
            X, apply = X.T, block.apply_transposed
        X = X if readable(X) else contiguous(X, out.dtype)
    if not add and readable(out):
        return apply(X, out, scale)
    part = np.empty(out.shape, out.dtype)
    squares = apply(X, part, scale)
    store(part, out, add)
    return squares


def store(part: Array, out: Array, add: bool) -> None:
    """Copy `part` into `out`, or add it. The caller looks for overflow."""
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
    A, product = A if readable(A) else np.ascontiguousarray(A), np.empty((len(A), len(B)), B.dtype)
    seconds = in_seconds(A.size * len(B))
    team.split(lambda rows: packed.apply(A[rows], product[rows]), len(A), seconds, packed.height)
    return product
