"""Measures the work that only one thread can do, however few cores the machine has.

The call plans for many workers, but its tasks run in turn on the main thread. A timer interrupts
that thread, and a compiled handler, which needs no GIL, notes whether the thread holds the GIL and
whether it is in a task that other threads would have run beside.
"""

from __future__ import annotations

import ctypes
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numba import carray, cfunc, types
from numba.extending import intrinsic

from benchmarks.rivals.threads import one_blas_thread
from fastrp._core.runtime.team import Team

PLANNED_WORKERS = 16
_SAMPLE_SECONDS = 5e-4  # gives hundreds of samples even in the shortest row

_SHARED_MAPS, _ALONE, _UNDER_GIL, _PARALLEL = range(4)
_STATE = np.zeros(4, np.int64)  # the open maps that threads could share, and three sample counts
_STATE_ADDRESS = _STATE.ctypes.data

_holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))


class SerialSeconds(NamedTuple):
    """The time outside the tasks that threads could share, and that inside them under the GIL."""

    alone: float
    under_gil: float


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), generate


@cfunc(types.void(types.intc))
def _take_sample(signal_number: int) -> None:
    state = carray(_as_pointer(_STATE_ADDRESS), 4)  # Numba would freeze a copy of the global array
    if not state[_SHARED_MAPS]:
        state[_ALONE] += 1
    elif _holds_gil():
        state[_UNDER_GIL] += 1
    else:
        state[_PARALLEL] += 1


def _map_in_turn(team: Team, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    is_shared = len(items) > 1 and team.workers > 1
    _STATE[_SHARED_MAPS] += is_shared
    try:
        return [task(item) for item in items]
    finally:
        _STATE[_SHARED_MAPS] -= is_shared


@contextmanager
def _sampling() -> Iterator[None]:
    """Send the timer's signals to the compiled handler; a Python one would wait for the GIL."""
    previous = signal.getsignal(signal.SIGALRM)
    ctypes.pythonapi.PyOS_setsig(int(signal.SIGALRM), ctypes.c_void_p(_take_sample.address))
    signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def serial_seconds(call: Callable[..., Any]) -> SerialSeconds:
    """Run `call(workers=PLANNED_WORKERS)` on this thread, which must be the main one."""
    _STATE[:] = 0
    with mock.patch.object(Team, "map", _map_in_turn), one_blas_thread(), _sampling():
        start = time.perf_counter()
        call(workers=PLANNED_WORKERS)
        seconds = time.perf_counter() - start
    each = seconds / _STATE[[_ALONE, _UNDER_GIL, _PARALLEL]].sum()
    return SerialSeconds(float(each * _STATE[_ALONE]), float(each * _STATE[_UNDER_GIL]))
