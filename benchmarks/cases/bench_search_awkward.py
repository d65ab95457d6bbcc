"""Searches of dense data on which a screen could be slow, with the builds included.

Rows C1 to C5 are chosen cases. `hunt` draws cases at random, and races the obvious tool.
"""

import math
import timeit
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial import cKDTree

import fastrp
from benchmarks.data import awkward
from benchmarks.harness.race import Row
from benchmarks.rivals.libraries import Peers
from benchmarks.rivals.threads import WORKERS

BAR = 0.8
_CLOSE = 1e-3  # a peer's distance that is over ours by a larger share is a wrong answer
_CHECKED = 200  # queries
_WIDEST_FOR_A_TREE = 64  # columns; beyond them cKDTree is far slower than brute force


def drawn(distribution, n, d, m):
    """Return n rows, and m queries that are drawn with them."""
    return np.split(distribution(np.random.default_rng(0), n + m, d), [n])


def outlier_and_far_queries():
    X, Q = drawn(awkward.normal, 100_000, 3, 10_000)
    X[0] = 1e6
    return X, 1000 * Q


two_scales = partial(drawn, partial(awkward.two_scales, share=0.15))
missing = partial(drawn, awkward.missing_as_minus_9999)
CASES = {  # the work, the number of neighbours, and what makes X and Q
    "C1": ("one outlier and far queries, d = 3", 1, outlier_and_far_queries),
    "C2": ("towns, d = 2", 1, partial(drawn, awkward.towns, 200_000, 2, 20_000)),
    "C3-3": ("two scales, d = 3", 1, partial(two_scales, 100_000, 3, 10_000)),
    "C3-64": ("two scales, d = 64", 1, partial(two_scales, 20_000, 64, 2000)),
    "C3-2": ("log-normal, d = 2", 1, partial(drawn, awkward.log_normal, 100_000, 2, 10_000)),
    "C3-16": ("-9999 for missing values, d = 16", 10, partial(missing, 100_000, 16, 2000)),
    "C4-20": ("signed zeros", 5, partial(drawn, awkward.mostly_zeros, 100_000, 20, 2000)),
    "C4-2000": ("eye(2000)", 5, lambda: (np.eye(2000), np.eye(2000))),
    "C5-512": ("d = 512", 1000, partial(drawn, awkward.normal, 20_000, 512, 1000)),
    "C5-20000": ("d = 20,000", 1, partial(drawn, awkward.normal, 3000, 20_000, 300)),
}


def agrees(X, Q, distances, indices):
    """Say whether a peer's `indices` for the first queries are as near as our `distances`."""
    own = [
        np.sort(np.linalg.norm(X[rows] - q.astype(float), axis=1))
        for q, rows in zip(Q[:_CHECKED], indices, strict=False)
    ]
    distances = distances[: len(own)]
    assert np.all(distances <= np.multiply(own, 1 + 1e-9)), "the peer found a nearer row"
    return np.mean(own <= distances * (1 + _CLOSE)) > 0.995


@pytest.mark.parametrize("case", CASES)
def test_cliff(race, need, case):
    need("faiss", "sklearn")
    work, count, make = CASES[case]
    X, Q = (each.astype(np.float32) for each in make())
    is_right = partial(agrees, X, Q, fastrp.nearest(X, Q[:_CHECKED], count).distances)
    left_out = ["faiss Panorama"] + ["cKDTree"] * (X.shape[1] > _WIDEST_FOR_A_TREE)
    rivals = Peers(X, left_out=left_out).fastest(Q, count, is_right=is_right)
    found = race(lambda: fastrp.nearest(X, Q, count), rivals)
    assert agrees(X, Q, found.distances, race.answer)
    race.report(case.partition("-")[0], f"{count:,}-NN, {work}", BAR, "as near")


_HUNT_BAR = 0.5
SEEDS = range(300)
_SHOWN = 8  # of the worst cases
_NOTICED = 0.01  # seconds; a call that takes fewer is nobody's bad day
_MOST_VALUES = 1 << 23  # in X, in Q or in the result
_MOST_WORK = 1e10  # for brute force, in multiply-adds
_SELECTION_WORK = 60  # for each pair, besides its product
_WIDEST_FOR_AUTO_TREE = 15  # columns; scikit-learn's `algorithm="auto"` draws the line here too


class Case(NamedTuple):
    distribution: awkward.Distribution
    n: int
    d: int
    m: int
    count: int
    dtype: str
    queries: str  # "alike" the rows, "far" outside them, or the rows "themselves"

    def __str__(self):
        data = f"{self.distribution.__name__.replace('_', ' ')}, {self.n}×{self.d} {self.dtype}"
        return f"{data}, {self.count}-NN of {self.m} queries ({self.queries})"


def draw_case(rng):
    """Draw sizes log-uniformly, until brute force, or in few dimensions a tree, can finish soon."""

    def size(least, most):
        return int(math.exp(rng.uniform(math.log(least), math.log(most + 1))))

    distribution = awkward.DISTRIBUTIONS[rng.integers(len(awkward.DISTRIBUTIONS))]
    d, dtype = size(1, 4000), rng.choice(["float32", "float64"])
    queries = rng.choice(["alike", "far", "themselves"], p=[0.6, 0.15, 0.25])
    while True:
        n = size(300, 300_000)
        m = n if queries == "themselves" else size(1, 30_000)
        count = size(1, min(n // 2, 1000 if rng.random() < 0.2 else 20))
        is_quick = n * m * (d + _SELECTION_WORK) <= _MOST_WORK or (d <= 4 and queries != "far")
        if is_quick and max(n * d, m * d, 8 * m * count) <= _MOST_VALUES:
            return Case(distribution, n, d, m, count, dtype, queries)


def draw_points(rng, case):
    rows = case.distribution(rng, case.n + case.m, case.d)
    is_query = rng.permutation(len(rows)) < case.m
    X, Q = rows[~is_query].astype(case.dtype), rows[is_query]
    if case.queries == "far":
        Q = Q + 1000 * np.ptp(rows, axis=0).mean() * rng.standard_normal(Q.shape)
    return X, None if case.queries == "themselves" else Q.astype(case.dtype)


def obvious_tool(X, Q, count):
    """Return its name, and a call that gives the distances."""
    from sklearn.neighbors import NearestNeighbors

    if X.shape[1] > _WIDEST_FOR_AUTO_TREE:
        brute = NearestNeighbors(n_neighbors=count, algorithm="brute", n_jobs=WORKERS)
        return "scikit-learn", lambda: brute.fit(X).kneighbors(Q)
    ranks = np.arange(1, count + 1) + (Q is None)
    return "cKDTree", lambda: cKDTree(X).query(X if Q is None else Q, ranks, workers=WORKERS)


def seconds(call):
    """Time a call once if it is long, and otherwise take the best of three."""
    first = timeit.timeit(call, number=1)
    return first if first > 0.5 else min(first, *timeit.repeat(call, number=1, repeat=2))


def run_case(seed):
    """Return the row of one seed, or None if fastrp is too quick for it to matter."""
    rng = np.random.default_rng(seed)
    case = draw_case(rng)
    X, Q = draw_points(rng, case)
    ours = seconds(partial(fastrp.nearest, X, Q, case.count))
    if ours < _NOTICED:
        return None
    name, rival = obvious_tool(X, Q, case.count)
    return Row("hunt", f"seed {seed}: {case}", ours, name, seconds(rival), _HUNT_BAR)


def test_hunt(race, need):
    need("sklearn")
    rows = race.benchmark.pedantic(lambda: list(filter(None, map(run_case, SEEDS))), rounds=1)
    rows.sort(key=lambda row: row.ratio)
    rows[0].agreement = f"median ratio {rows[len(rows) // 2].ratio:.2g} of {len(rows)}"
    for row in rows[:_SHOWN]:
        race.add(row)
