"""The learners under the Manhattan distance and a user's function."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.base import clone
from support import oracles
from support.user_metrics import BY_SCIPY_NAME, faulty, hamming, rows

from fastrp import learn
from fastrp_ext.search.metrics import user_function_loop


@pytest.mark.parametrize("given", [{"p": 1}, {"metric": "l1"}, {"metric": "cityblock"}])
def test_scikit_learns_names_for_the_manhattan_distance(given):
    X, Q = np.split(np.random.default_rng(0).standard_normal((120, 6)), [100])
    ours, theirs = (
        each.KNeighborsRegressor(weights="distance", **given).fit(X, X[:, 0])
        for each in (learn, neighbors)
    )
    assert ours.effective_metric_ == "manhattan"
    assert_allclose(ours.predict(Q), theirs.predict(Q), 1e-12)


FIRST_BY_EUCLID = [[3, 3], [0, 5]]  # from the origin; by Manhattan the second is nearer
SEARCHERS = [learn.KNeighborsClassifier, learn.KNeighborsTransformer, learn.KNeighborsRegressor]


def nearest_to_origin(model):
    return model.fit(FIRST_BY_EUCLID, [0, 1]).kneighbors([[0, 0]])[1].item()


@pytest.mark.parametrize("kind", SEARCHERS)
def test_p_belongs_to_minkowski_alone(kind):
    assert nearest_to_origin(kind(1, p=1)) == 1
    model = kind(1, metric="euclidean", p=1)
    assert nearest_to_origin(model) == nearest_to_origin(pickle.loads(pickle.dumps(model))) == 0
    for metric in "euclidean", "cosine", lambda x, q, p=2.0: (np.abs(x - q) ** p).sum() ** (1 / p):
        with pytest.raises(ValueError, match="takes 'p' in metric_params"):
            nearest_to_origin(kind(1, metric=metric, p=None, metric_params={"p": 1}))


@pytest.mark.parametrize("kind", SEARCHERS)
@pytest.mark.parametrize(
    ("power", "is_manhattan"),
    [({"p": 1}, True), ({"p": None, "metric_params": {"p": 1}}, True), ({"p": None}, False)],
)
def test_a_pickle_whose_default_was_called_euclidean_keeps_its_distance(kind, power, is_manhattan):
    model = object.__new__(kind)
    model.__setstate__(vars(kind(1, metric="euclidean", **power)))  # without a "_format"
    if kind is not learn.KNeighborsRegressor:
        assert nearest_to_origin(clone(model)) == nearest_to_origin(model) == is_manhattan
    else:  # its "euclidean" never took a power
        assert model.metric == "euclidean"


def test_a_function_serves_a_clone_and_a_pickle():
    X, Q = np.split(rows("hamming", 120, 12, np.random.default_rng(0)), [100])
    model = clone(learn.KNeighborsRegressor(3, metric=hamming, weights="distance")).fit(X, X[:, 0])
    distances, indices = oracles.nearest(X, Q, 3, "hamming")
    expected = np.average(X[indices, 0], axis=1, weights=1 / distances)
    assert model.effective_metric_ is hamming
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(Q), expected)


def test_weights_refuse_negative_distances_but_not_rounding():
    model = learn.KNeighborsRegressor(2, metric=faulty, weights="distance")
    assert model.fit([[0, 8], [1, 8]], [5, 7]).predict([[0, 8]]) == 5
    with pytest.raises(ValueError, match="weights='distance' needs distances from 0 up"):
        model.fit([[0, 5], [1, 5]], [5, 7]).predict([[0, 5]])


@pytest.mark.parametrize("name", BY_SCIPY_NAME)
def test_the_prototypes_are_those_of_the_oracles(name):
    X, Q = np.split(rows(name, 170, 12, np.random.default_rng(0)), [150])
    y, metric = X[:, 0] > 0, BY_SCIPY_NAME[name]
    scale = np.quantile(oracles.Table(X, X, name).distances, 0.03)
    net = learn.GammaNetClassifier(scale, metric=metric).fit(X, y)
    margin = learn.MarginNearestNeighbor(scale / 2, metric=metric).fit(X, y)
    assert_array_equal(net.prototype_indices_, oracles.gamma_net(X, scale, name))
    assert_array_equal(margin.prototype_indices_, oracles.separated_subset(X, y, scale, name))
    for model in net, margin:
        places = oracles.nearest(X[model.prototype_indices_], Q, 1, name)[1][:, 0]
        assert_array_equal(model.predict(Q), model.prototype_labels_[places])


@pytest.mark.parametrize(
    "model",
    [
        learn.GammaNetClassifier(),
        learn.GammaNetClassifier("certificate"),
        learn.MarginNearestNeighbor(),
        learn.KNeighborsClassifier(weights="distance"),
    ],
)
def test_a_plain_function_is_compiled_once_for_a_fit(model):
    def plain(x, q):
        return (x != q).sum() / len(x)

    X = rows("hamming", 200, 3, np.random.default_rng(0))
    model = clone(model).set_params(metric=hamming, random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)
    before = user_function_loop._compile.cache_info().misses
    assert_array_equal(model.set_params(metric=plain).fit(X, X[:, 0]).predict(X), expected)
    assert (
        user_function_loop._compile.cache_info().misses - before <= 1
    )  # or an earlier case did it
