"""Takes a memory map in blocks, where the system's cache cannot hold it whole.

Rows are measured in no useful order, and each would otherwise be a read of its own from the disk.
"""

import math
import mmap
from collections.abc import Iterator

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.memory import spare_memory
from fastrp._core.runtime.team import checkpoint

_CACHED_SHARE = 0.6  # of the spare memory, which the cache should be able to keep for us
_BLOCKS_AT_ONCE = 2  # one of rows and one of queries
_LEAST_BLOCK_BYTES = 64 << 20  # so that a shortage of memory cannot make the passes endless
_ROWS_A_QUERY = (
    200  # with more, as in an audit, it is quicker to read only the rows that are wanted
)
_READ_BYTES = 32 << 20  # between two chances to stop


def steps(X: Array, Q: Array, order: Array) -> Iterator[tuple[Array, slice]]:
    """Yield some of the queries, in their `order`, and a block of rows to measure for them.

    Each query comes once with each block of X, and those ascend. Both are in memory by then.
    """
    row_blocks = _blocks(X) if _ROWS_A_QUERY * len(order) >= len(X) else [slice(0, len(X))]
    if len(row_blocks) == 1:
        yield order, row_blocks[0]
        return
    for queries in _read_in_turn(Q, _blocks(Q)):
        chosen = order[(order >= queries.start) & (order < queries.stop)]
        for rows in _read_in_turn(X, row_blocks):
            yield chosen, rows


def _blocks(X: Array) -> list[slice]:
    """Cut packed rows into blocks that stay in memory while they are used. Most need only one."""
    if X.nbytes <= _LEAST_BLOCK_BYTES or not _is_mapped(X):
        return [slice(0, len(X))]
    room = _CACHED_SHARE * spare_memory()
    block_bytes = X.nbytes if X.nbytes <= room else max(room / _BLOCKS_AT_ONCE, _LEAST_BLOCK_BYTES)
    step = math.ceil(len(X) / math.ceil(X.nbytes / block_bytes))
    return [slice(start, min(start + step, len(X))) for start in range(0, len(X), step)]


def _read_in_turn(X: Array, chosen: list[slice]) -> Iterator[slice]:
    """Yield each block after reading it in order, so that the cache has it."""
    for block in chosen:
        stored = X[block].reshape(-1).view(np.uint8)
        for start in range(0, len(stored), _READ_BYTES):
            checkpoint()
            stored[start : start + _READ_BYTES : mmap.PAGESIZE].max()
        yield block


def _is_mapped(X: Array) -> bool:
    owner: object = X
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
