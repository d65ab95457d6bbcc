"""R, or some of its columns, as a NumPy or SciPy matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import DRAW_VARIATE, in_seconds
from fastrp._core.runtime.memory import allocate, memory_limit
from fastrp._core.runtime.team import Team, checkpoint
from fastrp._core.seeds import MatrixSpec
from fastrp.projection._bands import BAND_ROWS, dense_bands, row_bands
from fastrp_ext.core.draws import Variates
from fastrp_ext.core.geometry import DRAW_BATCH

_MOST_COLUMNS = 1 << 18  # in one thread's tile, so that the array of their indices stays small
_DENSE_PIECE = 1 << 20  # entries drawn at a time on the way to a sparse matrix
_SPARSE_ENTRY_BYTES = 40  # for each entry and column, with the temporaries that build the matrix


def dense_matrix(spec: MatrixSpec, dtype: np.dtype[Any], team: Team) -> Array:
    """Return all of R."""
    k, d = spec.k, spec.d
    M = allocate((k, d), dtype, "apply the projection without its matrix")
    variates = spec.variates()

    def draw(columns: slice) -> None:
        chosen = np.arange(columns.start, columns.stop)
        if variates.listed and k > BAND_ROWS:  # or each band would list its columns again
            for band, drawn in dense_bands(variates, chosen, k, dtype):
                np.multiply(drawn, spec.scale, out=M[band.start : band.stop, columns])
        else:
            for band in row_bands(k):
                variates.fill(chosen, band.start, M[band.start : band.stop, columns], spec.scale)
        advance(len(chosen))

    seconds = in_seconds(k * d * DRAW_VARIATE)
    with team.bar("Drawing", d) as advance:
        team.split(draw, d, seconds, multiple=DRAW_BATCH, most=_MOST_COLUMNS)
    return M


def csc_matrix(spec: MatrixSpec, dtype: np.dtype[Any]) -> sparse.csc_array:
    """Return all of an R that has zeros."""
    if _SPARSE_ENTRY_BYTES * spec.d * (spec.weight + 1) > memory_limit():
        raise ValueError(
            f"The sparse matrix of shape {(spec.k, spec.d)} takes more than memory holds; "
            "apply the projection without its matrix."
        )
    return csc_columns(spec, np.arange(spec.d), dtype)


def csc_columns(spec: MatrixSpec, columns: Array, dtype: np.dtype[Any]) -> sparse.csc_array:
    """Return some columns, at least one, of an R that has zeros. Their indices must be int64."""
    variates = spec.variates()
    if variates.listed:
        return listed_columns(variates, columns, spec.k, dtype, spec.scale)
    count = min(len(columns), 1 + len(columns) * spec.k // _DENSE_PIECE)
    pieces = []
    for piece in np.array_split(columns, count):
        checkpoint()
        drawn = np.empty((spec.k, len(piece)), dtype)
        variates.fill(piece, 0, drawn, spec.scale)
        pieces.append(sparse.csc_array(drawn))
    return sparse.hstack(pieces, format="csc")


def listed_columns(
    variates: Variates, columns: Array, k: int, dtype: np.dtype[Any], scale: float
) -> sparse.csc_array:
    """Return `scale` times some columns of listed variates."""
    indptr, codes = variates.entries(columns, checkpoint)
    index = np.int32 if len(codes) <= np.iinfo(np.int32).max else np.int64
    values = np.array([scale, -scale], dtype)[codes & 1]
    rows = (codes >> 1).astype(index)
    block = sparse.csc_array((values, rows, indptr.astype(index)), shape=(k, len(columns)))
    block.sort_indices()
    return block
