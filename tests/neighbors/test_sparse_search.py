"""Sparse searches against the definition, on rows enough for postings to be skipped."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import METRICS

import fastrp
from fastrp import NeighborIndex, nearest

N_ROWS, N_QUERIES, N_COLUMNS = 6000, 24, 160
SHAPES = (
    "text", "unit", "signed", "negative", "binary", "counts", "tenths", "constant column",
    "huge column", "scales", "tiny", "huge", "copies", "thin", "thin unit",
)  # fmt: skip


def rows(shape, rng):
    """Return references and then queries, whose columns range from very common to rare."""
    n = N_ROWS + N_QUERIES
    shares = 0.7 / (1 + rng.permutation(N_COLUMNS)) ** (2 if "thin" in shape else 1)
    used = rng.random((n, N_COLUMNS)) < shares
    used[rng.random(n) < 0.01] = used[-1] = False
    X = used * rng.random(used.shape) * -np.log(shares)
    is_first = np.arange(N_COLUMNS) == 0
    return {
        "text": lambda: X.astype(np.float32),
        "unit": lambda: unit(X),
        "signed": lambda: X * rng.choice([-1, 1], X.shape),
        "negative": lambda: np.vstack([X[:N_ROWS], -X[N_ROWS:]]),
        "binary": lambda: used,
        "counts": lambda: np.round(X) * rng.choice([-1, 1, 1], X.shape),
        "tenths": lambda: 0.1 * used,
        "constant column": lambda: np.where(is_first, 0.3, 0.7 * used * (shares < 0.006)),
        "huge column": lambda: X + 1e9 * is_first,
        "scales": lambda: X * 10.0 ** rng.integers(-60, 60, (n, 1)),
        "tiny": lambda: X * 1e-161,
        "huge": lambda: X * 1e148,
        "copies": lambda: X[rng.integers(0, n // 2, n)],
        "thin": lambda: X,
        "thin unit": lambda: unit(X),
    }[shape]()


def unit(X):
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("tiny_rows_allowed")
def test_neighbours_and_radii_match_the_definition(shape, metric):
    X, Q = np.split(rows(shape, np.random.default_rng(0)), [N_ROWS])
    table = oracles.Table(np.asfortranarray(X), Q, metric)
    index, Q = NeighborIndex(sparse.csr_array(X), metric=metric), sparse.csr_array(Q)
    distances, indices = oracles.best(table, N_ROWS)
    for count in 1, 10, 200, N_ROWS:
        assert_array_equal(index.query(Q, count), (distances[:, :count], indices[:, :count]))
    for rank in 3, 100, N_ROWS // 2:  # some row is at exactly this radius
        radius = np.sort(distances[:, rank])[N_QUERIES // 2]
        oracles.assert_radius(index.query_radius(Q, radius), table, radius)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["binary", "copies", "thin"])
def test_a_row_does_not_find_itself(shape, metric):
    X = rows(shape, np.random.default_rng(1))
    some = np.arange(0, len(X), 200)
    table = oracles.Table(np.asfortranarray(X), X[some], metric)
    table.keys[np.arange(len(some)), some] = np.inf
    distances, indices = nearest(sparse.csr_array(X), None, 5, metric=metric)
    assert_array_equal((distances[some], indices[some]), oracles.best(table, 5))


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_share_no_column_tie_in_order(metric, monkeypatch):
    """Each query touches a few late rows, some of which tie with all the untouched ones."""
    rng, n, d = np.random.default_rng(2), 600, 900
    X = np.zeros((n, d))
    X[np.arange(n)[:, None], rng.integers(0, d, (n, 2))] = rng.choice([-1, 1], (n, 2))
    X[:40:2] = X[1:40:2]
    Q = np.abs(X[-30:])
    expected = oracles.nearest(X, Q, 25, metric)
    X, Q = sparse.csr_array(X), sparse.csr_array(Q)
    assert_array_equal(nearest(X, Q, 25, metric=metric), expected)
    monkeypatch.setattr(fastrp.neighbors._search.chunked, "_PIECE_BYTES", 2000)
    assert_array_equal(nearest(X, Q, 25, metric=metric), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_stored_zeros_and_wide_columns_change_nothing(metric):
    rng = np.random.default_rng(3)
    stored = sparse.csr_array(rows("signed", rng).astype(np.float32))
    stored.data[rng.random(stored.nnz) < 0.3] *= 0  # of both signs
    X, Q = np.split(stored.toarray(), [N_ROWS])
    expected = oracles.nearest(np.asfortranarray(X), Q, 10, metric)
    columns = np.sort(rng.choice(2**45, N_COLUMNS, replace=False))
    for dtype, indices in itertools.product(
        ("f4", "f8"), (stored.indices, columns[stored.indices])
    ):
        parts = stored.data.astype(dtype), indices, stored.indptr
        A = sparse.csr_array(parts, (stored.shape[0], int(indices.max()) + 1))
        assert_array_equal(nearest(A[:N_ROWS], A[N_ROWS:], 10, metric=metric), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_references_with_no_entry_at_all(metric):
    X, Q = np.zeros((5, 3)), np.array([[0, -0.5, 2], [0, 0, 0]])
    found = nearest(sparse.csr_array(X), sparse.csr_array(Q), 3, metric=metric)
    assert_array_equal(found, oracles.nearest(X, Q, 3, metric))
