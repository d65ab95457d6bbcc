"""Rows E1 to E3 and E5, on vectors as people search them, and the memory that an index holds."""

import gc
import tracemalloc
from functools import partial

import numpy as np
import pytest

import fastrp
from benchmarks.cases import bars
from benchmarks.harness.race import Contender, Row
from benchmarks.rivals.libraries import BOTH_CLOCKS, Peers

METRICS = "euclidean", "cosine", "inner_product"
COUNT = 10

_TIE = 1e-5  # of a query's squared norm: float32 cannot rank squared distances that are closer


def squared_distances(X, Q, indices):
    """Return each query's squared distances to its rows of X, in ascending order."""
    each = [
        ((X[rows] - q.astype(float)) ** 2).sum(axis=1) for q, rows in zip(Q, indices, strict=True)
    ]
    return np.sort(each, axis=1)


def tolerances(Q):
    return _TIE * (Q.astype(float) ** 2).sum(axis=1, keepdims=True)


def agreement(X, Q, found, answer):
    """Compare distances and not indices, since real vectors repeat and peers break ties freely."""
    excess = squared_distances(X, Q, found) - squared_distances(X, Q, answer)
    share = np.mean(np.abs(excess) <= tolerances(Q))
    assert share > 0.995 and np.all(excess <= tolerances(Q))
    return f"{share:.2%} same"


def indexed(X, Q, metric="euclidean"):
    build = partial(fastrp.NeighborIndex, X, metric=metric)
    return Contender(lambda index: index.query(Q, COUNT).indices, build)


def report_both(race, row, work, same, query_bar, build_bar):
    race.report(row, f"{work}, query", bars.with_vnni(query_bar), same, "alone")
    race.report(row, f"{work}, with build", bars.with_vnni(build_bar), same)


@pytest.fixture(scope="module")
def gloss_peers(need, glosses):
    need("faiss", "sklearn")
    return Peers(glosses.X, unit_rows=True)


def test_E1_glosses(race, glosses, gloss_peers):
    X, Q = glosses
    ours = {metric: indexed(X, Q, metric) for metric in METRICS}
    for metric, found in race.each(ours, gloss_peers.fastest(Q, COUNT, BOTH_CLOCKS)):
        same = agreement(X, Q, found, race.answer)
        report_both(race, "E1", f"Glosses, {metric}", same, query_bar=6, build_bar=3.5)


def test_E2_isotropic(race, need):
    need("faiss", "sklearn")
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((n, 768), np.float32) for n in (60_000, 5000))
    found = race(indexed(X, Q), Peers(X).fastest(Q, COUNT, BOTH_CLOCKS))
    same = agreement(X, Q, found, race.answer)
    report_both(race, "E2", "isotropic, d = 768", same, query_bar=4.5, build_bar=3)


def test_E3_sift(race, need, sift):
    need("faiss", "sklearn")
    X, Q = sift
    rivals = Peers(X.astype(np.float32)).fastest(Q.astype(np.float32), COUNT, BOTH_CLOCKS)
    same = agreement(X, Q, race(indexed(X, Q), rivals), race.answer)
    report_both(race, "E3", "SIFT as uint8", same, query_bar=8, build_bar=4)


@pytest.mark.parametrize("n_queries", [1, 8, 32, 500])
def test_E5_few_queries(race, glosses, gloss_peers, n_queries):
    X, Q = glosses.X, glosses.Q[:n_queries]
    found = race(lambda: fastrp.nearest(X, Q, COUNT).indices, gloss_peers.fastest(Q, COUNT))
    work = f"Glosses, {n_queries} {'query' if n_queries == 1 else 'queries'}"
    race.report("E5", work, 1, agreement(X, Q, found, race.answer))


def held_bytes(X, Q, metric):
    """Return what an index holds after a search, which may have added to it, and the peak."""
    tracemalloc.start()
    try:
        index = fastrp.NeighborIndex(X, metric=metric)
        index.query(Q, COUNT)
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", ["glosses", "sift"], ids=["float32", "bytes"])
def test_memory(race, request, data, metric):
    X, Q = request.getfixturevalue(data)
    held, peak = race.benchmark.pedantic(held_bytes, (X, Q[:500], metric), rounds=1)
    allowed = X.nbytes + 0.6 * 4 * X.size + 32 * len(X) + 64 * 2**20
    work = f"index of {'Glosses' if data == 'glosses' else 'SIFT as uint8'}, {metric}"
    note = f"{held / X.nbytes:.2f} times X"
    race.add(Row("memory", work, held, "the allowance", allowed, 1, peak, note, unit="bytes"))
