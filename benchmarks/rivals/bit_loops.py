"""The nearest rows of packed bits, by a loop that Numba compiles for the rows' own width."""

from functools import cache

import numba
import numpy as np
from numba.extending import intrinsic

from benchmarks.rivals.threads import blocks, on_threads

_BLOCK_BYTES = 24 << 10  # of rows, which stay in the first-level cache for all a task's queries
_TASK_QUERIES = 250


@intrinsic
def _set_bits(context, word):
    return numba.int64(numba.uint64), lambda context, builder, _, words: builder.ctpop(words[0])


@cache
def _compiled(width: int, is_jaccard: bool):
    step = _BLOCK_BYTES // (8 * width)

    @numba.njit(nogil=True, fastmath=True, error_model="numpy")
    def search(X, weights, Q, query_weights, count):
        """X is a list of blocks of rows, each transposed so that the rows lie across the lanes."""
        best, ids = np.full((len(Q), count), 1e9, np.float32), np.zeros((len(Q), count), np.int64)
        keys = np.empty(step, np.float32)
        for block in range(len(X)):
            rows, of_rows = X[block], weights[block]
            for q in range(len(Q)):
                query, last, n_near = Q[q], best[q, -1], 0
                for i in range(step):
                    shared = 0
                    for j in range(width):
                        shared += _set_bits(rows[j, i] & query[j])
                    either = of_rows[i] + query_weights[q] - np.float32(shared)
                    differing = either - np.float32(shared)
                    keys[i] = differing / either if is_jaccard else differing
                    n_near += keys[i] < last
                for i in range(step if n_near else 0):
                    at = count - 1
                    if keys[i] < best[q, at]:
                        while at and keys[i] < best[q, at - 1]:
                            best[q, at], ids[q, at], at = best[q, at - 1], ids[q, at - 1], at - 1
                        best[q, at], ids[q, at] = keys[i], block * step + i
        return best, ids

    return search, step


def nearest_bits(X: np.ndarray, Q: np.ndarray, count: int, is_jaccard: bool) -> np.ndarray:
    """Return the distances of the nearest rows. Hamming's are counts of bits."""
    X, Q = X.view(np.uint64), Q.view(np.uint64)
    search, step = _compiled(X.shape[1], is_jaccard)
    padded = np.pad(X, [(0, -len(X) % step), (0, 0)]).reshape(-1, step, X.shape[1])
    weights, query_weights = (np.bitwise_count(A).sum(axis=-1, dtype="f4") for A in (padded, Q))
    weights.reshape(-1)[len(X) :] = 1e6  # so that no query finds the padding
    rows = np.ascontiguousarray(padded.transpose(0, 2, 1))

    def task(some: slice) -> np.ndarray:
        return search(rows, weights, Q[some], query_weights[some], count)[0]

    return np.concatenate(on_threads(task, blocks(len(Q), _TASK_QUERIES)))
