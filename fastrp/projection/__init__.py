"""Random projections that are values: a seed and a shape, never a stored matrix.

The products:

- `_forward` computes X @ R.T and checks the values, with `_checks` for the result.
- `_dense` takes dense rows. It follows a `_plan`, which picks one of the `_methods` and cuts R into
  blocks of columns, by the table in `_costs`. `_row` is the short way for a single row.
- `_sparse` takes sparse rows, or leaves them to `_column_order` if the result is smaller than R.
- `_signs` keeps only the signs of a product.
- `_sparse_image` gives a sparse result, `_adjoint` computes Y @ R, and `_lazy` takes Dask arrays.

The matrix itself:

- `_matrices` writes R out, and `_bands` cuts a very tall R into bands of rows.
- `_cache` keeps the small matrices that were used last.

A *listed* R is so sparse that each column is drawn as a list of its nonzero entries. The *weight*
is the mean number of those in a column.
"""

from __future__ import annotations

import math
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastrp._core.bits import Bits
from fastrp._core.inputs import arrays
from fastrp._core.inputs.arrays import FLOAT32, Array, Matrix
from fastrp._core.inputs.sparse_copies import snapshot
from fastrp._core.messages import quoted
from fastrp._core.runtime.memory import allocate, check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_seed, check_format
from fastrp._core.seeds import MatrixSpec, projection_spec
from fastrp.projection import _adjoint, _forward, _matrices, _row, _signs
from fastrp.projection._checks import Wording
from fastrp_ext.numba_hook import numba_type

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

__all__ = ["Projection", "project"]

_FORMAT = 2  # of a pickle
_LARGEST_SEED = 2**64 - 1
_ROWS_OF_X = Wording("X")
_SIGNS_OF_X = Wording("X", way_to_float64="convert X to float64")
_COLUMNS_OF_A = Wording("A", "column", way_to_float64="convert A to float64")


class Projection:
    """A random k-by-d matrix R whose entries have mean 0 and variance 1/k.

    It is an immutable, hashable value that pickles in a few hundred bytes. The same arguments and
    seed give the same matrix on every CPU and in every release.

    Parameters
    ----------
    d, k : int
        The input and target dimensions.
    kind : {"gaussian", "sign", "sparse", "sjlt", "srht"}
        Before scaling, the entries are:

        - "gaussian": normal;
        - "sign": ±1;
        - "sparse": ±1 with probability `density`, else 0;
        - "sjlt": ±1 in `nonzeros` places of each column, else 0;
        - "srht": k distinct rows of a Hadamard matrix, with a random sign for each column.
    density : float, for "sparse" only; default 1/√d
    nonzeros : int, for "sjlt" only; default min(8, k)
    rng : None, int, or anything else that `numpy.random.default_rng` takes
        An int is the seed; the others yield one. With None, each `Projection` is another matrix.

    Examples
    --------
    >>> R = Projection(1000, 20, "sign", rng=0)
    >>> R(np.ones((5, 1000), np.uint8)).shape
    (5, 20)
    >>> (R @ np.ones((1000, 3))).shape
    (20, 3)
    >>> R == Projection(1000, 20, "sign", rng=R.seed)
    True
    """

    __slots__ = ("_spec",)
    __array_ufunc__ = None  # so that NumPy leaves `Y @ R` to us, and refuses other arithmetic
    __iter__ = None  # or Python would iterate by `__getitem__`
    _numba_type_ = property(numba_type)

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
        self._spec: MatrixSpec = projection_spec(d, k, kind, density, nonzeros, as_seed(rng))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix, (k, d)."""
        return self._spec.k, self._spec.d

    @property
    def kind(self) -> str:
        """The family of the entries."""
        return self._spec.kind

    @property
    def seed(self) -> int:
        """The int that, as `rng`, rebuilds this projection or the one that it was cut from."""
        return self._spec.seed

    @property
    def density(self) -> float | None:
        """The chance that an entry is not zero, for kind "sparse"; else None."""
        return self._spec.density

    @property
    def nonzeros(self) -> int | None:
        """The entries in each column that are not zero, for kind "sjlt"; else None."""
        return self._spec.nonzeros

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
            One point gives shape (k,), and a Dask array gives a lazy Dask array.
        dtype : float32 or float64
            The working and result type. By default float32 where that holds every value of X's
            dtype, else float64.
        out : ndarray of shape (n, k) in the working type, optional
            Where to write the result; a memory map will do. It must not overlap X, and is refused
            for a Dask array.
        workers : int, default: every core available to the process
        progress : bool
        """
        team = Team(workers, progress)
        if type(X) is np.ndarray:
            is_plain = dtype is None and out is None and not progress
            if is_plain and (y := _row.project_quickly(self._spec, X, team)) is not None:
                return y
        elif _is_dask_array(X):
            from fastrp.projection._lazy import project_lazily

            return project_lazily(self, X, dtype, out)
        X, is_vector = _as_rows(X, "X", self._spec.d)
        chosen = arrays.working_type(X) if dtype is None else arrays.as_float_type(dtype)
        shape = (X.shape[0], self._spec.k)
        if out is None:
            Y = allocate(shape, chosen, "pass a memory map as out=")
        else:
            arrays.check_output(out, shape[1:] if is_vector else shape, chosen, X)
            Y = np.asarray(out)[None] if is_vector else np.asarray(out)
        if X.shape[0]:
            _forward.multiply(self._spec, X, Y, team, _ROWS_OF_X)
        return (Y[0] if is_vector else Y) if out is None else out

    def signs(self, X: Matrix, *, workers: int | None = None, progress: bool = False) -> Bits:
        """Return a sketch of each row: the k bits of `R(X) > 0`, without holding `R(X)`.

        Under the Gaussian kind, each bit of two rows differs independently, with a chance of their
        angle over π. So search the sketches with `metric="hamming"`.

        Parameters
        ----------
        X, workers, progress
            As for a call. One point gives one point, and a Dask array gives lazy bits.

        Examples
        --------
        >>> bits = Projection(1000, 512, rng=0).signs(np.ones((5, 1000)))
        >>> bits.shape, bits.packed.shape
        ((5, 512), (5, 64))
        """
        team = Team(workers, progress)
        if _is_dask_array(X):
            from fastrp.projection._lazy import signs_lazily

            return Bits(signs_lazily(self, X), self._spec.k)
        if type(X) is np.ndarray and (y := _row.project_quickly(self._spec, X, team)) is not None:
            return Bits(np.packbits(y > 0, axis=-1), self._spec.k)
        X, is_vector = _as_rows(X, "X", self._spec.d)
        packed = _signs.packed_signs(self._spec, X, team, _SIGNS_OF_X)
        return Bits(packed[0] if is_vector else packed, self._spec.k)

    def __getitem__(self, key: tuple[slice, slice]) -> Projection:
        """Return `R[:, a:b]`: those columns of R, as a projection. The others are never drawn.

        So `R(X)` is the sum of `R[:, a:b](X[:, a:b])` over the blocks of X's columns, up to
        rounding, and they can be projected as they come.

        Examples
        --------
        >>> R, x = Projection(1000, 20, rng=0), np.arange(1000)
        >>> np.allclose(R[:, :300](x[:300]) + R[:, 300:](x[300:]), R(x))
        True
        """
        is_pair = isinstance(key, tuple) and len(key) == 2
        if not (is_pair and all(isinstance(x, slice) for x in key) and key[0] == slice(None)):
            raise TypeError(
                f"A projection is only cut as R[:, a:b], not by {quoted(key)}; for anything else, "
                "index R.matrix()."
            )
        start, stop, step = key[1].indices(self._spec.d)
        if step != 1 or start >= stop:
            raise ValueError(
                f"R[:, a:b] takes one or more consecutive columns of the {self._spec.d} in R, "
                f"not {key[1]}."
            )
        part = type(self).__new__(type(self))
        part._spec = self._spec.part(start, stop)
        return part

    def __matmul__(self, A: Matrix) -> Array:
        """Return R @ A as a dense array: a sketch of the d rows of A in k rows.

        It has the bits of `R(A.T).T`, which also takes `dtype`, `workers` and `progress`.

        Parameters
        ----------
        A : array_like or sparse matrix of shape (d, m), or a vector of shape (d,)
            A Dask array gives a lazy one, which sums the sketches of its chunks.

        Returns
        -------
        ndarray of shape (k, m) in Fortran order, or of shape (k,)
        """
        if _is_dask_array(A):
            from fastrp.projection._lazy import sketch_lazily

            return sketch_lazily(self, A)
        X, is_vector = _as_columns(A, self._spec.d)
        Y = allocate((X.shape[0], self._spec.k), arrays.working_type(X), "pass fewer columns of A")
        if X.shape[0]:
            _forward.multiply(self._spec, X, Y, Team(), _COLUMNS_OF_A)
        return Y[0] if is_vector else Y.T

    def __rmatmul__(self, Y: Matrix) -> Array:
        """Return Y @ R, which is `adjoint(Y)`. For a DataFrame call that, as pandas takes `@`."""
        Y, (k, d) = arrays.unwrapped(Y, "Y"), self.shape
        if Y.ndim in (1, 2) and Y.shape[-1] != k:
            raise ValueError(
                f"In Y @ R, Y has shape {Y.shape} but R has shape {(k, d)}, so Y needs {k} "
                "columns; to project the rows of X, call R(X)."
            )
        return self.adjoint(Y)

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
        Y, is_vector = _as_rows(Y, "Y", self._spec.k)
        check_room(Y, "Y", FLOAT32.itemsize * self._spec.d)  # the least that the result takes
        Y = snapshot(Y)
        arrays.check_values(Y, "Y")
        chosen = arrays.working_type(Y) if dtype is None else arrays.as_float_type(dtype)
        X = _adjoint.project_back(self._spec, Y, chosen, team)
        return X[0] if is_vector else X

    def matrix(
        self, dtype: DTypeLike = np.float64, *, workers: int | None = None, progress: bool = False
    ) -> Array:
        """Return R as a fresh dense array of shape (k, d)."""
        team = Team(workers, progress)
        return _matrices.dense_matrix(self._spec, arrays.as_float_type(dtype), team)

    def sparse_matrix(self, dtype: DTypeLike = np.float64) -> sparse.csc_array:
        """Return R as a fresh CSC array of shape (k, d), for the kinds "sparse" and "sjlt"."""
        if not self._spec.is_sparse:
            raise ValueError(f"A projection of kind {self.kind!r} has no zeros; use matrix().")
        return _matrices.csc_matrix(self._spec, arrays.as_float_type(dtype))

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
        return self._spec == other._spec if isinstance(other, Projection) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._spec)

    def __repr__(self) -> str:
        (k, d), density, nonzeros = self.shape, self.density, self.nonzeros
        option = f"{density=}, " if density else f"{nonzeros=}, " if nonzeros else ""
        whole_d, first = self._spec.whole_d, self._spec.first
        whole = f"Projection({whole_d or d}, {k}, {self.kind!r}, {option}rng={self.seed})"
        return f"{whole}[:, {first}:{first + d}]" if whole_d else whole

    def __getstate__(self) -> dict[str, Any]:
        state = {"format": _FORMAT, **self._spec._asdict()}
        del state["purpose"]
        first, whole_d = state.pop("first"), state.pop("whole_d")
        if whole_d:
            state |= {"d": whole_d, "columns": (first, first + self._spec.d)}
        return {"checksum": _checksum(state), **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not isinstance(state, dict) or not isinstance(state.get("format"), int):
            raise ValueError("This stored Projection is damaged: it has no format number.")
        check_format(state, _FORMAT, "Projection")
        fields = {key: state[key] for key in state if key not in ("format", "checksum")}
        # Format 1 has no checksum, so a pickle that has one cannot pass for that format.
        if state.get("checksum") != (None if state["format"] == 1 else _checksum(state)):
            raise ValueError("This stored Projection is damaged: its checksum does not match.")
        try:
            columns = slice(*fields.pop("columns", [None]))
            spec = projection_spec(**fields)
            self._spec = spec._replace(seed=as_count(spec.seed, "seed", 0, _LARGEST_SEED))
            self._spec = self[:, columns]._spec
        except (TypeError, ValueError) as error:
            raise ValueError(f"This stored Projection is damaged: {error}") from error


def _checksum(state: dict[str, Any]) -> int:
    """Return the CRC-32 of a pickle's fields. The text that it covers is part of the format."""
    text = " ".join(f"{name}={value}" for name, value in state.items() if name != "checksum")
    return zlib.crc32(text.encode())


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

    The arguments are those of `Projection` and of its call. To project other points the same way,
    pass the same int as `rng`, or keep a `Projection`.

    Examples
    --------
    >>> project(np.eye(3), 4, "sjlt", nonzeros=1, rng=0).shape
    (3, 4)
    """
    if not _is_dask_array(X):
        X = arrays.unwrapped(X, "X")
    if len(X.shape) not in (1, 2) or X.shape[-1] == 0:
        arrays.as_matrix(X, "X")  # raises the error that names the fault
    if math.isnan(X.shape[-1]):  # a Dask array, which must be read to learn its width
        X = X.copy().compute_chunk_sizes()
    R = Projection(X.shape[-1], k, kind, density=density, nonzeros=nonzeros, rng=rng)
    return R(X, dtype=dtype, workers=workers, progress=progress)


def _as_rows(X: Any, name: str, width: int) -> tuple[Matrix, bool]:
    """Return X as a matrix, and whether it was a single 1-D point."""
    X = arrays.unwrapped(X, name)
    is_vector = X.ndim == 1
    X = arrays.as_matrix(X.reshape(1, X.shape[0]) if is_vector else X, name, shared=True)
    if X.shape[1] != width:
        raise ValueError(
            f"{name} has {X.shape[1]} columns but the projection takes {width}; "
            "points are rows, so transpose it or build the projection for this width."
        )
    return X, is_vector


def _as_columns(A: Any, height: int) -> tuple[Matrix, bool]:
    """Return the columns of A as the rows of a matrix, and whether A was a single 1-D vector."""
    A = arrays.unwrapped(A, "A")
    if A.ndim not in (1, 2):
        raise ValueError(
            f"A has shape {A.shape}, but R @ A takes a matrix of {height} rows or a vector of "
            "that length; reshape it."
        )
    if A.shape[0] != height:
        advice = "build the projection with d = A.shape[0]"
        if A.ndim == 2:
            advice = f"R @ A sketches the rows, so {advice}, or call R(A) to project each row"
        raise ValueError(f"A has shape {A.shape} but the projection takes {height} rows; {advice}.")
    if A.ndim == 1:
        return arrays.as_matrix(A.reshape(1, height), "A", shared=True), True
    if A.shape[1] == 0:
        return np.empty((0, height), arrays.working_type(A)), False
    return arrays.as_matrix(A, "A", shared=True).T, False


def _is_dask_array(X: Any) -> bool:
    return type(X).__module__.startswith("dask.array")
