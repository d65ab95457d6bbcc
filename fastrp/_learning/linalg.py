"""Products whose bits do not depend on any number of threads, for use in place of `@`.

`@` calls BLAS, whose bits do, and only a process-wide setting can limit its threads. Training
turns a change in the last bit into different predictions, so it uses what is here.
"""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, contiguous
from fastrp._core.numerics.products import times_transpose
from fastrp._core.runtime.team import Team
from fastrp_ext.core.products import Strips

_GRAM_PANEL = 128  # columns of a Gram matrix that are found at a time, from the diagonal down


def dot(a: Array, b: Array) -> float:
    """Return the inner product of two vectors."""
    return float(np.einsum("i,i", a, b))


def product(A: Matrix, B: Array, team: Team | None = None) -> Array:
    """Return A @ B, for dense or sparse A. B is a matrix or a vector, and is copied."""
    if sparse.issparse(A):
        return A @ B  # SciPy's own loops
    if B.ndim == 1:
        return np.einsum("ij,j", A, B)
    dtype = np.result_type(A, B, np.float32)
    if A.size == 0 or B.size == 0:
        return np.zeros((len(A), B.shape[1]), dtype)
    A, columns = contiguous(A, dtype), contiguous(B.T, dtype)
    if team is not None:
        return times_transpose(A, columns, team)
    out = np.empty((len(A), len(columns)), dtype)
    Strips(len(columns), A.shape[1], dtype).put(columns).apply(A, out)
    return out


def sparse_product(A: Matrix, B: Matrix) -> Array:
    """Return A @ B as a dense array, for two sparse matrices."""
    return (A @ B).toarray()


def gram(A: Matrix, team: Team | None = None) -> Array:
    """Return A @ A.T as a dense array, for dense or sparse A of floats."""
    if sparse.issparse(A):
        return sparse_product(A, A.T)
    A, G = contiguous(A, A.dtype), np.empty((len(A), len(A)), A.dtype)
    for start in range(0, len(A), _GRAM_PANEL):
        panel = slice(start, start + _GRAM_PANEL)
        G[start:, panel] = below = product(A[start:], A[panel].T, team)
        G[panel, start:] = below.T
    return G


def whitener(A: Array, least: float, team: Team | None = None) -> Array:
    """Return T with T'AT = I, for a symmetric A whose eigenvalues are at least `least` > 0.

    T is the inverse of the Cholesky factor, found for each half of A in turn. SciPy's factor
    depends on BLAS's threads from about 130 columns, and training would amplify the difference.
    """
    if len(A) == 1:
        return 1 / np.sqrt(np.maximum(A, least))  # only rounding can take a pivot lower
    half = len(A) // 2
    first = whitener(A[:half, :half], least, team)
    link = product(A[half:, :half], first, team)
    second = whitener(A[half:, half:] - gram(link, team), least, team)
    T = np.zeros_like(A)
    T[:half, :half], T[half:, half:] = first, second
    T[:half, half:] = -product(first, product(link.T, second, team), team)
    return T
