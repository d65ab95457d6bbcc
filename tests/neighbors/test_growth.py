"""`add` and `remove`: their checks, their failures, their memory and how often they index a row."""

import copy
import gc
import math
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.force_screen import force
from support.index_model import Model
from support.oracles import points, run_python

from fastrp import NeighborIndex
from fastrp.neighbors._index import segments

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


def test_ids_are_never_reused():
    index = NeighborIndex([[0, 0], [1, 0]])
    index.remove({0, 1})
    assert (len(index), index.shape, index.ids.tolist()) == (0, (0, 2), [])
    assert index.query_radius([[0, 0]], np.inf).shape == (1, 2)
    for Q in [0, 0], None:
        with pytest.raises(ValueError, match="no rows to search"):
            index.query(Q)
    assert index.add(np.empty((0, 2))).tolist() == []
    assert index.add([5, 0]).tolist() == [2]
    assert_array_equal(index.query([0, 0]), [[5], [2]])


def test_a_mask_may_flag_removed_rows_and_a_list_may_repeat():
    index = NeighborIndex(np.eye(5))
    index.remove([1, 1])
    index.remove(np.arange(5) < 3)
    index.remove(4)
    assert index.ids.tolist() == [3]


def test_rows_of_a_wider_type_lose_nothing():
    index, model = NeighborIndex(np.uint8([[1], [200]])), Model([[1], [200]])
    for X in np.int8([[-3]]), [[7.0]], np.float32([[0.1]]), [[0.1]], [[2**40 + 1]], np.uint8([[9]]):
        for each in index, model:
            each.add(np.repeat(X, 60, axis=0))
    model.assert_radius(index.query_radius([[0]], np.inf), [[0]], np.inf)


@both_forms
def test_added_rows_are_copied(form):
    index, X = NeighborIndex(form(np.eye(2))), form(np.full((1, 2), 5.0))
    index.add(X)
    X *= 2
    assert_array_equal(index.query([5, 5]), [[0], [2]])


def test_a_copy_changes_on_its_own():
    index = NeighborIndex(np.eye(3))
    twin = copy.copy(index)
    twin.remove([0])
    index.add(np.ones(3))
    assert (index.ids.tolist(), twin.ids.tolist()) == ([0, 1, 2, 3], [1, 2])


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("add", np.ones((2, 3)), "X has 3 columns but the index has 2"),
        ("add", [[1, 1], [1, np.nan]], "NaN in row 1"),
        ("remove", [0, 4], "ids holds 4; use ids from 0 to 3"),
        ("remove", [0, 1], "ids holds 1, which was removed already"),
        ("remove", [0, 3], "ids holds 3, which was removed already"),
        ("remove", [True, False], "ids is a mask of shape"),
        ("remove", [0, 0, 1, 0], "for a mask use .astype.bool."),
        ("remove", [0.0], "ids must be a boolean mask or integer ids"),
    ],
)
def test_a_refused_change_changes_nothing(method, argument, message):
    index = NeighborIndex([[0, 0], [1, 0], [2, 0], [3, 0]])
    index.remove([1, 3])
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(index, method)(argument)
    assert_array_equal(index.query([3, 0], 2), [[1, 3], [2, 0]])
    assert index.add([9, 9]).tolist() == [4]


@both_forms
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_change_that_is_cut_short_changes_nothing(form, error, monkeypatch):
    X = points("ties", 900, 6, np.random.default_rng(0))
    index, model, build = NeighborIndex(form(X[:200])), Model(X[:200]), segments.Searcher.build

    def build_and_fail(*arguments, **options):
        build(*arguments, **options)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(segments.Searcher, "build", build_and_fail)
        with pytest.raises(error):
            index.add(X[200:])
        with pytest.raises(error):
            index.remove(range(150))
    model.assert_radius(index.query_radius(X[:3], np.inf), X[:3], np.inf)
    assert index.add(X[0]).tolist() == [200]


def test_threads_that_add_get_ids_of_their_own():
    index, rows = NeighborIndex([[-1]]), np.arange(400).reshape(100, 4, 1)
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(index.add, rows)))
    assert_array_equal(np.sort(ids), np.arange(1, 401))
    assert_array_equal(index.query(rows.reshape(-1, 1)).indices[:, 0], ids)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_a_change_can_make_its_own():
    code = """
        import os, signal, fastrp
        index = fastrp.NeighborIndex([[0]])
        with index._lock():
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(int(index.add([5])[0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "1\n"


@both_forms
def test_a_sliding_window_gives_its_memory_back(form):
    X, held = form(np.random.default_rng(0).standard_normal((2000, 32))), []
    tracemalloc.start()
    try:
        index = NeighborIndex(X)
        gc.collect()
        fresh = tracemalloc.get_traced_memory()[0]
        for start in range(0, 10_000, 250):
            index.add(X[start % 2000 :][:250])
            index.remove(range(start, start + 250))
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(held) < 1.6 * fresh


@both_forms
def test_a_row_is_indexed_logarithmically_often(form, monkeypatch):
    X, sizes, indexed = form(np.random.default_rng(0).random((6000, 3))), [], segments._indexed
    monkeypatch.setattr(
        segments,
        "_indexed",
        lambda rows, *rest: sizes.append(len(rows.ids)) or indexed(rows, *rest),
    )
    index, n_segments = NeighborIndex(X[:20]), []
    for start in range(20, 6000, 20):
        index.add(X[start : start + 20])
        n_segments.append(len(index._contents.segments))
    doublings = math.log2(6000 / 20)
    assert sum(sizes) <= 6000 * doublings
    assert max(n_segments) <= 2 * doublings


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_only_similar_rows_borrow_an_encoding(metric, monkeypatch):
    force(monkeypatch, turned=True, in_bytes=True)
    monkeypatch.setattr(segments, "_may_wait", lambda *_: False)
    X = points("decaying", 1600, 24, np.random.default_rng(0))
    first, unlike = NeighborIndex(X[:1000], metric=metric), X[1000:] + 9
    for added, borrows in (X[1000:], True), (unlike, False):
        index, model = copy.copy(first), Model(np.vstack([X[:1000], added]), metric)
        index.add(added)
        old, new = (each.searcher.screen.encoder.encoding for each in index._contents.segments)
        assert (new.axes is old.axes) == borrows
        model.assert_nearest(index.query(added[:20], 5), added[:20], 5)


@pytest.mark.parametrize("between", ["remove", "reopen"])
def test_small_segments_do_not_pile_up(between, tmp_path):
    rng = np.random.default_rng(0)
    index = NeighborIndex(rng.random((1000, 3)))
    for _ in range(40):
        ids = index.add(rng.random((4, 3)))
        if between == "remove":
            index.remove(ids[:2])
        else:
            index.save(tmp_path / "index.npz")
            index = NeighborIndex.load(tmp_path / "index.npz")
    assert len(index._contents.segments) <= 12


@pytest.mark.parametrize("scale", [0.6, 1.2])
def test_segments_with_one_code_may_scale_a_query_differently(scale, monkeypatch):
    """Under the inner product, each scales it to the length of its own longest rows."""
    force(monkeypatch, turned=False, in_bytes=False)
    monkeypatch.setattr(segments, "_may_wait", lambda *_: False)
    X, Q = np.split(np.random.default_rng(0).standard_normal((2030, 12)), [2000])
    X[1000:] *= scale
    index = NeighborIndex(X[:1000], metric="inner_product")
    index.add(X[1000:])
    old, new = (each.searcher.screen.encoder for each in index._contents.segments)
    assert new.encoding.centre is old.encoding.centre
    Model(X, "inner_product").assert_nearest(index.query(Q, 100), Q, 100)
