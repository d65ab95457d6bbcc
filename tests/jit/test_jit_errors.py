"""An error in compiled code is never lost, spoils no other result, and leaks no argument."""

import gc
import weakref

import numba
import numpy as np
import pytest
from numba.experimental import jitclass
from numpy.testing import assert_array_equal

import fastrp.jit
from fastrp import NeighborIndex, Projection

fastrp.jit.register()
X = np.random.default_rng(0).standard_normal((1000, 4))
GLOBAL_INDEX, GLOBAL_R = NeighborIndex(X), Projection(4, 4, rng=0)


class Watched(Projection):
    """Unlike a Projection, it takes weak references."""


def with_nan(row):
    Q = X.copy()
    Q[row, 1] = np.nan
    return Q


@pytest.mark.parametrize("bad", [0, 600], ids=["calling thread", "another thread"])
def test_under_prange_a_global_gives_nan_for_one_call(bad):
    expected = np.c_[GLOBAL_R(X)[:, 0], np.zeros(1000), np.arange(1000)]
    expected[bad] = np.nan, np.nan, -1
    found = np.zeros((1000, 3))
    with pytest.warns(RuntimeWarning, match="gave NaN.*holds NaN"):
        use_globals(with_nan(bad), found)
    assert_array_equal(found, expected)


@numba.njit(parallel=True)
def use_globals(Q, found):
    for i in numba.prange(len(Q)):
        found[i, 0], found[i, 1], found[i, 2] = use_globals_once(Q[i])


@numba.njit(nogil=True)
def use_globals_once(x):
    distances, ids = GLOBAL_INDEX.query(x)
    return GLOBAL_R(x)[0], distances[0], ids[0]


def test_outside_prange_a_global_raises():
    use_globals(X, np.zeros((1000, 3)))
    with pytest.raises(ValueError, match="Q holds NaN"):
        use_globals_once(with_nan(0)[0])


@pytest.mark.parametrize(
    "container",
    [
        pytest.param(numba.typed.List, marks=pytest.mark.huge),
        pytest.param(list, marks=pytest.mark.filterwarnings("ignore:(?s).*reflected list")),
    ],
)
def test_under_prange_a_member_of_a_list_gives_nan_for_one_call(container):
    @numba.njit(parallel=True)
    def search(indexes, Q, ids):
        index = indexes[0]
        for i in numba.prange(len(Q)):
            ids[i] = index.query(Q[i]).indices[0]

    ids = np.zeros(1000, int)
    with pytest.warns(RuntimeWarning, match="gave NaN"):
        search(container([GLOBAL_INDEX]), with_nan(600), ids)
    assert_array_equal(ids, [*range(600), -1, *range(601, 1000)])


@numba.njit
def helper(R, index, x):
    return index.query(x).distances[0] + R(x)[0]


@numba.njit
def raising(R, index, Q):
    return helper(R, index, Q[600])


@numba.njit
def catching(R, index, Q):
    try:
        return helper(R, index, Q[600])
    except Exception:
        return -1.0


@numba.njit(parallel=True)
def raising_on_threads(R, index, Q):
    total = 0.0
    for i in numba.prange(len(Q)):
        total += R(Q[i])[0] + helper(R, index, Q[i])
    return total


@pytest.mark.parametrize("function", [raising, catching, raising_on_threads])
def test_an_error_leaks_no_argument(function):
    R, index = Watched(4, 4), NeighborIndex(X.copy())
    watched = [*map(weakref.ref, (R, index, index._searcher.points.matrix))]
    if function is catching:
        assert function(R, index, with_nan(600)) == -1
    else:
        with pytest.raises(ValueError, match="holds NaN"):
            function(R, index, with_nan(600))
    del R, index
    gc.collect()
    assert [each() for each in watched] == [None] * 3


def test_arguments_returned_in_a_tuple_are_themselves():
    first, second = Watched(4, 4), Watched(4, 4)
    returned = numba.njit(lambda a, b: (b, a))(first, second)
    assert returned[0] is second and returned[1] is first


def holder(R):
    @jitclass([("R", numba.typeof(R))])
    class Holder:
        def __init__(self, R):
            self.R = R

    return Holder(R)


@pytest.mark.parametrize(
    ("store", "project"),
    [
        (lambda R: numba.typed.List([R]), lambda held, x: held[0](x)),
        pytest.param(holder, lambda held, x: held.R(x), marks=pytest.mark.huge),
        pytest.param(
            numba.njit(lambda R: {0: (R, 1)}), lambda held, x: held[0][0](x), marks=pytest.mark.huge
        ),
    ],
    ids=["list", "jitclass", "tuple in a dict"],
)
def test_a_container_keeps_what_it_was_given(store, project):
    R = Watched(4, 4, rng=0)
    held, watched = store(R), weakref.ref(R)
    del R
    gc.collect()
    assert watched() is not None
    assert_array_equal(numba.njit(project)(held, X[0]), GLOBAL_R(X[0]))
