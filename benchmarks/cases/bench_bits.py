"""Rows B1 to B3: exact searches among packed bits, and making sign sketches."""

from functools import partial

import numpy as np
import pytest

import fastrp
from benchmarks.harness.race import Contender
from benchmarks.rivals.bit_loops import nearest_bits
from benchmarks.rivals.threads import WORKERS, blocks, on_threads

COUNT, _SINGLE_QUERIES, _USEARCH_QUERIES = 10, 100, 200
WIDTHS = pytest.mark.parametrize("n_bits", [128, 512, 1024])


def sketches(glosses, n_bits):
    return map(fastrp.Projection(glosses.X.shape[1], n_bits, rng=0).signs, glosses)


def hamming_rivals(X):
    """Return functions from packed queries to the bits that differ from their nearest rows."""
    import faiss

    def by_faiss(use_heap):
        index = faiss.IndexBinaryFlat(X.shape[1])
        index.add(X.packed)
        index.use_heap = use_heap
        return lambda Q: index.search(Q, COUNT)[0]

    return {"faiss; heap": by_faiss(True), "faiss; counts": by_faiss(False)}


def by_usearch(X, Q, metric="Hamming"):
    """It holds every distance of a call, so it is quickest on a few queries at a time."""
    from usearch.index import MetricKind, search

    options = {"metric": getattr(MetricKind, metric), "threads": WORKERS if len(Q) > 1 else 1}
    found = (search(X, Q[some], COUNT, exact=True, **options) for some in blocks(len(Q), 8))
    return np.vstack([each.distances for each in found])


def slow_usearch(X, Q, metric):
    """Its time is scaled up from some of the queries."""
    return Contender(
        partial(by_usearch, X, Q[:_USEARCH_QUERIES], metric), scale=len(Q) / _USEARCH_QUERIES
    )


def report_both(race, row, work, bar, library):
    """The bar is against the libraries. A loop that a user compiles for the width is shown too."""
    race.report(row, work, bar, "same distances", rival=library)
    race.report(row, work, 1, "same distances", rival="Numba")


@WIDTHS
def test_B1_hamming(race, need, glosses, n_bits):
    need("faiss", "usearch")
    X, Q = sketches(glosses, n_bits)
    rivals = {name: lambda each=each: each(Q.packed) for name, each in hamming_rivals(X).items()}
    rivals["USearch"] = slow_usearch(X.packed, Q.packed, "Hamming")
    loop = {"Numba": partial(nearest_bits, X.packed, Q.packed, COUNT, is_jaccard=False)}
    found = race(lambda: fastrp.nearest(X, Q, COUNT, metric="hamming"), rivals | loop)
    for rival in race.rivals.values():
        assert np.array_equal(found.distances[: len(rival.result)] * n_bits, rival.result)
    library = min(rivals, key=lambda name: race.rivals[name].total)
    report_both(race, "B1", f"Glosses, {n_bits} bits", 2.5, library)


@WIDTHS
def test_B2_one_query(race, need, glosses, n_bits):
    need("faiss", "usearch")
    X, Q = sketches(glosses, n_bits)
    index, queries = fastrp.NeighborIndex(X, metric="hamming"), list(Q[:_SINGLE_QUERIES])
    rows = Q.packed[:_SINGLE_QUERIES, None]
    rivals = {
        name: lambda each=each: [each(row) for row in rows]
        for name, each in (hamming_rivals(X) | {"USearch": partial(by_usearch, X.packed)}).items()
    }
    found = race(lambda: [index.query(q, COUNT).distances for q in queries], rivals)
    assert np.array_equal(np.multiply(found, n_bits), np.reshape(race.answer, (-1, COUNT)))
    race.report("B2", f"{_SINGLE_QUERIES} queries in turn, {n_bits} bits", 1, "same distances")


def test_B2_jaccard(race, need):
    """faiss has no Jaccard distance on packed bits."""
    need("usearch")
    rows = np.random.default_rng(0).random((105_000, 2048), np.float32) < 0.03
    Q, X = np.split(np.packbits(rows, axis=1), [5000])
    found = race(
        lambda: fastrp.nearest(fastrp.Bits(X), fastrp.Bits(Q), COUNT, metric="jaccard"),
        {
            "USearch": slow_usearch(X, Q, "Tanimoto"),
            "Numba": partial(nearest_bits, X, Q, COUNT, is_jaccard=True),
        },
    )
    for rival in race.rivals.values():
        assert np.allclose(found.distances[: len(rival.result)], rival.result)
    report_both(race, "B2", "Jaccard, 2,048 bits with 3% set", 2, "USearch")


def test_B3_signs(race, glosses):
    X, R = glosses.X, fastrp.Projection(glosses.X.shape[1], 512, rng=0)
    M = R.matrix(np.float32)

    def in_blocks():
        parts = on_threads(
            lambda rows: np.packbits(X[rows] @ M.T > 0, axis=1), blocks(len(X), 1024)
        )
        return np.concatenate(parts)

    rivals = {
        "X @ M.T > 0": lambda: np.packbits(X @ M.T > 0, axis=1),
        "the same in blocks": in_blocks,
    }
    same = np.mean(
        np.asarray(race(lambda: R.signs(X), rivals)) == np.unpackbits(race.answer, axis=1)
    )
    assert same > 0.9999
    for rival in rivals:
        race.report("B3", "Glosses → 512 bits", 1, f"{same:.4%} same", rival=rival)
