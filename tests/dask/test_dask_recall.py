"""`fastrp.dask.nearest(recall=)`, against brute force."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed.diagnostics.plugin import WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from support.force_lists import force_lists

import fastrp
from fastrp.dask import _at_recall, _cells, nearest
from fastrp.neighbors._approximate import audit, search

N, D, COUNT, RECALL = 3000, 16, 5, 0.9
CHUNKS = (0, 1000, 3, 1200, 797)


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    """Cells of about 500 rows are searched exactly, so every miss is at their edges."""
    budget = search.budget
    monkeypatch.setattr(
        search, "budget", lambda X, *a: 1 if isinstance(X, da.Array) else budget(X, *a)
    )
    monkeypatch.setattr(_at_recall, "_PIECES_A_CHUNK", 3)
    with dask.config.set({"array.chunk-size": "200 kB"}):
        yield


def clustered(n=N, seed=1):
    centres, rng = np.random.default_rng(0).standard_normal((40, D)), np.random.default_rng(seed)
    return 1.5 * centres[rng.integers(40, size=n)] + rng.standard_normal((n, D))


def chunked(X):
    return da.from_array(X, (CHUNKS, 9))


def recall_of(found, X, Q=None, metric="euclidean", where=None, groups=None, query_groups=None):
    """Check all that is promised of each row, and return the true recall."""
    distances, indices = dask.compute(*found)
    queries = X if Q is None else Q
    every = -queries @ X.T if metric == "inner_product" else cdist(queries, X, metric)
    if Q is None:
        query_groups = groups = np.arange(len(X)) if groups is None else groups
    if groups is not None:
        every[query_groups[:, None] == groups] = np.inf
    if where is not None:
        every[:, ~where] = np.inf
    true = np.sort(every)[:, :COUNT]
    assert_array_equal(indices < 0, np.isinf(true))
    own = np.where(indices < 0, np.inf, np.take_along_axis(every, indices, axis=1))
    assert_allclose(distances, own, atol=1e-9)
    assert (distances[:, 1:] >= distances[:, :-1]).all()
    assert all(len(set(row[row >= 0])) == np.sum(row >= 0) for row in indices)
    return np.mean(distances <= true[:, -1:] + 1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("Q", [None, clustered(1500, 2)], ids=["graph", "batch"])
def test_the_recall_is_reached_and_measured(Q, metric):
    X = clustered()
    found = nearest(chunked(X), Q, COUNT, recall=RECALL, rng=0, metric=metric)
    assert found.indices.chunks[0] == (CHUNKS if Q is None else (1500,))
    true = recall_of(found, X, Q, metric)
    low, high = found.recall.interval(0.9999)
    assert RECALL <= true < 1 and low <= true <= high


@pytest.mark.parametrize("is_graph", [True, False])
def test_filters_hold_and_short_queries_are_completed(is_graph):
    X = clustered()
    Q, filter = None, {"where": X[:, 0] > -1, "groups": np.arange(N) % 9}
    if not is_graph:
        Q = clustered(1500, 2)
        filter["query_groups"] = np.arange(1500) % 11
    found = nearest(chunked(X), Q, COUNT, recall=0.7, rng=0, **filter)
    assert found.recall is not None and recall_of(found, X, Q, **filter) >= 0.7


def test_a_query_gets_too_few_rows_only_if_too_few_qualify():
    X, groups = clustered(), np.zeros(N, int)
    groups[:3] = 1
    assert (
        recall_of(nearest(chunked(X), None, COUNT, recall=RECALL, groups=groups), X, groups=groups)
        >= RECALL
    )
    X[:3] += 1000  # so far that they get a cell of their own
    found = nearest(chunked(X), None, COUNT, recall=RECALL, rng=0)
    assert found.recall is not None and recall_of(found, X) >= RECALL


@pytest.mark.parametrize("is_graph", [True, False])
def test_no_task_holds_a_large_part_of_the_rows_however_they_crowd(is_graph, monkeypatch):
    X, sizes = clustered(), []
    X[:2400] = X[0]
    Q = None if is_graph else X[-1] + 0.3 * clustered(N, 2)

    def noting(X, Q, *arguments, **options):
        sizes.extend(len(each) for each in (X, Q) if each is not None)
        return search.nearest_at_recall(X, Q, *arguments, **options)

    monkeypatch.setattr(_cells, "nearest_at_recall", noting)
    found = nearest(chunked(X), Q, COUNT, recall=RECALL, rng=0)
    assert found.recall is not None and recall_of(found, X, Q) >= RECALL
    assert max(sizes) < 1700


def test_cells_keep_their_size_where_rows_need_many_of_them(monkeypatch):
    X, layouts, run = np.random.default_rng(0).standard_normal((N, D)), [], _at_recall._search_cells
    monkeypatch.setattr(_at_recall, "_search_cells", lambda *a: layouts.append(a[1]) or run(*a))
    found = nearest(chunked(X), None, COUNT, recall=0.95, rng=0)
    assert found.recall is not None and recall_of(found, X) >= 0.95
    assert layouts[0].overlap >= 4 and np.mean([grid.size for grid in layouts[0].grids]) < 1.1


def test_lists_inside_one_cell_keep_the_promise(monkeypatch):
    force_lists(monkeypatch, 12)
    X = clustered()
    with dask.config.set({"array.chunk-size": "2 MB"}):
        found = nearest(chunked(X), None, COUNT, recall=RECALL, rng=0)
    assert found.recall is not None and RECALL <= recall_of(found, X) < 1


@pytest.mark.parametrize("is_audited", [True, False])
def test_a_plan_that_misses_too_much_is_caught_by_the_audit(is_audited, monkeypatch):
    monkeypatch.setattr(_at_recall, "_MISSES", [(100, 1)])
    if not is_audited:
        monkeypatch.setattr(audit, "lower_bound", lambda recall, risk: 1)
    X = np.random.default_rng(0).standard_normal((N, D))
    found = nearest(chunked(X), None, COUNT, recall=RECALL, rng=0)
    assert (found.recall is None) == is_audited == (recall_of(found, X) >= RECALL)


def test_what_has_no_lists_stays_lazy_and_exact(monkeypatch):
    X = clustered(200)
    unreadable = da.zeros((200, D)).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))
    assert nearest(unreadable, recall=RECALL, metric="manhattan").recall is None
    found = nearest(sparse.csr_array(X), None, COUNT, recall=RECALL)
    assert_array_equal(dask.compute(*found), fastrp.nearest(X, None, COUNT))
    monkeypatch.undo()
    assert nearest(unreadable, recall=RECALL).recall is None
    with pytest.raises(ValueError, match="recall"):
        nearest(X, recall=0)


class DiesInACell(WorkerPlugin):
    """The first search of a cell on any worker notes its process in a file, and kills it."""

    def __init__(self, victim):
        self.victim = victim

    def setup(self, worker):
        def search_or_die(*arguments, **options):
            if not self.victim.exists():
                self.victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return search.nearest_at_recall(*arguments, **options)

        _cells.nearest_at_recall = search_or_die


def test_a_cluster_gives_the_same_result_although_a_worker_dies(client, tmp_path):
    X, victim = clustered(), tmp_path / "victim"
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        expected = dask.compute(*nearest(chunked(X), None, COUNT, recall=RECALL, rng=0))
    client.register_plugin(DiesInACell(victim))
    found = nearest(chunked(X), None, COUNT, recall=RECALL, rng=0)
    assert int(victim.read_text()) not in client.run(os.getpid).values()
    assert_array_equal(dask.compute(*found), expected)
