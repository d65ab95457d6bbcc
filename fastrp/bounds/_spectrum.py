"""The eigenvalues of the data's second moment, on which the parametric bounds rest."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, as_array, as_vector
from fastrp._core.messages import quoted
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.row_blocks import as_rows, blocks, squared_norms
from fastrp._core.runtime.team import Advance, Team
from fastrp._core.scalars import as_count
from fastrp.bounds._conditions import as_amount, as_size
from fastrp.flips._geometry import row_lengths

_LARGEST_GRAM = 2048  # a Gram matrix of this side takes 32 MiB, and seconds to diagonalise
_FAINT = 1e-8  # under this share of the largest, a Gram matrix's eigenvalue loses half its digits
_ZERO = 1e-22  # under this share, one that was measured again is still lost in rounding


class Spectrum:
    """The eigenvalues of E[xx'], the uncentred second moment. `spectrum` finds them from data.

    Parameters
    ----------
    eigenvalues : array_like
        All of them or the largest ones, in any order.
    rest : float
        The sum of those left out.
    d : int, default: the number of eigenvalues
        The number of features. Required if `rest` is positive.

    Attributes
    ----------
    eigenvalues : read-only ndarray, largest first
    trace : float
        The mean squared norm of a point.
    rank : int
        Exact if `rest` is 0, else an upper limit.

    Examples
    --------
    >>> Spectrum([1, 4, 0])
    Spectrum(trace=5, largest=4, rank=2, d=3)
    """

    def __init__(self, eigenvalues: ArrayLike, *, rest: float = 0.0, d: int | None = None) -> None:
        self.eigenvalues = values = _as_eigenvalues(eigenvalues, "eigenvalues")
        self.eigenvalues.flags.writeable = False
        self.rest = as_amount(rest, "rest")
        if d is None and self.rest:
            raise ValueError(f"rest={rest} says that eigenvalues were left out, so pass d.")
        self.d = len(values) if d is None else as_size(d, "d", len(values) + bool(self.rest))
        self.trace = float(self.eigenvalues.sum()) + self.rest
        self.rank = self.d if self.rest else int(np.count_nonzero(self.eigenvalues))

    def residual(self, k: int) -> Array:
        """Approximate the eigenvalues of what least squares cannot recover from k Gaussian rows.

        A linear model with coordinates c along the eigenvectors has a mean squared error near
        `sum(residual * c**2)`. This is the large-k limit, and no bound.

        Examples
        --------
        >>> Spectrum(np.ones(4)).residual(1)
        array([0.75, 0.75, 0.75, 0.75])
        """
        from scipy.optimize import brentq

        k = as_size(k, "k")
        if self.rest:
            raise ValueError("residual needs every eigenvalue, but this spectrum left some out.")
        values = self.eigenvalues
        if k >= self.rank:
            return np.zeros_like(values)
        low, high = np.log([values[self.rank - 1] / (2 * self.rank), 2 * self.trace])
        level = np.exp(brentq(lambda t: np.sum(values / (values + np.exp(t))) - k, low, high))
        return values * (level / (values + level))

    def __repr__(self) -> str:
        return (
            f"Spectrum(trace={self.trace:.4g}, largest={self.eigenvalues[0]:.4g}, "
            f"rank{'<=' if self.rest else '='}{self.rank}, d={self.d})"
        )


def as_spectrum(value: Any) -> Spectrum:
    """Return a Spectrum, given one or all the eigenvalues."""
    if isinstance(value, Spectrum):
        return value
    values = as_array(value, "spectrum")
    if values.ndim != 1:
        raise ValueError(
            f"spectrum must be a Spectrum or a list of all the eigenvalues, but has shape "
            f"{values.shape}; bounds.spectrum(X) finds them from data."
        )
    return Spectrum(_as_eigenvalues(values, "spectrum"))


def _as_eigenvalues(given: ArrayLike, name: str) -> Array:
    """Return the values largest first, with any that rounding made negative set to 0."""
    values = np.sort(as_vector(given, name))[::-1]
    if values.size == 0 or values[-1] < -1e-12 * values[0]:
        raise ValueError(
            f"{name} must hold one or more eigenvalues from 0 up, not {quoted(values)}."
        )
    return np.maximum(values, 0)


def spectrum(X: Matrix, n_leading: int = 128, *, progress: bool = False) -> Spectrum:
    """Find the eigenvalues of X'X / n.

    If n or d is at most 2,048, all of them come from the Gram matrix of the shorter side. Those
    under 1e-22 of the largest count as 0, or as `rest` if they show once rows and columns are
    rescaled. Otherwise Lanczos iteration finds the leading ones from products with X, and the trace
    gives the sum of the rest. NumPy's BLAS does the work.

    Parameters
    ----------
    X : array_like or sparse, of shape (n, d)
    n_leading : int
        How many to find when both sides are long. A bound at k has no use for more than k.

    Examples
    --------
    >>> spectrum([[2, 0, 0], [0, 4, 0]]).eigenvalues
    array([8., 2.])
    """
    n_leading = as_count(n_leading, "n_leading")
    X = as_rows(X, "X")
    n, d = X.shape
    trace = mean_square(X)
    if trace == 0:
        return Spectrum([0.0], d=d)
    if sparse.issparse(X):  # hashed features leave most columns empty
        used, columns = np.unique(X.indices, return_inverse=True)
        X = sparse.csr_array((X.data, columns, X.indptr), (n, len(used)))
    side = min(X.shape)
    with Team(1, progress).bar("Spectrum", None) as advance:
        if side <= _LARGEST_GRAM:
            tall = X if X.shape[0] >= X.shape[1] else as_rows(X.T, "X")
            values = _all_squares(tall, advance) / n
            rank = int(np.count_nonzero(values))
            if rank == side or not _has_uneven_scales(tall):
                return Spectrum(values, d=d)
            # Giving the rows and then the columns one length keeps the rank, and lets it show.
            even = as_rows(unit_rows(as_rows(unit_rows(tall).T, "X")).T, "X")
            hidden = max(0, int(np.count_nonzero(_all_squares(even, advance))) - rank)
            leading, rest, rank = values[values > 0], hidden * _ZERO * values.max(), rank + hidden
        else:
            leading = _leading_squares(X, min(n_leading, side - 1), trace, advance) / n
            rest = max(trace - leading.sum(), 0) + len(leading) * np.finfo(float).eps * trace
            rank = side
    found = Spectrum(leading, rest=rest, d=d)
    found.rank = rank
    return found


def _has_uneven_scales(X: Matrix) -> bool:
    """Say whether some row or column is so small that rounding could hide its direction."""
    lengths = np.concatenate([row_lengths(X), row_lengths(as_rows(X.T, "X"))])
    return bool(lengths[lengths > 0].min() < _FAINT * lengths.max())


def mean_square(X: Matrix) -> float:
    """Return the mean squared norm of the rows, if its own square is well within range."""
    with np.errstate(over="ignore"):
        trace = float(squared_norms(X).mean())
    if not 1e-140 < trace < 1e140 and (X.max() or X.min()):
        raise ValueError(
            f"The rows of X have a mean squared norm of {trace:.3g}, outside 1e-140 to 1e140; "
            "rescale X, and the model to match."
        )
    return trace


def _all_squares(X: Matrix, advance: Advance) -> Array:
    """Return the squared singular values of a matrix with few columns."""

    def gram(basis: Array | None) -> Array:
        total: Any = 0
        for _, block in blocks(X, 1 if basis is None else basis.shape[1]):
            part = block if basis is None else block @ basis
            product = part.T @ part
            total += product.toarray() if sparse.issparse(product) else product
            advance(1)
        return total

    values, vectors = np.linalg.eigh(gram(None))
    # Beside one huge column or a large offset, real directions look like rounding error. Taking
    # them for 0 would understate the rank, so measure them again without the large ones.
    faint = values < _FAINT * values[-1]
    if faint.any():
        values[faint] = np.linalg.eigvalsh(gram(vectors[:, faint]))
    return np.where(values > _ZERO * values[-1], values, 0)


def _leading_squares(X: Matrix, count: int, scale: float, advance: Advance) -> Array:
    """Return the largest squared singular values, iterating on the shorter side."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    n, d = X.shape
    # Sparse blocks are slow to cut, so they are kept. Dense ones may be large copies, so are not.
    parts = partial(iter, list(blocks(X))) if sparse.issparse(X) else partial(blocks, X)

    def product(v: Array) -> Any:
        """Multiply by X'X or XX', whichever is smaller."""
        advance(1)
        if d <= n:
            return sum((block @ v) @ block for _, block in parts()) / scale
        row = sum(v[rows] @ block for rows, block in parts())
        return np.concatenate([block @ row for _, block in parts()]) / scale

    size = min(n, d)
    start = np.random.default_rng(0).standard_normal(size)
    operator = LinearOperator((size, size), product, dtype=np.float64)
    return np.maximum(eigsh(operator, count, v0=start, return_eigenvectors=False), 0) * scale
