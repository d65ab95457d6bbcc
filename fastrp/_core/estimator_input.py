"""Lets the estimators take the containers and seeds that the functions take."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Matrix, as_array, as_matrix, check_rows, check_values
from fastrp._core.containers import is_sparse_frame, to_numpy
from fastrp._core.estimators import seed_from
from fastrp._core.quoting import short_messages
from fastrp._core.scalars import as_seed
from fastrp._core.tables import as_table, is_from

# isort: split
# Only now, since `_core.estimators` says what to install if scikit-learn is missing.
from sklearn.utils.validation import check_array, check_is_fitted, validate_data


def estimator_rows(estimator: Any, X: Any, *, reset: bool = False) -> Matrix:
    """Return X as `as_estimator_matrix` does, after recording or checking its columns and names."""
    if not reset:
        check_is_fitted(estimator)
    rows = as_estimator_matrix(X)
    has_names = getattr(X, "shape", None) == rows.shape  # unlike a table's one column of vectors
    validate_data(estimator, X if has_names else rows, reset=reset, skip_check_array=True)
    return rows


def as_estimator_matrix(X: Any) -> Matrix:
    """Return a shared `as_matrix` result with a row at least. An array is neither copied nor read.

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
    """Return the seed for scikit-learn's forms of `random_state`, and for those of `rng`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return seed_from(random_state)
    return as_seed(random_state, "random_state")
