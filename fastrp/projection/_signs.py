"""The signs of X @ R.T as packed bits, a block of rows at a time."""

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, working_type
from fastrp._core.inputs.sparse_copies import snapshot, snapshot_rows
from fastrp._core.messages import rows_from
from fastrp._core.runtime.costs import READ_VALUE, in_seconds
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection import _forward
from fastrp.projection._checks import Wording, warn_of_lost_rows

# Of the products that are held at a time. Each block draws any R that is too large to be cached,
# and for sparse rows that is most of the work.
_DENSE_BYTES, _SPARSE_BYTES = 16 << 20, 128 << 20


def packed_signs(spec: MatrixSpec, X: Matrix, team: Team, wording: Wording) -> Array:
    """Return `np.packbits(X @ R.T > 0, axis=1)`, for an unchecked `as_matrix` result."""
    n, dtype, is_dense = X.shape[0], working_type(X), isinstance(X, np.ndarray)
    packed = allocate((n, -(-spec.k // 8)), np.uint8, "pass fewer rows at a time")
    step = max(1, (_DENSE_BYTES if is_dense else _SPARSE_BYTES) // (spec.k * dtype.itemsize))
    products = np.empty((min(step, n), spec.k), dtype)
    if not is_dense and X.format != "csr" and n > step:  # else each block would read all of X
        X = snapshot(X).tocsr()
    with team.bar("Projecting", n) as advance:
        for start in range(0, n, step):
            block, Y = snapshot_rows(X, slice(start, start + step)), products[: n - start]
            with rows_from(start):
                _forward.multiply_without_warning(spec, block, Y, team, wording)
            if start == 0 and spec.density is not None:
                warn_of_lost_rows(spec, block, Y, wording)
            _pack(Y, packed[start : start + step], team)
            advance(len(Y))
    return packed


def _pack(Y: Array, packed: Array, team: Team) -> None:
    def tile(rows: slice) -> None:
        packed[rows] = np.packbits(Y[rows] > 0, axis=1)

    team.split(tile, len(Y), in_seconds(Y.size * READ_VALUE))
