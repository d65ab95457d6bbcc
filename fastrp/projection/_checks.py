"""Checks of a projection's result: rows that overflowed, and rows that were lost."""

import warnings
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.sparse_copies import row_batches, snapshot_rows
from fastrp._core.messages import RowValueError
from fastrp._core.seeds import MatrixSpec

_SCANNED = 1 << 18  # values checked at a time, so that the mask stays small
_BATCH = 1 << 22  # stored entries of X that are looked through at a time
_SAMPLED_ROWS = 256  # enough to see a share of lost rows that matters
_FEWEST_ROWS = 8  # fewer say too little about a share, and the check would slow a small call
_RARE_EMPTY_COLUMN = 1e-3  # a row is lost no more often than one column of R is empty
_NOTABLE_LOSS = 0.01  # the least share that the warning would not round to 0%


class Wording(NamedTuple):
    """How messages speak of the points, which the caller passed as rows or as columns."""

    name: str
    point: str = "row"  # or "column"
    way_to_float64: str = "pass dtype=numpy.float64"

    def as_passed(self, X: Matrix) -> Matrix:
        """Return the points, whose rows are X, as the caller passed them."""
        return X if self.point == "row" else X.T


def check_result(result: Array, wording: Wording) -> None:
    """Refuse a result that overflowed although its input was in range."""
    step = max(1, _SCANNED // result.shape[1])
    for start in range(0, len(result), step):
        finite = np.isfinite(result[start : start + step]).all(axis=1)
        if not finite.all():
            raise RowValueError(
                f"{wording.point.capitalize()} ",
                start + finite.argmin(),
                f" of {wording.name} overflows {result.dtype} when projected; "
                f"rescale it or {wording.way_to_float64}.",
            )


def sample_step(n: int) -> int:
    """Return the distance between the rows that `warn_of_lost_rows` looks at, of n."""
    return n // _SAMPLED_ROWS or 1


def warn_of_lost_rows(spec: MatrixSpec, X: Matrix, Y: Array, wording: Wording) -> None:
    """Warn if a sample of the rows shows a very sparse R sending real points to zero."""
    if len(Y) < _FEWEST_ROWS or _empty_column_chance(spec) < _RARE_EMPTY_COLUMN:
        return
    if spec.whole_d is not None:  # the other columns may keep the row
        return
    step = sample_step(len(Y))
    lost = np.flatnonzero(~Y[::step].any(axis=1)) * step
    if len(lost) == 0:
        return
    if isinstance(X, np.ndarray):
        count = sum(X[row].any() for row in lost)
    else:
        count = _count_nonzero_rows(X, lost)
    share = count / len(Y[::step])
    if share >= _NOTABLE_LOSS:
        warnings.warn(
            f"About {share:.0%} of the {wording.point}s were projected to zero: kind='sparse' at "
            f"density {spec.density:.3g} misses all their entries. kind='sjlt' keeps every "
            f"{'column' if wording.point == 'row' else 'row'}.",
            stacklevel=4,  # the caller of the public method
        )


def _count_nonzero_rows(X: Matrix, chosen: Array) -> int:
    """Count the `chosen` rows of a sparse matrix that hold a value other than 0."""
    count = 0
    for rows in row_batches(X, _BATCH):
        inside = chosen[(chosen >= rows.start) & (chosen < rows.stop)] - rows.start
        if len(inside):
            count += len(np.unique(snapshot_rows(X, rows)[inside].nonzero()[0]))
    return count


def _empty_column_chance(spec: MatrixSpec) -> float:
    return (1 - (spec.density or 1)) ** spec.k
