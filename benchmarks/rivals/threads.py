"""Puts NumPy, SciPy and compiled loops on all the threads that fastrp may use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, which Numba calls, before it is looked for)
from threadpoolctl import ThreadpoolController

import fastrp

WORKERS = fastrp.info()["workers"]

_LIBRARIES = ThreadpoolController()
_POOL = ThreadPoolExecutor(WORKERS)


def one_blas_thread() -> Any:
    """Return a context in which each BLAS call stays on its caller's thread."""
    return _LIBRARIES.limit(limits=1, user_api="blas")


def on_threads(task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Return `task(item)` for each item. Unlike BLAS's threads, these share every step."""
    with one_blas_thread():
        return list(_POOL.map(task, items))


def blocks(n: int, size: int) -> list[slice]:
    """Cut range(n) into slices of at most `size`."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def shares(n: int) -> list[slice]:
    """Cut range(n) into a slice for each thread."""
    return blocks(n, -(-n // WORKERS))
