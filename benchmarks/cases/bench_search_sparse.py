"""Rows C8 and C9: cosine neighbours among sparse rows, with the builds included."""

import numpy as np
import pytest
from scipy import sparse

import fastrp
from benchmarks.data import vectors
from benchmarks.rivals.threads import WORKERS

COUNT = 10
HELD_OUT = 5000
TOKENS = {"words": {}, "3-grams": {"analyzer": "char_wb", "ngram_range": (3, 3)}}

_TIE = 1e-5  # float32 cannot rank cosines that are closer


def top_products(X, Q):
    """Return sparse_dot_topn's largest products of unit rows. It leaves out those that are 0."""
    from sparse_dot_topn import sp_matmul_topn

    return sp_matmul_topn(Q, X.T.tocsr(), COUNT, sort=True, n_threads=WORKERS)


def agreement(distances, products):
    """Compare distances and not indices, since the rival breaks ties freely."""
    cosines = np.zeros(distances.shape)
    cosines[np.arange(COUNT) < np.diff(products.indptr)[:, None]] = products.data
    error = np.abs(1 - cosines - distances).max()
    assert error < _TIE
    return f"within {error:.0e}"


@pytest.mark.parametrize("tokens", TOKENS)
def test_C8_text(race, need, tokens):
    """The rows are as the vectoriser leaves them: float32, of norm 1, and with unsorted indices."""
    need("sklearn", "sparse_dot_topn")
    if not vectors.WORDNET.is_dir():
        pytest.skip("needs Debian's wordnet-base")
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = vectors.definitions()
    rows = TfidfVectorizer(dtype=np.float32, **TOKENS[tokens]).fit_transform(texts)
    rows = rows[np.random.default_rng(0).permutation(len(texts))]
    X, Q = rows[HELD_OUT:], rows[:HELD_OUT]
    found = race(
        lambda: fastrp.nearest(X, Q, COUNT, metric="cosine"),
        {"sparse_dot_topn": lambda: top_products(X, Q)},
    )
    race.report("C8", f"TF-IDF by {tokens}", 1.5, agreement(found.distances, race.answer))


def test_C9_five_entries(race, need):
    """Most queries share a column with under ten rows, so the rest of their neighbours tie."""
    need("sklearn", "sparse_dot_topn")
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    rng, n, d, a_row = np.random.default_rng(0), 20_000 + HELD_OUT, 200_000, 5
    positions = np.arange(n).repeat(a_row), rng.integers(0, d, n * a_row)
    rows = sparse.csr_matrix((rng.random(n * a_row, np.float32), positions), (n, d))
    X, Q = rows[HELD_OUT:], rows[:HELD_OUT]
    brute = NearestNeighbors(n_neighbors=COUNT, algorithm="brute", metric="cosine", n_jobs=WORKERS)
    rivals = {
        "sparse_dot_topn": lambda: top_products(normalize(X), normalize(Q)),
        "scikit-learn": lambda: brute.fit(X).kneighbors(Q),
    }
    found = race(lambda: fastrp.nearest(X, Q, COUNT, metric="cosine"), rivals)
    same = agreement(found.distances, race.rivals["sparse_dot_topn"].result)
    for rival in rivals:
        race.report("C9", "5 entries a row", 0.8, same, rival=rival)
