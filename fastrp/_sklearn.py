"""scikit-learn's conventions for fitting, input, seeds, threads and results, in terms of ours."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from fastrp._core.bits import Bits
from fastrp._core.inputs.arrays import Matrix, as_array, as_matrix, check_rows, check_values
from fastrp._core.inputs.bit_rows import as_bits
from fastrp._core.inputs.column_names import check_column_names, column_names
from fastrp._core.inputs.containers import is_sparse_frame, to_numpy
from fastrp._core.inputs.exactness import is_wider_than_float64
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.inputs.tables import as_table, is_from
from fastrp._core.messages import short_messages
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import default_workers
from fastrp._core.scalars import as_count, as_seed

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError(
        "fastrp's estimators need scikit-learn; run: python -m pip install scikit-learn"
    ) from error

_Method = TypeVar("_Method", bound=Callable[..., Any])


def all_or_nothing(method: _Method) -> _Method:
    """Make a method leave its estimator as it was, if it fails or is interrupted.

    The method runs on a shallow copy, whose attributes then replace the estimator's in one step.
    So it may set and delete attributes, but must not edit their old values in place.
    """

    @wraps(method)
    def on_a_copy(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        draft.__dict__ = dict(vars(self))
        result = method(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(_Method, on_a_copy)


class Estimator(BaseEstimator):
    """The base of every estimator and transformer. All of them take sparse input."""

    set_params = all_or_nothing(BaseEstimator.set_params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def estimator_rows(estimator: Any, X: Any, *, reset: bool = False, bits: bool = False) -> Matrix:
    """Return X as `as_estimator_matrix` does or as `bits`, and record or check its columns."""
    if not reset:
        check_is_fitted(estimator)
    rows = X if bits and isinstance(X, Bits) else as_estimator_matrix(X)
    if bits:
        rows = as_bits(rows, "X")
        check_rows(as_matrix(rows.packed, "X"), "X", 1)
    check_room(rows, "X", 8)  # every estimator gives or keeps at least a float64 for each row
    has_names = getattr(X, "shape", None) == rows.shape  # unlike a table's one column of vectors
    validate_data(estimator, X if has_names else rows, reset=reset, skip_check_array=True)
    if reset:  # scikit-learn ignores names that are numbers
        estimator._column_names = column_names(X)
    check_column_names(column_names(X), getattr(estimator, "_column_names", None), "X", "the model")
    return rows


def as_estimator_matrix(X: Any) -> Matrix:
    """Return a shared `as_matrix` result with a row at least. An array is not copied.

    scikit-learn's validation would round large integers and turn dates and text into numbers, so
    it converts only what has been checked.
    """
    if is_from("pandas", X, "DataFrame") and not is_sparse_frame(X):
        X = _numeric_frame_as_array(X)
    try:
        rows = as_matrix(X, "X", shared=True)
        check_rows(rows, "X", 1)
    except (ValueError, TypeError):
        if not (sparse.issparse(X) or as_table(X)):
            array = to_numpy(X, "X")
            with short_messages():  # if scikit-learn refuses it too, callers expect its wording
                check_array(array, ensure_all_finite=False)
        raise
    if is_wider_than_float64(rows.dtype):  # a projection would round these
        check_shared_values(rows, "X")
    return rows


def _numeric_frame_as_array(frame: Any) -> Any:
    """Convert a frame of several numeric types. NumPy would make a Python object of each value."""
    dtypes = frame.dtypes.tolist()
    if len(dtypes) < 2 or any(dtype.kind not in "fiub" for dtype in dtypes):
        return frame
    integers = frame.loc[:, [dtype.kind in "iu" for dtype in dtypes]]
    check_values(as_array(integers, "X"), "X")
    return check_array(frame, ensure_all_finite=False)


def estimator_seed(random_state: Any) -> int:
    """Return the seed for any form of `rng`, or draw one from a `RandomState` or NumPy's own."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**64, dtype=np.uint64))
    return as_seed(random_state, "random_state")


def workers_from(n_jobs: int | None) -> int:
    """Return the number of threads: every core for None or -1, all but one for -2, and so on."""
    count = -1 if n_jobs is None else as_count(n_jobs, "n_jobs", -(2**31))
    if count == 0:
        raise ValueError("n_jobs must be positive, or None or -1 for every core, not 0.")
    return count if count > 0 else max(1, default_workers() + 1 + count)


def sparse_result(result: Matrix, given: Any = None) -> Matrix:
    """Return a CSR or CSC array as the class that scikit-learn would return for input `given`."""
    default = "sparray" if isinstance(given, sparse.sparray) else "spmatrix"
    if get_config().get("sparse_interface", default) == "sparray":
        return result
    return sparse.csr_matrix(result) if result.format == "csr" else sparse.csc_matrix(result)
