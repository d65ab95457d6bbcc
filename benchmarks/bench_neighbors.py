"""Rows N1 to N7, G1 and G2, and the figures on latency and recall."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

import fastrp
from benchmarks import baselines, peers
from benchmarks.race import Contender, Row
from examples import _baseline
from examples._data import shifted

COUNTS = pytest.mark.parametrize("count", [1, 10], ids=["1nn", "N5"])


def agreement(found, answer):
    """The peers round in float32, so they may pick another of two nearly equal neighbours."""
    share = peers.recall(answer, found)
    assert share > 0.995
    return f"{share:.2%} same"


def bar_for(count, bar):
    return bar if count == 1 else max(0.6 * bar, 1.1)


@COUNTS
@pytest.mark.parametrize(("row", "d", "bar"), [("N1", 16, 2.5), ("N1", 32, 2.5), ("N2", 128, 1.5)])
def test_isotropic(race, need, quick, row, d, bar, count):
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((n, d), np.float32) for n in (100_000, 5000))
    if quick and count == 1:
        rivals, bar = {"NumPy": lambda: _baseline.nearest(X, Q)[:, None]}, None
    else:
        need("faiss", "sklearn")
        rivals, bar = peers.fastest(X, Q, count), bar_for(count, bar)
    found = race(lambda: fastrp.nearest(X, Q, count).indices, rivals)
    work = f"{count}-NN, isotropic, d = {d}"
    race.report(row if count == 1 else "N5", work, bar, agreement(found, race.answer))


@COUNTS
@pytest.mark.parametrize(
    ("row", "suffix", "bars"), [("N3", "64", (4, 2)), ("N4", "", (10, 4))], ids=["N3", "N4"]
)
def test_fashion(race, need, fashion, row, suffix, bars, count):
    need("faiss", "sklearn")
    X, Q = fashion["X" + suffix], fashion["Q" + suffix]
    ours = Contender(lambda index: index.query(Q, count).indices, partial(fastrp.NeighborIndex, X))
    same = agreement(race(ours, peers.fastest(X, Q, count)), race.answer)
    work = f"{count}-NN, Fashion{' → 64' * bool(suffix)}"
    row = row if count == 1 else "N5"
    race.report(row, f"{work}, query", bar_for(count, bars[0]), same, "alone")
    race.report(row, f"{work}, with build", bar_for(count, bars[1]), same)


def test_N6_million(race, need, fashion):
    need("faiss", "sklearn")
    R = fastrp.Projection(784, 32, rng=0)
    X = np.concatenate([R(images) for images in shifted(fashion["X"], 1_000_000)])
    race.rounds = 2
    found = race(lambda: fastrp.nearest(X).indices, peers.fastest(X, X[::100].copy(), 2, 100))
    own = race.answer[:, :1] == np.arange(0, len(X), 100)[:, None]
    answer = np.where(own, race.answer[:, 1:], race.answer[:, :1])
    race.report("N6", "leave-one-out, 10⁶ points", 5, agreement(found[::100], answer))


def test_N7_against_ivf(race, need, fashion):
    need("faiss")
    X, Q = fashion["X"], fashion["Q"]
    truth, tuned = fastrp.nearest(X, Q, 10).indices, {}
    for lists in 128, 256, 512, 1024:
        index, probes = peers.ivf(X, lists), 3
        while peers.recall(peers.ivf_search(index, Q[:1000], 10, probes), truth[:1000]) < 0.99:
            probes += 1
        search = partial(peers.ivf_search, Q=Q, count=10, probes=probes)
        tuned[f"faiss IVF {probes}/{lists}"] = rival = Contender(
            search, partial(peers.ivf, X, lists)
        )
        rival.go()
    best = min(tuned, key=lambda name: tuned[name].total)
    race(lambda: fastrp.nearest(X, Q, 10), {best: tuned[best]})
    race.report(
        "N7", "exact 10-NN, Fashion", 1.2, f"its recall {peers.recall(race.answer, truth):.2%}"
    )


def test_G1_gamma_net(race, need, fashion):
    need("faiss", "sklearn")
    X = fashion["X64"]
    members = baselines.gamma_net(X, 1400)

    def baseline(peer):
        found = baselines.gamma_net(X, 1400)
        peer.go()  # assigns every row to the same members
        return found

    assigners = peers.fastest(X[members], X, 1)
    rivals = {f"NumPy + {name}": partial(baseline, peer) for name, peer in assigners.items()}
    net = race(lambda: fastrp.gamma_net(X, 1400), rivals)
    share = np.isin(net.indices, race.answer).mean()
    assert share > 0.9
    race.report("G1", f"γ-net of {len(net.indices)}", 3, f"{share:.2%} same")


def test_G2_condensing(race, fashion):
    rows = np.isin(fashion["y"], [0, 6])
    X, y = fashion["X64"][rows], fashion["y"][rows]
    kept = race(
        lambda: fastrp.separated_subset(X, y, 2000),
        {"NumPy + maximum_flow": lambda: baselines.fewest_drops(X[y == 0], X[y == 6], 2000)},
    )
    assert len(X) - len(kept) == pytest.approx(race.answer, abs=2)
    race.report("G2", "condensing", 3, f"drops {len(X) - len(kept)} and {race.answer}")


def test_latency(race, need, fashion):
    need("faiss")
    import faiss

    X, queries = fashion["X"], fashion["Q"][:50, None]
    index, flat = fastrp.NeighborIndex(X), faiss.IndexFlatL2(784)
    flat.add(X)
    found = race(
        Contender(lambda: np.vstack([index.query(q).indices for q in queries]), scale=1 / 50),
        {"faiss flat": Contender(lambda: [flat.search(q, 1)[1][0] for q in queries], scale=1 / 50)},
    )
    race.report("latency", "one query, Fashion", None, agreement(found, np.array(race.answer)))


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
    race.rounds = 1
    truth = race(lambda: fastrp.nearest(X, Q, 10).indices, {})
    for k, candidates, probes in (32, 100, 1), (128, 100, 4), (None, None, 16):
        R = k and fastrp.Projection(X.shape[1], k, kind, rng=0)
        ours = Contender(partial(fastrp.nearest, X, Q, 10, projection=R, n_candidates=candidates))
        search = partial(peers.ivf_search, Q=dense_Q, count=10, probes=probes)
        rival = Contender(search, partial(peers.ivf, dense_X, 256))
        for contender in ours, rival, ours, rival:
            contender.rest()
            contender.go()
        recalls = peers.recall(ours.result.indices, truth), peers.recall(rival.result, truth)
        work = f"10-NN, {data}, " + (f"k = {k}, {candidates} candidates" if k else "exact")
        times = ours.total, f"faiss IVF {probes}/256", rival.total
        race.add(Row("recall", work, *times, agreement="recall {:.1%} and {:.1%}".format(*recalls)))
