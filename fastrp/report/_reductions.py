"""Each method twice over: as a function to measure, and as the source that the report advises.

The two must do the same arithmetic on the user's own rows, in the same types. So each function
here stands beside the source that it mirrors, and the tests run both.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_block, working_type
from fastrp._core.inputs.containers import read_array
from fastrp._core.numerics.centring import moved_block, typical_row
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.splits import UNITS_PER_HELD
from fastrp._core.seeds import KINDS, MAX_D
from fastrp.neighbors import nearest
from fastrp.projection import Projection
from fastrp.projection._checks import Wording
from fastrp.projection._forward import multiply_without_warning
from fastrp.report import _compact
from fastrp.report._compact import COMPACT_METHODS
from fastrp.report._principal import PrincipalAxes
from fastrp.report._settings import Settings

METHODS = ("pca", "first_columns", *KINDS)
Reduce = Callable[[Matrix], Matrix]

_MOST_ROUNDING = 1e-5  # as a share of the rows' spread; they are moved if their offset causes more
_LARGEST_FOR_FLOAT32 = 1e30  # sums of larger values might overflow it
_IMPORTS = {
    "np.": "import numpy as np",
    "sparse.": "from scipy import sparse",
    "PCA(": "from sklearn.decomposition import PCA",
    "TruncatedSVD(": "from sklearn.decomposition import TruncatedSVD",
    "fastrp.": "import fastrp",
}


class Reductions:
    """The methods as they apply to X, which the user holds as `given`. PCA is fitted on `rows`.

    `for_models` says that classifiers will be scored on the reduced rows, and `is_sparse` that X is
    best held sparse.
    """

    def __init__(
        self,
        given: Any,
        X: Matrix,
        rows: Array,
        settings: Settings,
        *,
        for_models: bool,
        is_sparse: bool,
    ) -> None:
        self._X, self._rows, self._settings, self._for_models = X, rows, settings, for_models
        self._array_source = _array_source(given, X)
        self._is_frame = hasattr(given, "columns") and not hasattr(given, "column_names")
        values = X.data if sparse.issparse(X) else X
        self._largest, self._is_sparse = max(float(values.max()), -float(values.min())), is_sparse
        is_huge = self._largest > _LARGEST_FOR_FLOAT32
        self._dtype = FLOAT64 if is_huge else working_type(X)  # of the reduced rows
        self._axes: dict[bytes, PrincipalAxes] = {}  # by the rows that they were fitted on

        sample = X[rows].astype(FLOAT64)
        around = nearest(sample, typical_row(sample), len(rows), workers=settings.team.workers)
        self._centre = int(rows[around.indices[0, 0]])  # the row of X that is most typical
        self._offset = float(abs(sample[around.indices[0, :1]]).max())
        self._spread = float(np.median(around.distances))

    def allows(self, method: str, k: int) -> bool:
        """Say whether the method can give k columns."""
        d, n_fitted = self._X.shape[1], len(self._rows) - len(self._rows) // UNITS_PER_HELD
        if method in KINDS:
            return d <= MAX_D
        return k < (min(d, n_fitted) if method == "pca" else d)

    def compact_sizes(self, method: str) -> list[int]:
        """Return the bits or the columns at which to try a method that keeps fewer bytes."""
        (n, d), size = self._X.shape, self._X.dtype.itemsize
        if method == "float16":
            return [d] * (
                not self._is_sparse and size > 2 and self._largest <= _compact.LARGEST_HALF
            )
        if self._settings.metric.is_users_code:  # whose distances need not survive a new scale
            return []
        if method == "int8":
            return [d] * (not self._is_sparse and size > 1)
        return (
            _compact.bit_counts(n, d) if d <= MAX_D and self._dtype == working_type(self._X) else []
        )

    def keeps_type(self, method: str) -> bool:
        """Say whether a method's rows have the type of X."""
        return method == "first_columns" and not self._needs_float64(method)

    def centre(self, method: str) -> int | None:
        """Return the row to subtract from all, if rounding would otherwise blur their distances."""
        if (
            method in ("first_columns", *COMPACT_METHODS)
            or not self._settings.metric.ignores_shifts
        ):
            return None
        rounding = self._offset * float(np.finfo(FLOAT64 if method == "pca" else self._dtype).eps)
        return self._centre if rounding > _MOST_ROUNDING * self._spread else None

    def _normalizes(self, method: str) -> bool:
        """The cosine ignores the rows' lengths, but PCA and a linear model do not."""
        needs_one_scale = method in ("pca", "int8") or self._for_models
        return self._settings.metric.ignores_lengths and needs_one_scale

    def _needs_float64(self, method: str) -> bool:
        overflows = method in KINDS and self._dtype != working_type(self._X)
        is_changed = self._normalizes(method) or self.centre(method) is not None
        return method != "sign_bits" and (
            method in ("pca", *COMPACT_METHODS) or overflows or is_changed
        )

    def _prepared(self, method: str, rows: Matrix) -> Matrix:
        if not self._needs_float64(method):
            return rows
        if (centre := self.centre(method)) is not None:
            return moved_block(rows, slice(0, rows.shape[0]), self._X[[centre]].astype(FLOAT64))
        if self._normalizes(method):
            return unit_rows(rows)
        return row_block(rows, 0, rows.shape[0], FLOAT64)

    def _prepare_source(self, method: str) -> list[str]:
        """Return source that defines `prepare`, which does as `_prepared` does."""
        is_sparse, before = sparse.issparse(self._X), []
        steps = [f"rows = {self._array_source}.astype(np.float64)"]
        if self._is_frame:
            before.append("columns = list(X.columns)")
            steps.insert(0, 'assert list(X.columns) == columns, "X has other columns"')
        if (centre := self.centre(method)) is not None:
            before.append(f"centre = {self._array_source}[[{centre}]]  # a typical row")
            steps.append("rows = rows - centre" + "[[0] * rows.shape[0]]" * is_sparse)
        if self._normalizes(method):
            steps.append("norms = np.sqrt((rows * rows).sum(axis=1))")
            scaled = "rows / np.where(norms, norms, 1)[:, None]"
            steps.append(f"rows = ({scaled}).tocsr()" if is_sparse else f"rows = {scaled}")
        steps[-1] = steps[-1].replace("rows =", "return", 1)
        header = "def prepare(X):  # new rows must go through this too"
        return [*before, "", header, *(f"    {step}" for step in steps), ""]

    def function(self, method: str, k: int, fitted: Array | None = None) -> Reduce:
        """Return what `code` does to rows; or would do, with PCA `fitted` on part of the sample."""
        if method in COMPACT_METHODS:
            return self._compact_function(method, k)
        if method == "first_columns":
            reduce = partial(_first_columns, k=k)
        elif method == "pca":
            reduce = partial(self._principal_axes(fitted).coordinates, k=k)
        else:
            reduce = partial(self._projected, kind=method, k=k)
        if not self._needs_float64(method):
            return reduce
        return lambda rows: reduce(self._prepared(method, rows)).astype(self._dtype, copy=False)

    def code(self, method: str, k: int) -> str:
        """Return source that sets Z to the reduced rows of X."""
        prepares = self._needs_float64(method)
        lines = self._prepare_source(method) if prepares else []
        if method in COMPACT_METHODS:
            return _with_imports([*lines, *self._compact_source(method, k)])
        if method == "first_columns":
            rows = "prepare(X)" if prepares else self._array_source
            reduced = f"{rows}[:, :{k}].copy()"  # a view would keep all of X in memory
        elif method == "pca":
            lines += self._pca_source(k)
            reduced = "pca.transform(prepare(X))"
        else:
            lines.append(self._projection_source(method, k))
            reduced = "R(prepare(X))" if prepares else "R(X)"
        narrows = prepares and self._dtype != FLOAT64
        return _with_imports([*lines, f"Z = {reduced}" + ".astype(np.float32)" * narrows])

    def _compact_function(self, method: str, k: int) -> Reduce:
        def prepared(rows: Matrix) -> Matrix:
            rows = self._prepared(method, rows)
            return rows.toarray() if sparse.issparse(rows) else rows

        sample, is_centred = self._X[self._rows], self._centres_compact()
        if method == "float16":
            return lambda rows: prepared(rows).astype(np.float16)
        if method == "int8":
            scale = _compact.byte_scale(prepared(sample), is_centred)
            return lambda rows: _compact.as_int8(prepared(rows), *scale)
        mean = sample.astype(FLOAT64).mean(axis=0) if is_centred else None
        R = Projection(self._X.shape[1], k, rng=0)
        return partial(_compact.sign_bits, R=R, mean=mean, workers=self._settings.team.workers)

    def _compact_source(self, method: str, k: int) -> list[str]:
        (n, d), is_centred, array = self._X.shape, self._centres_compact(), self._array_source
        rows = "prepare(X)" + ".toarray()" * sparse.issparse(self._X)
        draw = f"[{self._draw_source()}]" * (len(self._rows) < n)
        if method == "float16":
            return [f"Z = {rows}.astype(np.float16)"]
        if method == "int8":
            return [f"sample = {rows}{draw}", *_compact.int8_source(rows, is_centred)]
        R, metric = Projection(d, k, rng=0), self._settings.metric.name
        return _compact.sign_bits_source(array, array + draw if is_centred else None, R, n, metric)

    def _centres_compact(self) -> bool:
        return self._settings.metric.ignores_shifts and not self._is_sparse

    def _draw_source(self) -> str:
        """Return an expression that repeats the draw of the sample."""
        n, n_rows = self._X.shape[0], len(self._rows)
        return f"np.random.default_rng({self._settings.seed}).choice({n}, {n_rows}, replace=False)"

    def unreduced_code(self, as_sparse: bool) -> str:
        """Return source that sets Z to all of X."""
        if not as_sparse:
            return "Z = X"
        dtype = working_type(self._X).name  # SciPy does not store every type
        return _with_imports([f"Z = sparse.csr_array({self._array_source}, dtype=np.{dtype})"])

    def _principal_axes(self, fitted: Array | None) -> PrincipalAxes:
        rows, settings = self._rows if fitted is None else self._rows[fitted], self._settings
        if (key := rows.tobytes()) not in self._axes:
            self._axes[key] = PrincipalAxes(
                lambda: self._prepared("pca", self._X[rows]),
                settings.ks[-1],
                centred=settings.metric.ignores_shifts,
                team=settings.team,
            )
        return self._axes[key]

    def _pca_source(self, k: int) -> list[str]:
        """scikit-learn's default solvers approximate, or square the rows before centring them."""
        if not self._settings.metric.ignores_shifts:
            model = f'TruncatedSVD({k}, algorithm="arpack", random_state=0)'
        elif sparse.issparse(self._X):
            model = f'PCA({k}, svd_solver="arpack", random_state=0)'
        else:
            model = f'PCA({k}, svd_solver="full")'
        if len(self._rows) == self._X.shape[0]:
            return [f"pca = {model}.fit(prepare(X))"]
        return [f"sample = {self._draw_source()}", f"pca = {model}.fit(prepare(X)[sample])"]

    def _projected(self, rows: Matrix, kind: str, k: int) -> Array:
        spec = self._settings.spec(kind, rows.shape[1], k)
        Z = np.empty((rows.shape[0], k), working_type(rows))
        # Rows that the kind "sparse" sends to zero show in its figures, and need no warning.
        multiply_without_warning(spec, rows, Z, self._settings.team, Wording("X"))
        return Z

    def _projection_source(self, kind: str, k: int) -> str:
        d = self._X.shape[1]
        spec, given = self._settings.spec(kind, d, k), self._settings.options_of(kind)
        names = [name for name in ("density", "nonzeros") if given[name] is not None]
        options = "".join(f"{name}={getattr(spec, name)}, " for name in names)
        return f'R = fastrp.Projection({d}, {k}, "{kind}", {options}rng={spec.seed})'


def _first_columns(rows: Matrix, k: int) -> Array:
    return rows[:, :k].toarray() if sparse.issparse(rows) else rows[:, :k]


def _array_source(given: Any, X: Matrix) -> str:
    """Return an expression that makes the user's container, named X, an ndarray or a CSR array."""
    if type(given) is np.ndarray and given.dtype == X.dtype:
        return "X"
    if sparse.issparse(given):
        return "sparse.csr_array(X)"
    dtype = f"np.{working_type(X).name}"
    if sparse.issparse(X):  # a pandas frame of sparse columns
        column = f"sparse.csc_array(column.to_numpy({dtype})[:, None])"
        return f'sparse.hstack([{column} for _, column in X.items()], "csr")'
    if not hasattr(given, "__array__") and hasattr(given, "__dlpack__"):
        return "np.from_dlpack(X)"
    if read_array(given, "X").shape != X.shape:  # a column of vectors
        return f"np.array(np.ravel(X).tolist(), {dtype})"
    return f"np.asarray(X, {dtype})"


def _with_imports(lines: list[str]) -> str:
    body = "\n".join(lines)
    return "\n".join([*(line for use, line in _IMPORTS.items() if use in body), body])
