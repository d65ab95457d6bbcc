"""The thread pool. Kernels do one tile each without the GIL; this module deals the tiles out."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from fastrp._core.scalars import as_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Advance = Callable[[float], Any]  # moves a progress bar on by some amount

INLINE_SECONDS = 4e-4  # below this, waking a thread costs more than it saves
TILE_SECONDS = 0.02  # long enough to hide a tile's overhead, and short enough for Ctrl-C
_LAST_SECONDS = 1e-3  # the shortest that the last tiles shrink to
_MOST_SHRINKAGE = 16  # nor do they shrink by more than this, since each has the same overhead
_LEAST_ROUNDS = 2  # tiles for each thread, so that one that starts late can take fewer
_NO_LIMIT = 2**62

_pool: ThreadPoolExecutor
_running = threading.local()


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fastrp")


_new_pool()
os.register_at_fork(after_in_child=_new_pool)  # a child inherits the pool but not its threads


def default_workers() -> int:
    """Return the cores this process may use, capped by the environment."""
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    own = os.environ.get("FASTRP_NUM_THREADS", "").strip()
    if own:
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"FASTRP_NUM_THREADS must be a positive integer, not {own!r}.")
        return min(cores, int(own))
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(shared)) if shared.isdecimal() and int(shared) else cores


def checkpoint() -> None:
    """Stop the calling tile if its run has failed. Long kernels call this now and then.

    In the main thread, entering any Python function also delivers Ctrl-C.
    """
    if getattr(_running, "errors", None):
        raise CancelledError


def no_progress(amount: float) -> None:
    """Stand in for the `Advance` of a progress bar that is not shown."""


class Team:
    """The `workers` and `progress` of one public call."""

    __slots__ = ("_workers", "shows_progress")

    def __init__(self, workers: int | None = None, progress: bool = False) -> None:
        if workers is not None and as_count(workers, "workers", -1) == 0:
            raise ValueError("workers must be positive, or None or -1 for every core, not 0.")
        self._workers = None if workers is None or workers == -1 else int(workers)
        self.shows_progress = progress

    @property
    def workers(self) -> int:
        """The most threads that work at once, the caller's included."""
        if self._workers is None:
            self._workers = default_workers()
        return self._workers

    @contextmanager
    def bar(self, label: str, total: float | None) -> Iterator[Advance]:
        """Yield a function that advances a progress bar. Bars inside another stay silent."""
        if not self.shows_progress:
            yield no_progress
            return
        from tqdm.auto import tqdm

        self.shows_progress = False
        try:
            with tqdm(desc=label, total=total, unit="", unit_scale=True) as shown:
                yield shown.update
        finally:
            self.shows_progress = True

    def tiles(
        self,
        n: int,
        seconds: float,
        multiple: int = 1,
        most: int = _NO_LIMIT,
        longest: float = TILE_SECONDS,
    ) -> list[slice]:
        """Cut range(n), which takes one thread about `seconds`, into slices of at most `longest`.

        Their length is a multiple of `multiple` and, where that allows, at most `most`. The last
        ones shrink, so that the threads finish together.
        """
        count, least = math.ceil(n / most), float(n)
        if seconds >= INLINE_SECONDS:
            rounds = max(_LEAST_ROUNDS, math.ceil(max(seconds / longest, count) / self.workers))
            count = rounds * self.workers
            if self.workers > 1:
                least = n * max(_LAST_SECONDS / seconds, 1 / (_MOST_SHRINKAGE * count))
        cut, start = [], 0
        while start < n:
            half_a_share = (n - start) / (2 * self.workers)  # of what is left
            size = min(n / count, max(least, half_a_share))
            cut.append(slice(start, min(start + multiple * math.ceil(size / multiple), n)))
            start = cut[-1].stop
        return cut

    def split(
        self,
        task: Callable[[slice], Result],
        n: int,
        seconds: float,
        multiple: int = 1,
        most: int = _NO_LIMIT,
    ) -> list[Result]:
        """Run `task` on the `tiles` of range(n)."""
        return self.map(task, self.tiles(n, seconds, multiple, most))

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `task(item)` for each item. The first error, or Ctrl-C, stops the rest."""
        if len(items) < 2 or self.workers == 1:
            return [task(item) for item in items]
        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))
        errors: list[BaseException] = []
        lock = threading.Lock()

        def work() -> None:
            outer = getattr(_running, "errors", None)
            try:
                _running.errors = errors
                while not errors:
                    with lock:
                        at = next(waiting, None)
                    if at is None:
                        break
                    results[at] = task(items[at])
            except BaseException as error:
                errors.append(error)
            finally:
                _running.errors = outer

        helpers = []
        try:
            for _ in range(min(self.workers, len(items)) - 1):
                helpers.append(_pool.submit(work))
            work()
            # The caller works too and drops helpers that never started, so nesting cannot hang.
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        except BaseException as error:
            errors.insert(0, error)
            wait([helper for helper in helpers if not helper.cancel()])
        if errors:
            raise errors[0]
        return results
