import math
import pickle
import subprocess
import sys
import tracemalloc
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from scipy import sparse
from support import oracles
from support.lazy_arrays import SMALL_BATCHES, UNEVEN, assert_neighbors, normal, same, tied
from support.user_metrics import BY_SCIPY_NAME

import fastrp
import fastrp.dask
from fastrp import Projection
from fastrp._core.runtime import thread_pool
from fastrp.dask import _graphs, class_distances, nearest
from fastrp.dask._tasks import index
from fastrp.neighbors._metrics import as_metric
from fastrp.neighbors._search import searcher
from fastrp_ext.search.metrics.user_function_loop import _compile

pytestmark = pytest.mark.filterwarnings("error::FutureWarning")


def unreadable(n, d):
    return da.zeros((n, d), chunks=(5, 2)).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))


def test_nothing_is_read_early_and_only_the_seed_travels():
    X, R = unreadable(10, 6), Projection(6, 100_000, rng=0)
    assert len(pickle.dumps(dict(R(da.zeros((10, 6))).dask))) < 5000
    assert R(X).shape == (10, 100_000)
    assert math.isnan(R(X[X[:, 0] > 0]).shape[0])
    assert nearest(X, X[:3], 2, projection=R).indices.shape == (3, 2)
    assert class_distances(X, np.arange(10) % 3).shape == (10, 3)


def test_unknown_chunk_sizes():
    X, y, R = normal(100, 6), np.arange(100) % 3, Projection(6, 3, rng=0)
    lazy, kept = da.from_array(X, (UNEVEN, 4)), X[:, 0] > 0
    rows, labels = lazy[lazy[:, 0] > 0], da.from_array(y, (UNEVEN,))[lazy[:, 0] > 0]
    same(R(rows).compute(), R(X[kept]))
    columns = lazy[:, da.ones(6, dtype=bool, chunks=4)]
    same(R(columns).compute(), R(X))
    same(fastrp.project(columns, 3, rng=0).compute(), R(X))
    assert_neighbors(nearest(rows, rows, 3), fastrp.nearest(X[kept], X[kept], 3))
    same(class_distances(rows, labels).compute(), fastrp.class_distances(X[kept], y[kept]))
    assert math.isnan(rows.shape[0]) and math.isnan(columns.shape[1])


def test_chunks_of_another_size_than_declared_are_refused():
    X, y = normal(100, 6), np.arange(100) % 3

    def shortened(A):
        return da.from_array(A, 30).map_blocks(lambda block: block[:25])

    for name, call in [
        ("X", lambda: nearest(shortened(X)[:30], X).indices.compute()),
        ("Q", lambda: nearest(X, shortened(X)[:30]).indices.compute()),
        ("y", lambda: class_distances(X[:30], shortened(y)[:30])),
    ]:
        with pytest.raises(ValueError, match=f"row 0 of {name} has 25 rows, but .* says 30"):
            call()
    kept = np.arange(100) % 30 < 25
    assert_neighbors(nearest(shortened(X).compute_chunk_sizes()), fastrp.nearest(X[kept]))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_matrix])
@pytest.mark.parametrize("columns", [-1, 7])
def test_sparse_chunks(form, columns):
    dense, y, R = normal(100, 20) * tied(100, 20), np.arange(100) % 3, Projection(20, 4, rng=0)
    X, lazy = form(dense), da.from_array(dense, (30, columns))
    lazy = lazy.map_blocks(form, meta=form((0, 0)))
    same(R(lazy).compute(), R(X))
    with dask.config.set(SMALL_BATCHES):
        for keep in True, False:
            assert_neighbors(nearest(lazy, None, 3, keep_indexes=keep), fastrp.nearest(X, None, 3))
    expected = fastrp.nearest(X, dense, 3, metric="cosine")
    assert_neighbors(nearest(lazy, dense, 3, metric="cosine"), expected)
    assert_neighbors(nearest(X, lazy, projection=R), fastrp.nearest(X, X, projection=R))
    same(class_distances(lazy, y, X).compute(), fastrp.class_distances(X, y, X))


@pytest.mark.parametrize("chunks", [-1, (9, 3), (UNEVEN, -1)])
@pytest.mark.parametrize(
    ("config", "keep"), [({}, None), (SMALL_BATCHES, True), (SMALL_BATCHES, False)]
)
@pytest.mark.parametrize("own", [False, True])
def test_search_matches_integer_arithmetic(chunks, config, keep, own):
    X, y = tied(100, 4), np.array(["b"] * 60 + ["a"] * 39 + ["lone"])
    Q = X if own else tied(70, 4, 1)
    squared = ((Q[:, None] - X) ** 2).sum(axis=2).astype(float)
    if own:
        np.fill_diagonal(squared, np.inf)
    order = squared.argsort(axis=1, kind="stable")[:, :5]
    by_class = np.stack([squared[:, y == c].min(axis=1) for c in ("a", "b", "lone")], axis=1)
    references, queries = da.from_array(X, chunks), None if own else da.from_array(Q, (16, 3))
    with dask.config.set(config):
        found = nearest(references, queries, 5, keep_indexes=keep)
        classes = class_distances(references, da.from_array(y, 13), queries, keep_indexes=keep)
    assert found.indices.chunks[0] == (references if own else queries).chunks[0]
    assert_neighbors(found, (np.sqrt(np.take_along_axis(squared, order, 1)), order))
    same(classes.compute(), np.sqrt(by_class))


@pytest.mark.parametrize(
    ("config", "keep", "metric", "form"),
    [
        ({}, None, "euclidean", np.asarray),
        (SMALL_BATCHES, True, "inner_product", np.asarray),
        (SMALL_BATCHES, True, "cosine", sparse.csr_array),
        (SMALL_BATCHES, False, "cosine", np.asarray),
    ],
)
@pytest.mark.parametrize("own", [False, True])
def test_a_query_never_finds_its_own_group(config, keep, metric, form, own):
    X = tied(100, 4)
    Q = X if own else tied(70, 4, 1)
    references = da.from_array(X, (UNEVEN, -1)).map_blocks(form, meta=form(X[:0]))
    queries = None if own else da.from_array(Q, (16, 3))
    # The text leaves its commonest label three rows to find, and the numbers differ in type.
    for groups, query_groups, container in [
        (np.array(["b"] * 97 + ["a", "c", "c"]), np.resize(["b", "new", "c"], 70), list),
        (np.arange(100) % 7 - 1, np.arange(70) % 9 / 2, partial(da.from_array, chunks=13)),
    ]:
        table, query_groups = oracles.Table(X, Q, metric), groups if own else query_groups
        denied = query_groups[:, None] == groups
        table.keys[denied] = table.distances[denied] = np.inf
        distances, indices = oracles.best(table, 5)
        options = {"groups": container(groups), "metric": metric, "keep_indexes": keep}
        if not own:
            options["query_groups"] = container(query_groups)
        with dask.config.set(config):
            found = nearest(references, queries, 5, **options)
        assert_neighbors(found, (distances, np.where(distances < np.inf, indices, -1)))


@pytest.mark.parametrize("form", ["mask", "ids", "Dask mask", "Dask ids"])
@pytest.mark.parametrize(
    ("keep", "own", "share"), [(True, 0, 0.5), (False, 1, 0.5), (True, 1, 0.04)]
)
def test_where_finds_only_its_rows(form, keep, own, share):
    X, mask = tied(100, 5), np.random.default_rng(2).permutation(100) < 100 * share
    Q, groups = X if own else tied(70, 5, 1), np.arange(100) % 7
    squares = np.where(mask, ((Q[:, None] - X) ** 2).sum(axis=2), np.inf)
    if own:
        squares[groups[:, None] == groups] = np.inf
    order = np.argsort(squares, axis=1, kind="stable")[:, :6]
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1))
    where = mask if "mask" in form else np.flatnonzero(mask)
    options = {"where": da.from_array(where, 13) if "Dask" in form else where, "keep_indexes": keep}
    with dask.config.set(SMALL_BATCHES):
        lazy = da.from_array(X, (UNEVEN, -1))
        found = nearest(lazy, None if own else Q, 6, groups=groups if own else None, **options)
        assert_neighbors(found, (distances, np.where(distances < np.inf, order, -1)))


def test_a_dask_mask_is_lazy_and_a_bad_one_is_refused():
    X = unreadable(10, 4)
    assert nearest(X, where=X[:, 0] > 0).indices.shape == (10, 1)
    with pytest.raises(ValueError, match=r"mask of shape \(9,\)"):
        nearest(X, where=da.ones(9, dtype=bool))
    where = da.ma.masked_array(da.ones(10, dtype=bool, chunks=4), np.arange(10) == 7)
    with pytest.raises(ValueError, match=r"where has a masked.* in row 7"):
        dask.compute(nearest(da.from_array(normal(10, 4), 3), where=where))


@pytest.mark.parametrize("keep", [True, False])
def test_a_row_that_would_underflow_is_named_by_its_row_in_the_whole_array(keep):
    X = normal(100, 5)
    X[77] *= 1e-170
    with dask.config.set(SMALL_BATCHES), pytest.raises(ValueError, match=r"row 77.*underflow"):
        dask.compute(nearest(da.from_array(X, 30), keep_indexes=keep))


def test_bad_groups_are_refused_before_the_points_are_read():
    X, groups = unreadable(10, 6), da.arange(10, chunks=3)
    for Q, options, message in [
        (X, {"groups": groups}, "groups needs query_groups"),
        (X, {"query_groups": groups}, "query_groups needs groups"),
        (None, {"groups": groups, "query_groups": groups}, "drop query_groups"),
        (None, {"groups": groups[1:]}, "groups must hold one label for each of 10 rows"),
        (X[:2], {"groups": groups, "query_groups": [1]}, "query_groups must hold one label"),
        (None, {"groups": da.where(groups == 7, np.nan, groups)}, "groups lacks a label in row 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            nearest(X, Q, **options)


def test_one_query_or_none_with_groups():
    X, groups = normal(20, 3), np.arange(20) % 4
    for Q, label in (X[:1], 0), (X[:0], []):
        options = {"groups": groups, "query_groups": label}
        assert_neighbors(nearest(X, Q, 2, **options), fastrp.nearest(X, Q, 2, **options))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("R", [None, Projection(12, 5, "sign", rng=2)])
@pytest.mark.parametrize("local", ["", "X", "Q", "XQ"])
def test_search_has_the_local_bits(metric, R, local):
    X, Q, y = normal(100, 12).astype(np.float32), normal(30, 12, 1), np.arange(100) // 30
    X[50:70], X[5], Q[3] = X[:20], 0, 0
    references = X if "X" in local else da.from_array(X, (UNEVEN, 5))
    queries = Q.tolist() if "Q" in local else da.from_array(Q, 11)
    options = {"metric": metric, "projection": R}
    with dask.config.set(SMALL_BATCHES):
        found = nearest(references, queries, 12, **options)
    assert_neighbors(found, fastrp.nearest(X, Q, 12, **options))
    expected = fastrp.class_distances(X, y, Q, projection=R)
    same(class_distances(references, y, queries, projection=R).compute(), expected)


@pytest.mark.parametrize("name", ["cityblock", "hamming"])
@pytest.mark.parametrize("keep", [True, False])
def test_other_metrics_equal_cdist(name, keep):
    X, Q, y = tied(100, 4), tied(70, 4, 1), np.arange(100) % 3
    lazy, table = da.from_array(X, (40, -1)), oracles.Table(X, Q, name)
    options = {"metric": BY_SCIPY_NAME[name], "keep_indexes": keep}
    with dask.config.set(SMALL_BATCHES):
        assert_neighbors(nearest(lazy, Q, 5, **options), oracles.best(table, 5))
        expected = np.transpose([table.distances[:, y == each].min(axis=1) for each in range(3)])
        same(class_distances(lazy, y, Q, **options).compute(), expected)


def test_copies_of_a_function_that_reach_a_worker_share_one_compilation():
    sent = pickle.dumps(as_metric(BY_SCIPY_NAME["hamming"]))
    compilations = _compile.cache_info().misses
    assert {pickle.loads(sent).name for _ in range(3)} == {"hamming"}
    assert _compile.cache_info().misses == compilations


@pytest.mark.parametrize(
    "history",
    [
        lambda X: X.rechunk((17, 2))[::-1],
        lambda X: X.persist(),
        lambda X: dask.optimize(X + 1)[0],
        lambda X: da.concatenate([X, X.T.T * 2]) - X.max(axis=0),
        lambda X: X.map_blocks(lambda block, shift: block + shift, shift=(X + 1)[0, 0] * 2),
        lambda X: da.from_delayed(dask.delayed(normal)(100, 4), (100, 4), float),
        lambda X: da.random.default_rng(0).random((100, 4), chunks=30),
    ],
)
@pytest.mark.parametrize("keep", [True, False])
def test_batches_of_queries_over_arrays_made_in_any_way(history, keep):
    X = history(da.from_array(normal(100, 4), (30, -1)))
    with dask.config.set(SMALL_BATCHES):
        found = nearest(X, None, 3, keep_indexes=keep)
    assert_neighbors(found, fastrp.nearest(X.compute(), None, 3))


def test_every_row_as_a_neighbour_and_no_queries():
    X, y = tied(100, 3), np.arange(100) % 2
    lazy = da.from_array(X, (UNEVEN, -1))
    assert_neighbors(nearest(lazy, None, 99), fastrp.nearest(X, None, 99))
    assert_neighbors(nearest(lazy, X[:0], 2), fastrp.nearest(X, X[:0], 2))
    same(class_distances(lazy, da.from_array(y[:, None]), X[:0]).compute(), np.empty((0, 2)))


def test_merge_ranks_squares_that_share_a_root():
    X = np.array([[1, 2.0**-26], [1, 0]])  # squares of 1 + 2⁻⁵² and 1
    found = nearest(da.from_array(X, (1, 2)), [[0, 0]], 2)
    assert_neighbors(found, (np.array([[1.0, 1.0]]), np.array([[1, 0]])))


@pytest.fixture
def built(monkeypatch):
    """The rows in each index that this process builds."""
    sizes, build = [], searcher.Searcher.__init__

    def record(self, screen):
        sizes.append(screen.points.n)
        build(self, screen)

    monkeypatch.setattr(searcher.Searcher, "__init__", record)
    monkeypatch.setattr(thread_pool, "offer", None)  # so that asking for a thread fails
    return sizes


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("size", ["128 MiB", "100 kB"])  # one batch, or many
def test_each_chunk_is_indexed_once_on_one_thread(built, scheduler, size):
    X = da.from_array(normal(6000, 32), ((1000, 2000, 3000), -1))
    R = Projection(32, 32, rng=0)
    with dask.config.set({"scheduler": scheduler, "array.chunk-size": size}):
        dask.compute(*nearest(X, X[:1000].rechunk(100), 3, projection=R), R(X))
        assert sorted(built) == [1000, 2000, 3000]
        built.clear()
        class_distances(X, np.arange(6000) % 2).compute()
        assert sorted(built) == [500, 500, 1000, 1000, 1500, 1500]


@pytest.mark.parametrize(
    ("memory", "keep", "times"), [(10**4, None, 3), (10**4, True, 1), (10**9, False, 3)]
)
def test_indexes_that_are_not_kept_are_built_for_each_batch(
    built, monkeypatch, memory, keep, times
):
    monkeypatch.setattr(_graphs, "memory_limit", lambda: memory)
    with dask.config.set(SMALL_BATCHES):  # 35 queries in each
        nearest(da.from_array(normal(100, 12), (50, -1)), keep_indexes=keep).indices.compute()
    assert built == [50] * 2 * times


@pytest.mark.parametrize("form", [np.float32, np.uint8, sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "labels"), [("euclidean", False), ("cosine", False), ("euclidean", True)]
)
def test_a_kept_index_tells_dask_a_bound_on_its_size(form, metric, labels):
    dense, codes = normal(20_000, 40) * 20 + 128, np.arange(20_000) % 2 if labels else None
    tracemalloc.start()
    try:
        chunk = index(
            True, as_metric(metric), form(dense), codes, block_info=[{"array-location": [(0, 0)]}]
        )
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < sizeof(chunk) < 3 * held


def test_worker_processes_rebuild_the_indexes_that_they_are_sent():
    X = tied(100, 4)
    with dask.config.set({**SMALL_BATCHES, "scheduler": "processes", "num_workers": 1}):
        assert_neighbors(nearest(da.from_array(X, (50, -1)), None, 5), fastrp.nearest(X, None, 5))


@pytest.mark.parametrize("job", ["one batch", "three batches", "few references", "unknown sizes"])
def test_memory_holds_a_small_part_of_the_data(job, monkeypatch):
    monkeypatch.setattr(_graphs, "memory_limit", lambda: 2_000_000)  # a quarter of X

    def read(block_id=None):
        return np.random.default_rng(block_id).random((500, 32))

    X, held = da.map_blocks(read, chunks=((500,) * 64, 32), meta=np.empty((0, 0))), []
    with dask.config.set({"array.chunk-size": "128 kB"}):
        if job == "unknown sizes":
            lazy = Projection(32, 32, rng=0)(X[X[:, 0] > 0.1]).sum()
        elif job == "few references":
            lazy = nearest(normal(100, 32), X).distances.sum()
        else:
            lazy = nearest(X, X[: 400 if job == "one batch" else 1400]).indices

    def weigh(key, result, graph, state, worker):
        held.append(sum(map(sizeof, state["cache"].values())))

    with Callback(posttask=weigh):
        lazy.compute()
    assert 0 < max(held) < X.nbytes / 8


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "1e")])
@pytest.mark.parametrize("R", [None, Projection(6, 3, rng=0)])
def test_a_bad_value_is_named_by_its_row_in_the_whole_array(value, word, R):
    good, X = normal(100, 6), normal(100, 6)
    X[77, 5] = value
    bad = da.from_array(X, (UNEVEN, 4))
    for name, lazy in [
        ("X", Projection(6, 2)(bad)),
        ("X", Projection(6, 2)(bad[bad[:, 0] < 100])),
        ("X", nearest(bad, good, projection=R).indices),
        ("Q", nearest(good, bad, projection=R).indices),
        ("X", class_distances(bad, np.arange(100) % 2, projection=R)),
    ]:
        with pytest.raises(ValueError, match=f"^{name} holds {word}.* in row 77;"):
            lazy.compute()


def test_other_faults_are_named_by_their_row_too():
    X, y, R = np.zeros((100, 64), np.float32), np.zeros(100), Projection(64, 2, "sign", rng=0)
    X[77], y[77] = 3e38 * np.sign(R.matrix()[0]), np.nan
    lazy = da.from_array(X, (30, 40))
    with pytest.raises(ValueError, match=r"^Row 77 of X overflows"):
        R(lazy).compute()
    with pytest.raises(ValueError, match="masked value in row 77;"):
        R(da.ma.masked_greater(lazy, 1)).compute()
    with pytest.raises(ValueError, match="lacks a label in row 77 "):
        class_distances(lazy, da.from_array(y, 9))


@pytest.mark.parametrize(("value", "kind"), [("1 in row 5; {row}", TypeError), (None, ValueError)])
def test_renumbering_changes_only_the_row_and_survives_a_pickle(value, kind):
    X, R = np.zeros((100, 2), object), Projection(2, 2, rng=0)
    X[77, 1] = value
    with pytest.raises(kind) as local:
        R(X)
    with pytest.raises(kind) as chunked:
        R(da.from_array(X, (30, 2))).compute()
    for error in chunked.value, pickle.loads(pickle.dumps(chunked.value)):
        assert isinstance(error, kind)
        assert (error.row, error.args, str(error)) == (77, local.value.args, str(local.value))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: Projection(6, 2)(X, out=np.empty((10, 2))), TypeError, "to_zarr"),
        (lambda X: Projection(5, 2)(X), ValueError, "6 columns but the projection takes 5"),
        (lambda X: Projection(6, 2)(X[None]), ValueError, r"shape \(1, 10, 6\)"),
        (lambda X: Projection(6, 2)(X * 1j), TypeError, "real numbers"),
        (lambda X: Projection(6, 2)(X, dtype=int), ValueError, "float32 or float64"),
        (lambda X: nearest(X[:0], X), ValueError, "X has 0 rows"),
        (lambda X: nearest(X, X[0]), ValueError, "Q must be 2-D"),
        (lambda X: nearest(X, X[:, :5]), ValueError, "Q has 5 columns but X has 6"),
        (lambda X: nearest(X, None, 10), ValueError, "only 9 other rows"),
        (lambda X: nearest(dask.delayed(X)), TypeError, "X must be a Dask array or DataFrame"),
        (lambda X: nearest(X, metric="l1"), ValueError, "metric must be"),
        (lambda X: nearest(X, keep_indexes="no"), TypeError, "True, False or None, not 'no'"),
        (lambda X: nearest(X, projection=3), TypeError, "must be a Projection"),
        (lambda X: nearest(X, projection=Projection(5, 2)), ValueError, "projection takes 5"),
        (lambda X: class_distances(X, X[:9, 0]), ValueError, "each of 10 rows"),
        (lambda X: class_distances(X, [0, 1]), ValueError, "each of 10 rows"),
    ],
)
def test_bad_arguments_are_refused_before_any_data_is_read(call, error, message):
    with pytest.raises(error, match=message):
        call(unreadable(10, 6))


def test_a_missing_dask_says_how_to_install_it():
    code = "import sys; sys.modules['dask'] = None; import fastrp; fastrp.dask"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install "dask[array,dataframe,distributed]"' in run.stderr.splitlines()[-1]


def test_query_planning_is_refused_by_name(monkeypatch):
    X = da.ones((4, 2))
    monkeypatch.setattr(da, "Array", type("Array", (), {}))  # as it does, when Dask is imported
    for call in Projection(2, 2), nearest, lambda X: class_distances(X, range(4)):
        with pytest.raises(NotImplementedError, match=r"'array\.query-planning' to False"):
            call(X)


def test_a_broken_sparse_chunk_is_refused_before_it_is_joined():
    def broken(block):
        block = sparse.csc_array(block)
        block.indices[0] = 10**9
        return block

    X = da.ones((4, 6), chunks=(4, 3)).map_blocks(broken, meta=sparse.csc_array((0, 0)))
    with pytest.raises(ValueError, match="broken CSC matrix"):
        Projection(6, 2)(X).compute()


@pytest.mark.parametrize("chunks", [(3, 4), (10, 1)])
def test_a_masked_value_is_named_by_its_row(chunks):
    masked, R = np.ma.array(normal(10, 4)), Projection(4, 2, rng=0)
    masked[7, 3] = np.ma.masked
    X = da.from_array(masked, chunks, asarray=False)
    with dask.config.set({"array.chunk-size": "64 B"}):
        for lazy in R(X), nearest(X), nearest(masked.data, X, projection=R):
            with pytest.raises(ValueError, match=r"masked.* in row 7"):
                dask.compute(lazy)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("dtype", ["uint64", "UInt64", "category"])
def test_groups_that_floats_would_merge_stay_apart(dtype):
    h, X = 0xF00DF00DF00DF00D, np.arange(4.0)[:, None]
    groups = dd.from_pandas(pd.Series(np.array([h, h, h + 1, 7], "u8")).astype(dtype), 2)
    found = nearest(X, X[:1], 2, groups=groups, query_groups=[h])
    assert found.indices.compute().tolist() == [[2, 3]]


def test_frames_are_not_matched_by_position():
    local = pd.DataFrame({"age": [20, 60, 30, 9], "kg": [60.0, 20, 70, 30]})
    frame, swapped = dd.from_pandas(local, 2), local[["kg", "age"]]
    assert_neighbors(nearest(frame, local, 2), oracles.nearest(local.values, local.values, 2))
    for X, Q in (frame, swapped), (local, frame[["kg", "age"]]), (local, swapped):
        with pytest.raises(ValueError, match=r"Q has the columns.*'kg', 'age'"):
            nearest(X, Q)
    parts = local, swapped
    uneven = dd.from_map(lambda at: parts[at], [0, 1], meta=local, enforce_metadata=False)
    with pytest.raises(ValueError, match="A partition of X has the columns"):
        dask.compute(nearest(uneven))
    with pytest.raises(ValueError, match="in another order"):
        class_distances(local, local["age"][::-1])
