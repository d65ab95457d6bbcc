"""The stand-ins for `sklearn.neighbors` beside the originals: only the import differs."""

import copy
import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.pipeline import make_pipeline
from support import oracles

import fastrp
from fastrp import learn

NAMES = [name for name in learn.__all__ if hasattr(theirs, name)]
POINTS, LABELS = make_blobs(160, 5, centers=3, cluster_std=6, random_state=0)
X, y, Q = POINTS[:120], LABELS[:120], POINTS[120:]
DIGITS = load_digits().data  # small integers, so that many distances tie


def both(name, targets=y, rows=X, **parameters):
    return (getattr(module, name)(**parameters).fit(rows, targets) for module in (learn, theirs))


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_method_and_attribute_is_there(name):
    mine, reference = both(name)
    defaults = reference.get_params()
    assert mine.get_params() | defaults == mine.get_params()
    assert mine.set_params(**defaults).fit(X, y).effective_metric_ == reference.effective_metric_
    public = {each for each in dir(reference) if each[0] != "_"} - {"radius", "n_neighbors"}
    assert public <= set(dir(mine))
    for method in public:
        if inspect.ismethod(getattr(reference, method)):
            ours, original = (inspect.signature(getattr(e, method)) for e in (mine, reference))
            names = list(original.parameters)
            assert list(ours.parameters)[: len(names)] == names, method


@pytest.mark.parametrize("name", NAMES)
def test_metrics_go_by_scikit_learns_names(name):
    kind = getattr(learn, name)
    for given in {"metric": "l2", "p": 7}, {"metric": "p", "p": None, "metric_params": {"p": 2}}:
        assert kind(**given).fit(X, y).effective_metric_ == "euclidean"
    with pytest.warns(SyntaxWarning, match="p=1 is ignored"):
        assert kind(p=1, metric_params={"p": 2}).fit(X, y).effective_metric_ == "euclidean"
    for given, named in [
        ({"metric": "chebyshev"}, "the metric 'chebyshev'"),
        ({"metric": "precomputed"}, "the metric 'precomputed'"),
        ({"p": 3}, "the metric 'minkowski' with p=3"),
        ({"metric_params": {"w": np.ones(5)}}, "a metric that takes 'w'"),
    ]:
        with pytest.raises(ValueError, match=f"fastrp lacks {named}"):
            kind(**given).fit(X, y)


@pytest.mark.parametrize("weights", [None, "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("targets", [X[:, 0], X[:, :1], X[:, :3], y])
def test_regressor(weights, targets):
    mine, reference = both("KNeighborsRegressor", targets, weights=weights)
    for rows in Q, X, None:
        assert_allclose(mine.predict(rows), reference.predict(rows), 1e-6, strict=True)


@pytest.mark.parametrize("weights", ["uniform", lambda distances: distances**-2])
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_classifier_with_several_outputs(weights, container):
    labels = np.column_stack([y, X[:, 0] > 0]).astype(str)
    mine, reference = both("KNeighborsClassifier", container(labels), weights=weights)
    assert_array_equal(mine.predict(Q), reference.predict(Q))
    for found, expected in zip(mine.predict_proba(Q), reference.predict_proba(Q), strict=True):
        assert_allclose(found, expected)
    with pytest.raises(ValueError, match="need one label a row"):
        mine.certificate(Q, labels[:40])


def test_columns_of_labels_may_differ_in_type():
    table = pd.DataFrame({"number": y, "flag": y > 0})
    mine, reference = both("KNeighborsClassifier", table)
    expected = reference.predict(Q)
    assert_array_equal(mine.predict(Q), expected)
    predicted = mine.fit(X, table.assign(text=y.astype(str))).predict(Q)
    assert predicted.tolist() == [[number, flag, str(number)] for number, flag in expected]


def test_labels_may_be_a_sparse_indicator_matrix():
    labels = np.eye(3, dtype=int)[y]
    model = learn.KNeighborsClassifier().fit(X, sparse.csr_array(labels))
    assert_array_equal(model.predict(Q), theirs.KNeighborsClassifier().fit(X, labels).predict(Q))


@pytest.mark.parametrize("radii", [[1, -1], [1], [1, np.nan]])
def test_bad_radii_are_refused(radii):
    with pytest.raises(ValueError, match="radius"):
        learn.NearestNeighbors().fit(X).radius_neighbors(Q[:2], radii)


def test_what_a_function_returns_as_weights_is_checked():
    def predicted(weights):
        return learn.KNeighborsRegressor(2, weights=weights).fit([[0], [1]], [3, 5]).predict([[1]])

    assert predicted(lambda distances: np.where(distances == 0, np.inf, 1)) == [5]
    with pytest.raises(ValueError, match="one weight for each distance"):
        predicted(np.ravel)
    for bad in 0, np.nan:
        with pytest.raises(ValueError, match="neighbours of row 0 a total of"):
            predicted(lambda distances, bad=bad: distances * bad)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("radius", [0, 21, np.arange(300) % 25])
def test_the_radius_is_inclusive_and_ties_go_to_the_lower_index(form, radius):
    rows = np.vstack([DIGITS[:290], DIGITS[:10]])
    model = learn.NearestNeighbors().fit(form(rows))
    for queries in rows, None:
        table = oracles.Table(rows, rows).distances
        if queries is None:
            np.fill_diagonal(table, np.inf)
        plain = model.radius_neighbors(queries, radius, return_distance=False)
        distances, indices = model.radius_neighbors(queries, radius, sort_results=True)
        for row, line in enumerate(table):
            inside = np.flatnonzero(line <= np.broadcast_to(radius, 300)[row])
            ranked = inside[np.argsort(line[inside], kind="stable")].tolist()
            assert (plain[row].tolist(), indices[row].tolist()) == (inside.tolist(), ranked)
            assert distances[row].tolist() == line[ranked].tolist()


@pytest.mark.parametrize(("metric", "radius"), [("minkowski", 12), ("cosine", 0.2)])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_radius_transformer(metric, radius, mode):
    mine, reference = both("RadiusNeighborsTransformer", metric=metric, radius=radius, mode=mode)
    found, expected = mine.transform(Q), reference.transform(Q)
    assert type(found) is type(expected) and found.nnz == expected.nnz > 100
    if mode == "distance":
        assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.toarray(), expected.toarray())
    assert_array_equal(mine.get_feature_names_out(), reference.get_feature_names_out())


@pytest.mark.parametrize(("change", "argument"), [("add", Q), ("remove", [0])])
def test_a_changed_index_is_refused(change, argument):
    graphs, vote = learn.NearestNeighbors().fit(X), learn.KNeighborsClassifier(1).fit(X, y > 0)
    net = learn.GammaNetClassifier(5).fit(X, y)
    getattr(copy.copy(vote.index_), change)(argument)
    assert_array_equal(vote.predict(X), y > 0)
    for model in graphs, vote, net:
        getattr(model.index_, change)(argument)
    uses = graphs.kneighbors_graph, graphs.radius_neighbors_graph, vote.predict, net.predict
    for use in *uses, lambda rows: fastrp.distortion_bound(vote, rows, 3):
        with pytest.raises(ValueError, match="index_ has gained or lost rows"):
            use(Q)


def test_the_search_is_in_the_projected_space():
    model = learn.NearestNeighbors(radius=9, n_components=3, random_state=0).fit(X)
    R = fastrp.Projection(5, 3, rng=0)
    assert_array_equal(model.kneighbors(Q), oracles.nearest(R(X), R(Q), 5))
    inside = oracles.Table(R(X), R(Q)).distances <= 9
    assert_array_equal(model.radius_neighbors_graph(Q).toarray(), inside)


@pytest.mark.filterwarnings("error")  # scikit-learn warns of a graph that is not sorted
@pytest.mark.parametrize("eps", [15, 20])
def test_dbscan_on_digits(eps):
    graph = learn.RadiusNeighborsTransformer(radius=eps).fit_transform(DIGITS)
    found, expected = DBSCAN(eps, metric="precomputed").fit(graph), DBSCAN(eps).fit(DIGITS)
    assert_array_equal(found.labels_, expected.labels_)
    assert_array_equal(found.core_sample_indices_, expected.core_sample_indices_)
    exclusive = DBSCAN(eps - 1e-9, metric="precomputed").fit(graph)
    assert (exclusive.labels_ != expected.labels_).any()  # so the ties at eps matter


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("k", [5, 20])
def test_local_outlier_factor_on_digits(k):
    """Where the k-th neighbour ties with the next, scikit-learn's choice varies by algorithm."""
    found, expected = (
        theirs.LocalOutlierFactor(k, metric="precomputed"),
        theirs.LocalOutlierFactor(k),
    )
    labels = make_pipeline(learn.KNeighborsTransformer(k), found).fit_predict(DIGITS)
    assert_array_equal(labels, expected.fit_predict(DIGITS))

    distances, indices = expected.kneighbors(n_neighbors=k + 1)
    is_tied = distances[:, k - 1] == distances[:, k]
    is_settled = ~is_tied & ~is_tied[indices[:, :k]].any(axis=1)
    scores = found.negative_outlier_factor_
    assert is_tied.sum() > 30 and is_settled.sum() > 500
    assert_allclose(scores[is_settled], expected.negative_outlier_factor_[is_settled], 1e-12)

    # With its ties broken by index, it gives every score.
    norms = (DIGITS**2).sum(axis=1)
    squared = norms + norms[:, None] - 2 * DIGITS @ DIGITS.T  # exact, for integers
    nudged = np.sqrt(squared) + 1e-13 * np.arange(len(DIGITS))
    by_index = theirs.LocalOutlierFactor(k, metric="precomputed").fit(nudged)
    assert_allclose(scores, by_index.negative_outlier_factor_, 1e-9)
