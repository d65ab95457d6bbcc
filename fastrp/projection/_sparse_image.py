"""X @ R.T as a sparse matrix, for sparse X and an R that has zeros."""

from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Matrix, check_values, row_block
from fastrp._core.inputs.sparse_copies import snapshot
from fastrp._core.numerics.used_columns import without_empty_columns
from fastrp._core.runtime.costs import SPARSE_PRODUCT_TERM, in_seconds
from fastrp._core.runtime.team import Team
from fastrp.projection import Projection
from fastrp.projection._checks import Wording, sample_step, warn_of_lost_rows
from fastrp.projection._matrices import csc_columns


def has_zeros(R: Projection) -> bool:
    """Say whether R is of a sparse kind, and not at a density of 1."""
    return R._spec.is_sparse and R.density != 1


def sparse_image(R: Projection, X: Matrix, dtype: np.dtype[Any], team: Team) -> sparse.csr_array:
    """Return X @ R.T, drawing only the columns of R that X uses."""
    X = snapshot(X)
    check_values(X, "X")
    spec, n = R._spec, X.shape[0]
    X = row_block(X, 0, n, dtype)
    columns, narrow = without_empty_columns(X)
    if len(columns) == 0:  # `narrow` keeps one empty column, which any column of R will match
        columns = np.arange(1)
    drawn = csc_columns(spec, columns, dtype).T
    seconds = in_seconds(X.nnz * (1 + spec.weight) * SPARSE_PRODUCT_TERM)
    Y = sparse.vstack(team.split(lambda rows: narrow[rows] @ drawn, n, seconds), format="csr")
    if not np.isfinite(Y.data).all():
        raise ValueError(f"X overflows {dtype} when projected; rescale it or pass it as float64.")
    if spec.density is not None:
        step = sample_step(n)
        warn_of_lost_rows(spec, X[::step], Y[::step].toarray(), Wording("X"))
    return Y
