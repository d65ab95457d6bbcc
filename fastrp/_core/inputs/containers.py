"""Takes values out of other libraries' containers, without importing those libraries."""

import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastrp._core.bits import Bits
from fastrp._core.inputs.exactness import EXACT_INTEGERS, lost_digits, rounding_error
from fastrp._core.inputs.tables import Table, as_table, is_from
from fastrp._core.messages import RowValueError, quoted

_USER_DEFINED = 2  # the `isbuiltin` of a dtype that another library adds to NumPy


def to_numpy(values: Any, name: str) -> NDArray[Any]:
    """Return dense values as an ndarray, without a copy if they are one. The dtype is unchecked.

    A column of vectors becomes a matrix.
    """
    if isinstance(values, Bits):
        raise TypeError(
            f"{name} is Bits, which only a search or a net with metric='hamming' or 'jaccard' "
            f"takes; pass such a metric, or unpack it with numpy.asarray({name})."
        )
    values = computed(values)
    row = first_masked_row(values)
    if row is not None:
        what = "masked" if isinstance(values, np.ndarray | list | tuple) else "null"
        raise RowValueError(f"{name} has a {what} value in row ", row, "; fill or drop it.")
    if table := as_table(values):
        _check_types(table, name)
    try:
        array = read_array(values, name)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give every row the same length.") from error
    if table and len(set(table.types)) > 1 and _may_hold_rounded_integers(array):
        _check_integers(table, name)
    return _stacked(array.ravel().tolist(), name) if _is_column_of_vectors(array) else array


def computed(values: Any) -> Any:
    """Return the values of a Dask collection. `np.asarray` would drop their mask."""
    return values.compute() if hasattr(values, "__dask_graph__") else values


def _check_types(table: Table, name: str) -> None:
    """Refuse dates and times, which become numbers as the columns all take one type."""
    for column_type in dict.fromkeys(table.types):
        label, values = _read_column(table, table.types.index(column_type), name)
        if values.dtype.kind in "mM" or is_from("polars", column_type, "Time"):
            raise TypeError(
                f"The {label} holds dates or times ({column_type}), not real numbers; drop it, "
                "or convert it to a number, such as the days since the first date."
            )


def _check_integers(table: Table, name: str) -> None:
    """Refuse the integers that were rounded as the columns all became floats."""
    for place in range(len(table.labels)):
        label, values = _read_column(table, place, name)
        if values.dtype.kind in "iu" and (lost := np.argwhere(lost_digits(values))).size:
            raise rounding_error(f"The {label}", values[tuple(lost[0])], lost[0, 0])


def _read_column(table: Table, place: int, name: str) -> tuple[str, NDArray[Any]]:
    label = f"column {quoted(table.labels[place])} of {name}"
    return label, read_array(table.column(place), label)


def _may_hold_rounded_integers(array: NDArray[Any]) -> bool:
    if array.dtype != np.float64 or array.size == 0:
        return False
    return not max(array.max(), -array.min()) < EXACT_INTEGERS  # a NaN hides the other values


def read_array(values: Any, name: str) -> NDArray[Any]:
    """Do as `np.asarray` does, but round no integer of a list, and read DLPack and bfloat16."""
    if hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
        return _from_dlpack(values, name)
    try:
        array = np.asarray(values)
    except (ValueError, MemoryError, OSError):
        raise
    except Exception as error:  # each library has errors of its own
        raise TypeError(
            f"NumPy cannot read {name}, a {type(values).__name__} ({error}); "
            "cast it to a type that NumPy has, such as int64 or float64."
        ) from error
    if array.dtype.isbuiltin == _USER_DEFINED and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    if isinstance(values, list | tuple) and _may_hold_rounded_integers(array):
        return _with_exact_integers(values, array)
    return array


def _with_exact_integers(values: Any, floats: NDArray[Any]) -> NDArray[Any]:
    """Undo the rounding of large integers, which NumPy reads as floats in a mixed list."""
    objects = np.array(values, object)
    are_integers = [issubclass(kind, numbers.Integral) for kind in set(map(type, objects.flat))]
    if all(are_integers) and floats.min() >= 0:
        return objects.astype(np.uint64)
    return objects if any(are_integers) else floats


def first_masked_row(values: Any) -> int | None:
    """Find the first row that is masked, or null in Arrow. `np.asarray` may fill such rows in."""
    if np.ma.isMaskedArray(values):
        masked = np.ma.is_masked(values)
        return int(np.argwhere(np.atleast_1d(values.mask))[0, 0]) if masked else None
    if is_from("pyarrow", values, "Array", "ChunkedArray"):
        return int(np.argmax(values.is_null())) if values.null_count else None
    if is_from("pyarrow", values, "Table", "RecordBatch"):
        rows = map(first_masked_row, values.columns)
        return min((row for row in rows if row is not None), default=None)
    if not isinstance(values, list | tuple):
        return None
    if not any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values))):
        return None  # far faster than asking each row
    return next((row for row, each in enumerate(values) if np.ma.is_masked(each)), None)


def _from_dlpack(tensor: Any, name: str) -> NDArray[Any]:
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise TypeError(
            f"NumPy cannot read {name}, a {type(tensor).__name__} ({error}); "
            "copy it to the CPU as float32."
        ) from error


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or (
        getattr(value, "ndim", 0) > 0 and not sparse.issparse(value)
    )


def _is_column_of_vectors(array: NDArray[Any]) -> bool:
    """Recognise what NumPy makes of a pandas, Arrow or polars column whose cells are vectors."""
    is_column = array.ndim == 1 or array.shape[1:] == (1,)
    return array.dtype == object and is_column and any(map(_is_vector, array.flat))


def _stacked(cells: list[Any], name: str) -> NDArray[Any]:
    for row, cell in enumerate(cells):
        if not _is_vector(cell):
            found = f"{name} holds {quoted(cell)} instead of a vector in row "
            raise RowValueError(found, row, "; drop that row.")
        if len(cell) != len(cells[0]):
            found = f"{name} is not rectangular: its vectors have {len(cells[0])} values until row "
            raise RowValueError(found, row, f", which has {len(cell)}; give them one length.")
    return to_numpy(cells, name)


def is_sparse_frame(values: Any) -> bool:
    """Say whether this is a pandas DataFrame of real numbers, half or more of it sparse columns."""
    if not is_from("pandas", values, "DataFrame"):
        return False
    pandas, dtypes = sys.modules["pandas"], values.dtypes.tolist()
    n_sparse = sum(isinstance(dtype, pandas.SparseDtype) for dtype in dtypes)
    return 0 < len(dtypes) <= 2 * n_sparse and all(
        isinstance(dtype, np.dtype | pandas.SparseDtype) and dtype.kind in "fiub"
        for dtype in dtypes
    )


def from_sparse_frame(frame: Any, name: str) -> sparse.csc_array:
    """Return a frame that `is_sparse_frame` as CSC. At most one column is dense at a time."""
    rows, values = zip(*(_entries(column, name) for _, column in frame.items()), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    for some_rows, some_values in zip(rows, values, strict=True):
        if (lost := np.flatnonzero(lost_digits(some_values))).size:
            raise rounding_error(name, some_values[lost[0]], some_rows[lost[0]])
    data = np.concatenate(values)
    if data.dtype == np.float16:  # which SciPy does not store
        data = data.astype(np.float32)
    return sparse.csc_array((data, np.concatenate(rows), starts), shape=frame.shape)


def _entries(column: Any, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows of a column that may not be zero, and their values."""
    fill = getattr(column.dtype, "fill_value", None)
    gaps_are_missing = fill is not None and sys.modules["pandas"].isna(fill)
    if gaps_are_missing and column.hasnans:
        raise RowValueError(
            f"{name} holds NaN in row ",
            column.isna().to_numpy().argmax(),
            f" of its sparse column {quoted(column.name)}, whose fill value is NaN; "
            "if the gaps stand for 0, call .fillna(0).",
        )
    if not gaps_are_missing and fill == 0:
        return column.array.sp_index.to_int_index().indices, column.array.sp_values
    values = column.to_numpy()
    rows = np.flatnonzero(values)
    return rows, values[rows]
