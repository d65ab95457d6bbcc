"""Random projections that are values: a seed and a shape, never a stored matrix."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._core.arrays import (
    Array,
    Matrix,
    as_array,
    as_float_type,
    as_matrix,
    check_output,
    check_values,
    in_range,
    working_type,
)
from fastrp._core.costs import DRAW_SECONDS, MULTIPLY_SECONDS
from fastrp._core.memory import allocate, memory_limit
from fastrp._core.parallel import Team, checkpoint
from fastrp._core.products import apply_block
from fastrp._core.row_errors import RowValueError
from fastrp._core.scalars import Rng, as_seed, check_format
from fastrp._core.seeds import MatrixSpec, projection_spec
from fastrp.projection import _dense, _sparse
from fastrp_ext.core.products import Strips

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_FORMAT = 1
_ADJOINT_BLOCK = 1 << 20  # entries of R held at a time
_TALLEST = 1 << 19  # rows drawn between two chances for Ctrl-C


class Projection:
    """A random k-by-d matrix R whose entries have mean 0 and variance 1/k.

    It is an immutable, hashable value that pickles in a few hundred bytes. The same arguments and
    seed give the same matrix on every CPU and in every release.

    Parameters
    ----------
    d, k : int
        The input and target dimensions.
    kind : {"gaussian", "sign", "sparse", "sjlt", "srht"}
        Normal entries; ±1; ±1 with probability `density`, else 0; `nonzeros` entries ±1 in each
        column; or random signs and k distinct rows of a Hadamard matrix.
    density : float, for "sparse" only; default 1/√d
    nonzeros : int, for "sjlt" only; default min(8, k)
    rng : None, int, SeedSequence or Generator
        An int is the seed; the others yield one.

    Examples
    --------
    >>> R = Projection(1000, 20, "sign", rng=0)
    >>> R(np.ones((5, 1000), np.uint8)).shape
    (5, 20)
    >>> R == Projection(1000, 20, "sign", rng=R.seed)
    True
    """

    __slots__ = ("_law",)

    def __init__(
        self,
        d: int,
        k: int,
        kind: str = "gaussian",
        *,
        density: float | None = None,
        nonzeros: int | None = None,
        rng: Rng = None,
    ) -> None:
        self._law: MatrixSpec = projection_spec(d, k, kind, density, nonzeros, as_seed(rng))

    @property
    def shape(self) -> tuple[int, int]:
        """(k, d)."""
        return self._law.k, self._law.d

    @property
    def kind(self) -> str:
        """The family of the entries."""
        return self._law.kind

    @property
    def seed(self) -> int:
        """The int that rebuilds this projection when passed as `rng`."""
        return self._law.seed

    @property
    def density(self) -> float | None:
        """The chance that an entry is not zero, for kind "sparse"; else None."""
        return self._law.density

    @property
    def nonzeros(self) -> int | None:
        """The entries in each column that are not zero, for kind "sjlt"; else None."""
        return self._law.nonzeros

    @property
    def _scale(self) -> float:
        return 1 / math.sqrt(self._law.weight)

    def __call__(
        self,
        X: Matrix,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Array:
        """Return X @ R.T as a dense array. A row gives the same bits alone or in any batch.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, d), or one point of shape (d,)
            A Dask array gives a lazy Dask array.
        dtype : float32 or float64
            The working and result type. By default float32 where that holds every value of X's
            dtype, else float64.
        out : ndarray of shape (n, k) in the working type, optional
            Where to write the result; a memory map will do.
        workers : int, default: every core available to the process
        progress : bool
        """
        team = Team(workers, progress)
        if type(X) is not np.ndarray and type(X).__module__.startswith("dask.array"):
            from fastrp.projection._lazy import project_lazily

            return project_lazily(self, X, dtype, out)
        X, lone = _as_rows(X, "X", self._law.d)
        chosen = working_type(X) if dtype is None else as_float_type(dtype)
        shape = (X.shape[0], self._law.k)
        if out is None:
            Y = allocate(shape, chosen, "pass a memory map as out=")
        else:
            check_output(out, shape[lone:], chosen, X)
            Y = np.asarray(out)[None] if lone else np.asarray(out)
        if X.shape[0]:
            self._multiply(X, Y, team)
        return (Y[0] if lone else Y) if out is None else out

    def _multiply(self, X: Matrix, Y: Array, team: Team) -> None:
        if isinstance(X, np.ndarray):
            doubts: list[slice] = []

            def verify(rows: slice, columns: slice) -> None:
                if not in_range(X[rows, columns]):
                    check_values(X, "X")
                doubts.append(rows)

            _dense.multiply(self._law, X, Y, self._scale, team, verify)
            if doubts:
                _check_result(Y, "X")
        else:
            check_values(X, "X")
            _sparse.multiply(self._law, X, Y, self._scale, team)
            if Y.dtype == np.float32 and X.nnz and max(X.data.max(), -float(X.data.min())) > 1e18:
                _check_result(Y, "X")
        if self._law.density is not None:
            _warn_of_lost_rows(self._law, X, Y)

    def adjoint(
        self,
        Y: Matrix,
        *,
        dtype: DTypeLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Array:
        """Return Y @ R, of shape (n, d), for Y of shape (n, k) or (k,).

        The arguments are those of a call. This is the transpose of R, not its inverse.
        """
        team = Team(workers, progress)
        k, d = self.shape
        Y, lone = _as_rows(Y, "Y", k)
        check_values(Y, "Y")
        chosen = working_type(Y) if dtype is None else as_float_type(dtype)
        n = Y.shape[0]
        X = allocate((n, d), chosen, "pass fewer rows at a time")
        Y = Y.tocsr() if sparse.issparse(Y) else Y
        variates = self._law.variates()
        listed = variates.listed and 16 * self._law.weight < k
        width = max(16, int(_ADJOINT_BLOCK / (self._law.weight + 8 if listed else k)))

        def tile(block: Any, columns: slice, rows: slice) -> bool:
            part = Y[rows].toarray() if sparse.issparse(Y) else Y[rows]
            with np.errstate(over="ignore", invalid="ignore"):
                if listed:
                    X[rows, columns] = part.astype(chosen) @ block * chosen.type(self._scale)
                else:
                    apply_block(block, part, X[rows, columns], self._scale)
            return bool(np.isfinite(X[rows, columns]).all())

        with team.bar("Projecting back", d) as advance:
            for first in range(0, d if n else 0, width):
                columns = np.arange(first, min(first + width, d))
                if listed:
                    block = _listed_block(variates, columns, k, chosen, 1)
                else:
                    drawn = np.empty((k, len(columns)), chosen)
                    variates.fill(columns, 0, drawn)
                    block = Strips(len(columns), k, chosen).put(np.ascontiguousarray(drawn.T))
                terms = 30 * self._law.weight + 60 if listed else k + 20
                seconds = n * len(columns) * terms * MULTIPLY_SECONDS
                task = partial(tile, block, slice(first, first + width))
                if not all(team.split(task, n, seconds, 6, max(1, (1 << 20) // (width + k)))):
                    _check_result(X[:, first : first + width], "Y")
                advance(len(columns))
        return X[0] if lone else X

    def matrix(
        self, dtype: DTypeLike = np.float64, *, workers: int | None = None, progress: bool = False
    ) -> Array:
        """Return R as a fresh dense array of shape (k, d)."""
        team = Team(workers, progress)
        k, d = self.shape
        M = allocate((k, d), as_float_type(dtype), "apply the projection without its matrix")
        variates = self._law.variates()

        def draw(columns: slice) -> None:
            chosen = np.arange(columns.start, columns.stop)
            for first in range(0, k, _TALLEST):
                checkpoint()
                variates.fill(chosen, first, M[first : first + _TALLEST, columns], self._scale)
            advance(columns.stop - columns.start)

        with team.bar("Drawing", d) as advance:
            team.split(draw, d, k * d * DRAW_SECONDS, 16, 1 << 18)
        return M

    def sparse_matrix(self, dtype: DTypeLike = np.float64) -> sparse.csc_array:
        """Return R as a fresh CSC array of shape (k, d), for the kinds "sparse" and "sjlt"."""
        if self.kind not in ("sparse", "sjlt"):
            raise ValueError(f"A projection of kind {self.kind!r} has no zeros; use matrix().")
        d, chosen = self._law.d, as_float_type(dtype)
        if 40 * d * (self._law.weight + 1) > memory_limit():
            raise ValueError(
                f"The sparse matrix of shape {self.shape} takes more than memory holds; "
                "apply the projection without its matrix."
            )
        return self._sparse_columns(np.arange(d), chosen)

    def _sparse_columns(self, columns: Array, dtype: np.dtype[Any]) -> sparse.csc_array:
        """Return the given int64 columns of a "sparse" or "sjlt" R."""
        k, variates = self._law.k, self._law.variates()
        if variates.listed or len(columns) == 0:
            return _listed_block(variates, columns, k, dtype, self._scale)
        pieces = []
        for piece in np.array_split(columns, min(len(columns), 1 + len(columns) * k // (1 << 20))):
            drawn = np.empty((k, len(piece)), dtype)
            variates.fill(piece, 0, drawn, self._scale)
            pieces.append(sparse.csc_array(drawn))
        return sparse.hstack(pieces, format="csc")

    def as_operator(self) -> LinearOperator:
        """Return R as a SciPy LinearOperator of shape (k, d)."""
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            self.shape,
            matvec=lambda x: self(np.ravel(x)),
            rmatvec=lambda y: self.adjoint(np.ravel(y)),
            matmat=lambda X: self(X.T).T,
            rmatmat=lambda Y: self.adjoint(Y.T).T,
            dtype=np.float64,
        )

    def __eq__(self, other: object) -> bool:
        return self._law == other._law if isinstance(other, Projection) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._law)

    def __repr__(self) -> str:
        kind, d, k, seed, _, density, nonzeros = self._law
        option = f"{density=}, " if density else f"{nonzeros=}, " if nonzeros else ""
        return f"Projection({d}, {k}, {kind!r}, {option}rng={seed})"

    def __getstate__(self) -> dict[str, Any]:
        state = self._law._asdict()
        del state["purpose"]
        return {"format": _FORMAT, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, _FORMAT, "Projection")
        self._law = projection_spec(**{key: state[key] for key in state if key != "format"})


def project(
    X: Matrix,
    k: int,
    kind: str = "gaussian",
    *,
    density: float | None = None,
    nonzeros: int | None = None,
    rng: Rng = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Project the rows of X to k dimensions: `Projection(d, k, ...)(X)` in one call.

    To project other points the same way, pass the same int as `rng`, or keep a `Projection`.

    Examples
    --------
    >>> project(np.eye(3), 4, "sjlt", nonzeros=1, rng=0).shape
    (3, 4)
    """
    if not hasattr(X, "shape"):
        X = as_array(X, "X")
    if len(X.shape) not in (1, 2) or X.shape[-1] == 0:
        as_matrix(X, "X")  # says what is wrong
    if math.isnan(X.shape[-1]):  # a Dask array, which must be read to learn its width
        X = X.copy().compute_chunk_sizes()
    R = Projection(X.shape[-1], k, kind, density=density, nonzeros=nonzeros, rng=rng)
    return R(X, dtype=dtype, workers=workers, progress=progress)


def _as_rows(X: Any, name: str, width: int) -> tuple[Matrix, bool]:
    """Return X as a matrix, and whether it was a single 1-D point."""
    if type(X) is np.ndarray or not sparse.issparse(X):
        X = as_array(X, name)
    lone = X.ndim == 1
    X = as_matrix(X.reshape(1, X.shape[0]) if lone else X, name)
    if X.shape[1] != width:
        raise ValueError(
            f"{name} has {X.shape[1]} columns but the projection takes {width}; "
            "points are rows, so transpose it or build the projection for this width."
        )
    return X, lone


def _check_result(result: Array, name: str) -> None:
    """Refuse a result that overflowed although its input was in range."""
    step = max(1, (1 << 18) // result.shape[1])
    for start in range(0, len(result), step):
        finite = np.isfinite(result[start : start + step]).all(axis=1)
        if not finite.all():
            raise RowValueError(
                "Row ",
                start + finite.argmin(),
                f" of {name} overflows {result.dtype} when projected; "
                "rescale it or pass dtype=numpy.float64.",
            )


def _warn_of_lost_rows(law: MatrixSpec, X: Matrix, Y: Array) -> None:
    """Warn if a sample of the rows shows a very sparse R sending real points to zero."""
    if len(Y) < 8 or (1 - (law.density or 1)) ** law.k < 1e-3:
        return
    step = len(Y) // 256 or 1
    lost = np.flatnonzero(~Y[::step].any(axis=1)) * step
    if len(lost) == 0:
        return
    if isinstance(X, np.ndarray):
        count = sum(X[row].any() for row in lost)
    else:
        count = np.isin(lost, X.nonzero()[0]).sum()
    share = count / len(Y[::step])
    if share >= 0.01:
        warnings.warn(
            f"About {share:.0%} of the rows were projected to zero: kind='sparse' at density "
            f"{law.density:.3g} misses all their entries. kind='sjlt' keeps every column.",
            stacklevel=4,
        )


def _listed_block(
    variates: Any, columns: Array, k: int, dtype: np.dtype[Any], scale: float
) -> sparse.csc_array:
    if len(columns) == 0:
        return sparse.csc_array((k, 0), dtype=dtype)
    indptr, codes = variates.entries(columns)
    index = np.int32 if len(codes) < 2**31 else np.int64
    values = np.array([scale, -scale], dtype)[codes & 1]
    parts = values, (codes >> 1).astype(index), indptr.astype(index)
    block = sparse.csc_array(parts, shape=(k, len(columns)))
    block.sort_indices()
    return block
