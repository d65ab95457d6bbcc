"""How much memory this process may use, and the refusal of work that needs more."""

import math
import os
import resource
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrp_ext.core.geometry import LINE

_ALWAYS_FITS = 1 << 26  # bytes; asking the system for its limits would slow small calls down

# These two are imported on first use, so that `import fastrp` stays quick. A child that is forked
# in the middle of another thread's import would wait for ever, so a fork first finishes them.
os.register_at_fork(before=lambda: (import_module("proclimits"), import_module("psutil")))


def memory_limit() -> int:
    """Return the most bytes that this process could hold."""
    return int(min(_machine_limit(), _address_limit()))


def spare_memory() -> int:
    """Return the bytes that this process can still allocate and fill.

    That is the least room under physical memory, `ulimit -v` and a container's limit. It changes
    from one moment to the next, and asking takes about a millisecond, so ask only before
    large work, and never let the answer change a result.
    """
    import psutil

    return int(min(psutil.virtual_memory().available, room_under_limits()))


def room_under_limits() -> float:
    """Return the bytes that `ulimit -v` and a container's limit still leave."""
    import proclimits
    import psutil

    container = proclimits.get_memory_budget()
    addresses = _address_limit() - psutil.Process().memory_info().vms
    room = min(container.available + _active_cache(), container.limit) if container else math.inf
    return max(0, min(addresses, room))


def _active_cache() -> int:
    """Return the container's recently used file cache, which `proclimits` counts as taken.

    The kernel drops that cache, as it does the inactive one, before it refuses memory.
    """
    import proclimits

    try:
        words = Path(f"{proclimits.describe().memory_limit_level}/memory.stat").read_text().split()
    except OSError:
        return 0
    sizes = dict(zip(words[::2], words[1::2], strict=True))
    return int(sizes.get("total_active_file", sizes.get("active_file", 0)))  # cgroup v1, or v2


@cache
def _machine_limit() -> int:
    """Return a container's limit, or else physical memory. It is read once, being slow to find."""
    import proclimits

    container = proclimits.get_memory_budget()
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return container.limit if container else physical


def _address_limit() -> float:
    """Return the bytes of address space that `ulimit -v` allows."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if cap == resource.RLIM_INFINITY else cap


def allocate(shape: tuple[int, ...], dtype: DTypeLike, way_out: str) -> NDArray[Any]:
    """Return an empty result array, or refuse one that memory cannot hold."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _ALWAYS_FITS or size <= memory_limit():
        try:
            return np.empty(shape, dtype)
        except MemoryError:
            pass
    room = f"{size / 1e9:,.1f} GB, " if size < 1e300 else ""
    raise ValueError(f"A result of shape {shape} takes {room}more than memory holds; {way_out}.")


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an empty array that starts on a cache line, so that no vector load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + LINE, np.uint8)
    return room[-room.ctypes.data % LINE :][:size].view(dtype).reshape(shape)


def check_room(X: Any, name: str, bytes_a_row: float, way_out: str = "pass fewer rows") -> None:
    """Refuse, before any work, a matrix whose rows need more workspace than memory holds."""
    size = X.shape[0] * bytes_a_row
    # Not `spare_memory`, since the system may swap other programs out to make room.
    if size > _ALWAYS_FITS and size > min(memory_limit(), room_under_limits()):
        raise ValueError(
            f"{name} has shape {X.shape}, for which this takes {size / 1e9:,.1f} GB, "
            f"more than memory holds; {way_out}."
        )


def check_repeats(array: NDArray[Any], name: str) -> None:
    """Refuse a broadcast array of which memory could not hold even one row or one column.

    It takes no memory itself, so nothing else bounds the time that reading it would take.
    """
    if array.nbytes < _ALWAYS_FITS or all(array.strides):
        return
    lengths = [length for length, step in zip(array.shape, array.strides, strict=True) if not step]
    if (size := max(lengths) * array.itemsize) > memory_limit():
        raise ValueError(
            f"{name} is broadcast to shape {array.shape}, of which one axis alone takes "
            f"{size / 1e9:,.1f} GB, more than memory holds; pass fewer rows or columns."
        )
