"""The method for dense rows, and the cut of R into blocks of columns.

Both depend on the matrix's spec and the working type alone, so a row gets the same bits in any
batch.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastrp._core.numerics.products import DenseBlock
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection import _cache
from fastrp.projection._bands import BAND_ROWS
from fastrp.projection._methods import METHODS, Method
from fastrp_ext.core import isa
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import CHUNK, DEPTH, DRAW_BATCH
from fastrp_ext.core.memory import footprint
from fastrp_ext.projection.rows import RowProduct

# A larger R is drawn again by every call. This is read once, since it decides the method, and a
# later change of the cache's limit must not change the bits of a result.
_TOO_LARGE_TO_KEEP = _cache.LIMIT
_REDRAW_PENALTY = 1.5  # on the cost of a method that would have to do so
_WHOLE_TILES = math.lcm(DEPTH, CHUNK)  # a multiple of the columns that each kind of tile takes
_TALL_COLUMN_BYTES = 1 << 16  # with taller columns, `_WHOLE_TILES` of them are too large a block
_TABLE_ENTRY_BYTES = 8
_LEAST_ROWS = 4  # fewer take as long, because they wait for R to come from memory


class Plan:
    """`count` blocks of `width` columns, which are kept in `blocks` if they fit the cache."""

    def __init__(self, spec: MatrixSpec, dtype: np.dtype[Any]) -> None:
        variates = spec.variates()
        candidates = [each for each in METHODS if each.applies(spec, variates)]
        self.method = min([each(spec, variates, dtype) for each in candidates], key=_row_cost)
        self.d = spec.d
        self.row_seconds = in_seconds(self.method.row_cost(), dtype.itemsize)
        self.width = _block_width(self.method)
        self.count = math.ceil(spec.d / self.width)
        self.is_one_piece = self.count == 1 and spec.k <= BAND_ROWS
        block_bytes = math.ceil(self.method.column_bytes() * spec.d / self.count)
        self.nbytes = self.count * footprint(block_bytes) + variates_bytes(spec, variates)
        self.blocks: list[list[tuple[range, DenseBlock]] | None] | None = None
        if self.nbytes <= _cache.LIMIT:
            self.blocks = [None] * self.count
        self.drawn_product: RowProduct | None = None  # once `row_product` has made it

    def seconds(self, n: int) -> float:
        """Return roughly how long n rows take one thread."""
        return max(n, _LEAST_ROWS) * self.row_seconds

    def columns(self, at: int) -> slice:
        """Return the columns of one block."""
        return slice(at * self.width, min((at + 1) * self.width, self.d))

    def bands(self, at: int, team: Team) -> Iterable[tuple[range, DenseBlock]]:
        """Return each band of one block's rows, with that part of R packed for the method."""
        kept = None if self.blocks is None else self.blocks[at]
        if kept is not None:
            return kept
        columns = self.columns(at)
        drawn = self.method.draw(np.arange(columns.start, columns.stop), team)
        if self.blocks is None:
            return drawn
        self.blocks[at] = kept = list(drawn)
        return kept

    def row_product(self, team: Team) -> RowProduct | None:
        """Return all the blocks as one product for a single row, or None if they are not kept."""
        if self.drawn_product is None and self.blocks is not None:
            blocks = [[band for _, band in self.bands(at, team)] for at in range(self.count)]
            self.drawn_product = RowProduct(blocks, self.method.spec.scale)
        return self.drawn_product


def variates_bytes(spec: MatrixSpec, variates: Variates) -> int:
    """Return the size of the generator's table of picked rows or of gaps, if it has one."""
    has_table = spec.kind == "srht" or (spec.kind == "sparse" and variates.listed)
    return _TABLE_ENTRY_BYTES * spec.k if has_table else 0


def kept_plan(spec: MatrixSpec, dtype: np.dtype[Any]) -> Plan | None:
    """Return the plan if the cache has it."""
    return _cache.get((spec, dtype, isa.chosen()))


def plan_for(spec: MatrixSpec, dtype: np.dtype[Any]) -> Plan:
    """Return the plan, with any blocks that earlier calls left in the cache."""
    plan = kept_plan(spec, dtype)
    if plan is None:
        plan = Plan(spec, dtype)
        if plan.blocks is not None:
            _cache.put((spec, dtype, isa.chosen()), plan, plan.nbytes)
    return plan


def _row_cost(method: Method) -> float:
    redrawn = method.column_bytes() * method.spec.d > _TOO_LARGE_TO_KEEP
    return method.row_cost() * (_REDRAW_PENALTY if redrawn else 1)


def _block_width(method: Method) -> int:
    """Return the width of the fewest nearly equal blocks that the method's limits allow."""
    d, column_bytes = method.spec.d, method.column_bytes()
    step = _WHOLE_TILES if column_bytes <= _TALL_COLUMN_BYTES else DRAW_BATCH
    widest = min(max(method.block_bytes / column_bytes, step), method.most_columns)
    return step * math.ceil(d / math.ceil(d / widest) / step)
