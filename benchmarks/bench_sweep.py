"""Looks for cliffs: the worst ratio of a repeated call to X @ M.T, over awkward shapes."""

import itertools
import time
import timeit

import numpy as np
import pytest

import fastrp
from benchmarks.race import PAUSE, Row

SHAPES = [
    (n, d, k)
    for n, d, k in itertools.product(
        [1, 3, 17, 130, 513, 10_007, 1_000_000],
        [8, 61, 785, 20_001, 1_000_000],
        [2, 9, 37, 257, 2048],
    )
    if max(n * d, d * k, n * k) <= 2**28 and max(n, 8) * d * (k + 8) > 2e5 and n * d * k < 2e10
]
KINDS = {
    "gaussian": {},
    "sign": {},
    "sparse": {},
    "sparse 1/3": {"density": 1 / 3},
    "sjlt": {},
    "srht": {},
}


def best(function):
    first = timeit.timeit(function, number=1)
    return min(first, *timeit.repeat(function, number=1, repeat=int(np.clip(0.05 / first, 1, 15))))


@pytest.mark.filterwarnings("ignore:About .* of the rows")
def test_sweep(race, need):
    need()
    rng, results = np.random.default_rng(0), {name: [] for name in KINDS}
    values = rng.standard_normal(2**28, np.float32)

    def sweep():
        for n, d, k in SHAPES:
            X, M = values[: n * d].reshape(n, d), values[-k * d :].reshape(k, d)
            projections = {
                name: fastrp.Projection(d, k, name.split()[0], rng=0, **options)
                for name, options in KINDS.items()
            }
            ours = {name: best(lambda R=R, X=X: R(X)) for name, R in projections.items()}
            if max(ours.values()) < 1e-3:
                continue
            blas = best(lambda X=X, M=M: X @ M.T)
            if n < 512 and M.nbytes > 64 << 20:  # too large for the cache, so the rival draws too
                blas += timeit.timeit(lambda M=M: rng.standard_normal(out=M, dtype="f"), number=1)
            for name, seconds in ours.items():
                rival = blas
                if name in ("sparse", "sjlt") and n < 512:  # SciPy wins only with few rows
                    S = projections[name].sparse_matrix(np.float32).tocsr()
                    rival = min(rival, best(lambda X=X, S=S: X @ S.T))
                if seconds > 1e-3:
                    results[name].append((rival / seconds, seconds, rival, (n, d, k)))
            time.sleep(PAUSE)

    race.benchmark.pedantic(sweep, rounds=1)
    for name, found in results.items():
        found.sort()
        median = f"median ratio {found[len(found) // 2][0]:.2g} of {len(found)}"
        for _, seconds, rival, shape in [case for case in found if case[0] < 0.7] or found[:1]:
            work = "{}, worst: {}×{} → {}".format(name, *shape)
            race.add(Row("sweep", work, seconds, "X @ M.T", rival, 0.7, None, median))
