"""The process-wide cache of small matrices. It only ever saves time."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

LIMIT = 64 << 20
_SMALLEST = 16 << 10  # what an entry is charged at least, for the objects around its matrix

_entries: OrderedDict[Hashable, tuple[Any, int]]
_lock: threading.Lock
_size: int


def clear() -> None:
    """Empty the cache and replace its lock, which a forked child may have inherited held."""
    global _entries, _lock, _size
    _entries, _lock, _size = OrderedDict(), threading.Lock(), 0


clear()
os.register_at_fork(after_in_child=clear)


def get(key: Hashable) -> Any:
    """Return what is stored under `key`, or None."""
    with _lock:
        entry = _entries.get(key)
        if entry is None:
            return None
        _entries.move_to_end(key)
        return entry[0]


def put(key: Hashable, value: Any, nbytes: int) -> None:
    """Store `value` if it fits, dropping what has gone unused longest."""
    global _size
    nbytes = max(nbytes, _SMALLEST)
    with _lock:
        if nbytes > LIMIT or key in _entries:
            return
        _size += nbytes
        _entries[key] = value, nbytes
        while _size > LIMIT:
            _size -= _entries.popitem(last=False)[1][1]
