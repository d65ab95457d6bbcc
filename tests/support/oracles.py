"""Slow, plain versions of the library's promises. They share no code with it."""

import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_bipartite_matching
from scipy.spatial.distance import cdist

# Every kind, with options that reach each of its generators.
KINDS = {
    "gaussian": {"kind": "gaussian"},
    "sign": {"kind": "sign"},
    "achlioptas": {"kind": "sparse", "density": 1 / 3},
    "thin": {"kind": "sparse", "density": 0.05},
    "sjlt": {"kind": "sjlt"},
    "srht": {"kind": "srht"},
}


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def squared_distances(X, Q):
    """The definition: float64 terms added in column order."""
    X, Q = dense(X), dense(Q)
    total = np.zeros((len(Q), len(X)))
    for x, q in zip(X.T, Q.T, strict=True):
        total += (q[:, None] - x) ** 2
    return total


METRICS = ("euclidean", "cosine", "inner_product")  # those that every screen serves


def inner_products(X, Q):
    total = np.zeros((len(Q), len(X)))
    for x, q in zip(X.T, Q.T, strict=True):
        total += q[:, None] * x
    return total


def _unit(X):
    X = np.ldexp(
        X, -np.frexp(np.abs(X).max(axis=1, keepdims=True))[1]
    )  # exact; squares stay normal
    norms = np.sqrt(squared_distances(X, np.zeros((1, X.shape[1])))).T
    return X / np.where(norms > 0, norms, 1)


class Table:
    """What ranks each row of X for each query, and the distance that is reported for it."""

    def __init__(self, X, Q, metric="euclidean"):
        X, Q = dense(X), dense(Q)
        if metric == "euclidean":
            self.keys = squared_distances(X, Q)
            self.distances = np.sqrt(self.keys)
        elif metric == "cosine":
            X, Q = _unit(X), _unit(Q)
            squared = squared_distances(X, Q)
            self.keys = np.where(abs(squared - 2) < 1e-6, 2 - 2 * inner_products(X, Q), squared)
            self.keys[~Q.any(axis=1)] = self.keys[:, ~X.any(axis=1)] = 2
            self.distances = np.minimum(self.keys / 2, 2)
        elif metric == "inner_product":
            self.keys = self.distances = -inner_products(X, Q)
        elif metric == "manhattan":
            self.keys = self.distances = sum(
                abs(q[:, None] - x) for x, q in zip(X.T, Q.T, strict=True)
            )
        else:  # one of SciPy's names
            self.distances = cdist(Q, X, metric)
            self.keys = self.distances.copy()


def best(table, count):
    indices = np.argsort(table.keys, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(table.distances, indices, 1), indices


def nearest(X, Q, count, metric="euclidean"):
    table = Table(X, X if Q is None else Q, metric)
    if Q is None:
        np.fill_diagonal(table.keys, np.inf)
    return best(table, count)


def ranked(squared, count):
    indices = np.argsort(squared, axis=1, kind="stable")[:, :count]
    return np.sqrt(np.take_along_axis(squared, indices, 1)), indices


def assert_radius(graph, table, radius):
    inside = table.distances < radius
    assert_array_equal(graph.indptr[1:], inside.sum(axis=1).cumsum())
    assert_array_equal(graph.indices, np.nonzero(inside)[1])
    assert_array_equal(graph.data, table.distances[inside])


def gamma_net(X, gamma, metric="euclidean"):
    distances, members = Table(X, X, metric).distances, []
    for row, line in enumerate(distances):
        if (line[members] >= gamma).all():
            members.append(row)
    return np.array(members)


def farthest_first(X, start, metric="euclidean"):
    table, order, radii = Table(X, X, metric), np.atleast_1d(start).tolist(), []
    keys, distances = np.full((2, X.shape[0]), np.inf)
    for turn in range(X.shape[0]):
        if turn == len(order):
            order.append(keys.argmax())
        row = order[turn]
        keys, distances = (
            np.minimum(keys, table.keys[row]),
            np.minimum(distances, table.distances[row]),
        )
        keys[row], distances[row] = -1, 0
        radii.append(distances.max())
    return np.array(order), np.array(radii)


def separated_subset(X, y, separation, metric="euclidean"):
    return without_conflicts(Table(X, X, metric).distances < separation, y)


def without_conflicts(is_near, y):
    conflicts = is_near & (y[:, None] != y)
    dropped = np.zeros(len(y), bool)
    if len(set(y)) != 2:
        for row in range(len(y)):
            partners = np.flatnonzero(conflicts[row] & ~dropped)
            if not dropped[row] and len(partners):
                dropped[[row, partners[0]]] = True
        return np.flatnonzero(~dropped)
    left, n = y == y.min(), len(y)
    mates = maximum_bipartite_matching(sparse.csr_array(conflicts & left[:, None]), "column")
    steps = np.zeros((n + 1, n + 1), bool)  # alternating paths, from an extra source
    steps[:n, :n] = conflicts & left[:, None]
    steps[mates[mates >= 0], np.flatnonzero(mates >= 0)] = True
    steps[n, :n] = left & (mates < 0)
    reached = np.isin(np.arange(n), breadth_first_order(sparse.csr_array(steps), n)[0])
    return np.flatnonzero(left == reached)


def secants(X):
    X = dense(X)
    i, j = np.triu_indices(len(X), 1)
    steps = (X[i] - X[j])[(X[i] != X[j]).any(axis=1)]
    steps /= np.abs(steps).max(axis=1, keepdims=True)
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


SHAPES = (
    "isotropic", "decaying", "ties", "duplicates", "clusters", "outliers", "deficient", "far",
    "column", "binary", "groups",
)  # fmt: skip


def points(shape, n, d, rng):
    """Data chosen to hurt a screen."""
    X = rng.standard_normal((n, d))
    decaying = X / (1 + np.arange(d)) @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    return {
        "isotropic": X,
        "decaying": decaying,
        "ties": np.round(2 * X / (1 + np.arange(d)) ** 0.5),
        "duplicates": decaying[rng.integers(0, max(1, n * 2 // 3), n)],
        "clusters": X[rng.integers(0, min(n, 5), n)] + 1e-5 * decaying,
        "outliers": decaying * np.where(rng.random((n, 1)) < 0.02, 1e7, 1),
        "deficient": X[:, :2] @ rng.standard_normal((min(d, 2), d)),
        "far": decaying + 3e4,
        "column": X * np.where(np.arange(d) == d // 2, 1e5, 1),
        "groups": np.where(rng.random((n, d)) < 0.2 * (np.arange(d) < 2), -9999, decaying),
        "binary": (X > 1.2).astype(float),
    }[shape]


def peak_bytes(function):
    """The most memory that a call holds at once; all of the library's is traced."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, **options):
    """Run code in a fresh interpreter, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
