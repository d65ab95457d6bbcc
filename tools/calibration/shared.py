"""Measures the operations that several parts of fastrp share."""

import numpy as np

import fastrp
from fastrp._core.numerics.norms import row_norms, unit_rows
from fastrp._core.runtime import costs as costs
from fastrp_ext.core.hashes import hash_rows
from fastrp_ext.core.points import Points
from fastrp_ext.core.products import DotRows, Strips
from fastrp_ext.montecarlo.flips import hadamard_transform

from .timing import ONE_THREAD, Costs, cost_of, fit, normal_rows, sparse_rows


def memory() -> Costs:
    X = np.ones((1 << 14, 1 << 10), np.float32)  # 64 MiB, which overflow most caches
    vector, out = DotRows(1, X.shape[1], X.dtype).put(X[:1]), np.empty((len(X), 1), X.dtype)
    return {
        "READ_VALUE": cost_of(vector.apply, X, out) / X.size,
        "COPY_VALUE": cost_of(X.copy) / X.size,
    }


def dense_rows() -> Costs:
    X = normal_rows(1024, 256)
    packed, out = Strips(256, 256, X.dtype).put(X[:256]), np.empty_like(X)
    narrow, outputs = Strips(1024, 1, X.dtype).put(X[:, :1].copy()), normal_rows(1024, 1024)
    writing = cost_of(narrow.apply, X[:, :1].copy(), outputs) + cost_of(np.isfinite, outputs)
    return {
        "WRITE_OUTPUT": writing / outputs.size,
        "NUMPY_PASSES": cost_of(unit_rows, X) / X.size,
        "EXACT_TERM": cost_of(row_norms, Points(X), ONE_THREAD) / X.size,
        "DIFFERENCE_TERM": cost_of(packed.distances, X, out) / (X.size * 256),
    }


def sparse_products() -> Costs:
    S = sparse_rows(2000, 2000, 10)
    n_terms = (np.bincount(S.indices, minlength=2000) * np.diff(S.indptr)).sum()
    return {
        "SCALAR_TERM": cost_of(S.dot, np.ones(2000, np.float32)) / S.nnz,
        "SPARSE_PRODUCT_TERM": cost_of(S.dot, S) / n_terms,
        "SPARSE_TERM": cost_of(fastrp.Projection(2000, 256, rng=0), S, workers=1) / (S.nnz * 256),
    }


def hashing() -> Costs:
    n, calls = 4096, []
    for d in 2, 32, 256:
        cost = cost_of(hash_rows, Points(normal_rows(n, d)), np.empty(n, np.uint64))
        calls.append((cost, {"HASH_ROW": n, "HASH_VALUE": n * d}))
    return fit(calls)


def monte_carlo() -> Costs:
    def flips(kind: str, d: int, k: int) -> float:
        X, n_trials = normal_rows(2, d), 64
        options = {"kind": kind, "n_trials": n_trials, "rng": 0, "workers": 1}
        return cost_of(fastrp.flip_rate, X, X[0], k, **options) / n_trials

    def secants(n_trials: int) -> float:
        X = normal_rows(2000, 8)
        return cost_of(fastrp.secant_width, X, n_trials=n_trials, rng=0, workers=1) / (2000**2 / 2)

    cosines, values = np.linspace(0, 1, 4096), np.zeros(1 << 16)
    R = fastrp.Projection(2048, 256, rng=0)
    return {
        "INCOMPLETE_BETA": cost_of(fastrp.flip_probability, cosines, 32, workers=1) / len(cosines),
        "SECANT_TRIAL": (secants(1024) - secants(256)) / (1024 - 256),
        "SIGN_ENTRY": flips("sign", 4096, 256) / (4096 * 256),
        "MATRIX_TRIAL": flips("sparse", 4, 2),
        "DRAW_VARIATE": cost_of(R.matrix, np.float32, workers=1) / (2048 * 256),
        "HADAMARD_VALUE": 2 * cost_of(hadamard_transform, values) / len(values),
    }


MEASUREMENTS = memory, dense_rows, sparse_products, hashing, monte_carlo
