"""Rows P1 to P7. fastrp's times include drawing the matrix."""

import numpy as np
import pytest
from scipy import sparse

import fastrp
from benchmarks.race import Contender
from fastrp._core import cache


def cold(function):
    def run():
        cache.clear()
        return function()

    return run


def difference(Y, expected):
    error = np.abs(Y - expected).max() / np.abs(expected).max()
    assert error < 1e-4
    return f"error {error:.0e}"


@pytest.mark.parametrize(
    ("row", "kind", "density", "bar"),
    [
        ("P1", "gaussian", None, 0.9),
        ("P2", "sign", None, 2.5),
        ("P3", "sparse", 1 / 3, 1.3),
        ("P5", "sjlt", None, 4),
        ("P5", "srht", None, 4),
    ],
)
def test_dense(race, wide, row, kind, density, bar):
    R = fastrp.Projection(4096, 256, kind, density=density, rng=0)
    M = R.matrix(np.float32)
    Y = race(cold(lambda: R(wide)), {"X @ M.T": lambda: wide @ M.T})
    race.report(row, f"{kind}{' 1/3' * bool(density)}", bar, difference(Y, race.answer))


@pytest.mark.parametrize("drop_in", [False, True], ids=["direct", "dropin"])
def test_P4_very_sparse(race, wide, need, drop_in):
    need("sklearn")
    from sklearn.random_projection import SparseRandomProjection

    from fastrp import random_projection

    R = fastrp.Projection(4096, 256, "sparse", rng=0)
    model = random_projection.SparseRandomProjection(256, random_state=0)
    Y = race(
        cold(lambda: model.fit_transform(wide) if drop_in else R(wide)),
        {"scikit-learn": lambda: SparseRandomProjection(256, random_state=0).fit_transform(wide)},
    )
    M = model.components_.toarray() if drop_in else R.matrix()
    race.report("P4", "sparse" + ", drop-in" * drop_in, 25, difference(Y[:500], wide[:500] @ M.T))


@pytest.mark.parametrize("drop_in", [False, True], ids=["direct", "dropin"])
def test_P6_hashed_text(race, need, drop_in):
    need("sklearn")
    from sklearn.random_projection import GaussianRandomProjection

    from fastrp import random_projection

    rng, n, d = np.random.default_rng(0), 100_000, 2**20
    columns, indptr = rng.integers(0, d, 60 * n, np.int32), 60 * np.arange(n + 1, dtype=np.int32)
    X = sparse.csr_array((rng.random(60 * n, np.float32), columns, indptr), shape=(n, d))
    X.sum_duplicates()
    model = random_projection.GaussianRandomProjection(256, random_state=0)
    Y = race(
        cold(lambda: model.fit_transform(X) if drop_in else fastrp.project(X, 256, rng=0)),
        {"scikit-learn": lambda: GaussianRandomProjection(256, random_state=0).fit_transform(X)},
    )
    norms = np.linalg.norm(Y) / np.linalg.norm(race.answer)  # the matrices differ
    assert norms == pytest.approx(1, abs=0.01)
    race.report("P6", "gaussian, CSR" + ", drop-in" * drop_in, 12, f"norm ratio {norms:.3f}")


def test_P7_normals(race):
    R, rng = fastrp.Projection(65_536, 256, rng=0), np.random.default_rng(0)
    M = race(
        lambda: R.matrix(np.float32, workers=1),
        {"standard_normal": lambda: rng.standard_normal(R.shape, np.float32)},
    )
    spread = 16 * M.std() / race.answer.std()
    assert spread == pytest.approx(1, abs=0.002)
    race.report("P7", "normals, one thread", 4, f"spread ratio {spread:.4f}")


@pytest.mark.parametrize("kind", ["gaussian", "sign", "sparse", "sjlt", "srht"])
def test_single_row(race, wide, kind):
    R, x, calls = fastrp.Projection(784, 64, kind, rng=0), wide[0, :784], range(2000)
    M = R.matrix(np.float32)
    y = race(
        Contender(lambda: [R(x) for _ in calls].pop(), scale=1 / len(calls)),
        {"M @ x": Contender(lambda: [M @ x for _ in calls].pop(), scale=1 / len(calls))},
    )
    rival = race.rivals["M @ x"].total
    race.report("single", f"one row, {kind}", rival / (2 * rival + 1e-5), difference(y, M @ x))
