"""Row J3: the Manhattan distance, and a user's function."""

from functools import partial

import numpy as np
import pytest
from numba import njit, prange

import fastrp
from benchmarks.rivals import libraries
from benchmarks.rivals.threads import WORKERS

COUNT = 10


def manhattan(x, q):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - q[j])
    return total


def canberra(x, q):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - q[j]) / (abs(x[j]) + abs(q[j]))
    return total


def by_hand(distance):
    """Return the loop that a user would write around a distance, with an insertion sort."""

    @njit(parallel=True)
    def search(X, Q):
        indices = np.empty((len(Q), COUNT), np.int64)
        for query in prange(len(Q)):
            best, rows, q = np.full(COUNT, np.inf), indices[query], Q[query]
            for row in range(len(X)):
                value, place = distance(X[row], q), COUNT - 1
                if value < best[place]:
                    while place and value < best[place - 1]:
                        best[place], rows[place] = best[place - 1], rows[place - 1]
                        place -= 1
                    best[place], rows[place] = value, row
        return indices

    return search


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return rng.standard_normal((20_000, 32)), rng.standard_normal((2000, 32))


def agreement(found, answer):
    share = libraries.recall(answer, found)
    assert share > 0.9999
    return f"{share:.2%} same"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_J3_manhattan(race, need, rows, dtype):
    need("sklearn")
    from sklearn.neighbors import NearestNeighbors

    X, Q = (each.astype(dtype) for each in rows)
    model = NearestNeighbors(n_neighbors=COUNT, metric="manhattan", n_jobs=WORKERS)
    rivals = {"scikit-learn": lambda: model.fit(X).kneighbors(Q, return_distance=False)}
    found = race(lambda: fastrp.nearest(X, Q, COUNT, metric="manhattan").indices, rivals)
    race.report("J3", f"Manhattan 10-NN, {dtype}", 1.5, agreement(found, race.answer))


@pytest.mark.parametrize("fastmath", [False, True], ids=["ordered", "fastmath"])
@pytest.mark.parametrize("function", [manhattan, canberra])
def test_J3_function(race, need, rows, function, fastmath):
    need()
    (X, Q), distance = rows, njit(function, fastmath=fastmath, error_model="numpy")
    rivals = {"a prange loop": partial(by_hand(distance), X, Q)}
    found = race(lambda: fastrp.nearest(X, Q, COUNT, metric=distance).indices, rivals)
    work = f"10-NN by a {function.__name__} function{', fastmath' * fastmath}"
    race.report("J3", work, 0.8, agreement(found, race.answer))
