"""Rows S1 to S3: a tuned index against SymphonyQG, in a batch, query by query, and its build."""

import itertools
import time

import numpy as np
import pytest

import fastrp
from benchmarks.cases.bench_recall import Checker
from benchmarks.harness.race import Contender, Row
from benchmarks.rivals import approximate
from benchmarks.rivals.threads import WORKERS

RECALL, COUNT, _HELD_OUT = 0.99, 10, 5000


def arrays_bytes(index):
    """Return the size of an index's screen and links, as its file holds them."""
    (segment,) = index._contents.segments
    fields = [segment.searcher.screen.fields(), segment.links.fields() if segment.links else {}]
    return sum(getattr(value, "nbytes", 0) for each in fields for value in each.values())


@pytest.mark.parametrize(
    ("data", "batch_bar", "single_bar"), [("Glosses", 1, 0.6), ("Tokens", 0.7, 0.5)]
)
def test_S1_serving(race, need, request, data, batch_bar, single_bar):
    """The three rows share one build on each side, since the rival's takes minutes."""
    need("rabitqlib")
    Q, X = np.split(request.getfixturevalue(f"all_{data.lower()}"), [_HELD_OUT])
    X, check = X.astype(np.float32, copy=False), Checker(X, Q, COUNT)
    builds = []
    for _ in range(2):
        start, index = time.perf_counter(), None  # so that there are never two
        index = fastrp.NeighborIndex(X)
        plain_bytes = arrays_bytes(index)
        index.tune(RECALL, COUNT, rng=0)
        builds.append(time.perf_counter() - start)
    build = Contender(lambda: approximate.symphony(X))
    build.go()
    rival = build.result
    effort = next(
        each
        for each in itertools.count(COUNT, 2)
        if check(rival.search(Q, COUNT, each, num_threads=WORKERS)[0]) >= RECALL
    )
    name, rows = f"SymphonyQG; ef {effort}", Q[:, None]
    calls = {
        "S1": lambda: index.query(Q, COUNT, recall=RECALL),
        "S2": lambda: [index.query(q, COUNT, recall=RECALL) for q in Q],
    }
    rivals = {
        f"{name}, batch": lambda: rival.search(Q, COUNT, effort, num_threads=WORKERS)[0],
        f"{name}, singly": lambda: [rival.search(q, COUNT, effort) for q in rows],
    }
    for row, found in race.each(calls, rivals):
        if row == "S1":
            ours, theirs = check(found.indices), check(rivals[f"{name}, batch"]())
            assert ours >= RECALL - 0.002, "which is far more than so many queries could be off by"
            recalls = f"recall {ours:.1%}, its {theirs:.1%}"
            race.report(row, f"{data}, batch", batch_bar, recalls, rival=f"{name}, batch")
        else:
            race.report(row, f"{data}, one at a time", single_bar, rival=f"{name}, singly")
    race.add(Row("S3", f"{data}, build and tune", min(builds), "SymphonyQG", build.total, 5))
    added, allowed = arrays_bytes(index) - plain_bytes, 200 * len(X)
    race.add(Row("S3", f"{data}, memory added", added, "the allowance", allowed, 1, unit="bytes"))
