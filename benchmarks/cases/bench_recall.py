"""Rows A1 to A5: searches at a promised recall, with their builds and their audits."""

from functools import cache, partial

import numpy as np
import pytest

import fastrp
from benchmarks.cases import bench_search_awkward as awkward_cases
from benchmarks.cases.bench_search_embeddings import squared_distances, tolerances
from benchmarks.harness.race import Contender, Row
from benchmarks.rivals import approximate

RECALLS = 0.95, 0.99
TOKENS_ROUNDS = 2  # since each takes most of a minute
_CHECKED = 4000  # queries on which both sides' recalls are measured; the audit draws its own
_BATCH = 200_000
_TRIED_SHARE = 10  # a rival is first built on one row in so many, to see whether it can win


class Checker:
    """Measures a recall by distance, since rows repeat. In a graph, each row may find itself."""

    def __init__(self, X, Q, count):
        queries = X if Q is None else Q
        self.X, self.rows = X, np.linspace(0, len(queries) - 1, _CHECKED).astype(int)
        self.Q, self.count = queries[self.rows], count
        true = fastrp.nearest(X, self.Q, count + (Q is None)).distances[:, -1:]
        self.limits = true**2 + tolerances(self.Q)

    def of_checked(self, indices):
        squared = squared_distances(self.X, self.Q, indices.astype(np.int64))
        return np.mean(squared[:, -self.count :] <= self.limits)

    def __call__(self, indices):
        return self.of_checked(indices[self.rows])


def report(race, row, data, recall, bar, check, found):
    ours, theirs = check(found.indices), check(race.answer)
    assert ours >= recall - 0.002, "which is far more than so many queries could be off by"
    how = "exact" if found.recall is None else f"recall {ours:.1%}"
    race.report(row, f"{data} at {recall}", bar, f"{how}, its {theirs:.1%}")


def race_a_graph(race, row, data, X, recall, bar):
    check, rows = Checker(X, None, 15), X.astype(np.float32, copy=False)
    for name, descend in approximate.descents(rows, 15, recall):
        rival = {name: Contender(descend, warm=True)}
        rival[name].go()
        if check(rival[name].result) >= recall:
            break
    found = race(lambda: fastrp.nearest(X, None, 15, recall=recall, rng=0), rival)
    report(race, row, data, recall, bar, check, found)


@pytest.mark.parametrize(("recall", "bar"), [(0.95, 2), (0.99, 2.5)])
def test_A1_graph(race, need, all_glosses, recall, bar):
    need("pynndescent")
    race_a_graph(race, "A1", "Glosses", all_glosses, recall, bar)


@pytest.mark.parametrize(("recall", "bar"), [(0.95, 3), (0.99, 2)])
def test_A2_graph(race, need, all_tokens, recall, bar):
    need("pynndescent")
    race.rounds = min(race.rounds, TOKENS_ROUNDS)
    race_a_graph(race, "A2", "Tokens", all_tokens, recall, bar)
    result_bytes, n, d = 16 * 15 * len(all_tokens), *all_tokens.shape
    held, allowed = race.ours.peak_bytes - result_bytes, n * (d + 400) + 1.5 * 2**30
    race.add(Row("A2", f"memory at {recall}", held, "the allowance", allowed, 1, unit="bytes"))
    if recall == 0.95:
        tenth = Contender(
            lambda: fastrp.nearest(all_tokens[: n // 10], None, 15, recall=recall, rng=0)
        )
        for _ in range(race.rounds):
            tenth.go()
        race.add(Row("A2", "growth", race.ours.total, "a tenth of the rows", tenth.total, 1 / 20))


def quickest_rivals(X, Q, check, recalls):
    """Return for each recall the name of the quickest rival, and its timed contender.

    Each is built once, and its least effort is found on the checked queries at no charge. One is
    left out if a small part of its build already shows it slower than the others' whole work.
    """
    X, Q, best = X.astype(np.float32, copy=False), Q.astype(np.float32, copy=False), {}
    for index in approximate.indexes(*X.shape):
        trial = Contender(partial(index.build, X[::_TRIED_SHARE].copy()), scale=_TRIED_SHARE)
        if len(best) == len(recalls):
            index.build(X[:2000])  # which compiles PyNNDescent
            trial.go()
            if trial.total > max(each.total for _, each in best.values()):
                continue
        build = Contender(partial(index.build, X))
        build.go()
        search = partial(index.search, build.result, count=check.count)
        for recall in recalls:
            reaches = (
                e
                for e in index.efforts
                if check.of_checked(search(Q[check.rows], effort=e)) >= recall
            )
            if (effort := next(reaches, None)) is None:
                continue
            rival = Contender(
                partial(index.search, Q=Q, count=check.count, effort=effort), build.run
            )
            heat = Contender(partial(search, Q, effort=effort))
            heat.go()
            rival.total, rival.result, rival.warm = build.total + heat.total, heat.result, True
            rival.taken.append(rival.total)
            if recall not in best or rival.total < best[recall][1].total:
                best[recall] = f"{index.name}, effort {effort}", rival
    return best


@pytest.fixture(scope="module")
def batch(need, all_tokens):
    need("faiss", "pynndescent", "rabitqlib")
    Q, X = np.split(all_tokens, [_BATCH])
    check = Checker(X, Q, 10)
    return X, Q, check, quickest_rivals(X, Q, check, RECALLS)


@pytest.mark.parametrize("recall", RECALLS)
def test_A3_batch(race, batch, recall):
    X, Q, check, rivals = batch
    race.rounds = min(race.rounds, TOKENS_ROUNDS)
    found = race(lambda: fastrp.nearest(X, Q, 10, recall=recall, rng=0), dict([rivals[recall]]))
    report(race, "A3", "Tokens", recall, 2.5, check, found)


@pytest.mark.parametrize("data", ["Fashion", "SIFT"])
def test_A4_images(race, need, request, data):
    need("faiss", "pynndescent", "rabitqlib")
    given = request.getfixturevalue(data.lower())
    X, Q = (given["X"], given["Q"]) if data == "Fashion" else given
    check = Checker(X, Q, 10)
    rival = dict(quickest_rivals(X, Q, check, [0.99]).values())
    found = race(lambda: fastrp.nearest(X, Q, 10, recall=0.99, rng=0), rival)
    report(race, "A4", data, 0.99, 2, check, found)


def other_rows_data(request):
    """Yield a name, X, Q and the neighbours wanted, for the data of the N, E, C and hunt rows.

    Most have so few queries that a recall changes nothing, so some are also taken as graphs.
    """
    fashion, glosses, sift = map(request.getfixturevalue, ["fashion", "glosses", "sift"])
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    sets = {
        **{f"isotropic, d = {d}": (normal((100_000, d)), normal((5000, d))) for d in (16, 32, 128)},
        "isotropic, d = 768": (normal((60_000, 768)), normal((5000, 768))),
        "Fashion → 64": (fashion["X64"], fashion["Q64"]),
        "Fashion": (fashion["X"], fashion["Q"]),
        "Glosses": glosses,
        "SIFT": sift,
    }
    for name, (X, Q) in sets.items():
        yield name, X, Q, 10
        yield f"{name}, graph", X[:100_000], None, 10
    for name, count, make in awkward_cases.CASES.values():
        yield name, *(each.astype(np.float32) for each in make()), count
    for seed in awkward_cases.SEEDS:
        rng = np.random.default_rng(seed)
        case = awkward_cases.draw_case(rng)
        yield f"hunt's seed {seed}", *awkward_cases.draw_points(rng, case), case.count


def test_A5_never_much_slower(race, request, monkeypatch):
    """A call that the shapes alone send to the exact search is that search, so it is not timed."""
    from fastrp.neighbors._approximate import search

    tried, check_room = [], search._check_room
    monkeypatch.setattr(search, "_check_room", lambda *a: tried.append(1) or check_room(*a))

    def rows():
        for name, X, Q, count in other_rows_data(request):
            exact = cache(partial(awkward_cases.seconds, partial(fastrp.nearest, X, Q, count)))
            for recall in RECALLS:
                ours = Contender(partial(fastrp.nearest, X, Q, count, recall=recall, rng=0))
                tried.clear()
                ours.off_the_clock()
                if not tried:
                    break
                ours.go()
                how = "exact" if ours.result.recall is None else "by lists"
                yield Row("A5", f"{name} at {recall}", ours.total, "exact", exact(), 0.8, None, how)

    for row in race.benchmark.pedantic(lambda: list(rows()), rounds=1):
        race.add(row)
