"""X @ R.T as a dense array, with the checks of X's values and of the result."""

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, check_values, in_range
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection import _dense, _sparse
from fastrp.projection._checks import Wording, check_result, warn_of_lost_rows

_SAFE_IN_FLOAT32 = 1e18  # no row is long enough for a sum of smaller values to overflow


def multiply(spec: MatrixSpec, X: Matrix, out: Array, team: Team, wording: Wording) -> None:
    """Set out = X @ R.T, for an `as_matrix` result whose values have not been checked."""
    multiply_without_warning(spec, X, out, team, wording)
    if spec.density is not None:
        warn_of_lost_rows(spec, X, out, wording)


def multiply_without_warning(
    spec: MatrixSpec, X: Matrix, out: Array, team: Team, wording: Wording
) -> None:
    """Do as `multiply` does, but say nothing of rows that are projected to zero."""
    # Integers need no check. Rounding a large one is within the error of the product itself.
    has_floats = X.dtype.kind == "f"
    if isinstance(X, np.ndarray):
        # The tiles sum X's squares as they read it, so a tile is checked only if that sum is large.
        large_tiles: list[slice] = []

        def verify(rows: slice, columns: slice) -> None:
            if has_floats and not in_range(X[rows, columns]):
                check_values(wording.as_passed(X), wording.name)
            large_tiles.append(rows)

        _dense.multiply(spec, X, out, team, verify)
        may_overflow = bool(large_tiles)
    else:
        is_moderate = _is_moderate(X.data)
        if has_floats and not is_moderate:
            check_shared_values(wording.as_passed(X), wording.name)
        _sparse.multiply(spec, X, out, team)
        may_overflow = out.dtype == np.float32 and not is_moderate
    if may_overflow:
        check_result(out, wording)


def _is_moderate(values: Array) -> bool:
    """Say whether no value is NaN, or large enough to overflow a sum in float32."""
    if len(values) == 0:
        return True
    return float(values.min()) >= -_SAFE_IN_FLOAT32 and float(values.max()) <= _SAFE_IN_FLOAT32
