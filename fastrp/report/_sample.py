"""The rows that `analyze` works on: how many there are, and their form."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, working_type
from fastrp._core.inputs.labels import as_labels
from fastrp._core.messages import quoted
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.splits import renumbered
from fastrp._core.numerics.used_columns import without_empty_columns
from fastrp.neighbors._metrics import Metric

LONGEST_GRAM = 2048  # the side of the largest matrix that is decomposed, in cubic time
_MOST_FRACTIONS = 256  # more distinct ones suggest a numeric target
_ALIKE_COLUMNS = ("gaussian", "sign", "sjlt")  # kinds that draw each column alike, whatever d is

# The size of the sample, which bounds a trial's time and memory whatever n is.
_MOST_ROWS = 10_000
_MOST_SCANNED_ROWS = 3000  # under a metric that must measure every pair
_MOST_VALUES = 1 << 24  # that the sample stores: 128 MiB in float64
_MOST_SCORES = 16_000_000  # pairs of a row and a class; a sample has no more classes than rows
_FEWEST_SAMPLED = 200  # rows, however long they are, so that 50 are tested on
_PAIRED_ROWS = 1000  # all their pairs are measured for each projection, in quadratic time

# Recall falls as rows are added, so where it is the target every k is tried among this many.
_MOST_SEARCHED_ROWS = 1 << 17
_MOST_SEARCHED_VALUES = 1 << 26  # 256 MiB in float32
_SPARSE_ENTRY_VALUES = 8  # the room that a sparse entry takes in float64, with its index and a copy


def sample_size(X: Matrix, metric: Metric, n_classes: int) -> int:
    """Return how many rows a trial splits."""
    n, d = X.shape
    rows_for_search = _MOST_ROWS if metric.screens_pay(_MOST_ROWS, d) else _MOST_SCANNED_ROWS
    rows_for_gram = _MOST_ROWS if d <= LONGEST_GRAM else LONGEST_GRAM  # it has the shorter side
    rows_for_memory = max(_FEWEST_SAMPLED, _MOST_VALUES // max(1, X.size // n))
    rows_for_scores = max(math.isqrt(_MOST_SCORES), _MOST_SCORES // n_classes)
    return min(n, rows_for_search, rows_for_gram, rows_for_memory, rows_for_scores)


def searched_size(X: Matrix, metric: Metric) -> int:
    """Return among how many rows recall can be measured at every k; 0 to keep to the sample."""
    n, d = X.shape
    if not metric.screens_pay(n, d):
        return 0
    stored = _SPARSE_ENTRY_VALUES * X.nnz // n if sparse.issparse(X) else d
    return min(n, _MOST_SEARCHED_ROWS, _MOST_SEARCHED_VALUES // max(stored, 1))


def class_labels(y: ArrayLike, n: int) -> tuple[Array, Array]:
    """Return the classes and each row's place among them, unless y seems to be a numeric target."""
    classes, codes = as_labels(y, n)
    has_fractions = classes.dtype.kind == "f" and bool((classes % 1).any())
    if len(classes) > (min(_MOST_FRACTIONS, n // 2) if has_fractions else n // 2):
        raise ValueError(
            f"y has {len(classes):,} distinct values in {n:,} rows, too many for class labels "
            f"(two rows each, and at most {_MOST_FRACTIONS} fractions); bin it, or leave it out."
        )
    return classes, codes


def sampled_codes(classes: Array, codes: Array, rows: Array) -> Array:
    """Return the classes of the sampled rows, numbered from 0."""
    present, codes = np.unique(codes[rows], return_inverse=True)
    if len(present) < 2:
        raise ValueError(
            f"y has only the class {quoted(classes.tolist()[present[0]])} in {len(rows):,} "
            "sampled rows; pass a sample with two or more classes, or leave y out."
        )
    return codes


def sampled_units(units: Array, rows: Array, has_groups: bool) -> Array:
    """Return the units of the sampled rows, numbered from 0."""
    units = renumbered(units[rows])
    if has_groups and units.max() == 0:
        raise ValueError(
            f"groups puts all {len(rows):,} sampled rows together, once groups that hold equal "
            "rows are joined; pass two or more groups, and drop the rows that they share."
        )
    return units


def swept_rows(X: Matrix, kind: str, metric: Metric) -> Matrix:
    """Return a copy near the origin, moved and scaled only in ways that the metric cannot see."""
    dtype = working_type(X)
    if sparse.issparse(X) and X.nnz and kind in _ALIKE_COLUMNS:
        X = without_empty_columns(X)[1]
    if metric.ignores_lengths:
        X = unit_rows(X)
    elif not metric.is_users_code:
        X = near_origin(X, shifts=metric.ignores_shifts)[0]
    return X.astype(dtype, copy=False)


def near_origin(X: Matrix, *, shifts: bool) -> tuple[Matrix, Array, float]:
    """Return (X - origin) / unit in float64, with the origin and the unit.

    No value then exceeds 1, so squares stay in range. The origin is a typical row if `shifts`, so
    that centring the squares does not cancel their digits, and otherwise it is 0.
    """
    origin: Matrix = typical_row(X) if shifts else np.zeros((1, 1))
    X = moved_block(X, slice(0, X.shape[0]), origin) if shifts else X.astype(FLOAT64)
    values = X.data if sparse.issparse(X) else X
    unit = math.ldexp(1, math.frexp(max(values.max(initial=0), -values.min(initial=0)))[1])
    values /= unit  # exactly, since it is a power of two
    return X, (origin.toarray() if sparse.issparse(origin) else origin)[0], unit


def paired_rows(X: Matrix) -> int:
    """Return how many leading rows have all their pairs measured: enough to hold two points."""
    n = X.shape[0]
    for count in min(n, _PAIRED_ROWS), n:
        if (X[1:count] != X[: count - 1]).sum():
            return count
    raise ValueError(
        f"The {n:,} sampled rows of X are all equal to the metric; pass data that varies."
    )
