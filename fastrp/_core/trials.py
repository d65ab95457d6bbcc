"""Products of the rows of X with one vector a trial, for the Monte Carlo kernels.

Trials come in whole strips of the tile, so a trial's bits do not depend on how many there are.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, contiguous, row_block
from fastrp._core.columns import used_columns
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import Team
from fastrp._core.products import draw_into
from fastrp._core.scalars import as_count
from fastrp._core.seeds import MAX_TRIALS, MatrixSpec, Purpose
from fastrp_ext.core.memory import readable
from fastrp_ext.core.products import Columns, Strips
from fastrp_ext.montecarlo.widths import TRIALS

_BLOCK_BYTES = 3 << 20  # of trial vectors, unless one batch of trials takes more
_PRODUCTS = 1 << 16  # held at a time by a thread


def padded_trials(n_trials: int) -> int:
    """Check `n_trials`, and round it up to whole batches."""
    return TRIALS * math.ceil(as_count(n_trials, "n_trials", 1, MAX_TRIALS) / TRIALS)


def normals(seed: int, purpose: Purpose) -> Any:
    """Return the generator whose row t is trial t's standard normal vector."""
    return MatrixSpec("gaussian", 1, MAX_TRIALS, seed, purpose).variates()


class Operand:
    """An `as_matrix` result to be multiplied in `dtype`. Only its `columns` in use get draws."""

    def __init__(self, X: Matrix, dtype: np.dtype[Any]) -> None:
        self.dtype, self.n, self.sparse = dtype, X.shape[0], sparse.issparse(X)
        if self.sparse:
            X = row_block(X, 0, self.n, dtype)
            self.columns, self._slots = used_columns(X.indices, X.shape[1])
            self._indptr = X.indptr.astype(np.int64)
        else:
            self.columns = np.arange(X.shape[1])
        self.X = X
        terms = X.size * (5 if self.sparse else 1) + 12 * self.n
        self.trial_seconds = terms * MULTIPLY_SECONDS * dtype.itemsize / 4

    def blocks(self, trials: range) -> list[range]:
        """Cut whole batches of trials into the blocks that are multiplied at once."""
        fit = _BLOCK_BYTES // (max(1, len(self.columns)) * self.dtype.itemsize * TRIALS)
        step = TRIALS * min(max(fit, 1), 8)
        return [trials[start : start + step] for start in range(0, len(trials), step)]

    def new_block(self, count: int) -> Any:
        """Return room for `count` vectors over `columns`."""
        return (Columns if self.sparse else Strips)(count, len(self.columns), self.dtype)

    def draw(self, variates: Any, trials: range, team: Team) -> Any:
        """Return a block of normal vectors."""
        block = self.new_block(len(trials))
        return draw_into(block, variates, self.columns, trials, self.dtype, team)

    def pieces(self, rows: slice, count: int) -> list[slice]:
        """Cut rows so that their products with `count` vectors stay in cache."""
        copied = not self.sparse and not readable(self.X)
        step = max(12, _PRODUCTS // max(count, copied * len(self.columns) // 16) // 12 * 12)
        return [slice(at, min(at + step, rows.stop)) for at in range(rows.start, rows.stop, step)]

    def multiply(self, block: Any, rows: slice, out: Array, centre: Array | None = None) -> float:
        """Set `out` to the products of some rows less `centre`; return their sum of squares."""
        if self.sparse:
            block.apply(self._indptr[rows.start : rows.stop + 1], self._slots, self.X.data, out, 1)
            return 0.0
        part = self.X[rows]
        if not readable(part):
            part = contiguous(part, self.dtype)
        return block.apply(part, out, 1, centre)

    def times(self, vector: Array, team: Team) -> tuple[Array, float]:
        """Return X @ vector, and the sum of squares of a dense X."""
        block, out = self.new_block(1), np.empty((self.n, 1), self.dtype)
        block.put(vector[None, self.columns].astype(self.dtype, order="C"))

        def tile(rows: slice) -> float:
            return sum(self.multiply(block, part, out[part]) for part in self.pieces(rows, 1))

        return out.ravel(), sum(team.split(tile, self.n, 12 * self.trial_seconds))
