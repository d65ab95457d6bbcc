"""Carries an exception from Python, through compiled code, back to Python.

Compiled code can raise only a class that it knew when it was compiled. So the real exception waits
here, compiled code raises `Waiting`, and making an instance of that raises the real one. If
compiled code catches it, no instance is made.

Under `prange`, Numba skips the rest of a thread's iterations at an exception, and then drops the
exception. So it is also left in the `Loan` of the argument that was used, to be raised when the
call returns. If there is no such argument, nothing is raised, and the one result is NaN.
"""

import ctypes
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Numba's OpenMP and TBB layers run a share of a loop on the calling thread. Each links a C function
# that returns 0 outside a parallel loop. The second is `tbb::detail::r1::current_context()`.
_LOOP_PROBES = {
    "numba.np.ufunc.omppool": ("omp_get_level", ctypes.c_int),
    "numba.np.ufunc.tbbpool": ("_ZN3tbb6detail2r115current_contextEv", ctypes.c_void_p),
}


class Loan:
    """An object that was passed to compiled code, and the `native` object that its kernels take."""

    __slots__ = ("error", "flag_address", "is_open", "is_stored", "native", "owner", "shape")

    def __init__(self, owner: Any, native: Any, shape: tuple[int, int]) -> None:
        self.owner, self.native, self.shape = owner, native, shape
        self.is_open: bool | None = True  # until the call that it was passed to returns
        self.error: BaseException | None = None  # the first that a `prange` loop dropped
        self.is_stored = ctypes.c_bool()  # compiled code sets it as it puts the loan in a container
        self.flag_address = ctypes.addressof(self.is_stored)


# By thread. `threading.local` would not do: Numba's threads lose it each time they release the GIL.
_waiting: dict[int, tuple[BaseException, Loan | None]] = {}


def fails(function: Callable[..., object], *arguments: Any) -> bool:
    """Call the function, and say whether it left an exception for compiled code to raise."""
    try:
        function(*arguments)
    except BaseException as error:
        loan = arguments[0] if isinstance(arguments[0], Loan) and arguments[0].is_open else None
        # Numba never closes the loan of a member of a Python list, and such a loan is stored.
        will_be_raised = loan is not None and not loan.is_stored
        has_no_caller = sys._getframe().f_back is None  # as on one of Numba's own threads
        if isinstance(error, Exception) and not will_be_raised and (has_no_caller or _in_loop()):
            with suppress(RuntimeWarning):  # if a filter makes it an error, Numba would drop it
                message = f"One call in a prange loop gave NaN for its result: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            return False
        # An exception that compiled code catches stays here, and its frames would keep an index.
        _waiting[threading.get_ident()] = error.with_traceback(None), loan
        return True
    return False


def _in_loop() -> bool:
    """Say whether this thread is running its share of a `prange` loop that it began."""
    return any(
        ctypes.CFUNCTYPE(result)((name, ctypes.CDLL(layer.__file__)))()
        for module, (name, result) in _LOOP_PROBES.items()
        if (layer := sys.modules.get(module))
    )


class Waiting(Exception):
    """Stands in compiled code for the exception that waits for this thread."""

    def __init__(self) -> None:
        error, loan = _waiting.pop(threading.get_ident())
        if loan is not None and loan.is_open:
            loan.error = loan.error or error
        raise error
