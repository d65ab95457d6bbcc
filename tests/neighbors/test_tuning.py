"""All of `tune` and `query(recall=)` but their promise and their storage."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.force_links import force_links
from support.force_lists import force_lists
from support.index_model import Model

from fastrp import NeighborIndex
from fastrp._core.runtime import team
from fastrp.neighbors._index import at_recall, retuning
from fastrp.neighbors._serving.audit import Audit
from fastrp.neighbors._serving.effort import Effort
from fastrp_ext.core import isa as instruction_sets

RECALL = 0.85


@pytest.fixture
def forced(monkeypatch):
    force_links(monkeypatch)


def rows(n, d=20, seed=0):
    """Return clusters of whole numbers that any type holds. Some rows repeat, and one is zero."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(9).integers(30, 90, (9, d))
    X = (centres[rng.integers(9, size=n)] + rng.integers(-30, 31, (n, d))).astype(np.float32)
    X[n // 2 :: 9], X[5] = X[: len(X[n // 2 :: 9])], 0
    return X


def tuned(X, count=5, metric="euclidean", Q=None):
    index = NeighborIndex(X, metric=metric)
    assert index.tune(RECALL, count, Q, rng=0).value >= RECALL and index._contents.links()
    return index


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("d", [17, 67, 300])  # around a word, a vector and a stage
def test_batches_and_single_queries_agree_and_exact_ones_stay_exact(isa, d, metric, forced):
    X, Q = rows(700, d), rows(200, d, seed=1)
    index, model = tuned(X, 5, metric, rows(400, d, seed=2)), Model(X, metric)
    found = index.query(Q, 5, recall=RECALL)
    assert model.recall(found, Q, 5) >= RECALL - 0.03 and found.recall.value >= RECALL
    for q, *expected in zip(Q[:20], *found, strict=False):
        alone = index.query(q, 5, recall=RECALL)
        assert_array_equal(alone, expected)
        assert alone.recall is found.recall
    for some in Q[:1], Q[:3], Q[:40]:
        model.assert_nearest(exact := index.query(some, 5), some, 5)
        assert exact.recall is None


def test_links_really_miss_rows_and_a_higher_recall_misses_fewer(forced):
    X, Q = rows(2000), rows(600, seed=1)
    index, model, recalls = NeighborIndex(X), Model(X), []
    for recall in 0.7, 0.9, 0.97:
        index.tune(recall, 5, rows(2000, seed=2), rng=0)
        recalls.append(model.recall(index.query(Q, 5, recall=recall), Q, 5))
        assert recalls[-1] >= recall
    assert recalls[0] < recalls[1] < recalls[2] < 1


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("slack", [0, 90, 300])
def test_the_audit_counts_the_rows_that_the_search_misses(slack, metric, forced):
    X, Q = np.split(np.random.default_rng(0).standard_normal((1800, 20)), [1500])
    index = tuned(X[:1200], 6, metric)
    index.add(X[1200:])
    contents, effort = index._contents, Effort(6, 1, slack)
    assert len(contents.links()) == 2
    audit = Audit(contents.links(), Q, 6, team.Team(), for_filters=False)
    index._hold(
        contents._replace(tuning=contents.tuning._replace(efforts={(False, False): effort}))
    )
    found, last = index.query(Q, 6, recall=RECALL), oracles.nearest(X, Q, 6, metric)[0][:, -1:]
    missed = audit._missed(effort, np.array([6]))[:, 0]
    assert_array_equal((found.distances > last).sum(axis=1), missed)
    assert missed.any() or slack == 300


@pytest.mark.parametrize(("n_added", "n_removed"), [(0, 0), (40, 0), (0, 40), (40, 40)])
def test_the_audit_is_the_same_whichever_screen_finds_the_truth(n_added, n_removed, forced):
    index, Q = NeighborIndex(rows(900)), rows(400, seed=2)
    index.add(rows(50, seed=3)[:n_added])
    index.remove(np.arange(n_removed))
    first = index.tune(RECALL, 5, Q, rng=0)
    (links,) = index._contents.links()
    again = index.tune(RECALL, 5, Q, rng=0)  # which has only the links' own screen
    assert index._contents.links() == [links] and first.value < 1
    assert_array_equal(first.samples, again.samples)


@pytest.mark.parametrize("count", [1, 15, 16, 70])
def test_any_number_of_neighbours_up_to_the_tuned_one(count, forced):
    X, Q = rows(900), rows(200, seed=1)
    index, model = tuned(X, count, Q=rows(400, seed=2)), Model(X)
    for fewer in {1, count // 2 + 1, count}:
        found = index.query(Q, fewer, recall=RECALL - 0.1)
        assert model.recall(found, Q, fewer) >= RECALL - 0.03
        assert_array_equal(index.query(Q[7], fewer, recall=RECALL), np.array(found)[:, 7])


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f8"])
def test_rows_and_queries_of_any_type(dtype, forced):
    X, Q = rows(700), rows(100, seed=1)
    index, expected = tuned(X.astype(dtype)), tuned(X).query(Q, 5, recall=RECALL)
    for form in Q.astype(dtype), sparse.coo_array(Q), Q.tolist():
        assert_array_equal(index.query(form, 5, recall=RECALL), expected)


def test_a_seed_gives_one_tuning_on_any_threads_and_instruction_set(isa, forced, monkeypatch):
    X, Q = rows(1500, 40), rows(200, 40, seed=1)
    expected = tuned(X).query(Q, 5, recall=RECALL, workers=1)
    monkeypatch.setattr(team, "INLINE_SECONDS", 1e-12)
    instruction_sets.choose("baseline")
    index = NeighborIndex(X)
    measured = index.tune(RECALL, 5, rng=0, workers=5)
    assert_array_equal(measured.samples, expected.recall.samples)
    assert_array_equal(index.query(Q, 5, recall=RECALL, workers=3), expected)


def test_threads_share_a_tuned_index(forced):
    index, Q = tuned(rows(1500)), rows(300, seed=1)
    expected = [np.array(index.query(Q, 5, recall=recall)) for recall in (RECALL, 1)]
    assert not np.array_equal(*expected)

    def ask(turn):
        return index.query(Q[turn // 2], 5, recall=(RECALL, 1)[turn % 2])

    with ThreadPoolExecutor(4) as pool:
        for turn, found in enumerate(pool.map(ask, range(600))):
            assert_array_equal(found, expected[turn % 2][:, turn // 2])


def test_a_small_query_that_no_tuning_covers_is_refused(forced):
    X = rows(700)
    for Q in X[0], X[:50]:
        with pytest.raises(ValueError, match=r"from 5,000 .* not tuned; call index.tune\(0.9, 3\)"):
            NeighborIndex(X).query(Q, 3, recall=0.9)
        for count, recall in (6, RECALL), (5, 0.9):
            with pytest.raises(ValueError, match=r"tuned for up to 5 neighbours at up to 0\.85"):
                tuned(X).query(Q, count, recall=recall)
        assert_array_equal(NeighborIndex(X).query(Q, 3, recall=1), NeighborIndex(X).query(Q, 3))


@pytest.mark.parametrize("is_tuned", [False, True])
def test_a_large_batch_or_a_graph_is_audited_on_itself(is_tuned, forced, monkeypatch):
    force_lists(monkeypatch)
    monkeypatch.setattr(at_recall, "_QUERIES_AN_AUDITED", 0.3)
    X, Q, where = rows(1200), rows(300, seed=1) * 1.5 - 40, np.arange(1200) % 5 > 0
    index, model = tuned(X[:1150]) if is_tuned else NeighborIndex(X[:1150]), Model(X)
    index.add(X[1150:])
    for filter in {}, {"where": where}, {"where": ~where}:
        for queries in Q, None:
            found = index.query(queries, 8, recall=0.95, rng=0, **filter)
            assert model.recall(found, queries, 8, **filter) >= 0.95 and found.recall.value > 0.95
        for each in index, model:
            each.remove(model.ids[::30])
    groups = np.arange(1200) // 3
    assert (
        model.recall(index.query(None, 3, recall=0.9, groups=groups), None, 3, groups=groups) > 0.9
    )


@pytest.mark.parametrize(
    ("X", "metric", "recall"),
    [
        (rows(90), "euclidean", RECALL),
        (rows(700, 9), "euclidean", RECALL),
        (rows(700), "manhattan", RECALL),
        (sparse.csr_array(rows(700)), "cosine", RECALL),
        (rows(700), "euclidean", 1),
        (rows(700), "euclidean", 0.999999),
    ],
)
def test_what_links_cannot_serve_is_exact(X, metric, recall, forced):
    index, Q = NeighborIndex(X, metric=metric), oracles.dense(X[:30]) + 1
    assert index.tune(recall, 5).interval() == (1, 1)
    for queries in Q, Q[:1]:
        Model(X, metric).assert_nearest(found := index.query(queries, 5, recall=recall), queries, 5)
        assert found.recall is None


def test_a_sample_too_small_to_prove_anything_leaves_queries_exact(forced):
    index = NeighborIndex(rows(700))
    with pytest.warns(UserWarning, match="Q has 100 rows, but it takes 459 to prove"):
        assert index.tune(0.99, 5, rows(100)).value == 1
    assert index.query(rows(9), 5, recall=0.99).recall is None


@pytest.fixture(scope="module")
def embeddings():
    rng = np.random.default_rng(0)
    centres, n = rng.standard_normal((300, 128), np.float32), 30_000
    return centres[rng.integers(300, size=n)] + rng.standard_normal((n, 128), np.float32)


def test_many_rows_get_links_within_the_memory_promised(embeddings, tmp_path, capsys):
    X, Q = np.split(embeddings, [29_000])
    index = NeighborIndex(X)
    index.save(tmp_path / "plain")
    index.tune(0.95, 10, rng=0, progress=True)
    index.save(tmp_path / "tuned")
    sizes = [(tmp_path / name).stat().st_size for name in ("plain", "tuned")]
    assert sizes[1] - sizes[0] <= 200 * len(X) and "Tuning: 100%" in capsys.readouterr().err
    found = index.query(Q, 10, recall=0.95)
    assert 0.95 <= np.mean(found.distances <= index.query(Q, 10).distances[:, -1:]) < 1


def test_noise_on_which_links_are_slower_is_searched_exactly():
    index = NeighborIndex(np.random.default_rng(0).standard_normal((8200, 64), np.float32))
    screen = index._searcher.screen
    assert index.tune(0.95, 10, rng=0).value == 1 and index._searcher.screen is screen


def test_an_index_that_is_tuned_while_empty_gets_links_as_it_grows(forced):
    X, Q = rows(1600), rows(200, seed=1)
    index = NeighborIndex(np.empty((0, 20)))
    index.tune(RECALL, 5, rng=0)
    for some in np.split(X, 40):
        index.add(some)
        assert len(index._contents.links()) <= 4
    assert sum(len(links.screen.points.matrix) for links in index._contents.links()) > 1500
    assert RECALL - 0.03 <= Model(X).recall(index.query(Q, 5, recall=RECALL), Q, 5) < 1


@pytest.mark.parametrize("step", ["link", "Audit", "_walk_seconds"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_tune_or_a_change_that_fails_leaves_the_index_as_it_was(step, error, forced, monkeypatch):
    X = rows(700)
    plain, index = NeighborIndex(X), tuned(X)
    index.remove([0])

    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(retuning, step, fail)
    for each, change in [
        (plain, lambda: plain.tune(0.9, 3)),
        (index, lambda: index.tune(0.9, 3)),
        (index, lambda: index.add(X)),
        (index, lambda: index.remove(range(1, 400))),
    ]:
        before = each._contents
        with pytest.raises(error):
            change()
        assert each._contents is before


def test_an_index_that_loses_its_links_gets_its_own_screen_back(forced):
    X, index = rows(700), tuned(rows(700))
    index.remove([3])
    index.tune(1, 5)
    assert type(index._searcher.screen) is type(NeighborIndex(X)._searcher.screen)
    assert index.query(X[3]).indices != 3


def test_links_are_renewed_once_too_many_rows_are_removed_to_walk_through(forced):
    index = tuned(rows(1500), Q=rows(400, seed=1))
    contents = index._contents
    efforts = {key: each._replace(n_levels=1) for key, each in contents.tuning.efforts.items()}
    index._hold(contents._replace(tuning=contents.tuning._replace(efforts=efforts)))
    index.remove(range(150))
    assert index._contents.links() == contents.links()
    index.remove(range(150, 250))
    assert len(index._contents.links()[0].screen.points.matrix) == 1250


def test_without_the_memory_to_link_tune_refuses_and_changes_go_on(forced, monkeypatch, tmp_path):
    X = rows(700)
    index = tuned(X)
    monkeypatch.setattr(retuning, "memory_limit", lambda: 10_000)
    with pytest.raises(ValueError, match="Linking 700 rows of 20 columns takes more than memory"):
        NeighborIndex(X).tune(RECALL, 5)
    index.add(X + 1)
    index.remove([0])
    index.save(tmp_path / "index")
    assert NeighborIndex.load(tmp_path / "index").query(X[1], recall=RECALL).indices == 1


def test_a_copy_is_tuned_on_its_own(forced):
    index, Q = tuned(rows(700)), rows(50, seed=1)
    expected, twin = index.query(Q, 5, recall=RECALL), copy.copy(index)
    twin.tune(0.95, 9)
    assert_array_equal(index.query(Q, 5, recall=RECALL), expected)
    assert twin._contents.links() == index._contents.links()


def test_editing_the_sample_afterwards_changes_nothing(forced):
    X, Q, found = rows(700), rows(400, seed=1), []
    for is_edited in False, True:
        sample = Q.copy()
        index = tuned(X, Q=sample)
        sample *= 1 - is_edited
        index.add(X + 1)
        found.append(index.query(Q, 5, recall=RECALL).recall.samples)
    assert_array_equal(*found)


def test_bad_arguments():
    index, Q = NeighborIndex(rows(50)), rows(50)
    Q[7, 3] = np.nan
    for arguments, message in [
        ((95, 5), r"recall must lie in \(0, 1\]"),
        ((0.9, 0), "n_neighbors"),
        ((0.9, 5, Q), "Q holds NaN in row 7"),
        ((0.9, 5, Q[:, :3]), "Q has 3 columns"),
        ((0.9, 5, Q[:0]), "Q has 0 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.tune(*arguments)
    with pytest.raises(ValueError, match=r"recall must lie in \(0, 1\]"):
        index.query(Q[0], recall=0)
