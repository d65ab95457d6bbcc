"""Row J2 for projections: `R(x)` inside `@njit`, against the loops that a user would write."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrp.jit
from benchmarks.rivals.threads import WORKERS, one_blas_thread
from fastrp import Projection

D, K = 784, 64
_ROWS = 200  # few enough to stay in cache, as a row does that the user's loop has just made
_CALLS = 50_000

fastrp.jit.register()  # a source folder that is not installed has no entry point


@numba.njit
def by_fastrp(R, x):
    return R(x)


@numba.njit(fastmath=True)
def by_rows(M, x):
    y = np.empty(len(M), x.dtype)
    for i in range(len(M)):
        total = x.dtype.type(0)
        for j in range(len(x)):
            total += M[i, j] * x[j]
        y[i] = total
    return y


@numba.njit(fastmath=True)
def by_columns(transposed, x):
    y = np.zeros(transposed.shape[1], x.dtype)
    for j in range(len(x)):
        value = x[j]
        for i in range(len(y)):
            y[i] += transposed[j, i] * value
    return y


@numba.njit
def by_blas(M, x):
    return M @ x


def each_row(project, parallel=False):
    """Compile a loop that projects one row after another, and keeps an output of each."""

    @numba.njit(parallel=parallel)
    def loop(matrix, X):
        kept = np.empty(_CALLS, X.dtype)
        for call in numba.prange(_CALLS):
            kept[call] = project(matrix, X[np.int64(call) % _ROWS])[call % K]
        return kept

    return loop


LOOPS = {each: each_row(each) for each in (by_fastrp, by_rows, by_columns, by_blas)}
ON_THREADS = each_row(by_fastrp, parallel=True)


def rows(dtype):
    return np.random.default_rng(0).standard_normal((_ROWS, D), dtype)


def against_loops(race, R, X):
    M = R.matrix(X.dtype)
    transposed = np.ascontiguousarray(M.T)
    rivals = {
        "Numba, by rows": lambda: LOOPS[by_rows](M, X),
        "Numba, by columns": lambda: LOOPS[by_columns](transposed, X),
        "Numba, M @ x": lambda: LOOPS[by_blas](M, X),
    }
    with one_blas_thread():
        kept = race(lambda: LOOPS[by_fastrp](R, X), rivals)
    assert_allclose(kept, race.answer, atol=1e-4)
    return f"error {np.abs(kept - race.answer).max():.0e}"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_J2_projection(race, dtype):
    agreement = against_loops(race, Projection(D, K, rng=0), rows(dtype))
    race.report("J2", f"50,000 R(x) in @njit, 784 → 64, {dtype}", 1, agreement)


@pytest.mark.parametrize("kind", ["sign", "sparse", "sjlt", "srht"])
def test_njit_kinds(race, kind):
    agreement = against_loops(race, Projection(D, K, kind, rng=0), rows("float32"))
    race.report("njit", f"50,000 R(x), 784 → 64, {kind}", None, agreement)


@pytest.mark.skipif(WORKERS < 2, reason="needs two cores")
def test_J2_projection_threads(race):
    R, X, before = Projection(D, K, rng=0), rows("float32"), numba.get_num_threads()
    numba.set_num_threads(2)
    try:
        kept = race(lambda: ON_THREADS(R, X), {"one thread": lambda: LOOPS[by_fastrp](R, X)})
    finally:
        numba.set_num_threads(before)
    assert_array_equal(kept, race.answer)
    race.report("J2", "50,000 R(x) under prange, two threads", 1.8, "identical")
