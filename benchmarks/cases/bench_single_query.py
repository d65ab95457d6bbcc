"""Row J1, and the queries of J2: one query at a time, from Python and from compiled code."""

from functools import cache, partial

import numpy as np
import pytest
from numba import njit, prange
from scipy.spatial import cKDTree

import fastrp
from benchmarks.harness.race import Contender
from benchmarks.rivals.threads import WORKERS

_FROM_PYTHON = 2000  # queries in a round
_RIVALS_PAIRS = 5 * 10**7  # of rows and queries, in a round of brute force
_COMPILED = 50_000
_SCALING_BAR = 1.8
_LEAST_AGREEMENT = 0.999  # the rivals sum in float32, which swaps a few near ties

cases = pytest.mark.parametrize(
    ("n", "d", "count"), [(n, d, k) for n, d in [(1000, 32), (10**5, 3)] for k in (1, 10)]
)


@cache
def normal(n, d):
    return np.split(np.random.default_rng(0).standard_normal((n + _COMPILED, d), "f4"), [n])


def each(query, queries, count):
    return [query(q, count)[1] for q in queries]


def agreement(ours, theirs):
    theirs = np.reshape(theirs, (-1, np.shape(ours)[1]))
    share = np.mean(ours[: len(theirs)] == theirs)
    assert share >= _LEAST_AGREEMENT
    return f"{share:.2%} the same"


@cases
def test_J1(race, need, n, d, count):
    need("faiss")
    import faiss

    X, Q = normal(n, d)
    Q, flat, one = Q[:_FROM_PYTHON], faiss.IndexFlatL2(d), 1 / _FROM_PYTHON
    flat.add(X)
    rivals = {
        "faiss": Contender(partial(each, flat.search, list(Q[:, None]), count), scale=one),
        "cKDTree": Contender(partial(each, cKDTree(X).query, list(Q), count), scale=one),
    }
    ours = Contender(partial(each, fastrp.NeighborIndex(X).query, list(Q), count), scale=one)
    same = agreement(race(ours, rivals), race.answer)
    race.report("J1", f"One {count}-NN query, N({n:,}, {d})", 1, same, "alone")


@njit(inline="always")
def insert(keys, ids, key, row):
    place = len(keys) - 1
    while place and keys[place - 1] > key:
        keys[place], ids[place] = keys[place - 1], ids[place - 1]
        place -= 1
    keys[place], ids[place] = key, row


@njit(fastmath=True)
def by_rows(X, Q, count):
    found = np.empty((len(Q), count), np.int64)
    for i in range(len(Q)):
        q, ids, keys = Q[i], found[i], np.full(count, 1e30, np.float32)
        for row in range(len(X)):
            key = np.float32(0)
            for j in range(len(q)):
                key += (X[row, j] - q[j]) * (X[row, j] - q[j])
            if key < keys[count - 1]:
                insert(keys, ids, key, row)
    return found


@njit(fastmath=True)
def by_columns(columns, Q, count):
    """The rows lie across the lanes, so no sum is taken within a vector."""
    found, sums = np.empty((len(Q), count), np.int64), np.empty(columns.shape[1], np.float32)
    for i in range(len(Q)):
        ids, keys = found[i], np.full(count, 1e30, np.float32)
        sums[:] = 0
        for j in range(len(columns)):
            column, value = columns[j], Q[i, j]
            for row in range(len(sums)):
                sums[row] += (column[row] - value) * (column[row] - value)
        limit = keys[count - 1]
        for row in range(len(sums)):
            if sums[row] < limit:
                insert(keys, ids, sums[row], row)
                limit = keys[count - 1]
    return found


def by_index(index, Q, count):
    found = np.empty((len(Q), count), np.int64)
    for i in prange(len(Q)):
        ids = index.query(Q[i], count).indices
        for place in range(count):
            found[i, place] = ids[place]
    return found


on_one_thread, on_all_threads = njit(by_index), njit(by_index, parallel=True)


def per_query(loop, rows, Q, count):
    return Contender(partial(loop, rows, Q, count), scale=1 / len(Q))


@cases
def test_J2_queries(race, n, d, count):
    X, Q = normal(n, d)
    index, some = fastrp.NeighborIndex(X), Q[: _RIVALS_PAIRS // n]
    rivals = {
        "Numba, by rows": per_query(by_rows, X, some, count),
        "Numba, by columns": per_query(by_columns, X.T.copy(), some, count),
    }
    same = agreement(race(per_query(on_one_thread, index, Q, count), rivals), race.answer)
    race.report("J2", f"{count}-NN in @njit, N({n:,}, {d})", 1, same, "alone")


@cases
def test_J2_queries_on_threads(race, n, d, count):
    X, Q = normal(n, d)
    index = fastrp.NeighborIndex(X)
    rivals = {"one thread": per_query(on_one_thread, index, Q, count)}
    assert (race(per_query(on_all_threads, index, Q, count), rivals) == race.answer).all()
    work = f"{count}-NN in prange, N({n:,}, {d}), {WORKERS} threads"
    race.report("J2", work, _SCALING_BAR, "identical", "alone")
