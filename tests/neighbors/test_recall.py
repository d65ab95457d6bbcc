"""All of `recall=` but its promise: exact distances, filters, seeds, types, limits and errors."""

import pickle
from itertools import groupby
from operator import itemgetter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.force_lists import force_lists

from fastrp import Neighbors, Projection, nearest
from fastrp._core.runtime import memory, team
from fastrp.neighbors._approximate import audit, finder, ladder, lists, search, sifting
from fastrp.neighbors._metrics import EUCLIDEAN
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._screens.base import Rows
from fastrp_ext.core import isa as instruction_sets

RECALL = 0.9


@pytest.fixture
def forced(monkeypatch):
    force_lists(monkeypatch)


def rows(n, d=20, seed=0):
    """Return clusters of whole numbers that any type holds. Some rows repeat, and one is zero."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(9).integers(20, 90, (25, d))
    X = (centres[rng.integers(25, size=n)] + rng.integers(-20, 21, (n, d))).astype(np.float32)
    X[n // 2 :: 9], X[5] = X[: len(X[n // 2 :: 9])], 0
    return X


def assert_sound(found, X, Q, metric="euclidean", where=None, groups=None, query_groups=None):
    """The rows are distinct, allowed, sorted and exactly measured, and enough are the nearest."""
    table = oracles.Table(X, X if Q is None else Q, metric).distances.copy()
    if Q is None:
        query_groups = groups
        np.fill_diagonal(table, np.inf)
    if groups is not None:
        table[query_groups[:, None] == groups] = np.inf
    if where is not None:
        table[:, ~where] = np.inf
    distances, indices = found
    last = np.sort(table)[:, indices.shape[1] - 1, None]
    assert_array_equal(
        distances, np.where(indices < 0, np.inf, np.take_along_axis(table, indices, 1))
    )
    assert_array_equal(np.isfinite(distances), np.isfinite(np.sort(table)[:, : indices.shape[1]]))
    is_tie = distances[:, 1:] == distances[:, :-1]
    assert (distances[:, 1:] >= distances[:, :-1]).all()
    assert ((np.diff(indices) > 0) | (indices[:, 1:] < 0) | (metric == "cosine"))[is_tie].all()
    assert ((np.diff(np.sort(indices)) > 0) | (np.sort(indices)[:, 1:] < 0)).all()
    assert found.recall.value >= RECALL and np.mean(distances <= last) >= RECALL


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("d", [17, 67, 300])  # around a word, a vector and a stage
def test_graphs_and_batches(isa, d, metric, forced):
    X, Q = rows(900, d), rows(300, d, seed=1)
    for queries in None, Q:
        found = nearest(X, queries, 7, recall=RECALL, rng=0, metric=metric)
        assert_sound(found, X, queries, metric)


@pytest.mark.parametrize("count", [1, 16, 70, 140])
def test_any_number_of_neighbours(count, forced):
    X = rows(1200)
    for Q in None, X, X[:200] + 1:
        assert_sound(nearest(X, Q, count, recall=RECALL, rng=0), X, Q)


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("n_groups", [None, 2, 300])
@pytest.mark.parametrize("share", [None, 0.5])
def test_filters(share, n_groups, metric, forced):
    """The copies of a row fall on both sides of the mask, and into different groups."""
    rng, X, Q = np.random.default_rng(0), rows(1200), rows(300, seed=1)
    filter = {"where": share and rng.random(1200) < share}
    filter["groups"] = n_groups and rng.integers(n_groups, size=1200)
    assert_sound(
        nearest(X, None, 5, recall=RECALL, rng=0, metric=metric, **filter),
        X,
        None,
        metric,
        **filter,
    )
    filter["query_groups"] = n_groups and rng.integers(n_groups + 1, size=300)
    assert_sound(
        nearest(X, Q, 5, recall=RECALL, rng=0, metric=metric, **filter), X, Q, metric, **filter
    )


def test_a_query_gets_as_many_rows_as_its_filter_leaves(forced):
    X = rows(1200)
    groups = np.where(np.arange(1200) < 3, 1, 0)  # so most queries may find only three rows
    found = nearest(X, None, 5, recall=RECALL, rng=0, groups=groups)
    assert_array_equal(found.indices[3:, 3:], -1)
    assert (np.sort(found.indices[3:, :3]) == [0, 1, 2]).all() and (found.indices[:3] >= 3).all()


def test_the_queries_that_meet_too_few_rows_are_searched_exactly(forced):
    X, groups = rows(1200), np.arange(1200)
    X[:70] += 300 + np.random.default_rng(0).random((70, 20))
    groups[:70] = -1  # these lie far away together, in lists of their own
    found = nearest(X, None, 5, recall=RECALL, rng=0, groups=groups)
    assert_sound(found, X, None, groups=groups)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "i8", "f2", "f8", ">f4"])
def test_every_type_and_layout_gives_the_same_rows(dtype, forced, tmp_path):
    X = rows(900)
    np.save(tmp_path / "X", X.astype(dtype))
    for form in np.load(tmp_path / "X.npy", mmap_mode="r"), np.asfortranarray(X, dtype):
        assert_sound(nearest(form, None, 4, recall=RECALL, rng=0), X, None)


def test_sparse_queries_and_a_projection(forced):
    X, Q, R = rows(900, 50), rows(300, 50, seed=1), Projection(50, 24, rng=0)
    options = {"recall": RECALL, "rng": 0}
    assert_array_equal(nearest(X, sparse.coo_array(Q), 4, **options), nearest(X, Q, 4, **options))
    assert_sound(nearest(X, Q, 4, projection=R, **options), R(X), R(Q))


@pytest.mark.parametrize("is_graph", [True, False])
def test_a_seed_gives_one_result_however_the_work_is_divided(is_graph, forced, monkeypatch):
    X = rows(3000)
    Q, options = None if is_graph else rows(1500, seed=1), {"recall": 0.99, "rng": 5}
    expected = nearest(X, Q, 9, workers=1, **options)
    assert not np.array_equal(
        expected.recall.samples, nearest(X, Q, 9, recall=0.99, rng=6).recall.samples
    )
    monkeypatch.setattr(team, "INLINE_SECONDS", 1e-12)
    monkeypatch.setattr(search, "_BATCH_BYTES", 100_000)
    monkeypatch.setattr(sifting, "_MOST_ROUTED", 5000)
    monkeypatch.setattr(sifting, "_ROUTED_A_ROW", 0)
    monkeypatch.setattr(lists, "_LEAST_PART", 1)
    monkeypatch.setattr(sifting, "_MOST_SIFTED", 5000)
    monkeypatch.setattr(audit, "_PIECE_BYTES", 100_000)
    for workers in 2, 7:
        found = nearest(X, Q, 9, workers=workers, **options)
        assert_array_equal(found, expected)
        assert_array_equal(found.recall.samples, expected.recall.samples)


def test_the_kernels_of_every_instruction_set_find_the_same_rows(isa, forced):
    X = rows(1500, 70)
    found = nearest(X, None, 9, recall=RECALL, rng=0)
    instruction_sets.choose("baseline")
    assert_array_equal(found, nearest(X, None, 9, recall=RECALL, rng=0))


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("is_graph", [True, False])
@pytest.mark.parametrize("recall", [0.5, 0.995])  # which take the lowest rungs, and higher ones
def test_the_audit_measures_what_its_queries_finally_get(
    recall, is_graph, metric, forced, monkeypatch
):
    samples, init = [], audit.Sample.__init__
    monkeypatch.setattr(audit.Sample, "__init__", lambda *a: samples.append(a[0]) or init(*a))
    X = rows(1500) + np.random.default_rng(0).integers(30, size=(1500, 20))
    Q = None if is_graph else rows(700, seed=1)
    found = nearest(X, Q, 6, recall=recall, rng=0, metric=metric)
    last = oracles.nearest(X, Q, 6, metric)[0][:, -1:]
    final = (found.distances <= last).mean(axis=1)[samples[-1]._chosen]
    differs = final != found.recall.samples  # for those that met too few rows, and became exact
    assert (final[differs] == 1).all() and differs.mean() < 0.03
    assert found.recall.interval(0.98)[0] >= recall


@pytest.mark.parametrize("n_groups", [None, 40])
def test_links_that_gain_too_little_are_made_again_before_the_audit(n_groups, forced, monkeypatch):
    steps, follow, draw = [], finder.Finder.follow_links, audit.Sample.__init__
    monkeypatch.setattr(ladder, "_LINK_GAIN", 1000)  # so that the first links are poor
    monkeypatch.setattr(finder.Finder, "follow_links", lambda *a: steps.append(0) or follow(*a))
    monkeypatch.setattr(audit.Sample, "__init__", lambda *a: steps.append(a[0]) or draw(*a))
    X = np.random.default_rng(0).integers(100, size=(3000, 40)).astype(np.float32)
    X[2900:] = X[:100]
    groups = None if n_groups is None else np.arange(3000) % n_groups
    found = nearest(X, None, 6, recall=0.98, rng=0, groups=groups)
    assert len(steps) == 3 and steps[1] == 0
    table = oracles.Table(X, X, "euclidean").distances.copy()
    table[np.eye(3000, dtype=bool) if groups is None else groups[:, None] == groups] = np.inf
    final = (found.distances <= np.sort(table)[:, 5:6]).mean(axis=1)
    assert_array_equal(final[steps[2]._chosen], found.recall.samples)
    assert final.mean() >= 0.98


def test_groups_spare_a_query_many_lists_means_but_few_lists_that_it_wants(forced):
    X, rng, one = rows(6000), np.random.default_rng(0), team.Team(1)
    made = finder.Finder(Rows(EUCLIDEAN.prepare(X, one), EUCLIDEAN, one), NO_FILTER, 5, False, rng)
    queries = made.encode(EUCLIDEAN.prepare(rows(200, seed=1), one), None)
    flat = sifting.Sifter(made.lists, made.sifter._means, None, one)
    [(reach, _)] = made.sifter.reaches(queries, made.begin(queries), np.array([5]))
    assert reach.most_lists == 15
    unlimited = reach._replace(of_group=2**32)

    def pairs(sifter, reach):
        found = sifter._lists_within(queries, made.begin(queries), lists.all_of(queries), reach)
        return set(map(tuple, found.tolist()))

    wanted = pairs(flat, unlimited)
    assert len(wanted) == pytest.approx(5 * 200, abs=5)
    assert pairs(made.sifter, unlimited) == wanted
    by_query = sorted(wanted, key=lambda pair: (pair[0], -pair[2]))
    best = {pair for _, some in groupby(by_query, itemgetter(0)) for pair in list(some)[:2]}
    assert pairs(made.sifter, unlimited._replace(most_lists=2)) == best
    assert 0.9 * len(wanted) < len(pairs(made.sifter, reach) & wanted) < len(wanted)
    tried = made.sifter._groups_within(
        queries, made.begin(queries), lists.all_of(queries), reach.of_group
    )
    assert len(tried) < 0.5 * 200 * len(made.sifter._group_means)


def test_where_nothing_else_reaches_the_recall_the_search_is_exact(forced):
    rng = np.random.default_rng(0)
    X = np.vstack([1e-6 * rng.standard_normal((700, 20)) + 5, rng.standard_normal((900, 20))])
    for filter in {}, {"where": np.arange(1600) > 3}:
        found = nearest(X, None, 3, recall=RECALL, rng=0, **filter)
        assert found.recall is None
        assert_array_equal(found, nearest(X, None, 3, **filter))


def test_where_exact_search_is_quicker_it_is_used():
    X = rows(2000)
    for arguments, options in [
        ((X, None), {}),
        ((X, X[0]), {}),
        ((X, X[:0]), {}),
        ((sparse.csr_array(X), None), {}),
        ((X, None), {"metric": "manhattan"}),
    ]:
        found = nearest(*arguments, 3, recall=0.5, **options)
        assert found.recall is None
        assert_array_equal(found, nearest(*arguments, 3, **options))


def test_a_recall_of_1_is_exact(forced):
    found = nearest(rows(900), None, 3, recall=1)
    assert found.recall is None
    assert_array_equal(found, oracles.nearest(rows(900), None, 3))


@pytest.fixture(scope="module")
def embeddings():
    """Enough rows for lists to pay, in clusters that lie in no few dimensions."""
    rng = np.random.default_rng(0)
    centres, n = rng.standard_normal((700, 128), np.float32), 70_000
    return centres[rng.integers(700, size=n)] + rng.standard_normal((n, 128), np.float32)


def test_many_rows_are_searched_by_lists_within_the_memory_promised(embeddings, capsys):
    X, options = embeddings, {"recall": 0.95, "rng": 0, "progress": True}
    found, peak = oracles.peak_bytes(lambda: nearest(X, None, 15, **options))
    assert 0.95 < found.recall.value < 1 and "Searching: 100%" in capsys.readouterr().err
    assert np.mean(found.distances[::99] <= nearest(X, X[::99], 16).distances[:, -1:]) > 0.95
    assert peak - 2 * found.distances.nbytes < len(X) * (128 + 540) + (32 << 20)


@pytest.mark.parametrize("spoilt", ["long rows", "zero rows"])
def test_a_few_rows_that_their_codes_flatter_leave_the_search_approximate(embeddings, spoilt):
    X, metric = embeddings.copy(), "euclidean" if spoilt == "long rows" else "cosine"
    X[::100] *= 5 if spoilt == "long rows" else 0
    found = nearest(X, None, 5, recall=0.95, rng=0, metric=metric)
    last = nearest(X, X[::99], 6, metric=metric).distances[:, -1:]
    assert found.recall is not None and np.mean(found.distances[::99] <= last) > 0.95


def test_rows_whose_codes_would_not_fit_are_refused_at_once(embeddings, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**8)
    with pytest.raises(ValueError, match="more than memory holds; pass it to fastrp"):
        nearest(np.broadcast_to(embeddings[0], (10**6, 128)), recall=0.9)


def test_the_result_is_still_a_pair(forced):
    found = nearest(rows(900), None, 3, recall=RECALL, rng=0)
    loaded = pickle.loads(pickle.dumps(found))
    assert (
        type(loaded) is Neighbors
        and len(loaded) == 2
        and loaded._fields == ("distances", "indices")
    )
    assert_array_equal(loaded.recall.samples, found.recall.samples)
    assert nearest([[0], [1]]).recall is None


def test_bad_arguments(forced):
    X = rows(900)
    for recall in 0, -0.5, 1.01, 95, np.nan:
        with pytest.raises(ValueError, match=r"recall must lie in \(0, 1\]"):
            nearest(X, recall=recall)
    for recall in "high", True:
        with pytest.raises(TypeError, match="recall must be a real number"):
            nearest(X, recall=recall)
    with pytest.raises(ValueError, match="cannot be promised with n_candidates="):
        nearest(X, recall=0.9, projection=Projection(20, 5), n_candidates=9)
    X[700, 3] = np.nan
    with pytest.raises(ValueError, match="X holds NaN in row 700"):
        nearest(X, recall=0.9)
