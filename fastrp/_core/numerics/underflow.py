"""The refusal of rows that float64 would put at distance 0, since their squares underflow."""

from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block
from fastrp._core.messages import RowValueError
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.runtime.team import Team

# Two floats that are each 0 or at least this large differ by 0 or by 2⁻⁵¹¹, whose square is normal.
_LEAST_SAFE = 2.0**-459
_SCANNED = 1 << 16  # values at a time, so that the flags stay in the cache


def has_tiny_values(X: Matrix, team: Team) -> bool:
    """Say whether any value is so small that a squared difference from it may underflow."""
    if X.dtype.kind != "f" or X.dtype.itemsize < FLOAT64.itemsize or X.size == 0:
        return False
    values = X.data if sparse.issparse(X) else X
    step = max(1, _SCANNED * len(values) // values.size)
    starts = range(0, len(values), step)
    return any(team.map(lambda start: _are_tiny(values[start : start + step]).any(), starts))


def _are_tiny(values: Array) -> Array:
    return (values < _LEAST_SAFE) & (values > -_LEAST_SAFE) & (values != 0)


def check_underflow(X: Matrix, name: str, team: Team) -> None:
    """Refuse a checked matrix if only tiny values tell a row from another, or from the origin.

    A tiny value beside ordinary ones, as among probabilities, changes no distance and is accepted.
    """
    if not has_tiny_values(X, team):
        return
    X = row_block(X, 0, X.shape[0], FLOAT64)
    flushed = X.copy()
    values = flushed.data if sparse.issparse(X) else flushed
    values[_are_tiny(values)] = 0
    vanishes = ((flushed != 0).sum(axis=1) == 0) & ((X != 0).sum(axis=1) > 0)
    is_lost = vanishes | (first_copies(flushed, team) != first_copies(X, team))
    if is_lost.any():
        raise RowValueError(
            f"{name} differs from 0 or from another row only by values under 1e-138 in row ",
            is_lost.argmax(),
            "; their squares underflow, so rescale it, or set such values to 0.",
        )
