"""`R(x)` in compiled code, against the matrix and against the same row in a batch from Python."""

import gc
import sys
import threading
import weakref

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal
from support.oracles import KINDS

import fastrp.jit
from fastrp import Projection
from fastrp.projection import _cache
from fastrp.projection._plan import plan_for
from fastrp_ext.core.products import Strips
from fastrp_ext.projection.rows import RowProduct

fastrp.jit.register()
pytestmark = pytest.mark.filterwarnings("ignore:About .* of the rows")
SMALL = Projection(20, 5, rng=0)


@numba.njit(nogil=True)
def project(R, x):
    return R(x)


@numba.njit(parallel=True)
def project_on_threads(R, X, Y):
    for i in numba.prange(len(X)):
        y = R(X[i])
        for j in range(R.shape[0]):
            Y[i, j] = y[j]


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def forbid_python(monkeypatch):
    monkeypatch.setattr(Projection, "__call__", lambda *_, **__: pytest.fail("Python was called."))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("method", "d", "k", "options"),
    [
        ("dots", 2205, 5, {}),
        ("strips", 1, 1, {}),
        ("strips", 1600, 19, {}),
        ("lookup", 85, 257, {"kind": "sign"}),
        ("lookup", 73, 513, {"kind": "sparse", "density": 1 / 3}),
        ("gather", 2063, 90, {"kind": "sjlt"}),
        ("scatter", 61, 257, {"kind": "sjlt"}),
        ("hadamard", 527, 90, {"kind": "srht"}),
    ],
)
def test_each_method_gives_the_bits_of_a_batch(isa, monkeypatch, method, d, k, options, dtype):
    R, X = Projection(d, k, **options, rng=2), normal(17, d, dtype=dtype)
    assert plan_for(R._spec, X.dtype).method.name == method
    Y = R(X)
    assert_array_equal(project(R, X[0]), Y[0], strict=True)
    forbid_python(monkeypatch)
    found = np.array([project(R, x) for x in X])
    assert_array_equal(found, Y, strict=True)
    assert_allclose(found, X @ R.matrix().T, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("d", "k", "options"),
    [
        *(pytest.param(66_000, 35, options, id=name) for name, options in KINDS.items()),
        pytest.param(3, 2**17 + 9, {}, id="two bands"),
        pytest.param(66_000, 2**17 + 9, {"kind": "srht"}, id="two blocks of two bands"),
    ],
)
def test_a_matrix_in_several_pieces(monkeypatch, d, k, options):
    R, X = Projection(d, k, **options, rng=1), normal(3, d, dtype=np.float32)
    Y = R(X)
    assert_array_equal(project(R, X[0]), Y[0])
    forbid_python(monkeypatch)
    assert_array_equal(project(R, X[1]), Y[1])


def test_a_matrix_too_large_to_keep(monkeypatch):
    X = normal(2, 20)
    Y = SMALL(X)
    monkeypatch.setattr(_cache, "LIMIT", 0)
    _cache.clear()
    assert_array_equal([project(SMALL, x) for x in X], Y)


HEAVY_TYPES = [pytest.param(code, marks=pytest.mark.huge) for code in "?bhHiIlL"]


@pytest.mark.parametrize("dtype", ["B", *HEAVY_TYPES])
def test_other_types(dtype):
    X = np.random.default_rng(0).integers(-(2**62), 2**62, (2, 20)).astype(dtype)
    assert_array_equal([project(SMALL, x) for x in X], SMALL(X), strict=True)


def test_a_strided_row():
    X = np.asfortranarray(normal(2, 20))
    assert_array_equal([project(SMALL, x[::-1]) for x in X], SMALL(X[:, ::-1]))


def test_huge_values_that_do_not_overflow():
    X = normal(2, 20, dtype=np.float32) * np.float32(1e30)
    assert_array_equal([project(SMALL, x) for x in X], SMALL(X))


BAD_ROWS = {
    "has 19 columns": np.ones(19),
    "has 21 columns": np.ones(21),
    "at least one column": np.ones(0),
    "NaN": np.append(np.ones(19), np.nan),
    "infinit": np.append(np.inf, np.ones(19)),
    "1e150": np.full(20, 1e200),
    "overflows float32": np.sign(SMALL.matrix(np.float32)[0]) * np.float32(3e38),
}


@pytest.mark.parametrize("cause", BAD_ROWS)
def test_a_bad_row_raises_as_in_python(cause):
    x = BAD_ROWS[cause]
    project(SMALL, np.ones(20, x.dtype))
    with pytest.raises(ValueError, match=cause) as from_python:
        SMALL(x)
    with pytest.raises(ValueError) as from_compiled:
        project(SMALL, x)
    assert str(from_compiled.value) == str(from_python.value)


@pytest.mark.parametrize("x", [np.ones((2, 20)), np.ones(20, complex), 1.0])
def test_what_is_not_a_real_row_does_not_compile(x):
    with pytest.raises(TypingError, match="takes only a 1-D array of real numbers"):
        project(SMALL, x)


def test_compiled_code_can_catch_the_error():
    @numba.njit
    def is_refused(R, x):
        try:
            R(x)
        except Exception:
            return True
        return False

    assert is_refused(SMALL, np.ones(3)) and not is_refused(SMALL, np.ones(20))


def test_prange_from_an_empty_cache():
    R, X, Y = Projection(300, 40, "sign", rng=3), normal(500, 300), np.empty((500, 40))
    _cache.clear()
    project_on_threads(R, X, Y)
    assert_array_equal(Y, R(X))


@pytest.mark.parametrize("bad", [0, -1, slice(None)], ids=["first", "last", "all"])
def test_prange_raises_whichever_thread_meets_the_bad_row(bad):
    X, Y = normal(64, 20), np.empty((64, 5))
    X[bad] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        project_on_threads(SMALL, X, Y)
    X[bad] = 1
    project_on_threads(SMALL, X, Y)
    assert_array_equal(Y, SMALL(X))


def test_threads_get_their_own_results_and_errors():
    X, outcomes = normal(50, 20), {}

    def work(width):
        found = []
        for x in X:
            found.append(project(SMALL, x))
            with pytest.raises(ValueError, match=f"has {width} columns"):
                project(SMALL, x[:width])
        outcomes[width] = found

    threads = [threading.Thread(target=work, args=(width,)) for width in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal([outcomes[width] for width in (1, 2, 3)], [SMALL(X)] * 3)


def test_a_projection_is_returned_as_itself_and_no_reference_is_left():
    R, x = Projection(20, 5, rng=9), normal(20)
    before = sys.getrefcount(R), sys.getrefcount(x)
    assert numba.njit(lambda R: R)(R) is R
    project(R, x), project(R, x)
    gc.collect()
    assert (sys.getrefcount(R), sys.getrefcount(x)) == before


def test_compiled_code_keeps_a_projection_and_its_matrix_alive(monkeypatch):
    class Watched(Projection):
        """Unlike a Projection, it takes weak references."""

    @numba.njit
    def twice(R, x):
        yield R(x)
        yield R(x)

    R, x = Watched(20, 5, rng=0), normal(20)
    expected, watched, suspended = SMALL(x), weakref.ref(R), twice(R, x)
    del R
    assert_array_equal(next(suspended), expected)
    _cache.clear()
    gc.collect()
    forbid_python(monkeypatch)
    assert watched() is not None
    assert_array_equal(list(suspended), [expected])


def test_a_global_projection():
    x = normal(20)
    _cache.clear()
    assert_array_equal(numba.njit(lambda x: SMALL(x))(x), SMALL(x))


def test_the_kernel_refuses_pieces_that_do_not_fit():
    piece = Strips(4, 8, np.float32)
    for other in Strips(4, 8, np.float64), Strips(4, 9, np.float32):
        with pytest.raises(ValueError, match="differ in type or width"):
            RowProduct([[piece, other]], 1)
    with pytest.raises(ValueError, match="differ in height"):
        RowProduct([[piece], [piece, piece]], 1)
