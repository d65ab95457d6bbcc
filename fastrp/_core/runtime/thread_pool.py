"""The threads that help a caller with its tiles. `Team` deals the tiles out.

`ThreadPoolExecutor` will not do. It refuses work once the main thread has ended, raises if a thread
cannot start, and holds up the exit until its threads have finished a daemon thread's call.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue


class _Offer(Future[None]):
    """A job in the queue. It lets go of the job's arrays as soon as it ends or is cancelled."""

    def __init__(self, job: Callable[[], None]) -> None:
        super().__init__()
        self._job = job

    def cancel(self) -> bool:
        is_cancelled = super().cancel()
        if is_cancelled:  # it may stay in the queue for long, if the cores are busy
            self._job = _nothing
        return is_cancelled

    def run(self) -> None:
        """Do the job, without yet telling those who wait."""
        self._job()
        self._job = _nothing


def _nothing() -> None:
    pass


class _Pool:
    """Daemon threads, started as they are needed, up to one for each core."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Offer] = SimpleQueue()
        self._lock = threading.Lock()
        self._most_threads = os.cpu_count() or 1
        self._threads = 0
        self._unfinished_jobs = 0

    def add(self, offered: _Offer) -> None:
        """Queue a job, if there is a thread that could ever take it."""
        with self._lock:
            if self._threads <= self._unfinished_jobs and self._threads < self._most_threads:
                with suppress(RuntimeError):  # the system is out of threads, or Python is exiting
                    threading.Thread(target=self._serve, name="fastrp", daemon=True).start()
                    self._threads += 1
            if self._threads:
                self._unfinished_jobs += 1
                self._jobs.put(offered)

    def _serve(self) -> None:
        while True:
            offered = self._jobs.get()
            wanted = offered.set_running_or_notify_cancel()
            if wanted:
                offered.run()
            with self._lock:
                self._unfinished_jobs -= 1
            if wanted:
                offered.set_result(None)


_pool = _Pool()


def _replace_pool() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_replace_pool)  # a child inherits the pool but not its threads


def offer(job: Callable[[], None]) -> Future[None]:
    """Let a thread run `job`, which must not raise, under the caller's `numpy.errstate`.

    No thread may ever start it, so cancel the future, and wait for it only if that fails.
    """
    offered = _Offer(partial(contextvars.copy_context().run, job))
    if not sys.is_finalizing():  # by then Python stops every other thread
        _pool.add(offered)
    return offered
