"""Rows B1 to B3: exact searches among packed bits, and making sign sketches."""

import numpy as np
import pytest

import fastrp
from benchmarks.rivals.threads import WORKERS, blocks, on_threads

COUNT, _SINGLE_QUERIES = 10, 300
WIDTHS = pytest.mark.parametrize("n_bits", [128, 512, 1024])


def sketches(glosses, n_bits):
    return map(fastrp.Projection(glosses.X.shape[1], n_bits, rng=0).signs, glosses)


def hamming_rivals(X):
    """Return functions from packed queries to the bits that differ from their nearest rows."""
    import faiss
    from usearch.index import MetricKind, search

    def by_faiss(use_heap):
        index = faiss.IndexBinaryFlat(X.shape[1])
        index.add(X.packed)
        index.use_heap = use_heap
        return lambda Q: index.search(Q, COUNT)[0]

    def by_usearch(Q):
        threads = WORKERS if len(Q) > 1 else 1
        return search(X.packed, Q, COUNT, MetricKind.Hamming, exact=True, threads=threads).distances

    return {"faiss; heap": by_faiss(True), "faiss; counts": by_faiss(False), "USearch": by_usearch}


@WIDTHS
def test_B1_hamming(race, need, glosses, n_bits):
    need("faiss", "usearch")
    X, Q = sketches(glosses, n_bits)
    rivals = {name: lambda each=each: each(Q.packed) for name, each in hamming_rivals(X).items()}
    found = race(lambda: fastrp.nearest(X, Q, COUNT, metric="hamming"), rivals)
    assert np.array_equal(found.distances * n_bits, race.answer)
    race.report("B1", f"Glosses, {n_bits} bits", 2.5, "same distances")


@WIDTHS
def test_B2_one_query(race, need, glosses, n_bits):
    need("faiss", "usearch")
    X, Q = sketches(glosses, n_bits)
    index, queries = fastrp.NeighborIndex(X, metric="hamming"), list(Q[:_SINGLE_QUERIES])
    rows = Q.packed[:_SINGLE_QUERIES, None]
    rivals = {
        name: lambda each=each: [each(row) for row in rows]
        for name, each in hamming_rivals(X).items()
    }
    found = race(lambda: [index.query(q, COUNT).distances for q in queries], rivals)
    assert np.array_equal(np.multiply(found, n_bits), np.reshape(race.answer, (-1, COUNT)))
    race.report("B2", f"{_SINGLE_QUERIES} queries in turn, {n_bits} bits", 1, "same distances")


def test_B2_jaccard(race, need):
    """faiss has no Jaccard distance on packed bits."""
    need("usearch")
    from usearch.index import MetricKind, search

    rows = np.random.default_rng(0).random((105_000, 2048), np.float32) < 0.03
    Q, X = np.split(np.packbits(rows, axis=1), [5000])
    found = race(
        lambda: fastrp.nearest(fastrp.Bits(X), fastrp.Bits(Q), COUNT, metric="jaccard"),
        {"USearch": lambda: search(X, Q, COUNT, MetricKind.Tanimoto, exact=True, threads=WORKERS)},
    )
    assert np.allclose(found.distances, race.answer.distances)
    race.report("B2", "Jaccard, 2,048 bits with 3% set", 2, "same distances")


def test_B3_signs(race, glosses):
    X, R = glosses.X, fastrp.Projection(glosses.X.shape[1], 512, rng=0)
    M = R.matrix(np.float32)

    def in_blocks():
        parts = on_threads(lambda rows: np.packbits(X[rows] @ M.T > 0, axis=1), blocks(len(X), 1024))
        return np.concatenate(parts)

    rivals = {"X @ M.T > 0": lambda: np.packbits(X @ M.T > 0, axis=1), "the same in blocks": in_blocks}
    same = np.mean(np.asarray(race(lambda: R.signs(X), rivals)) == np.unpackbits(race.answer, axis=1))
    assert same > 0.9999
    for rival in rivals:
        race.report("B3", "Glosses → 512 bits", 1, f"{same:.4%} same", rival=rival)
