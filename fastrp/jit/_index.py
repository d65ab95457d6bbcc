"""`index.query(x, n_neighbors, recall=)` and `len(index)` in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, overload_method, register_jitable
from numba.np.numpy_support import as_dtype

from fastrp._core.inputs.arrays import Array, working_type
from fastrp._core.inputs.exactness import EXACT_INTEGERS, is_wider_than_float64
from fastrp.jit._bits import BitsType
from fastrp.jit._calls import in_python, is_row, kernel
from fastrp.jit._errors import Loan
from fastrp.jit._handles import HandleType, register_handle
from fastrp.neighbors import NeighborIndex, Neighbors

# A refused query in a `prange` loop returns as many -1s as were asked for, since Numba checks no
# bounds. This many beyond the index's rows (16 MiB) is the most that is allocated before a refusal.
_MOST_MISSING = 1 << 20


class NeighborIndexType(HandleType):
    """An index as it was when it was passed."""


def _lend(index: NeighborIndex) -> Loan:
    single = index._single_query
    return Loan(index, single, (single.contents.n_living, single.contents.n_columns))


def _query_declined(
    loan: Loan, x: Any, n_neighbors: int, recall: float, distances: Array, ids: Array
) -> None:
    """Check and answer a query that the kernel declined, which gives it any workspace it lacks."""
    distances[:], ids[:] = np.nan, -1
    as_passed = NeighborIndex.__new__(NeighborIndex)
    as_passed._single_query = loan.native
    query = x[None] if isinstance(x, np.ndarray) and len(x) != loan.shape[1] else x  # for its error
    distances[:], ids[:] = as_passed.query(query, n_neighbors, recall=recall, workers=1)


register_handle(NeighborIndex, NeighborIndexType, _lend)
_query_one = kernel("fastrp_ext.search.single.search", "query_one")
_query_in_python = in_python(_query_declined)


@overload(len)
def _compile_len(index: Any) -> Any:
    def length(index: Any) -> Any:
        return index.shape[0]

    return length if isinstance(index, NeighborIndexType) else None


@register_jitable
def _results(index: Any, n_neighbors: Any) -> tuple[Array, Array]:
    count = min(max(int(np.intp(n_neighbors)), 1), len(index) + _MOST_MISSING)
    return np.empty(count, np.float64), np.empty(count, np.int64)


@register_jitable
def _as_float(recall: Any) -> float:
    if recall is None:
        return 1.0
    return np.float64(recall)


def _query_bits(index: Any, Q: Any, n_neighbors: Any = 1, recall: Any = None) -> Any:
    (distances, ids), wanted, packed = _results(index, n_neighbors), _as_float(recall), Q.packed
    fits = Q.shape[0] == index.shape[1]
    if not (
        fits and _query_one(index, packed, len(packed), 1, n_neighbors, wanted, distances, ids)
    ):
        _query_in_python(index, Q, n_neighbors, wanted, distances, ids)
    return Neighbors(distances, ids)


@overload_method(NeighborIndexType, "query")
def _compile_query(index: Any, Q: Any, n_neighbors: Any = 1, recall: Any = None) -> Any:
    is_bits = isinstance(Q, BitsType) and Q.ndim == 1
    if not (is_bits or is_row(Q)) or not isinstance(
        n_neighbors, int | types.Integer | types.Omitted
    ):
        raise TypingError(
            "In compiled code, index.query takes only a 1-D array of real numbers, or one point of "
            f"Bits, and an integer, not ({Q}, {n_neighbors}); search for one row at a time, or "
            "call it from Python."
        )
    if not (
        recall is None
        or isinstance(recall, types.Float | types.Integer | types.NoneType | types.Omitted)
    ):
        raise TypingError(f"In compiled code, recall must be a number or None, not {recall}.")
    if is_bits:
        return _query_bits
    working = working_type(np.empty(0, as_dtype(Q.dtype)))
    size, is_wide = working.itemsize, is_wider_than_float64(as_dtype(Q.dtype))

    def in_place(index: Any, Q: Any, n_neighbors: Any = 1, recall: Any = None) -> Any:
        (distances, ids), wanted = _results(index, n_neighbors), _as_float(recall)
        if not _query_one(index, Q, len(Q), size, n_neighbors, wanted, distances, ids):
            _query_in_python(index, Q, n_neighbors, wanted, distances, ids)
        return Neighbors(distances, ids)

    def from_copy(index: Any, Q: Any, n_neighbors: Any = 1, recall: Any = None) -> Any:
        row, may_be_rounded = np.empty(len(Q), working), False
        for j in range(len(Q)):
            row[j] = Q[j]
            may_be_rounded |= is_wide and abs(row[j]) >= EXACT_INTEGERS
        if not may_be_rounded:
            return index.query(row, n_neighbors, recall=recall)
        distances, ids = _results(index, n_neighbors)
        _query_in_python(index, Q, n_neighbors, _as_float(recall), distances, ids)
        return Neighbors(distances, ids)

    return in_place if Q.is_c_contig and Q.aligned and as_dtype(Q.dtype) == working else from_copy
