"""Rows N1 to N6, and the figures on latency and recall."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import sparse

import fastrp
from benchmarks.cases import bars
from benchmarks.harness.race import Contender, Row
from benchmarks.rivals import blas, libraries
from benchmarks.rivals.libraries import BOTH_CLOCKS, Peers
from examples._data import shifted

COUNTS = pytest.mark.parametrize("count", [1, 10], ids=["1nn", "N5"])


def agreement(found, answer):
    """The peers round in float32, so they may pick another of two nearly equal neighbours."""
    share = libraries.recall(answer, found)
    assert share > 0.995
    return f"{share:.2%} same"


@pytest.fixture(
    scope="module",
    params=[("N1", 16, 2.5), ("N1", 32, 2.5), ("N2", 128, bars.with_vnni(2.5))],
    ids=["N1-16", "N1-32", "N2-128"],
)
def isotropic(request):
    """A row's name and bar, its X and Q, and a function that builds the peers on first use."""
    row, d, bar = request.param
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((n, d), np.float32) for n in (100_000, 5000))
    return row, bar, X, Q, cache(partial(Peers, X))


@COUNTS
def test_isotropic(race, need, quick, isotropic, count):
    row, bar, X, Q, get_peers = isotropic
    if quick and count == 1:
        search = partial(blas.nearest_by_blocks, X, Q=Q, count=1)
        rivals, bar = {"BLAS + Numba": Contender(search, partial(blas.half_norms, X))}, None
    else:
        need("faiss", "sklearn")
        rivals, bar = get_peers().fastest(Q, count), bars.for_count(count, bar)
    found = race(lambda: fastrp.nearest(X, Q, count).indices, rivals)
    work = f"{count}-NN, isotropic, d = {X.shape[1]}"
    race.report(row if count == 1 else "N5", work, bar, agreement(found, race.answer))


@pytest.fixture(scope="module")
def fashion_peers(need, fashion):
    """A function that gives the peers of "X" or "X64", and builds them on first use."""
    need("faiss", "sklearn")
    return cache(lambda name: Peers(fashion[name]))


@COUNTS
@pytest.mark.parametrize(
    ("row", "suffix", "query_bar", "build_bar"),
    [("N3", "64", 12, 6), ("N4", "", 27, 8)],
    ids=["N3", "N4"],
)
def test_fashion(race, fashion, fashion_peers, row, suffix, query_bar, build_bar, count):
    X, Q = fashion["X" + suffix], fashion["Q" + suffix]
    ours = Contender(lambda index: index.query(Q, count).indices, partial(fastrp.NeighborIndex, X))
    found = race(ours, fashion_peers("X" + suffix).fastest(Q, count, BOTH_CLOCKS))
    same = agreement(found, race.answer)
    work = f"{count}-NN, Fashion{' → 64' * bool(suffix)}"
    row = row if count == 1 else "N5"
    race.report(row, f"{work}, query", bars.for_count(count, query_bar), same, "alone")
    race.report(row, f"{work}, with build", bars.for_count(count, build_bar), same)


def test_N6_million(race, need, fashion):
    need("faiss", "sklearn")
    R, step = fastrp.Projection(784, 32, rng=0), 200
    X = np.concatenate([R(images) for images in shifted(fashion["X"], 1_000_000)])
    rivals = Peers(X).fastest(X[::step].copy(), 2, scale=step)
    found = race(lambda: fastrp.nearest(X).indices, rivals)
    own = race.answer[:, :1] == np.arange(0, len(X), step)[:, None]
    answer = np.where(own, race.answer[:, 1:], race.answer[:, :1])
    race.report("N6", "leave-one-out, 10⁶ points", 30, agreement(found[::step], answer))


def test_latency(race, fashion, fashion_peers):
    X, queries = fashion["X"], fashion["Q"][:50, None]

    def one_by_one(query):
        return Contender(lambda: np.vstack([query(q) for q in queries]), scale=1 / len(queries))

    index, others = fastrp.NeighborIndex(X), fashion_peers("X")
    rivals = {
        name: one_by_one(partial(others.query, name, count=1))
        for name in others.fastest(queries[0], 1, clocks=["alone"])
    }
    found = race(one_by_one(lambda q: index.query(q).indices), rivals)
    race.report("latency", "one query, Fashion", None, agreement(found, race.answer))


def topical_text(n, words=4096):
    """Unit rows of Zipf-distributed word counts, each drawn mostly from one of 200 topics."""
    rng = np.random.default_rng(0)
    topics = np.array([rng.permutation(words) for _ in range(200)])
    ranks = np.minimum(rng.zipf(1.2, (n, 100)), rng.integers(words // 2, words, (n, 100))) - 1
    used = np.where(rng.random((n, 100)) < 0.7, rng.integers(200, size=(n, 1)), 0)
    entries = np.ones(100 * n, np.float32), (np.arange(n).repeat(100), topics[used, ranks].ravel())
    X = sparse.csr_array(entries, shape=(n, words)).log1p()
    return sparse.csr_array(X / np.sqrt(X.power(2).sum(axis=1))[:, None])


@pytest.mark.parametrize("data", ["Fashion", "text"])
def test_recall(race, need, fashion, data):
    need("faiss")
    if data == "text":
        text, kind = topical_text(22_000), "sjlt"
        X, Q = text[:20_000], text[20_000:]
        dense_X, dense_Q = X.toarray(), Q.toarray()  # faiss takes nothing else
    else:
        X, Q, kind = fashion["X"], fashion["Q"], "sign"
        dense_X, dense_Q = X, Q
    truth = race.benchmark.pedantic(fastrp.nearest, (X, Q, 10), rounds=1).indices
    for k, candidates, probes in (32, 100, 1), (128, 100, 4), (None, None, 16):
        R = k and fastrp.Projection(X.shape[1], k, kind, rng=0)
        ours = Contender(partial(fastrp.nearest, X, Q, 10, projection=R, n_candidates=candidates))
        search = partial(libraries.ivf_search, Q=dense_Q, count=10, probes=probes)
        rival = Contender(search, partial(libraries.ivf, dense_X, 256))
        for contender in ours, rival, ours, rival:
            contender.go()
        recalls = (
            libraries.recall(ours.result.indices, truth),
            libraries.recall(rival.result, truth),
        )
        work = f"10-NN, {data}, " + (f"k = {k}, {candidates} candidates" if k else "exact")
        times = ours.total, f"faiss IVF {probes}/256", rival.total
        race.add(Row("recall", work, *times, agreement="recall {:.1%} and {:.1%}".format(*recalls)))
