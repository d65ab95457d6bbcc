"""Products of the rows of X with one vector a trial, for the Monte Carlo kernels.

Trials come in whole strips of the tile, so a trial's bits do not depend on how many there are.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, contiguous, row_block
from fastrp._core.messages import EDITED
from fastrp._core.numerics.products import draw_into
from fastrp._core.numerics.row_blocks import cut
from fastrp._core.numerics.used_columns import used_columns
from fastrp._core.runtime.costs import READ_VALUE, SPARSE_TERM, WRITE_OUTPUT, in_seconds
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_count
from fastrp._core.seeds import MAX_TRIALS, MatrixSpec, Purpose
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import TRIAL_BATCH, tile_height
from fastrp_ext.core.memory import readable
from fastrp_ext.core.products import DotRows, Strips
from fastrp_ext.core.sparse_products import Columns

_BLOCK_BYTES = 6 << 20  # of trial vectors, or one batch if more; X is packed for each block
_MOST_BATCHES = 16  # in a block, so that a piece still has many rows to share each strip
_PRODUCTS = 1 << 16  # held at a time by a thread, so that they are reduced while in cache
_CONVERTED = 1 << 20  # values of X copied at a time, where the tiles cannot read them
_LONG_ROW = 256  # columns from which one vector is faster as `DotRows` than as a strip


def padded_trials(n_trials: int) -> int:
    """Check `n_trials`, and round it up to whole batches."""
    return TRIAL_BATCH * math.ceil(as_count(n_trials, "n_trials", 1, MAX_TRIALS) / TRIAL_BATCH)


def normals(seed: int, purpose: Purpose) -> Variates:
    """Return the generator whose row t is trial t's standard normal vector."""
    return MatrixSpec("gaussian", d=1, k=MAX_TRIALS, seed=seed, purpose=purpose).variates()


class Operand:
    """An `as_matrix` result to be multiplied in `dtype`. Only its `columns` in use get draws."""

    def __init__(self, X: Matrix, dtype: np.dtype[Any]) -> None:
        self.dtype, self.n, self.sparse = dtype, X.shape[0], sparse.issparse(X)
        if self.sparse:
            X = row_block(X, 0, self.n, dtype)
            self.columns, self._slots = used_columns(X.indices, X.shape[1])
            # The kernel trusts this copy, so it is checked after it is made.
            self._indptr = X.indptr.astype(np.int64)
            ends = np.concatenate([[0], self._indptr, [len(self._slots)]])
            if (ends[1:] < ends[:-1]).any():
                raise ValueError(EDITED)
        else:
            self.columns = np.arange(X.shape[1])
        self.X = X
        self.height = tile_height(dtype)  # rows are best cut at multiples of this
        cost = X.size * (SPARSE_TERM if self.sparse else 1) + WRITE_OUTPUT * self.n
        self.trial_seconds = in_seconds(cost, dtype.itemsize)

    def blocks(self, trials: range) -> list[range]:
        """Cut whole batches of trials into the blocks that are multiplied at once."""
        fit = _BLOCK_BYTES // (max(1, len(self.columns)) * self.dtype.itemsize * TRIAL_BATCH)
        return cut(trials, TRIAL_BATCH * min(max(fit, 1), _MOST_BATCHES))

    def new_block(self, count: int) -> Any:
        """Return room for `count` vectors over `columns`."""
        return (Columns if self.sparse else Strips)(count, len(self.columns), self.dtype)

    def draw(self, variates: Variates, trials: range, team: Team) -> Any:
        """Return a block of normal vectors."""
        block = self.new_block(len(trials))
        return draw_into(block, variates, self.columns, trials, self.dtype, team)

    def pieces(self, rows: slice, count: int) -> list[slice]:
        """Cut rows so that their products with `count` vectors stay in cache."""
        fit = _PRODUCTS // count
        if not self.sparse and not readable(self.X):
            fit = min(fit, _CONVERTED // len(self.columns))
        step = self.height * max(1, fit // self.height)
        return [slice(at, min(at + step, rows.stop)) for at in range(rows.start, rows.stop, step)]

    def multiply(self, block: Any, rows: slice, out: Array, centre: Array | None = None) -> float:
        """Set `out` to the products of some rows less `centre`; return dense rows' squares."""
        if self.sparse:
            indptr = self._indptr[rows.start : rows.stop + 1]
            block.apply(indptr, self._slots, self.X.data, out, scale=1)
            return 0.0
        part = self.X[rows]
        if not readable(part):
            part = contiguous(part, self.dtype)
        return block.apply(part, out) if centre is None else block.apply(part, out, centre=centre)

    def times(self, vector: Array, team: Team) -> tuple[Array, float]:
        """Return X @ vector, and the sum of squares of a dense X."""
        d, out = len(self.columns), np.empty((self.n, 1), self.dtype)
        is_dotted = d >= _LONG_ROW and not self.sparse
        block = DotRows(1, d, self.dtype) if is_dotted else self.new_block(1)
        block.put(vector[None, self.columns].astype(self.dtype, order="C"))

        def tile(rows: slice) -> float:
            return sum(self.multiply(block, part, out[part]) for part in self.pieces(rows, 1))

        seconds = READ_VALUE * self.trial_seconds  # each multiply-add waits for its value of X
        return out.ravel(), sum(team.split(tile, self.n, seconds))
