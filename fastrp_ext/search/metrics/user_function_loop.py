"""The Numba loop around a user's distance, in the form that `user_function.pyx` calls."""

import dis
import hashlib
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import chain
from numbers import Number
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, njit, types
from numba.extending import is_jitted

_ROW = types.Array(types.float64, 1, "C", readonly=True)  # it may be the user's, or a mapped file
_VALUES = types.CPointer(types.float64)
_ROWS = types.CPointer(types.uint64)  # unsigned, or Numba would test each for counting from the end
_LOOP = types.void(_VALUES, types.intp, _ROWS, types.intp, _VALUES, types.intp, _VALUES)


class Compiled(NamedTuple):
    """A distance, as Python calls it and as the kernels do."""

    distance: Callable[..., float]
    loop: Any
    values: list[tuple[str, Any]]  # that it reads from outside
    digest: str  # of those, when it was compiled


@dataclass(frozen=True)
class _Source:
    """A function, which equals any other that would compile to the same code."""

    function: Any = field(compare=False)
    identity: tuple[Any, ...]


def compiled(function: Any) -> Compiled:
    """Compile a plain function again only if a value that it reads has changed.

    Numba never frees compiled code. A function with `@njit` is compiled once, as Numba does it.
    """
    if is_jitted(function):
        return _compile(_Source(function, (function,)))
    values = list(_outside_values(function, set()))
    called = [value for _, value in values if callable(value)]
    source = _Source(function, (function.__code__, _digest(values), *called))
    found = _compile(source)
    if _digest(found.values) != found.digest:  # Numba reads a large or strided array in place
        _compile.cache_clear()
    return _compile(source)


def _outside_values(function: Any, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the named defaults, closure and globals of a function and the jitted ones it calls."""
    names, attributes = _names(function.__code__)
    cells = function.__closure__ or ()
    found = [(f"default {at}", value) for at, value in enumerate(function.__defaults__ or ())]
    found += zip(function.__code__.co_freevars, (c.cell_contents for c in cells), strict=True)
    found += [(name, function.__globals__[name]) for name in names & function.__globals__.keys()]
    found, modules = sorted(found, key=lambda named: named[0]), set()
    for path, value in found:  # which grows by the attributes that it may read from a module
        yield path, value
        if inspect.ismodule(value) and value not in modules:
            modules.add(value)
            found += [(f"{path}.{n}", vars(value)[n]) for n in attributes if n in vars(value)]
        elif is_jitted(value) and value not in seen:
            seen.add(value)
            yield from _outside_values(value.py_func, seen)


@lru_cache(maxsize=128)
def _names(code: CodeType) -> tuple[set[str], list[str]]:
    """Return the globals that some code and its inner functions read, and their attributes."""
    named = [each for each in _instructions(code) if each.opcode in dis.hasname]
    global_names = {each.argval for each in named if each.opname == "LOAD_GLOBAL"}
    return global_names, sorted({each.argval for each in named if each.opname != "LOAD_GLOBAL"})


def _instructions(code: CodeType) -> list[dis.Instruction]:
    inner = (_instructions(each) for each in code.co_consts if isinstance(each, CodeType))
    return [*dis.get_instructions(code), *chain(*inner)]


def _digest(values: list[tuple[str, Any]]) -> str:
    """Hash the data that a function reads, in a way that is the same in every process."""
    digest = hashlib.sha256()
    for path, value in values:
        if not (callable(value) or inspect.ismodule(value)):
            digest.update(path.encode() + _as_bytes(value))
    return digest.hexdigest()


def _as_bytes(value: Any) -> bytes:
    """Return the bytes of a value of a type that Numba can freeze. Any other has none."""
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype.str}{value.shape}".encode() + value.tobytes()
    if isinstance(value, tuple):
        return b"(" + b",".join(map(_as_bytes, value)) + b")"
    return repr(value).encode() if isinstance(value, Number | str | bytes | Enum) else b""


@lru_cache(maxsize=128)
def _compile(source: _Source) -> Compiled:
    """Compile keys[i] = function(X[rows[i]], query), with NaN where that raises.

    A jitted function's source is compiled anew, since its own signatures may not fit.
    """
    function = source.function if is_jitted(source.function) else njit(source.function)
    further = list(inspect.signature(function.py_func).parameters.values())[2:]
    defaults = [types.Omitted(each.default) for each in further if each.default is not each.empty]
    distance = njit(
        types.float64(_ROW, _ROW, *defaults),
        locals=function.locals,
        fastmath=function.targetoptions.get("fastmath", False),
        error_model="numpy",  # 1 / 0 gives infinity, as it does for the same rows in Python
        boundscheck=True,
        forceinline=True,
    )(function.py_func)

    @cfunc(_LOOP)
    def loop(X: Any, n: int, rows: Any, count: int, query: Any, d: int, keys: Any) -> None:
        matrix, q = carray(X, (n, d)), carray(query, d)
        for i in range(count):
            try:
                keys[i] = distance(matrix[rows[i]], q)
            except Exception:
                keys[i] = math.nan

    values = list(_outside_values(function.py_func, set()))
    return Compiled(distance, loop, values, _digest(values))
