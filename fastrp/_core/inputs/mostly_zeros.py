"""Dense rows that are nearly all zeros, such as one-hot ones, are searched as sparse rows."""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, working_type

# With at most one nonzero in so many values, postings cost no more than brute force at their worst.
_VALUES_AN_ENTRY = 32
_GLANCE = 64  # rows that are counted first, so that dense data is not read in full


def seems_mostly_zeros(X: Matrix, Q: Matrix | None) -> bool:
    """Say whether X is dense, yet at a glance it and its queries have few entries."""
    if not isinstance(X, np.ndarray) or X.shape[1] < _VALUES_AN_ENTRY:
        return False
    return has_few_entries(_glance(X)) and (Q is None or has_few_entries(_glance(Q)))


def _glance(X: Matrix) -> Matrix:
    return X[:: max(1, X.shape[0] // _GLANCE)] if isinstance(X, np.ndarray) else X


def has_few_entries(X: Matrix) -> bool:
    """Say whether the nonzeros are so few that postings would beat any codes."""
    entries = np.count_nonzero(X != 0) if isinstance(X, np.ndarray) else X.nnz
    return entries * _VALUES_AN_ENTRY <= X.shape[0] * X.shape[1]


def as_sparse(X: Array) -> sparse.csr_array:
    """Convert rows to CSR in their working type, several times as fast as SciPy does."""
    rows, columns = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    values = X[rows, columns].astype(working_type(X))
    return sparse.csr_array((values, columns, starts), shape=X.shape)
