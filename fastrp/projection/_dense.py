"""X @ R.T for dense X.

R is cut into blocks of columns, and the blocks' products are added in order. The method and the
cut depend on the law and the working type alone, so a row gets the same bits in any batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrp._core import cache
from fastrp._core.arrays import FLOAT32, SAFE_SQUARES, Array
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import INLINE_SECONDS, Team
from fastrp._core.products import apply_block, draw_into, store
from fastrp._core.seeds import MatrixSpec
from fastrp_ext.core import isa
from fastrp_ext.core.memory import footprint, readable
from fastrp_ext.core.products import FEW_OUTPUTS, Rows, Strips
from fastrp_ext.projection.panels import Gather, Hadamard, Lookup, Scatter

_CONVERTED = 1 << 19  # values of X converted at a time, where the tiles cannot read them
_TOO_LARGE_TO_KEEP = cache.LIMIT  # a larger R is drawn again by every call
_FEW_ROWS = 48  # up to here, threads share out the blocks and not the rows


class _Plan:
    """The method for one law and working type, with its blocks if they fit the cache."""

    def __init__(self, law: MatrixSpec, dtype: np.dtype[Any]) -> None:
        self.law, self.dtype, self.variates = law, dtype, law.variates()
        k, d = law.k, law.d

        def panel(step: int, per_column: float, per_entry: float) -> float:
            """The cost of a row in multiplications, with padding and both transposes."""
            return math.ceil(d / step) * step * per_column + d * per_entry + 6 * k

        # Each method's cost of a row, and the bytes that it holds for a column of R.
        methods = {"strips": (d * (max(k, 8) + 8.0), k * dtype.itemsize * 1.0)}
        if k <= FEW_OUTPUTS:
            methods["dots"] = d * (12.5 + k / 4) + 150 * k + 400, k * dtype.itemsize
        if law.kind == "sign":
            methods["lookup"] = panel(42, 28, 0.25 * k), (k + 2) / 5.25
        elif law.kind == "srht":
            methods["hadamard"] = panel(256, 30, k / 64), dtype.itemsize
        elif self.variates.listed:
            runs = k * math.ceil(d / 2048)
            cost = panel(1, 12, 2.5 * law.weight) + 30 * runs
            methods["gather"] = cost, 2 * law.weight + 10 * runs / d
            methods["scatter"] = panel(1, 12, 9 * law.weight), 5 * law.weight + 1 / 32
        elif law.kind == "sparse":
            methods["lookup"] = panel(24, 36, 0.4 * k), (k + 2) / 3

        def price(method: str) -> float:
            cost, column_bytes = methods[method]
            return cost * (1.5 if column_bytes * d > _TOO_LARGE_TO_KEEP else 1)

        self.method = min(methods, key=price)
        cost, column_bytes = methods[self.method]
        self.row_seconds = cost * MULTIPLY_SECONDS * dtype.itemsize / 4
        block_bytes = 6 << 20 if self.method in ("strips", "dots") else 2 << 20
        widest = 1 << 18 if self.method in ("strips", "dots", "scatter") else 1 << 16
        step = 256 if column_bytes <= 1 << 16 else 16
        self.count = math.ceil(d / min(max(block_bytes / column_bytes, step), widest))
        self.width = step * math.ceil(d / self.count / step)
        self.count = math.ceil(d / self.width)
        self.nbytes = self.count * footprint(math.ceil(column_bytes * d / self.count))
        self.blocks: list[Any] | None = [None] * self.count if self.nbytes <= cache.LIMIT else None

    def block(self, at: int, team: Team) -> Any:
        """Return one block of R, packed for the method."""
        if self.blocks is None:
            return self._draw(at, team)
        if self.blocks[at] is None:
            self.blocks[at] = self._draw(at, team)
        return self.blocks[at]

    def _draw(self, at: int, team: Team) -> Any:
        k, dtype, variates = self.law.k, self.dtype, self.variates
        columns = np.arange(at * self.width, min((at + 1) * self.width, self.law.d))
        if self.method == "hadamard":
            return Hadamard(variates.picks, variates.signs(columns), at * self.width, dtype)
        if self.method in ("gather", "scatter"):
            listed = Gather if self.method == "gather" else Scatter
            return listed(k, dtype, *variates.entries(columns))
        if self.method == "lookup":
            table = Lookup(k, len(columns), dtype, 2 if self.law.kind == "sign" else 3)
            return draw_into(table, variates, columns, range(k), FLOAT32, team, table.span)
        block = (Rows if self.method == "dots" else Strips)(k, len(columns), dtype)
        return draw_into(block, variates, columns, range(k), dtype, team)


def _plan(law: MatrixSpec, dtype: np.dtype[Any]) -> _Plan:
    key = law, dtype, isa.chosen()
    plan = cache.get(key)
    if plan is None:
        plan = _Plan(law, dtype)
        if plan.blocks is not None:
            cache.put(key, plan, plan.nbytes)
    return plan


def multiply(
    law: MatrixSpec,
    X: Array,
    out: Array,
    scale: float,
    team: Team,
    verify: Callable[[slice, slice], None],
) -> None:
    """Set out = scale * X @ variates.T.

    Calls `verify(rows, columns)` after each tile of X that may hold a value out of range.
    """
    plan = _plan(law, out.dtype)
    n = len(X)
    seconds = max(n, 4) * plan.row_seconds  # a lone row waits on memory
    if plan.count == 1 and seconds < INLINE_SECONDS and not team.shows_progress:
        if not apply_block(plan.block(0, team), X, out, scale) < SAFE_SQUARES:
            verify(slice(None), slice(None))
        return

    def columns(at: int) -> slice:
        return slice(at * plan.width, (at + 1) * plan.width)

    def whole_block(at: int) -> tuple[Array, float]:
        part = np.empty(out.shape, out.dtype)
        return part, apply_block(plan.block(at, Team(1)), X[:, columns(at)], part, scale)

    def some_rows(block: Any, at: int, rows: slice) -> None:
        if not apply_block(block, X[rows, columns(at)], out[rows], scale, at > 0) < SAFE_SQUARES:
            verify(rows, columns(at))
        advance((rows.stop - rows.start) / plan.count)

    with team.bar("Projecting", n) as advance:
        if n <= _FEW_ROWS and plan.count > 1:
            at_once = max(team.workers, _CONVERTED // out.size)
            threads = team if seconds >= INLINE_SECONDS or plan.blocks is None else Team(1)
            for first in range(0, plan.count, at_once):
                group = range(first, min(first + at_once, plan.count))
                for at, (part, squares) in zip(group, threads.map(whole_block, group), strict=True):
                    store(part, out, at > 0)
                    if not squares < SAFE_SQUARES:
                        verify(slice(None), columns(at))
                advance(n * len(group) / plan.count)
            return
        for at in range(plan.count):
            block = plan.block(at, team)
            width = min(plan.width, law.d - at * plan.width)
            copied = (0 if readable(X) else width) + (law.k if at or not readable(out) else 0)
            most = max(block.height, _CONVERTED // copied) if copied else n
            team.split(
                partial(some_rows, block, at), n, seconds * width / law.d, block.height, most
            )
