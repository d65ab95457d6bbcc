"""Y @ R, a block of R's columns at a time. Each block gives its own columns of the result."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.products import apply_block
from fastrp._core.runtime.costs import COPY_VALUE, SCALAR_TERM, WRITE_OUTPUT, in_seconds
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection._bands import dense_bands
from fastrp.projection._checks import Wording, check_result
from fastrp.projection._matrices import listed_columns
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import DRAW_BATCH, tile_height
from fastrp_ext.core.products import Strips

# These three choose the kind of block and its width, and so the last bits of a result.
_SPARSE_PAYS_BEYOND = 16  # rows of R for each entry, past which SciPy's scalar product is used
_BLOCK_ENTRIES = 1 << 20  # of R, held at a time
_COLUMN_OVERHEAD = 8  # the memory of a sparse column's bounds and temporaries, in entries

_TILE_VALUES = 1 << 20  # of Y and of the result, which a thread may have to copy


class _DenseBlocks:
    """Blocks of R for the product tile."""

    def __init__(self, spec: MatrixSpec, variates: Variates, dtype: np.dtype[Any]) -> None:
        self.spec, self.variates, self.dtype = spec, variates, dtype
        self.column_entries, self.column_cost = spec.k, spec.k + WRITE_OUTPUT

    def draw(self, columns: Array) -> Strips:
        block = Strips(len(columns), self.spec.k, self.dtype)
        for band, drawn in dense_bands(self.variates, columns, self.spec.k, self.dtype):
            block.put(np.ascontiguousarray(drawn.T), band.start)
        return block

    def apply(self, block: Strips, Y: Array, out: Array) -> None:
        apply_block(block, Y, out, self.spec.scale)


class _SparseBlocks:
    """Blocks of a listed R for SciPy's product."""

    def __init__(self, spec: MatrixSpec, variates: Variates, dtype: np.dtype[Any]) -> None:
        self.spec, self.variates, self.dtype = spec, variates, dtype
        self.column_entries = spec.weight + _COLUMN_OVERHEAD
        self.column_cost = SCALAR_TERM * spec.weight + COPY_VALUE

    def draw(self, columns: Array) -> sparse.csc_array:
        return listed_columns(self.variates, columns, self.spec.k, self.dtype, scale=1)

    def apply(self, block: sparse.csc_array, Y: Array, out: Array) -> None:
        out[:] = Y.astype(self.dtype) @ block * self.dtype.type(self.spec.scale)


def project_back(spec: MatrixSpec, Y: Matrix, dtype: np.dtype[Any], team: Team) -> Array:
    """Return Y @ R, for a checked `snapshot` Y."""
    n, d = Y.shape[0], spec.d
    X = allocate((n, d), dtype, "pass fewer rows at a time")
    Y = Y.tocsr() if sparse.issparse(Y) else Y
    variates = spec.variates()
    is_very_sparse = variates.listed and _SPARSE_PAYS_BEYOND * spec.weight < spec.k
    blocks = (_SparseBlocks if is_very_sparse else _DenseBlocks)(spec, variates, dtype)
    width = max(DRAW_BATCH, int(_BLOCK_ENTRIES / blocks.column_entries))

    def tile(block: Any, out: Array, rows: slice) -> bool:
        """Fill some rows of `out`, and say whether they are finite."""
        part = Y[rows].toarray() if sparse.issparse(Y) else Y[rows]
        with np.errstate(over="ignore", invalid="ignore"):
            blocks.apply(block, part, out[rows])
        return bool(np.isfinite(out[rows]).all())

    with team.bar("Projecting back", d) as advance:
        for first in range(0, d if n else 0, width):
            columns, out = np.arange(first, min(first + width, d)), X[:, first : first + width]
            finite = team.split(
                partial(tile, blocks.draw(columns), out),
                n,
                in_seconds(out.size * blocks.column_cost),
                multiple=tile_height(dtype),
                most=max(1, _TILE_VALUES // (width + spec.k)),
            )
            if not all(finite):
                check_result(out, Wording("Y"))
            advance(len(columns))
    return X
