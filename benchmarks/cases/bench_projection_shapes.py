"""Looks for cliffs: the worst ratio of a repeated call to X @ M.T, over awkward shapes."""

import itertools
import time
import timeit
from functools import partial

import numpy as np
import pytest

import fastrp
from benchmarks.harness.race import PAUSE, Row
from fastrp.projection._plan import plan_for

SHAPES = [
    (n, d, k)
    for n, d, k in itertools.product(
        [1, 3, 17, 130, 513, 10_007, 1_000_000],
        [8, 61, 785, 20_001, 1_000_000],
        [2, 8, 9, 37, 257, 2048],
    )
    if max(n * d, d * k, n * k) <= 2**28 and max(n, 8) * d * (k + 8) > 2e5
]
KINDS = {
    "gaussian": {},
    "sign": {},
    "sparse": {},
    "sparse 1/3": {"density": 1 / 3},
    "sjlt": {},
    "srht": {},
}


def projection(name, d, k):
    return fastrp.Projection(d, k, name.split()[0], rng=0, **KINDS[name])


def best(function):
    function()  # fills the cache
    first = timeit.timeit(function, number=1)
    return min([first, *timeit.repeat(function, number=1, repeat=min(int(0.05 / first), 15))])


def drawn(R, M):
    """Draw a matrix like R with NumPy, unscaled, into M."""
    rng = np.random.default_rng(0)
    if R.kind == "gaussian":
        return rng.standard_normal(out=M, dtype=np.float32)
    assert R.density == 1 / 3  # no other kind outgrows the cache at these shapes
    dice = rng.integers(0, 6, R.shape, np.uint8)
    return np.subtract((dice == 0).view(np.int8), (dice == 1).view(np.int8), out=M)


def must_draw(R, n):
    """Say whether the rival draws M too: when R does not fit the cache, and rows are few."""
    return n < 512 and plan_for(R._spec, np.dtype(np.float32)).blocks is None


def rival_seconds(R, X, blas):
    """Time the best way to X @ M.T. `blas` is the time of that product with M ready-made."""
    if must_draw(R, len(X)):
        M = np.empty(R.shape, np.float32)
        return best(lambda: X @ drawn(R, M).T)
    if len(X) < 512 and R.kind in ("sparse", "sjlt"):  # SciPy wins only with few rows
        S = R.sparse_matrix(np.float32).tocsr()
        return min(blas, best(lambda: X @ S.T))
    return blas


def measure(X, M):
    """Return our time and the rival's for each kind. One that looks low gets five rounds."""
    (k, d), times = M.shape, {}
    every = {name: projection(name, d, k) for name in KINDS}
    unsettled = list(KINDS)
    for _ in range(5):
        ours = {name: best(partial(every[name], X)) for name in unsettled}
        unsettled = [name for name in unsettled if ours[name] > 1e-3]
        times = {name: times[name] for name in times if ours.get(name, 1) > 1e-3}
        if not unsettled:
            break
        time.sleep(PAUSE)
        blas = best(lambda: X @ M.T)
        for name in unsettled:
            rival = rival_seconds(every[name], X, blas)
            times[name] = np.minimum(times.get(name, np.inf), (ours[name], rival))
        unsettled = [name for name in unsettled if times[name][1] < 0.75 * times[name][0]]
        time.sleep(PAUSE)
    return times


@pytest.mark.filterwarnings("ignore:About .* of the rows")
def test_sweep(race, need):
    need()
    values = np.random.default_rng(0).standard_normal(2**28, np.float32)
    results = {name: [] for name in KINDS}

    def sweep():
        for n, d, k in SHAPES:
            X, M = values[: n * d].reshape(n, d), values[-k * d :].reshape(k, d)
            for name, (seconds, rival) in measure(X, M).items():
                results[name].append((rival / seconds, seconds, rival, (n, d, k)))

    race.benchmark.pedantic(sweep, rounds=1)
    for name, found in results.items():
        found.sort()
        median = f"median ratio {found[len(found) // 2][0]:.2g} of {len(found)}"
        for _, seconds, rival, shape in [case for case in found if case[0] < 0.7] or found[:1]:
            work = "{}, worst: {}×{} → {}".format(name, *shape)
            label = "draw, " * must_draw(projection(name, *shape[1:]), shape[0]) + "X @ M.T"
            race.add(Row("sweep", work, seconds, label, rival, 0.7, None, median))
