"""Checks and conversions of array arguments. Scalars are checked in `scalars`.

`as_matrix` looks at shapes and structure and copies no value; `check_values` looks at the values;
`row_block` converts some rows to what a kernel reads. `as_points` does all three at once.
"""

import copy
import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from fastrp._core.inputs.containers import from_sparse_frame, is_sparse_frame, to_numpy
from fastrp._core.inputs.exactness import is_wider_than_float64, lost_digits, rounding_error
from fastrp._core.messages import RowTypeError, RowValueError, quoted
from fastrp._core.runtime.memory import check_repeats, check_room
from fastrp._core.runtime.team import Team

Array: TypeAlias = NDArray[Any]
# Whatever `as_matrix` accepts, or returns: SciPy's sparse classes carry no type information.
Matrix: TypeAlias = Any

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_PLAIN = frozenset(map(np.dtype, "?bBhHiIlLefd"))  # real types, accepted without more checks
_NARROW = frozenset(map(np.dtype, [np.uint8, np.int8, np.uint16, np.int16, np.float16]))
LARGEST = 1e150  # sums of squares of such values still fit in float64
SAFE_SQUARES = 1e290  # under this sum of squares, every value is in range and nothing overflows
_HALF_EXPONENT = 0x7C00  # these bits of a float16 are all set in NaN and infinity alone
_SCAN = 1 << 18  # values checked at a time, so that the second pass over them is in the cache


def as_array(values: Any, name: str) -> Array:
    """Return `values` as a real ndarray of any shape, without a copy if it is one.

    It is a view of our own, so that another thread can change its values but not its shape or type.
    """
    if type(values) is np.ndarray and (own := values.view()).dtype in _PLAIN:
        check_repeats(own, name)
        return own
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense, not {type(values).__name__}; call .toarray().")
    array = to_numpy(values, name).view()
    check_repeats(array, name)
    if array.dtype == object:
        return _from_objects(array, name)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name}; convert it first.")
    return array


def _from_objects(array: Array, name: str) -> Array:
    """Convert what a DataFrame with mixed or nullable columns gives."""
    if array.ndim == 0 and not isinstance(array.item(), numbers.Real):
        raise TypeError(f"{name} must be an array of real numbers, not {quoted(array.item())}.")
    kinds = set(map(type, array.flat))
    wrong = {
        kind
        for kind in kinds
        if not issubclass(kind, numbers.Number | np.bool_)
        or issubclass(kind, np.timedelta64)
        or (issubclass(kind, numbers.Complex) and not issubclass(kind, numbers.Real))
    }
    if wrong:
        at, value = next((at, v) for at, v in np.ndenumerate(array) if type(v) in wrong)
        error = RowTypeError if isinstance(value, str | bytes | complex) else RowValueError
        found = f"{name} holds {quoted(value)} in row "
        raise error(found, at[0], "; it must hold real numbers only.")
    try:
        floats = array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a magnitude above 1e150; rescale it.") from None
    check_values(np.atleast_1d(array), name)
    return floats


def unwrapped(X: Any, name: str) -> Matrix:
    """Return points in any container as a real ndarray or a sparse matrix, of any shape."""
    if type(X) is np.ndarray:
        return as_array(X, name)
    if is_sparse_frame(X):
        return from_sparse_frame(X, name)
    return X if sparse.issparse(X) else as_array(X, name)


def as_matrix(X: Any, name: str, *, shared: bool = False) -> Matrix:
    """Return X as a 2-D ndarray, or as a CSR, CSC or COO array whose structure is sound.

    A sparse matrix's indices are copied, since compiled code trusts them. If they stay `shared`
    with the user, which saves memory, follow them only through `sparse_copies`.
    """
    X = unwrapped(X, name)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, one point a row, but has shape {X.shape}; "
            f"use {_reshaping_advice(X.shape, name)}."
        )
    if X.shape[1] == 0:
        raise ValueError(f"{name} has shape {X.shape}; it needs at least one column.")
    return X if isinstance(X, np.ndarray) else _as_sparse(X, name, shared)


def _reshaping_advice(shape: tuple[int, ...], name: str) -> str:
    if len(shape) < 2:
        return f"{name}.reshape(1, -1) for one point or {name}.reshape(-1, 1) for one feature"
    return (
        f"{name}.reshape(-1, {shape[-1]}) if the points lie along the last axis, "
        f"or {name}.reshape({shape[0]}, -1) if each {name}[i] is one point"
    )


def _as_sparse(X: Any, name: str, shared: bool) -> Matrix:
    if X.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}; convert it first.")
    if not (shared and X.format in ("csr", "csc", "coo")):
        X = _with_own_indices(X)
    fault = _structure_fault(X)
    if fault:
        raise ValueError(f"{name} is a broken {X.format.upper()} matrix: {fault}; rebuild it.")
    # Fresh wrappers: SciPy caches flags on a matrix, and they go stale when its arrays are edited.
    if X.format == "coo":
        return sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape)
    if X.format in ("csr", "csc"):
        wrap = sparse.csr_array if X.format == "csr" else sparse.csc_array
        return wrap((X.data, X.indices, X.indptr), shape=X.shape)
    return _as_sparse(X.tocsr(), name, shared=True)  # its indices are ours already


def _with_own_indices(X: Any) -> Any:
    """Copy a sparse matrix's structure without reading it, since it is not checked yet."""
    if X.format == "dok":
        return X.copy()
    X = copy.copy(X)
    if X.format == "coo":
        X.coords = tuple(np.array(axis) for axis in X.coords)
    elif X.format == "lil":
        X.rows, X.data = (np.frompyfunc(list, 1, 1)(lists) for lists in (X.rows, X.data))
    elif X.format == "dia":
        X.offsets = np.array(X.offsets)
    else:
        X.indices, X.indptr = np.array(X.indices), np.array(X.indptr)
    return X


def _structure_fault(X: Any) -> str | None:
    """Say what would make compiled code, ours or SciPy's, read out of bounds."""
    if X.format == "coo":
        if not X.data.shape == X.row.shape == X.col.shape:
            return "its data and coordinates differ in length"
        return _index_fault(X.row, X.shape[0]) or _index_fault(X.col, X.shape[1])
    if X.format == "lil":
        same = len(X.rows) == X.shape[0] and list(map(len, X.rows)) == list(map(len, X.data))
        return None if same else "its rows and data differ in length"
    if X.format == "dia":
        same = X.data.ndim == 2 and X.offsets.shape == X.data.shape[:1]
        return None if same else "its offsets and data differ in length"
    if X.format not in ("csr", "csc", "bsr"):
        return None
    major, minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        major, minor = major // X.blocksize[0], minor // X.blocksize[1]
    indptr = X.indptr
    if indptr.dtype.kind != "i" or indptr.shape != (major + 1,) or indptr[0] != 0:
        return f"indptr must be {major + 1} integers that start at 0"
    falls = np.flatnonzero(indptr[1:] < indptr[:-1])
    if falls.size:
        return f"indptr falls after position {falls[0]}"
    if X.indices.shape != X.data.shape[:1] or indptr[-1] > len(X.indices):
        return "its indptr, indices and data disagree on the number of entries"
    return _index_fault(X.indices[: indptr[-1]], minor)


def _index_fault(indices: Array, size: int) -> str | None:
    if indices.dtype.kind != "i":
        return f"its indices are {indices.dtype}, not signed integers"
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < size:
            return f"index {index} is outside 0 to {size - 1}"
    return None


def working_type(X: Matrix) -> np.dtype[Any]:
    """Return float32 if that holds every value of X's dtype, else float64."""
    return FLOAT32 if X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2) else FLOAT64


def stored_type(X: Matrix) -> np.dtype[Any]:
    """Return X's own dtype if it is a narrow one that the tiles read, else its working type."""
    return X.dtype if isinstance(X, np.ndarray) and X.dtype in _NARROW else working_type(X)


def row_bytes(X: Matrix) -> float:
    """Return the mean size of a row in the working type, with its indices if it is sparse."""
    size = working_type(X).itemsize
    return X.shape[1] * size if isinstance(X, np.ndarray) else X.nnz * (size + 8) / X.shape[0]


def as_float_type(dtype: DTypeLike) -> np.dtype[Any]:
    """Return `dtype` if it is float32 or float64."""
    try:
        chosen = np.dtype(dtype)
    except TypeError:
        chosen = np.dtype(object)
    if chosen not in (FLOAT32, FLOAT64):
        raise ValueError(f"dtype must be float32 or float64, not {quoted(dtype)}.")
    return chosen


def in_range(values: Array) -> bool:
    """Say whether every value is finite, at most `LARGEST` in magnitude, and held by float64."""
    if is_wider_than_float64(values.dtype) and lost_digits(values).any():
        return False
    if values.dtype.kind != "f" or values.size == 0:
        return True
    if values.dtype == np.float16:  # whose min and max NumPy finds ten times more slowly
        exponents = values.view(np.uint16) & _HALF_EXPONENT
        return bool(exponents.max() < _HALF_EXPONENT)
    return float(values.min()) >= -LARGEST and float(values.max()) <= LARGEST


def check_values(X: Matrix, name: str, team: Team | None = None) -> None:
    """Refuse the values that are not `in_range`, naming the first row that has one."""
    if X.dtype.kind != "f" and not is_wider_than_float64(X.dtype):
        return
    if sparse.issparse(X):
        if not in_range(X.data):
            entries = X.tocoo()
            bad = np.flatnonzero(_out_of_range(entries.data))
            first = bad[entries.row[bad].argmin()]
            raise _value_error(name, entries.data[first], entries.row[first])
        return
    X = np.atleast_1d(X)
    step = max(1, _SCAN // max(1, math.prod(X.shape[1:])))
    starts = range(0, len(X), step)
    if team and all(team.map(lambda start: in_range(X[start : start + step]), starts)):
        return
    for start in starts:
        block = X[start : start + step]
        if not in_range(block):
            at = tuple(np.argwhere(_out_of_range(block))[0])
            raise _value_error(name, block[at], start + at[0])


def _out_of_range(values: Array) -> Array:
    is_bad = lost_digits(values)
    if values.dtype.kind == "f":
        is_bad |= ~(np.abs(values) <= np.float64(LARGEST))
    return is_bad


def _value_error(name: str, value: Any, row: int) -> RowValueError:
    if not isinstance(value, np.floating) or abs(value) <= np.float64(LARGEST):
        return rounding_error(name, value, row)
    if np.isfinite(value):
        advice = "; magnitudes above 1e150 are refused, so rescale it."
        return RowValueError(f"{name} holds {value!s} in row ", row, advice)
    what = "NaN" if np.isnan(value) else "infinity"
    return RowValueError(f"{name} holds {what} in row ", row, "; drop or impute such values first.")


def are_under(values: Array, limit: int) -> bool:
    """Say whether all the values are from 0 to `limit` - 1."""
    return values.size == 0 or bool(values.min() >= 0 and values.max() < limit)


def is_packed(array: Array) -> bool:
    """Say whether an array is aligned and in C order."""
    return array.flags.c_contiguous and array.flags.aligned


def contiguous(array: Array, dtype: DTypeLike) -> Array:
    """Return an aligned, C-ordered array, copied only if need be. Overflow gives infinity."""
    if is_packed(array) and array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        return np.require(array, dtype, ["C", "A"])


def some_rows(X: Matrix, rows: slice) -> Matrix:
    """Return consecutive rows of an `as_matrix` result: a view of an array, or else CSR."""
    if isinstance(X, np.ndarray):
        return X[rows]
    start, stop = rows.start, min(rows.stop, X.shape[0])
    shape = (stop - start, X.shape[1])
    if shape == X.shape:
        return X.tocsr()
    if X.format == "coo":
        keep = (X.row >= start) & (X.row < stop)
        return sparse.csr_array((X.data[keep], (X.row[keep] - start, X.col[keep])), shape=shape)
    return X[start:stop].tocsr()


def row_block(X: Matrix, start: int, stop: int, dtype: DTypeLike) -> Matrix:
    """Return rows of an `as_matrix` result in C order, or as CSR with sorted, distinct indices.

    Copies only what has to change.
    """
    block = some_rows(X, slice(start, stop))
    if isinstance(block, np.ndarray):
        return contiguous(block, dtype)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    structure = (contiguous(part, part.dtype) for part in (block.indices, block.indptr))
    return sparse.csr_array((contiguous(block.data, dtype), *structure), shape=block.shape)


def as_points(X: Any, name: str, dtype: DTypeLike | None = None) -> Matrix:
    """Return X, fully checked, as one `row_block` in `dtype` or else in its working type."""
    X = as_matrix(X, name)
    check_rows(X, name, 1)
    check_room(X, name, FLOAT64.itemsize)  # every caller keeps at least a number for each row
    check_values(X, name)
    return row_block(X, 0, X.shape[0], working_type(X) if dtype is None else dtype)


def check_rows(X: Matrix, name: str, least: int) -> None:
    """Refuse a matrix with fewer than `least` rows."""
    if X.shape[0] < least:
        raise ValueError(f"{name} has {X.shape[0]} rows; it needs at least {least}.")


def as_vector(values: Any, name: str, size: int | None = None) -> Array:
    """Return a checked 1-D float64 array. A single row or column is flattened."""
    if sparse.issparse(values) and (values.ndim == 1 or 1 in values.shape):
        values = as_matrix(values.reshape(1, -1) if values.ndim == 1 else values, name).toarray()
    vector = as_array(values, name)
    if vector.ndim == 2 and 1 in vector.shape:
        vector = vector.reshape(-1)
    if vector.ndim != 1 or size not in (None, len(vector)):
        wanted = "be 1-D" if size is None else f"have shape ({size},)"
        raise ValueError(f"{name} must {wanted}, but has shape {vector.shape}.")
    check_values(vector, name)
    return contiguous(vector, np.float64)


def check_output(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], X: Matrix) -> None:
    """Refuse an `out` that cannot take a result of this shape and type computed from X."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape} but the result has shape {shape}.")
    if out.dtype != dtype:
        raise ValueError(
            f"out has dtype {out.dtype} but the working type is {dtype}; "
            "change out, or set the working type with dtype=."
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only; open a memory map with mode 'r+' or 'w+'.")
    if np.may_share_memory(out, X if isinstance(X, np.ndarray) else X.data):
        raise ValueError("out overlaps X, which is never modified; pass a separate array.")
