"""Rows P1 to P8, C10 and C11. fastrp's times include drawing the matrix."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from scipy import linalg, sparse

import fastrp
from benchmarks.harness.race import Contender
from benchmarks.rivals import blas
from fastrp._core.seeds import KINDS
from fastrp.projection import _cache

NORMALS = {"SFC64 normals": blas.ziggurat, "SFC64 Box–Muller": blas.box_muller}


def cold(function):
    def run():
        _cache.clear()
        return function()

    return run


def difference(Y, expected):
    error = np.abs(Y - expected).max() / np.abs(expected).max()
    assert error < 1e-4
    return f"error {error:.0e}"


@pytest.mark.parametrize(
    ("row", "kind", "density", "bar"),
    [
        ("P1", "gaussian", None, 1),
        ("P2", "sign", None, 2.5),
        ("P3", "sparse", 1 / 3, 1.6),
        ("P5", "sjlt", None, 6),
        ("P5", "srht", None, 6),
    ],
)
def test_dense(race, wide, row, kind, density, bar):
    R = fastrp.Projection(4096, 256, kind, density=density, rng=0)
    M = R.matrix(np.float32)
    Y = race(cold(lambda: R(wide)), {"X @ M.T": lambda: wide @ M.T})
    race.report(row, f"{kind}{' 1/3' * bool(density)}", bar, difference(Y, race.answer))


@pytest.mark.parametrize("kind", KINDS)
def test_P8_blocks_of_columns(race, kind):
    """A model's gradients: few rows, and layers whose sizes are no round numbers."""
    rng, d = np.random.default_rng(0), 1_000_000
    X, R = rng.standard_normal((256, d), np.float32), fastrp.Projection(d, 512, kind, rng=0)
    ends = [0, *np.sort(rng.integers(d, size=15)), d]
    blocks = [(a, b, X[:, a:b].copy()) for a, b in pairwise(ends)]
    in_blocks = cold(lambda: sum(R[:, a:b](block) for a, b, block in blocks))
    Y = race(in_blocks, {"one call": cold(lambda: R(X))})
    race.report("P8", f"{kind}, 16 blocks", 0.8, difference(Y, race.answer))


def test_P4_very_sparse(race, wide, need):
    need("sklearn")
    from fastrp.random_projection import SparseRandomProjection

    R = fastrp.Projection(4096, 256, "sparse", rng=0)
    M, model = R.matrix(np.float32), SparseRandomProjection(256, random_state=0)
    ours = {
        "sparse": cold(lambda: R(wide)),
        "sparse, drop-in": cold(lambda: model.fit_transform(wide)),
    }
    for work, Y in race.each(ours, {"X @ M.T": lambda: wide @ M.T}):
        own = M if work == "sparse" else model.components_.toarray()
        race.report("P4", work, 7, difference(Y[:500], wide[:500] @ own.T))


def test_P6_hashed_text(race, need):
    need("sklearn")
    from fastrp.random_projection import GaussianRandomProjection

    rng, n, d = np.random.default_rng(0), 100_000, 2**20
    columns, indptr = rng.integers(0, d, 60 * n, np.int32), 60 * np.arange(n + 1, dtype=np.int32)
    X = sparse.csr_array((rng.random(60 * n, np.float32), columns, indptr), shape=(n, d))
    X.sum_duplicates()
    model = GaussianRandomProjection(256, random_state=0)
    ours = {
        "gaussian, CSR": cold(lambda: fastrp.project(X, 256, rng=0)),
        "gaussian, CSR, drop-in": cold(lambda: model.fit_transform(X)),
    }
    rivals = {
        f"{name} + SciPy": partial(blas.sparse_gaussian_image, X, 256, fill)
        for name, fill in NORMALS.items()
    }
    for work, Y in race.each(ours, rivals):
        norms = np.linalg.norm(Y) / np.linalg.norm(race.answer)  # the matrices differ
        assert norms == pytest.approx(1, abs=0.01)
        race.report("P6", work, 4, f"norm ratio {norms:.3f}")
        if race.fastest() != "SFC64 normals + SciPy":
            race.report("P6", work, None, rival="SFC64 normals + SciPy")


def test_P7_normals(race):
    R = fastrp.Projection(65_536, 256, rng=0)

    def drawn(fill):
        M = np.empty(R.shape, np.float32)
        fill(M, 0)
        return M

    rivals = {name: partial(drawn, fill) for name, fill in NORMALS.items()}
    M = race(lambda: R.matrix(np.float32, workers=1), rivals)
    spread = 16 * M.std() / race.answer.std()
    assert spread == pytest.approx(1, abs=0.002)
    race.report("P7", "normals, one thread", 6, f"spread ratio {spread:.4f}")
    if race.fastest() != "SFC64 normals":
        race.report("P7", "the same", None, rival="SFC64 normals")


def test_C10_fortran_order(race):
    X = np.random.default_rng(0).standard_normal((2048, 20_000), np.float32).T
    R = fastrp.Projection(2048, 128, rng=0)
    M = R.matrix(np.float32)
    rivals = {"X @ M.T": lambda: X @ M.T, "(M @ X.T).T": lambda: (M @ X.T).T}
    Y = race(cold(lambda: R(X)), rivals)
    race.report("C10", "gaussian, Fortran order", 0.8, difference(Y, race.answer))


@pytest.mark.parametrize("form", ["float32", "float64", "CSR"])
def test_C11_count_sketch(race, form):
    rng, k = np.random.default_rng(0), 2000
    if form == "CSR":
        A = sparse.random_array((10**6, 100), density=0.05, format="csr", rng=rng)
    else:
        A = rng.standard_normal((200_000, 100), form)
    B = race(
        cold(lambda: fastrp.Projection(A.shape[0], k, "sjlt", nonzeros=1, rng=0) @ A),
        {"SciPy's CountSketch": lambda: linalg.clarkson_woodruff_transform(A, k, rng=0)},
    )
    theirs = race.answer.data if form == "CSR" else race.answer
    norms = np.linalg.norm(B) / np.linalg.norm(theirs)  # the matrices differ
    assert norms == pytest.approx(1, abs=0.01)
    race.report("C11", f"R @ A, {form}", 1, f"norm ratio {norms:.3f}")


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
