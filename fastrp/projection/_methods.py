"""The ways to multiply dense rows by R. Each class is the whole description of one.

The costs choose the method and the bytes set the cut into blocks, so changing a number here changes
the last bits of some results. None of them may depend on the instruction set.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastrp._core.inputs.arrays import FLOAT32, Array
from fastrp._core.numerics.products import DenseBlock, draw_into
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection import _costs
from fastrp.projection._bands import BAND_ROWS, dense_bands, listed_bands, row_bands
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import CHUNK, LOOKUP_SPAN, MOST_DOTS, SHEET_HEAD
from fastrp_ext.core.products import DotRows, Strips
from fastrp_ext.projection.panels import GATHER_COLUMNS, Gather, Hadamard, Lookup, Scatter

Bands = Iterator[tuple[range, DenseBlock]]  # some rows of R, and their part of a block


class Method(ABC):
    """One way to apply one matrix in one working type."""

    name: ClassVar[str]
    # Each further block costs a pass over the result, and a larger one falls out of cache.
    block_bytes: ClassVar[int]
    # Bounds the temporary arrays of a block whose columns take few bytes, and X's converted rows.
    most_columns: ClassVar[int]

    def __init__(self, spec: MatrixSpec, variates: Variates, dtype: np.dtype[Any]) -> None:
        self.spec, self.variates, self.dtype = spec, variates, dtype

    @staticmethod
    @abstractmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        """Say whether this method can apply the matrix."""

    @abstractmethod
    def row_cost(self) -> float:
        """Return the cost of projecting one row."""

    @abstractmethod
    def column_bytes(self) -> float:
        """Return the bytes that a block holds for each column of R."""

    @abstractmethod
    def draw(self, columns: Array, team: Team) -> Bands:
        """Yield the block of some consecutive columns, in the `row_bands` of R."""


class _WholeMatrix(Method):
    """Holds every entry in the working type, and so serves any kind."""

    block_bytes = 6 << 20
    most_columns = 1 << 18

    def column_bytes(self) -> float:
        return self.spec.k * self.dtype.itemsize

    def _filled(self, packing: type[Strips | DotRows], columns: Array, team: Team) -> Bands:
        k = self.spec.k
        if self.variates.listed and k > BAND_ROWS:  # or each band would list its columns again
            for band, drawn in dense_bands(self.variates, columns, k, self.dtype):
                yield band, packing(len(band), len(columns), self.dtype).put(drawn)
            return
        for band in row_bands(k):
            block = packing(len(band), len(columns), self.dtype)
            yield band, draw_into(block, self.variates, columns, band, self.dtype, team)


class StripsMethod(_WholeMatrix):
    """A packed multiply-add tile, as in BLAS, with the outputs across the lanes."""

    name = "strips"
    LEAST_OUTPUTS = 8  # fewer leave lanes idle, and cost as much

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return True

    def row_cost(self) -> float:
        return self.spec.d * (max(self.spec.k, self.LEAST_OUTPUTS) + _costs.STRIPS_PACK_VALUE)

    def draw(self, columns: Array, team: Team) -> Bands:
        return self._filled(Strips, columns, team)


class DotsMethod(_WholeMatrix):
    """A few inner products, with the columns across the lanes."""

    name = "dots"

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return spec.k <= MOST_DOTS

    def row_cost(self) -> float:
        d, k = self.spec.d, self.spec.k
        column = _costs.DOTS_READ_VALUE + k * _costs.DOTS_TERM
        return d * column + _costs.DOTS_OUTPUT * k + _costs.DOTS_ROW

    def draw(self, columns: Array, team: Team) -> Bands:
        return self._filled(DotRows, columns, team)


class _PanelMethod(Method):
    """Transposes rows of X into a panel and only adds, so the entries must be 0 and ±1."""

    block_bytes = 2 << 20
    most_columns = 1 << 16

    def _panel_cost(self, *, step: int, load: float, sums: float) -> float:
        """Return a row's cost, from those of one column. Loads are padded to `step` columns."""
        d = self.spec.d
        return (
            math.ceil(d / step) * step * load + d * sums + _costs.PANEL_STORE_OUTPUT * self.spec.k
        )


class _LookupMethod(_PanelMethod):
    """Tables of the signed sums of a few columns, so that one addition serves them all."""

    name = "lookup"
    BASE: ClassVar[int]  # the values that an entry can take
    RECORD_BYTES = 8  # one output's lookups in one pass

    def column_bytes(self) -> float:
        return self.RECORD_BYTES * (self.spec.k + SHEET_HEAD) / LOOKUP_SPAN[self.BASE]

    def draw(self, columns: Array, team: Team) -> Bands:
        for band in row_bands(self.spec.k):
            block = Lookup(len(band), len(columns), self.dtype, self.BASE)
            yield band, draw_into(block, self.variates, columns, band, FLOAT32, team, block.span)


class SignLookupMethod(_LookupMethod):
    """Lookups for entries ±1."""

    BASE = 2

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return spec.kind == "sign"

    def row_cost(self) -> float:
        step, sums = LOOKUP_SPAN[self.BASE], _costs.SIGN_LOOKUP_ENTRY * self.spec.k
        return self._panel_cost(step=step, load=_costs.SIGN_TABLE_COLUMN, sums=sums)


class TernaryLookupMethod(_LookupMethod):
    """Lookups for entries 0 and ±1, too many to list."""

    BASE = 3

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return spec.kind == "sparse" and not variates.listed

    def row_cost(self) -> float:
        step, sums = LOOKUP_SPAN[self.BASE], _costs.TERNARY_LOOKUP_ENTRY * self.spec.k
        return self._panel_cost(step=step, load=_costs.TERNARY_TABLE_COLUMN, sums=sums)


class GatherMethod(_PanelMethod):
    """One addition for each listed entry, output by output."""

    name = "gather"
    ENTRY_BYTES = 2  # a uint16 that names the entry's column in the panel
    RUN_BYTES = 10  # a uint32 bound for each sign, and on average one entry of padding

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return variates.listed

    def _runs(self) -> int:
        return self.spec.k * math.ceil(self.spec.d / GATHER_COLUMNS)

    def row_cost(self) -> float:
        sums = _costs.GATHER_ENTRY * self.spec.weight
        entries = self._panel_cost(step=1, load=_costs.PANEL_LOAD_VALUE, sums=sums)
        return entries + _costs.GATHER_RUN * self._runs()

    def column_bytes(self) -> float:
        return self.ENTRY_BYTES * self.spec.weight + self.RUN_BYTES * self._runs() / self.spec.d

    def draw(self, columns: Array, team: Team) -> Bands:
        for band, indptr, codes in listed_bands(self.variates, columns, self.spec.k):
            yield band, Gather(len(band), self.dtype, indptr, codes)


class ScatterMethod(_PanelMethod):
    """One addition for each listed entry, column by column, for an R whose rows are very sparse."""

    name = "scatter"
    most_columns = 1 << 18  # here the pass over the result is most of a block's cost
    ENTRY_BYTES = 5  # a uint8 column and a uint32 code
    CHUNK_BYTES = 8  # an int64 bound

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return variates.listed

    def row_cost(self) -> float:
        sums = _costs.SCATTER_ENTRY * self.spec.weight
        return self._panel_cost(step=1, load=_costs.PANEL_LOAD_VALUE, sums=sums)

    def column_bytes(self) -> float:
        return self.ENTRY_BYTES * self.spec.weight + self.CHUNK_BYTES / CHUNK

    def draw(self, columns: Array, team: Team) -> Bands:
        for band, indptr, codes in listed_bands(self.variates, columns, self.spec.k):
            yield band, Scatter(len(band), self.dtype, indptr, codes)


class HadamardMethod(_PanelMethod):
    """A fast transform of each chunk of columns, and then only the wanted rows."""

    name = "hadamard"

    @staticmethod
    def applies(spec: MatrixSpec, variates: Variates) -> bool:
        return spec.kind == "srht"

    def row_cost(self) -> float:
        sums = _costs.HADAMARD_PICK * self.spec.k / CHUNK
        return self._panel_cost(step=CHUNK, load=_costs.HADAMARD_COLUMN, sums=sums)

    def column_bytes(self) -> float:
        return self.dtype.itemsize  # a sign

    def draw(self, columns: Array, team: Team) -> Bands:
        signs, first = self.variates.signs(columns), self.variates.first + columns[0]
        for band in row_bands(self.spec.k):
            picks = self.variates.picks[band.start : band.stop]
            yield band, Hadamard(picks, signs, first=first, dtype=self.dtype)


# Of two that cost the same, the earlier is chosen.
METHODS: tuple[type[Method], ...] = (
    StripsMethod,
    DotsMethod,
    SignLookupMethod,
    TernaryLookupMethod,
    GatherMethod,
    ScatterMethod,
    HadamardMethod,
)
