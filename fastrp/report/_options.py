"""A method at one k, and what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT32, Matrix
from fastrp.neighbors._metrics import Metric
from fastrp.projection._plan import Plan
from fastrp.report._compact import n_candidates
from fastrp.report._settings import Settings

_NUMBER_BYTES = FLOAT32.itemsize
_BITS_A_COLUMN = {"sign_bits": 1, "int8": 8, "float16": 16}
_SPARSE_DENSITY = 0.25  # up to which CSR, with an index for each value, at least halves the memory
_ARPACK_PASSES = 16  # over sparse rows for each axis, roughly
_GROUPS_COMMENT = "# Measured on new groups. Hold out whole groups too, as GroupKFold does.\n"


@dataclass(frozen=True, kw_only=True)
class Option:
    """One way to reduce the data, at the least k that meets the target.

    `analyze` makes these: see `Report.advice` and `Report.options`. The costs are counted, not
    timed, and are for all the rows of X.

    Attributes
    ----------
    method : str
        "pca", "first_columns", a kind of `Projection`, "int8", "float16", or "none" for no
        reduction. Or "sign_bits": a search of `Projection.signs`, whose best rows are reranked.
    k : int
        The number of columns or bits that it leaves. For "none", "int8" and "float16" that is d.
    code : str
        Python source that sets `Z` to the reduced rows of `X`, which is what was analyzed. The
        figures are those of this code, with its seed.
    recall : float
        The share of a new row's 10 nearest rows, among all those of X, that it keeps.
    linear_rise, nn_rise : float or None
        How much it raises the hold-out error of a linear model and of 1-NN; 0.01 is one point.
        None if labels had no part in the target.
    memory : int
        The bytes of the reduced rows, and of PCA's axes. A number counts as float32 unless its type
        is narrower. Data with at least three quarters zeros counts as a sparse matrix under "none".
        Sign bits also need X itself, which may stay on disk.
    fit_operations, transform_operations, search_operations : int
        Roughly how many multiply-adds it takes to fit the method, to reduce all the rows, and to
        compare one query with all of them.
    """

    method: str
    k: int
    code: str
    recall: float
    linear_rise: float | None
    nn_rise: float | None
    memory: int
    fit_operations: int
    transform_operations: int
    search_operations: int


class Size(NamedTuple):
    """The size of the data, whatever its type or container."""

    n: int
    d: int
    entries: int  # the nonzeros if it is best held sparse, and else all the values
    n_rows: int  # of the sample, on which PCA is fitted
    value_bytes: int  # of its own type, or of float32 if that is less

    @classmethod
    def of(cls, n: int, sample: Matrix, metric: Metric) -> Size:
        """Judge n rows by a sample of them."""
        n_rows, d = sample.shape
        nonzeros = int(np.count_nonzero(sample.data if sparse.issparse(sample) else sample))
        is_sparse = nonzeros <= _SPARSE_DENSITY * n_rows * d and not metric.is_users_code
        entries = nonzeros * n // n_rows if is_sparse else n * d
        return cls(n, d, entries, n_rows, min(sample.dtype.itemsize, _NUMBER_BYTES))

    def in_float32(self) -> Size:
        """Return the size of the same data once it is converted."""
        return self._replace(value_bytes=_NUMBER_BYTES)

    @property
    def is_sparse(self) -> bool:
        """Whether it is best held sparse."""
        return self.entries < self.n * self.d


def _memory(method: str, k: int, size: Size) -> int:
    """Return `Option.memory`. A random projection is only a seed."""
    if method == "none" and size.is_sparse:
        return min(2 * _NUMBER_BYTES * size.entries, size.value_bytes * k * size.n)
    if method in ("none", "first_columns"):
        return size.value_bytes * k * size.n
    if method in _BITS_A_COLUMN:
        return _BITS_A_COLUMN[method] * k // 8 * size.n
    return _NUMBER_BYTES * k * (size.n + size.d * (method == "pca"))


def make_option(
    method: str,
    k: int,
    recall: float,
    rises: dict[str, float],
    code: str,
    size: Size,
    settings: Settings,
) -> Option:
    """Return the option with what was measured of it, and its costs."""
    return Option(
        method=method,
        k=k,
        code=_GROUPS_COMMENT * settings.has_groups + code,
        recall=recall,
        linear_rise=rises.get("linear_error"),
        nn_rise=rises.get("nn_error"),
        memory=_memory(method, k, size),
        fit_operations=_pca_operations(k, size) if method == "pca" else 0,
        transform_operations=_transform_operations(method, k, size, settings),
        search_operations=_search_operations(method, k, size),
    )


def _search_operations(method: str, k: int, size: Size) -> int:
    if method == "sign_bits":  # a byte is compared in about the time of a multiply-add
        return size.n * k // 8 + n_candidates(size.n) * size.entries // size.n
    return size.entries if method == "none" else size.n * k


def _pca_operations(k: int, size: Size) -> int:
    side, entries = min(size.n_rows, size.d), size.entries * size.n_rows // size.n
    if size.is_sparse:
        return _ARPACK_PASSES * k * (entries + k * side)
    return entries * side + side**3


def _transform_operations(method: str, k: int, size: Size, settings: Settings) -> int:
    if method in ("none", "first_columns"):
        return 0
    if method in ("int8", "float16"):
        return size.entries
    if method in ("pca", "sign_bits"):
        return size.entries * k
    spec = settings.spec(method, size.d, k)
    if size.is_sparse:
        return round(size.entries * spec.weight)
    return round(size.n * Plan(spec, FLOAT32).method.row_cost())
