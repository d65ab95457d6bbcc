"""Kernels do one tile each without the GIL; this module deals the tiles out to threads."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from fastrp._core.runtime import thread_pool
from fastrp._core.runtime.thread_limits import default_workers as default_workers
from fastrp._core.scalars import as_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Advance = Callable[[float], Any]  # moves a progress bar on by some amount

INLINE_SECONDS = 4e-4  # below this, waking a thread costs more than it saves
TILE_SECONDS = 0.02  # long enough to hide a tile's overhead, and short enough for Ctrl-C
_LAST_SECONDS = 1e-3  # the shortest that the last tiles shrink to
_MOST_SHRINKAGE = 16  # the most that they shrink by, since a small tile has the same overhead
_LEAST_ROUNDS = 2  # tiles for each thread, so that one that starts late can take fewer
_NO_LIMIT = 2**62  # more items than any call has


class _Running(threading.local):
    """The errors so far of each `Team.map` that this thread's tile is a part of."""

    errors: tuple[list[BaseException], ...] = ()


_running = _Running()


def checkpoint() -> None:
    """Stop the calling tile if its run, or one around it, has failed.

    Long kernels call this now and then. In the main thread, entering any Python function also
    delivers Ctrl-C.
    """
    if any(_running.errors):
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
        count, least, workers = math.ceil(n / most), float(n), 1
        if seconds >= INLINE_SECONDS:  # a shorter call need not even count the cores
            workers = self.workers
            rounds = max(_LEAST_ROUNDS, math.ceil(max(seconds / longest, count) / workers))
            count = rounds * workers
            if workers > 1:
                least = n * max(_LAST_SECONDS / seconds, 1 / (_MOST_SHRINKAGE * count))
        cut, start = [], 0
        while start < n:
            half_a_share = (n - start) / (2 * workers)  # half of a thread's share of what is left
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
            return _in_turn(task, items)
        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))
        errors: list[BaseException] = []
        enclosing_errors = (*_running.errors, errors)
        lock = threading.Lock()

        def work() -> None:
            outer = _running.errors
            try:
                _running.errors = enclosing_errors
                while not errors:
                    with lock:
                        at = next(waiting, None)
                    if at is None:
                        break
                    checkpoint()
                    results[at] = task(items[at])
            except BaseException as error:
                errors.append(error)
            finally:
                _running.errors = outer

        helpers = []
        try:
            for _ in range(min(self.workers, len(items)) - 1):
                helpers.append(thread_pool.offer(work))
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


def _in_turn(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results = []
    for item in items:
        checkpoint()
        results.append(task(item))
    return results
