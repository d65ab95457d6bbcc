"""Ctrl-C during a user's slow function waits only for the call that is under way."""

import ctypes
import signal
from functools import partial

import numpy as np
import pytest
from numba import carray, njit, types
from numba.extending import intrinsic

import fastrp

_LIBC = ctypes.CDLL(None)
_send, _sleep = _LIBC["raise"], _LIBC["usleep"]
_send.argtypes = _sleep.argtypes = [ctypes.c_int]
_SIGINT = int(signal.SIGINT)

_countdown = np.zeros(1, np.int64)  # of calls until Ctrl-C; Numba would freeze the array itself
_COUNTDOWN_ADDRESS = _countdown.ctypes.data


@intrinsic
def _pointer(typing_context, address):
    def generate(context, builder, signature, values):
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(address), generate


@njit
def take_time():
    countdown = carray(_pointer(_COUNTDOWN_ADDRESS), 1)
    countdown[0] -= 1
    if countdown[0] == 0:
        _send(_SIGINT)
    if -3 < countdown[0] < 100:
        _sleep(30_000 if countdown[0] <= 0 else 200)


@njit
def slow_gap(x, q):
    take_time()
    return abs(x[0] - q[0])


@njit
def slow_support(g):
    take_time()
    return abs(g[0])


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def assert_stops_at_call(number, call):
    _countdown[0] = number
    with pytest.raises(KeyboardInterrupt):
        call()
    assert _countdown[0] == 0
    _countdown[0] = -100  # so that every later call is quick


X = np.arange(600.0)[:, None]


@pytest.mark.parametrize(
    "call",
    [
        partial(fastrp.nearest, X),
        partial(fastrp.nearest, X, X[:2]),
        partial(fastrp.rerank, X, X[:1], [range(600)]),
        partial(fastrp.gamma_net, X, 0.5),
        partial(fastrp.farthest_first, X),
        partial(fastrp.separated_subset, X, np.arange(600) % 2, 0.5),
    ],
)
def test_a_metric(call):
    assert_stops_at_call(90, lambda: call(metric=slow_gap, workers=1))  # a net tries 64 pairs first


def test_one_query_and_the_next():
    index = fastrp.NeighborIndex(X, metric=slow_gap)
    assert_stops_at_call(20, lambda: index.query(X[0]))
    assert index._single_query.nearest(X[7], 1, recall=1)[1] == 7


def test_a_support_function():
    assert_stops_at_call(1, lambda: fastrp.support_width(slow_support, 1, workers=1))
