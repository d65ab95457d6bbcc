"""Row A6, and the graphs of embeddings on a cluster and from memory maps."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import fastrp
from benchmarks.cases.bench_recall import Checker
from benchmarks.harness.race import Contender, Row

COUNT, RECALL = 15, 0.95
# Where an exact graph would take too long, the time of so many queries is scaled up, less that of a
# few, which is mostly the building of indexes.
_EXACT_QUERIES, _FEW = 12_000, 2000
_CHECKED_MEMBERS = 10_000


def graph(X):
    return fastrp.nearest(X, None, COUNT, recall=RECALL, rng=0)


def once(run):
    """Time one run while its memory is traced, which costs it little."""
    contender = Contender(run)
    tracemalloc.start()
    try:
        contender.go()
        contender.peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return contender


def test_A6_net(race, all_tokens):
    X, options = all_tokens, {"gamma": 0.1, "metric": "cosine"}
    ours = once(lambda: fastrp.gamma_net(X, recall=0.99, rng=0, **options))
    exact = race.benchmark.pedantic(once, [lambda: fastrp.gamma_net(X, **options)], rounds=1)
    net = ours.result
    members = X[net.indices]
    chosen = members[:: len(members) // _CHECKED_MEMBERS]
    apart = np.mean(fastrp.nearest(members, chosen, 2, metric="cosine").distances[:, 1] >= 0.1)
    assert net.distances.max() < 0.1 and apart >= 0.99
    note = f"{apart:.1%} apart; {len(members):,} members, its {len(exact.result.indices):,}"
    work = "γ-net of Tokens at 0.99"
    race.add(Row("A6", work, ours.total, "the exact net", exact.total, 5, ours.peak_bytes, note))


def read_rows(file, rows):
    return np.array(np.load(file, mmap_mode="r")[rows])


def test_dask_graph(race, need, mapped_tokens, tmp_path):
    """The workers read the file themselves, and the result is fetched from them."""
    need("distributed", "pandas", "pyarrow")
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    import fastrp.dask

    X = mapped_tokens
    chunks = da.core.normalize_chunks(("auto", -1), X.shape, dtype=X.dtype)
    parts = [
        da.from_delayed(dask.delayed(read_rows)(X.filename, rows), X[rows].shape, X.dtype)
        for rows, _ in da.core.slices_from_chunks(chunks)
    ]

    def on_the_cluster():
        found = fastrp.dask.nearest(da.concatenate(parts), None, COUNT, recall=RECALL, rng=0)
        assert found.recall is not None
        return found.indices.compute()

    options = {"threads_per_worker": 1, "memory_limit": "1.5GB", "dashboard_address": None}
    cluster = LocalCluster(n_workers=2, local_directory=tmp_path, **options)
    ours = Contender(on_the_cluster)
    with cluster, Client(cluster):
        race.benchmark.pedantic(ours.go, rounds=1)
    local, recall = once(lambda: graph(X)), Checker(X, None, COUNT)(ours.result)
    assert recall >= RECALL
    work, note = "A2 at 0.95, two workers", f"recall {recall:.1%}"
    race.add(Row("dask", work, ours.total, "one process", local.total, 1 / 3, None, note))


def race_a_size(race, row, X):
    """Add a row for the graph of a memory map, beside the exact graph."""
    n, ours = len(X), once(lambda: graph(X))
    recall = Checker(X, None, COUNT)(ours.result.indices)
    assert recall >= RECALL
    if n <= 10 * _EXACT_QUERIES:
        name, exact = "exact", once(lambda: fastrp.nearest(X, None, COUNT))
        seconds = exact.total
    else:
        name, Q = "exact; scaled up", np.array(X[:_EXACT_QUERIES])
        few, exact = (once(partial(fastrp.nearest, X, q, COUNT + 1)) for q in (Q[:_FEW], Q))
        seconds = (exact.total - few.total) * n / (len(Q) - _FEW)
        exact.peak_bytes += 16 * COUNT * (n - len(Q))
    work, agreement = (
        f"graph of {n:,} at {RECALL}",
        f"recall {recall:.1%}; it holds {exact.peak_bytes / 1e6:.0f} MB",
    )
    race.add(Row(row, work, ours.total, name, seconds, None, ours.peak_bytes, agreement))
    return ours


@pytest.mark.parametrize("n", [10**5, 10**6])
def test_sizes(race, mapped_tokens, n):
    race.benchmark.pedantic(race_a_size, (race, "sizes", mapped_tokens[:n]), rounds=1)


def test_huge_graph(race, mapped_dictionary, mapped_tokens):
    (n, d), tokens = mapped_dictionary.shape, once(lambda: graph(mapped_tokens))
    ours = race.benchmark.pedantic(race_a_size, (race, "huge", mapped_dictionary), rounds=1)
    race.add(Row("huge", "growth", ours.total, "Tokens", tokens.total, 1 / 12))
    held, allowed = ours.peak_bytes - 16 * COUNT * n, n * (d + 400) + 1.5 * 2**30
    race.add(Row("huge", "memory", held, "the allowance", allowed, 1, unit="bytes"))
