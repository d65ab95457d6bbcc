"""Rows L1 to L3 and `radius`: an index that grows, is filtered, is saved or answers by radius."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import fastrp
from benchmarks.harness.race import Row
from benchmarks.rivals.threads import WORKERS, blocks, on_threads, shares
from fastrp import NeighborIndex

COUNT = 10
STEP = 100  # rows that are added at a time
N_GROUPS = 200

_FILTER_BAR = 1 / 1.3
_GROUPS_CHECKED = 3
_N_QUERIES = 500  # enough to reach most of the file's pages

_held = []  # a worker's index, which must stay mapped while the other worker is measured


def grown(X):
    index = NeighborIndex(X[:STEP])
    for start in range(STEP, len(X), STEP):
        index.add(X[start : start + STEP])
    return index


@pytest.fixture(scope="module")
def index(glosses):
    return NeighborIndex(glosses.X)


def test_L1_building(race, glosses):
    X, _ = glosses
    index = race(partial(grown, X), {"one build": partial(NeighborIndex, X)})
    assert_array_equal(index.ids, race.answer.ids)
    race.report("L1", f"Glosses, added {STEP} at a time", 1 / 4)


def test_L1_queries(race, glosses, index):
    X, Q = glosses
    fresh = {"a fresh index": partial(index.query, Q, COUNT)}
    assert_array_equal(race(partial(grown(X).query, Q, COUNT), fresh), race.answer)
    race.report("L1", "Queries after that", 1 / 1.5, "identical")


@pytest.mark.parametrize("share", [0.5, 0.01, 0.0001])
def test_L3_where(race, glosses, index, share):
    X, Q = glosses
    where = np.random.default_rng(0).permutation(len(X)) < share * len(X)
    rivals = {
        "no filter": partial(index.query, Q, COUNT),
        "nearest(X[where])": lambda: fastrp.nearest(X[where], Q, COUNT),
    }
    found = race(partial(index.query, Q, COUNT, where=where), rivals)
    distances, places = race.rivals["nearest(X[where])"].result
    assert_array_equal(found, (distances, np.flatnonzero(where)[places]))
    race.report("L3", f"where keeps {100 * share:g}%", _FILTER_BAR, "identical")


@pytest.mark.parametrize("layout", ["scattered", "clustered"])
def test_L3_groups(race, glosses, index, layout):
    """A clustered group is the rows nearest to one centre, so it hides its queries' neighbours."""
    (X, Q), rng = glosses, np.random.default_rng(0)
    if layout == "scattered":
        groups, query_groups = (rng.integers(N_GROUPS, size=len(each)) for each in (X, Q))
    else:
        centres = X[rng.choice(len(X), N_GROUPS, replace=False)]
        groups, query_groups = (fastrp.nearest(centres, each).indices[:, 0] for each in (X, Q))
    filtered = partial(index.query, Q, COUNT, groups=groups, query_groups=query_groups)
    found = race(filtered, {"no filter": partial(index.query, Q, COUNT)})
    for group in query_groups[:_GROUPS_CHECKED]:
        others, members = np.flatnonzero(groups != group), query_groups == group
        places = fastrp.nearest(X[others], Q[members], COUNT).indices
        assert_array_equal(found.indices[members], others[places])
    race.report("L3", f"{N_GROUPS} {layout} groups", _FILTER_BAR, "a sample identical")


@pytest.fixture(scope="module")
def saved(glosses, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "glosses.npz"
    NeighborIndex(glosses.X).save(path)
    yield path
    path.unlink()


def test_L2_load(race, glosses, saved):
    """The file is in the system's cache. NumPy reads it into large pages, sooner than Python."""
    loaded = race(
        lambda: NeighborIndex.load(saved),
        {"reading the file": lambda: np.fromfile(saved, np.uint8)},
    )
    Q = glosses.Q[:_N_QUERIES]
    assert_array_equal(loaded.query(Q, COUNT), fastrp.nearest(glosses.X, Q, COUNT))
    race.report("L2", "load Glosses", 0.5, "identical")


def load_and_search(path, Q):
    """Return by how much that raises this process's anonymous memory, which it cannot share."""

    def anonymous():
        return sum(each.anonymous for each in psutil.Process().memory_maps())

    before = anonymous()
    _held.append(NeighborIndex.load(path, mmap=True))
    _held[0].query(Q, COUNT)
    return anonymous() - before


def mapped_bytes(path):
    """Return the file's pages that this process has in memory, and its share of their cost."""
    (pages,) = (each for each in psutil.Process().memory_maps() if each.path == str(path))
    return pages.rss, pages.pss


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux reports a process's share of a page")
def test_L2_sharing(race, glosses, saved):
    def in_two_processes():
        new_process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
        with ExitStack() as stack:
            workers = [stack.enter_context(new_process()) for _ in range(2)]
            Q = glosses.Q[:_N_QUERIES]
            own = [worker.submit(load_and_search, saved, Q).result() for worker in workers]
            return own, [worker.submit(mapped_bytes, saved).result() for worker in workers]

    own, mapped = race.benchmark.pedantic(in_two_processes, rounds=1)
    resident, shares = map(sum, zip(*mapped, strict=True))
    together, apart = shares + sum(own), resident + sum(own)
    note = f"{sum(own) / 2e6:.0f} MB private to each"
    # A ratio of 2 would mean that the second process costs nothing.
    work = "Glosses loaded by two processes"
    race.add(Row("L2", work, together, "were none shared", apart, 1.8, None, note, unit="bytes"))


def test_radius(race):
    """The radius gives a query some tens of matches. Builds are included."""
    X, Q = np.split(np.random.default_rng(0).standard_normal((102_000, 8)), [100_000])
    rival = {"cKDTree": lambda: cKDTree(X).query_ball_point(Q, 1.2, workers=WORKERS)}
    graph = race(lambda: NeighborIndex(X).query_radius(Q, 1.2), rival)
    assert_array_equal(graph.indices, np.concatenate(race.answer))
    race.report("radius", f"{graph.nnz / len(Q):.0f} matches a query, d = 8", None, "identical")


def test_radius_in_space(race):
    X, Q = np.split(np.random.default_rng(0).random((1_100_000, 3)), [1_000_000])
    tree, radius = partial(cKDTree, balanced_tree=False, compact_nodes=False), 0.02

    def by_two_trees():
        references = tree(X)

        def pairs(some):
            return tree(Q[some]).sparse_distance_matrix(references, radius, output_type="ndarray")

        return sum(map(len, on_threads(pairs, shares(len(Q)))))

    rivals = {
        "cKDTree": lambda: sum(map(len, tree(X).query_ball_point(Q, radius, workers=WORKERS))),
        "cKDTree; two trees": by_two_trees,
    }
    graph = race(lambda: NeighborIndex(X).query_radius(Q, radius), rivals)
    assert graph.nnz == race.answer
    race.report("radius", f"{graph.nnz / len(Q):.0f} matches a query, d = 3", 1.5, "same count")


def test_radius_of_embeddings(race, need, glosses):
    need("faiss")
    import faiss

    (X, Q), radius = glosses, 1.0

    def by_faiss():
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return len(index.range_search(Q, radius**2)[1])

    def by_blas():
        def matches(rows):
            products = X[rows] @ Q.T
            return len(np.flatnonzero(products > 1 - radius**2 / 2))

        return sum(on_threads(matches, blocks(len(X), 512)))

    graph = race(
        lambda: NeighborIndex(X).query_radius(Q, radius), {"faiss": by_faiss, "BLAS": by_blas}
    )
    assert graph.nnz == pytest.approx(race.answer, rel=1e-3)
    work = f"{graph.nnz / len(Q):.0f} matches a query, Glosses"
    race.report("radius", work, 1.5, "same count to 0.1%")
