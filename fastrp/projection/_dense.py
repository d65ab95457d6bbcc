"""X @ R.T for dense X: the products with the plan's blocks, added in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastrp._core.inputs.arrays import SAFE_SQUARES, Array
from fastrp._core.numerics.products import (
    DenseBlock,
    apply_block,
    is_read_in_place,
    lies_by_columns,
    store,
)
from fastrp._core.runtime.team import INLINE_SECONDS, Advance, Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection._plan import Plan, plan_for
from fastrp_ext.core.memory import readable

_TEMPORARY = 1 << 19  # values held at a time: converted rows of X, or products yet to be added
_FEW_ROWS = 48  # up to here, threads share out the blocks and not the rows
_FEW_OUTPUTS = 1 << 20  # but only for a result this small, since each thread holds a copy
# Fortran order comes from memory at full speed only in long runs of each column.
_RUN_ROWS = 192  # the fewest rows for a thread; a multiple of every instruction set's tile height
_FEW_RUNS = 4  # with at most this many such runs, threads share out the blocks, if there are enough

# Called with the rows and columns of each tile of X that may hold a value out of range.
Verify = Callable[[slice, slice], None]


def multiply(spec: MatrixSpec, X: Array, out: Array, team: Team, verify: Verify) -> None:
    """Set out = X @ R.T."""
    plan, scale = plan_for(spec, out.dtype), spec.scale
    seconds = plan.seconds(len(X))
    if plan.is_one_piece and seconds < INLINE_SECONDS and not team.shows_progress:
        [(_, block)] = plan.bands(0, team)
        if not apply_block(block, X, out, scale) < SAFE_SQUARES:
            verify(slice(None), slice(None))
        return
    share = _share_blocks if _has_few_rows(plan, X, out, team) else _share_rows
    with team.bar("Projecting", len(X)) as advance:
        share(plan, X, out, scale, seconds=seconds, team=team, verify=verify, advance=advance)


def _has_few_rows(plan: Plan, X: Array, out: Array, team: Team) -> bool:
    """Say whether the threads should share out the blocks of R, and not the rows of X."""
    if plan.count == 1 or out.size > _FEW_OUTPUTS:
        return False
    if len(X) <= _FEW_ROWS:
        return True
    return lies_by_columns(X) and len(X) <= _FEW_RUNS * _RUN_ROWS and plan.count >= team.workers


def _rows_at_once(block: DenseBlock, n: int, copied: int) -> int:
    """Return the most of n rows to take together, if `copied` values of each must be held."""
    return block.height * max(1, _TEMPORARY // (copied * block.height)) if copied else n


def _share_blocks(
    plan: Plan,
    X: Array,
    out: Array,
    scale: float,
    *,
    seconds: float,
    team: Team,
    verify: Verify,
    advance: Advance,
) -> None:
    """Let each thread draw and apply whole blocks, and add their products in order."""

    def product(at: int) -> tuple[Array, float]:
        source, part, squares = X[:, plan.columns(at)], np.empty(out.shape, out.dtype), 0.0
        for band, block in plan.bands(at, Team(1)):
            step = _rows_at_once(block, len(X), 0 if is_read_in_place(X) else source.shape[1])
            for row in range(0, len(X), step):
                outputs = part[row : row + step, band.start : band.stop]
                squares += apply_block(block, source[row : row + step], outputs, scale)
        return part, squares

    at_once = max(team.workers, _TEMPORARY // out.size)
    threads = team if seconds >= INLINE_SECONDS or plan.blocks is None else Team(1)
    for first in range(0, plan.count, at_once):
        group = range(first, min(first + at_once, plan.count))
        for at, (part, squares) in zip(group, threads.map(product, group), strict=True):
            store(part, out, add=at > 0)
            if not squares < SAFE_SQUARES:
                verify(slice(None), plan.columns(at))
        advance(len(X) * len(group) / plan.count)


def _share_rows(
    plan: Plan,
    X: Array,
    out: Array,
    scale: float,
    *,
    seconds: float,
    team: Team,
    verify: Verify,
    advance: Advance,
) -> None:
    """Take the blocks in turn, and let each thread apply the block to some of the rows."""

    def tile(block: DenseBlock, columns: slice, outputs: Array, rows: slice) -> None:
        part = outputs[rows]
        squares = apply_block(block, X[rows, columns], part, scale, add=columns.start > 0)
        if not squares < SAFE_SQUARES:
            verify(rows, columns)
        advance(part.size / (k * plan.count))

    n, k = out.shape
    for at in range(plan.count):
        columns = plan.columns(at)
        width = columns.stop - columns.start
        for band, block in plan.bands(at, team):
            copied_in = 0 if is_read_in_place(X) else width
            copied_out = 0 if at == 0 and readable(out) else len(band)
            most, multiple = _rows_at_once(block, n, copied_in + copied_out), block.height
            if lies_by_columns(X):
                multiple *= math.ceil(min(_RUN_ROWS, n / team.workers, most) / block.height)
            team.split(
                partial(tile, block, columns, out[:, band.start : band.stop]),
                n,
                seconds * width / plan.d * len(band) / k,
                multiple=multiple,
                most=most,
            )
