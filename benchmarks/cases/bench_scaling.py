"""fastrp against itself: threads, serial work, input types, rows and import time."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import fastrp
from benchmarks.harness.race import Contender, Row
from benchmarks.harness.serial_share import serial_seconds

_SERIAL_SECONDS = 10  # of one-thread runs; a long one has samples enough, and needs no repeat


def task(row, request):
    """Return a row's function, which takes X and workers, and its X."""
    rng = np.random.default_rng(0)
    if row == "N1":
        Q = rng.standard_normal((5000, 32), np.float32)
        X = rng.standard_normal((100_000, 32), np.float32)
        return lambda X, workers=None: fastrp.nearest(X, Q, workers=workers).indices, X
    if row == "E1":
        X, Q = request.getfixturevalue("glosses")

        def build_and_query(X, workers=None):
            return fastrp.NeighborIndex(X, workers=workers).query(Q, 10, workers=workers).indices

        return build_and_query, X
    if row == "A2":
        request.getfixturevalue("race").rounds = 1  # since one thread takes most of a minute
        graph = partial(fastrp.nearest, n_neighbors=15, recall=0.95, rng=0)
        return graph, request.getfixturevalue("all_tokens")
    if row == "G1":
        return partial(fastrp.gamma_net, gamma=1400), request.getfixturevalue("fashion")["X64"]
    if row == "W1":
        X = request.getfixturevalue("fashion")["X64"][:10_000]
        return lambda X, workers=None: fastrp.secant_width(X, rng=0, workers=workers).samples, X
    kind = {"P1": "gaussian", "P2": "sign", "P4": "sparse", "P5": "srht"}[row]
    return fastrp.Projection(4096, 256, kind, rng=0), request.getfixturevalue("wide")


def named(*rows):
    return pytest.mark.parametrize("row", rows, ids=[f"as{row}" for row in rows])


@named("P1", "P2", "N1", "E1", "A2", "W1")
def test_threads(race, request, row):
    run, X = task(row, request)
    result = race(lambda: run(X, workers=2), {"one thread": lambda: run(X, workers=1)})
    assert np.array_equal(result, race.answer)
    race.report("threads", f"{row}, two threads", 1.8, "same bits")


@named("E1", "A2", "G1")
def test_serial(race, request, row):
    """The ratio is the one-thread time over its serial part, so a share of 5% is a ratio of 20."""
    run, X = task(row, request)
    one_thread, samples = Contender(partial(run, X, workers=1)), []

    def rounds():
        while len(samples) < race.rounds and sum(one_thread.taken) < _SERIAL_SECONDS:
            one_thread.go()
            samples.append(serial_seconds(partial(run, X)))

    run(X[: len(X) // 10])  # warms up
    race.benchmark.pedantic(rounds, rounds=1)
    least, whole = min(samples, key=sum), one_thread.total
    shares = f"{sum(least) / whole:.1%}, of which {least.under_gil / whole:.1%} is the GIL in tasks"
    race.add(
        Row("serial", f"{row}, serial part", sum(least), "one thread", whole, 20, None, shares)
    )


@named("P1", "P2", "P4", "P5", "N1", "W1")
def test_float64(race, request, need, row):
    need()
    run, X = task(row, request)
    double = X.astype(np.float64)
    race(lambda: run(double), {"float32": lambda: run(X)})
    race.report("float64", f"{row}, float64", 1 / 2.2)


@named("P1", "P2", "P4", "P5")
def test_uint8(race, request, need, row):
    need()
    run, X = task(row, request)
    narrow = np.random.default_rng(0).integers(0, 256, X.shape, np.uint8)
    single = narrow.astype(np.float32)
    assert np.array_equal(race(lambda: run(narrow), {"float32": lambda: run(single)}), race.answer)
    race.report("uint8", f"{row}, uint8", 1, "same bits")


@pytest.mark.parametrize("name", ["project", "flip_rate", "gaussian_width"])
def test_tenfold(race, need, name):
    need()
    X = np.random.default_rng(0).standard_normal((500_000, 256), np.float32)
    run = {
        "project": lambda X: fastrp.project(X, 128, rng=0),
        "flip_rate": lambda X: fastrp.flip_rate(X, X[0], 64, n_trials=128, rng=0),
        "gaussian_width": lambda X: fastrp.gaussian_width(X, n_trials=128, rng=0),
    }[name]
    race(lambda: run(X), {"a tenth of the rows": lambda: run(X[:50_000])})
    race.report("tenfold", name, 1 / 11)


def test_import(race, monkeypatch):
    def importing(modules):
        return lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)

    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # the warm-up writes byte code
    race(importing("fastrp"), {"NumPy, scipy.sparse": importing("numpy, scipy.sparse")})
    rival = race.rivals["NumPy, scipy.sparse"].total
    race.report("import", "import fastrp", rival / (rival + 0.1))


def test_float16_graph(race, all_tokens):
    narrow = all_tokens[:60_000]
    single = narrow.astype(np.float32)
    rival = {"float32": lambda: fastrp.nearest(single, None, 15)}
    assert np.array_equal(race(lambda: fastrp.nearest(narrow, None, 15), rival), race.answer)
    race.report("float16", "exact graph of 60,000 Tokens", 0.95, "same bits")
