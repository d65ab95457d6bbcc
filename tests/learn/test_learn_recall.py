"""The k-nearest estimators at a `recall`: what it reaches, and what stays exact."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from support.force_links import force_links
from support.force_lists import force_lists

from fastrp import Projection, learn, neighbors
from fastrp.neighbors._approximate import search
from fastrp.neighbors._index import at_recall

RECALL = 0.6  # so low that many answers differ from the exact ones
KINDS = [
    learn.NearestNeighbors,
    learn.KNeighborsClassifier,
    learn.KNeighborsRegressor,
    learn.KNeighborsTransformer,
]
rng = np.random.default_rng(0)
X, Q = np.split(rng.standard_normal((2600, 24), np.float32), [2000])
y, ANSWERS = np.split(rng.integers(2, size=2600), [2000])


@pytest.fixture
def forced(monkeypatch):
    """Every call is large enough for lists."""
    force_lists(monkeypatch)
    monkeypatch.setattr(at_recall, "_QUERIES_AN_AUDITED", 0)


@pytest.fixture
def searched(monkeypatch):
    """The rows of each search that may take lists."""
    calls, nearest = [], search.nearest_at_recall

    def spy(rows, *arguments, **options):
        calls.extend([rows] * (options["recall"] < 1))
        return nearest(rows, *arguments, **options)

    for module in neighbors, at_recall:
        monkeypatch.setattr(module, "nearest_at_recall", spy)
    return calls


def with_and_without_recall(kind, **parameters):
    return (kind(recall=each, random_state=0, **parameters).fit(X, y) for each in (RECALL, None))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_reach_the_recall_on_the_rows_of_the_index(kind, metric, forced, searched):
    model = kind(recall=RECALL, metric=metric, random_state=0).fit(X, y)
    for queries in Q, None:
        table = cdist(X if queries is None else Q, X, metric)
        if queries is None:
            np.fill_diagonal(table, np.inf)
        found = model.kneighbors(queries)
        true = np.take_along_axis(table, found.indices, 1)
        assert_allclose(found.distances, true)
        assert RECALL <= np.mean(true <= np.sort(table)[:, 4:5]) < 1
        assert found.recall.value >= RECALL
        assert_array_equal(model.kneighbors_graph(queries).indices, found.indices.ravel())
    assert np.shares_memory(searched[0], model.index_._searcher.points.matrix)


def test_predictions_come_from_those_neighbours(forced):
    model, exact = with_and_without_recall(learn.KNeighborsClassifier)
    share = y[model.kneighbors(Q).indices].mean(axis=1)
    assert_allclose(model.predict_proba(Q)[:, 1], share)
    assert_array_equal(model.predict(Q), share > 0.5)
    assert (model.predict(Q) != exact.predict(Q)).any()
    regressor = learn.KNeighborsRegressor(recall=RECALL, random_state=0).fit(X, y)
    assert_allclose(regressor.predict(Q), share)


@pytest.mark.parametrize("state", [None, 3, np.random.RandomState(0), np.random.default_rng(0)])
def test_a_fitted_estimator_repeats_its_answers(state, forced):
    model = learn.NearestNeighbors(recall=RECALL, random_state=state).fit(X)
    first = model.kneighbors(Q).indices
    for same in model, pickle.loads(pickle.dumps(model)).set_params(n_jobs=1):
        assert_array_equal(same.kneighbors(Q).indices, first)


def test_random_state_seeds_the_search_and_keeps_its_projection(forced):
    model = learn.NearestNeighbors(recall=RECALL, random_state=3)
    first, again, other = (
        clone(model).set_params(random_state=seed).fit(X).kneighbors(Q).indices
        for seed in (3, 3, 4)
    )
    assert (first == again).all() and (first != other).any()
    model.set_params(n_components=16).fit(X)
    assert_array_equal(model.projection_(Q), Projection(24, 16, rng=3)(Q))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_components", [None, 20])
def test_a_training_row_or_its_first_copy_comes_first(metric, n_components, forced):
    rows = X.copy()
    rows[1000:1300] = rows[:300]
    rows[1300:1400] = rows[7]
    rows[1400:1500] = rows[8] + 1e-4 * Q[:100]  # these have one code, and crowd each other out
    rows[1500:1510] *= 1000
    first = np.arange(len(X))
    first[1000:1300], first[1300:1400] = np.arange(300), 7
    for seed in range(3):
        model = learn.KNeighborsTransformer(
            recall=RECALL, metric=metric, n_components=n_components, random_state=seed
        )
        graph = model.fit_transform(rows)
        assert model.kneighbors(rows, 6).recall is not None
        assert_array_equal(graph.indices[::6], first)
        assert not graph.data[::6].any()


@pytest.mark.parametrize(
    ("rows", "parameters"),
    [(sparse.csr_array(X), {}), (X, {"metric": "l1"}), (X[:, :9], {}), (X, {"recall": 1})],
)
def test_what_lists_cannot_serve_goes_to_the_index(rows, parameters, forced, searched):
    model = learn.NearestNeighbors(recall=RECALL).set_params(**parameters).fit(rows)
    assert_array_equal(model.kneighbors(), model.index_.query(None, 5))
    assert not searched


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_call_follows_the_links_that_fit_has_tuned(kind, searched, monkeypatch):
    force_links(monkeypatch)
    model, exact = with_and_without_recall(kind)
    contents, last = model.index_._contents, exact.kneighbors(Q).distances[:, -1:]
    found = model.kneighbors(Q)
    assert RECALL <= np.mean(found.distances <= last) < 1 and found.recall.value >= RECALL
    for same in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(same.kneighbors(Q[:1]).indices, found.indices[:1])
    assert_array_equal(model.kneighbors(Q, 9), exact.kneighbors(Q, 9))  # which it is not tuned for
    assert_array_equal(model.kneighbors(X).indices[:, 0], np.arange(len(X)))
    assert model.index_._contents is contents and not searched


def test_fit_transform_or_a_new_recall_leaves_the_tuning_to_the_first_small_call(monkeypatch):
    force_links(monkeypatch)
    fitted, model = (learn.KNeighborsTransformer(recall=RECALL, random_state=0) for _ in range(2))
    model.fit_transform(X)
    assert model.index_._contents.tuning is None
    assert_array_equal(model.transform(Q).indices, fitted.fit(X).transform(Q).indices)
    assert model.set_params(recall=0.9).kneighbors(Q).recall.value >= 0.9


def test_certificates_distortions_and_radius_queries_stay_exact(forced, searched):
    model, exact = with_and_without_recall(learn.KNeighborsClassifier)
    held_out, labels = np.vstack([Q, X[:300]]), np.append(ANSWERS, y[:300])
    bound, expected = (each.certificate(held_out, labels) for each in (model, exact))
    assert (bound.value, bound.details) == (expected.value, expected.details)
    for kind in KINDS[1:]:
        models = with_and_without_recall(kind)
        assert_array_equal(*(each.distortion(Q, 16, n_trials=2, rng=0).samples for each in models))
    models = with_and_without_recall(learn.NearestNeighbors, radius=5)
    assert_array_equal(*(each.radius_neighbors_graph(Q).indices for each in models))
    assert not searched


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_recall_is_refused_by_fit(kind):
    for recall in 0, 95, np.nan, "high":
        with pytest.raises((ValueError, TypeError), match="recall"):
            kind(recall=recall).fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    check_estimator(kind(recall=0.9), on_skip=None)
