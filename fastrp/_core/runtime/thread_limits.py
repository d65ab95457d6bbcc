"""How many threads a call uses by default: the cores, under every limit that people set."""

import math
import os
from functools import cache

from fastrp._core.version import __version__

# Importing threadpoolctl sets this variable, which silences a safety check of Intel's OpenMP.
_was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
import threadpoolctl  # noqa: E402

if not _was_set:
    os.environ.pop("KMP_DUPLICATE_LIB_OK", None)

_openmp_limit: float
_threadpoolctl_limit: float = math.inf


def _read_openmp_limit() -> None:
    """Read OMP_NUM_THREADS once in each process, as OpenMP and BLAS do.

    A later value is meant for child processes: Dask sets one before it starts its workers, and
    leaves it there.
    """
    global _openmp_limit
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    _openmp_limit = int(outermost) if outermost.isdecimal() and int(outermost) else math.inf


_read_openmp_limit()
os.register_at_fork(after_in_child=_read_openmp_limit)


def default_workers() -> int:
    """Return the cores this process may use, capped by the environment and by threadpoolctl."""
    return int(min(_allowed_cores(), _threadpoolctl_limit))


def _allowed_cores() -> float:
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    own = os.environ.get("FASTRP_NUM_THREADS", "").strip()
    if own and not (own.isdecimal() and int(own) > 0):
        raise ValueError(f"FASTRP_NUM_THREADS must be a positive integer, not {own!r}.")
    return min(cores, _container_cores(), int(own) if own else _openmp_limit)


@cache
def _container_cores() -> float:
    """Return a container's CPU quota, rounded up. It is read once, being slow to find."""
    import proclimits  # here, so that `import fastrp` stays quick

    quota = proclimits.get_cpu_limit()
    return math.inf if quota is None else math.ceil(quota)


class _Controller(threadpoolctl.LibController):
    """Shows fastrp to threadpoolctl, which looks for a loaded library with a certain symbol."""

    user_api = internal_api = "fastrp"
    filename_prefixes = ("isa.",)
    check_symbols = ("fastrp_cpu_features",)

    def get_num_threads(self) -> int:
        return default_workers()

    def set_num_threads(self, num_threads: int) -> None:
        """Set the cap, or lift it if threadpoolctl is only restoring the full count."""
        global _threadpoolctl_limit
        _threadpoolctl_limit = num_threads if 0 < num_threads < _allowed_cores() else math.inf

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)
