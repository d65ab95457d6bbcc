"""Random lives of an index, in which every search must equal brute force on the living rows."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.force_links import force_links
from support.force_screen import force, kind_of, two_kinds
from support.index_model import Model, random_filter
from support.oracles import METRICS, SHAPES, dense, points

from fastrp import NeighborIndex
from fastrp.neighbors._index import segments

MOST_OWN_QUERIES = 400  # rows, beyond which the oracle is too slow for Q=None


class Life:
    """An index and its model, and the steps that they take together."""

    def __init__(self, rng, metric, is_sparse, d, size, folder, shape=None):
        self.rng, self.d, self.size, self.path = rng, d, size, folder / "index.npz"
        self.usual = points(shape or rng.choice(SHAPES), 4 * size, d, rng).astype(np.float32)
        X = self.usual[:size]
        self.index = NeighborIndex(sparse.csr_array(X) if is_sparse else X, metric=metric)
        self.model = Model(X, metric)

    def rows(self, n):
        """Mostly rows like the first, and often their copies; else of any shape, type and form."""
        rng = self.rng
        X = self.usual[rng.integers(len(self.usual), size=n)]
        if rng.random() < 0.3:
            X = points(rng.choice(SHAPES), n, self.d, rng)
        if rng.random() < 0.1:
            X = np.clip(X, -100, 100).astype(np.int8)
        return sparse.csr_array(X) if rng.random() < 0.3 else X

    def add(self):
        X = self.rows(self.rng.choice([1, 7, self.size // 4, self.size]))
        first = len(self.model.X)
        assert_array_equal(self.index.add(X), first + np.arange(X.shape[0]))
        self.model.add(X)

    def remove(self):
        rng, ids = self.rng, self.model.ids
        count = int(len(ids) * rng.choice([0.01, 0.1, 0.4, 1], p=[0.3, 0.35, 0.3, 0.05]))
        start = rng.integers(len(ids) - count + 1)
        ids = (rng.permutation(ids) if rng.random() < 0.6 else ids)[start : start + count]
        self.index.remove(ids if rng.random() < 0.7 else np.isin(range(len(self.model.X)), ids))
        self.model.remove(ids)

    def reopen(self):
        self.index.save(self.path)  # which may be the file that it maps
        self.index = NeighborIndex.load(self.path, mmap=self.rng.random() < 0.7)

    def unpickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    def change(self):
        steps = self.add, self.remove, self.reopen, self.unpickle
        steps[self.rng.choice(4, p=[0.55, 0.25, 0.15, 0.05])]()

    def search(self):
        rng, index, model = self.rng, self.index, self.model
        assert_array_equal(index.ids, model.ids)
        some = rng.permutation(model.ids)[:20]
        assert_array_equal(dense(index.rows(some)), model.X[some])
        assert index.shape == (len(index), self.d) == (len(model.ids), self.d)
        is_own = len(index) <= MOST_OWN_QUERIES and rng.random() < 0.25
        m = None if is_own else int(rng.choice([1, 5, 30]))
        Q, filter = m and self.rows(m), random_filter(rng, len(model.X), m)
        count, radius = min(rng.choice([1, 3, 20]), len(index) - is_own), 1
        if count > 0:
            found = index.query(Q, count, **filter)
            model.assert_nearest(found, Q, count, **filter)
            radius = rng.choice(found.distances[:, -1])  # so some row lies just on it
        options = {"inclusive": rng.random() < 0.5, "sort": rng.random() < 0.5, **filter}
        model.assert_radius(index.query_radius(Q, radius, **options), Q, radius, **options)

    def run(self, n_steps):
        for _ in range(n_steps):
            self.change()
            self.search()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("is_sparse", "d"), [(False, 2), (False, 20), (True, 9)])
def test_a_small_life(metric, is_sparse, d, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_FREE_TO_WAIT", 16)
    rng = np.random.default_rng([d, METRICS.index(metric)])
    Life(rng, metric, is_sparse, d, 40, tmp_path).run(30)


@pytest.mark.parametrize("case", range(len(METRICS)), ids=METRICS)
@pytest.mark.parametrize("in_bytes", [False, True])
def test_a_life_in_trees(isa, case, in_bytes, tmp_path, monkeypatch):
    kind, rng = two_kinds(case)[in_bytes], np.random.default_rng([case, *isa.encode()])
    force(monkeypatch, *kind)
    life = Life(rng, METRICS[case], False, 18, 800, tmp_path, rng.choice(["isotropic", "decaying"]))
    assert kind_of(life.index) == kind
    life.run(6)


class TunedLife(Life):
    """It is tuned now and then, and its searches at a recall must be sound and good enough."""

    recall, count = 0.8, 4

    def tune(self):
        Q = self.fresh(500) if self.rng.random() < 0.5 else None
        self.index.tune(self.recall, self.count, Q, rng=self.rng)

    def fresh(self, m):
        rows = self.usual[self.rng.integers(len(self.usual), size=m)]
        return rows + self.rng.standard_normal(rows.shape, np.float32) * rows.std(axis=0) / 4

    def change(self):
        self.tune() if self.rng.random() < 0.2 else super().change()
        self.n_linked += bool(self.index._contents.links())

    def search(self):
        super().search()
        count = min(self.rng.choice([1, self.count]), len(self.index))
        if count:
            Q, filter = self.fresh(150), random_filter(self.rng, len(self.model.X), 150)
            found = self.index.query(Q, count, recall=self.recall, **filter)
            assert self.model.recall(found, Q, count, **filter) >= self.recall - 0.1  # of so few
            alone = self.index.query(Q[0], count, recall=self.recall)
            assert_array_equal(
                alone, np.array(self.index.query(Q, count, recall=self.recall))[:, 0]
            )


@pytest.mark.filterwarnings("ignore:Removed rows took some links")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["isotropic", "duplicates"])
def test_a_tuned_life(metric, shape, tmp_path, monkeypatch):
    force_links(monkeypatch)
    life = TunedLife(
        np.random.default_rng(METRICS.index(metric)), metric, False, 17, 600, tmp_path, shape
    )
    life.n_linked = 0
    life.tune()
    life.run(14)
    assert life.n_linked >= 3


@pytest.mark.huge
@pytest.mark.parametrize("seed", range(30))
def test_a_long_life(seed, tmp_path):
    rng = np.random.default_rng(seed)
    d, size = rng.choice([1, 3, 10, 40]), rng.choice([30, 300, 3000])
    Life(rng, METRICS[seed % len(METRICS)], rng.random() < 0.3, d, size, tmp_path).run(50)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_search_during_changes_sees_one_moment(is_sparse, tmp_path):
    life = Life(np.random.default_rng(0), "euclidean", is_sparse, 12, 150, tmp_path)
    index, Q, moments = life.index, life.usual[:8], [copy.copy(life.model)]
    is_over, searched = threading.Event(), threading.Semaphore(0)

    def keep_searching(search):
        """Return each result with the first and the last moment that it may have seen."""
        results = []
        while not is_over.is_set():
            first, result = len(moments) - 1, search()
            results.append((result, first, len(moments)))
            searched.release()
        return results

    def saved():
        index.save(life.path)
        return NeighborIndex.load(life.path).query_radius(Q, np.inf)

    with ThreadPoolExecutor(2) as pool:
        searches = lambda: index.query_radius(Q, np.inf), saved  # these list every living row
        searching = [pool.submit(keep_searching, search) for search in searches]
        try:
            for step in range(24):
                life.model.living = life.model.living.copy()
                life.remove() if step % 3 == 2 else life.add()
                moments.append(copy.copy(life.model))
                assert searched.acquire(timeout=60)
        finally:
            is_over.set()
    for each in searching:
        for graph, first, last in each.result():
            ids = graph.indices[: graph.indptr[1]]
            seen = [
                model
                for model in moments[first : last + 1]
                if len(model.X) == graph.shape[1] and np.array_equal(model.ids, ids)
            ]
            assert seen
            seen[0].assert_radius(graph, Q, np.inf)
