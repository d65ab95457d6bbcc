"""The learners that work by distance, against scikit-learn and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.base import clone
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from support import oracles
from threadpoolctl import threadpool_limits

from fastrp import bounds
from fastrp.learn import (
    GammaNetClassifier,
    KNeighborsClassifier,
    KNeighborsTransformer,
    LipschitzClassifier,
    MarginNearestNeighbor,
)

POINTS, LABELS = make_blobs(400, 6, centers=4, cluster_std=6, random_state=0)
X, y, Q = POINTS[:300], LABELS[:300], POINTS[300:]


def noisy_squares(n, seed):
    """Two squares with a gap between them, and a fifth of the labels wrong."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(2, size=n)
    return rng.random((n, 2)) + 1.2 * sides[:, None] * [1, 0], sides ^ (rng.random(n) < 0.2)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_neighbors", [1, 4])
def test_classifier_matches_scikit_learn(metric, weights, n_neighbors):
    mine, reference = (
        cls(n_neighbors, metric=metric, weights=weights).fit(X, y)
        for cls in (KNeighborsClassifier, theirs.KNeighborsClassifier)
    )
    for rows in Q, None:
        assert_array_equal(mine.predict(rows), reference.predict(rows))
        assert_allclose(mine.predict_proba(rows), reference.predict_proba(rows))
        assert_allclose(mine.kneighbors(rows, 7), reference.kneighbors(rows, 7))
    assert_array_equal(mine.kneighbors(Q, 3, False), reference.kneighbors(Q, 3, False))


def test_exact_matches_alone_decide_a_weighted_vote():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [0], [1e-9]], list("abbc"))
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3, 0]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_transformer_matches_scikit_learn(metric, mode):
    mine, reference = (
        cls(n_neighbors=6, metric=metric, mode=mode).fit(X)
        for cls in (KNeighborsTransformer, theirs.KNeighborsTransformer)
    )
    for rows in X, Q:
        found, expected = mine.transform(rows), reference.transform(rows)
        assert (type(found), found.indices.dtype) == (type(expected), np.int32)
        assert_array_equal(found.indices, expected.indices)  # with the stored zeros, in order
        assert_allclose(found.data, expected.data, atol=1e-6)
    assert_array_equal(mine.get_feature_names_out(), reference.get_feature_names_out())
    with pytest.raises(ValueError, match="needs 7 training rows"):
        KNeighborsTransformer(6).fit_transform(X[:6])


@pytest.mark.filterwarnings("error")
def test_the_graph_feeds_dbscan_isomap_and_tsne():
    def fed(n_neighbors, consumer):
        return make_pipeline(KNeighborsTransformer(n_neighbors), consumer)

    clusters = fed(60, DBSCAN(9, metric="precomputed")).fit_predict(X)
    assert_array_equal(clusters, DBSCAN(9).fit_predict(X))
    assert clusters.max() > 0
    unrolled = fed(10, Isomap(n_neighbors=10, metric="precomputed")).fit_transform(X)
    assert_allclose(abs(unrolled), abs(Isomap(n_neighbors=10).fit_transform(X)), atol=1e-6)
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0)
    with threadpool_limits(1):  # OpenMP's threads would spin while other tests hold the cores
        assert trustworthiness(Q, fed(17, tsne).fit_transform(Q)) > 0.85


@pytest.mark.filterwarnings("ignore:Array is not symmetric")
@pytest.mark.parametrize("affinity", ["precomputed", "precomputed_nearest_neighbors"])
def test_the_graph_feeds_spectral_clustering(affinity):
    rows, labels = make_blobs(120, centers=[[0, 0], [5, 0]], random_state=0)
    mode = "connectivity" if affinity == "precomputed" else "distance"
    graph = KNeighborsTransformer(15, mode=mode).fit_transform(rows)
    clusters = SpectralClustering(2, affinity=affinity, assign_labels="cluster_qr", random_state=0)
    assert adjusted_rand_score(clusters.fit_predict(graph), labels) > 0.9


def test_margin_drops_as_few_rows_as_a_maximum_matching_has_edges():
    rows, labels = noisy_squares(500, 0)
    model = MarginNearestNeighbor(0.03).fit(rows, labels)
    conflicts = sparse.csr_array(cdist(rows[labels == 0], rows[labels == 1]) < 0.06)
    kept = model.prototype_indices_
    assert 500 - len(kept) == np.count_nonzero(maximum_bipartite_matching(conflicts) >= 0) > 0
    assert cdist(*(rows[kept][labels[kept] == side] for side in (0, 1))).min() >= 0.06
    queries = noisy_squares(200, 1)[0]
    assert_array_equal(model.predict(queries), labels[kept][cdist(queries, rows[kept]).argmin(1)])


def test_a_margin_too_wide():
    assert MarginNearestNeighbor(9).fit([[0], [1], [2]], list("abb")).predict([[0]]) == ["b"]
    with pytest.raises(ValueError, match="leaves no training row"):
        MarginNearestNeighbor(9).fit([[0], [1], [2], [3]], list("abca"))


@pytest.mark.parametrize(
    "model", [MarginNearestNeighbor(), GammaNetClassifier(), GammaNetClassifier("certificate")]
)
def test_the_chosen_scale_undoes_label_noise(model):
    model.set_params(random_state=0).fit(*noisy_squares(3000, 0))
    assert model.score(*noisy_squares(4000, 1)) > 0.77  # at best 0.8, and 0.68 for 1-NN


def test_gamma_net_votes_and_certifies_as_defined():
    model = GammaNetClassifier(15).fit(X, y)
    members = []
    for i in range(len(X)):
        if all(np.linalg.norm(X[i] - X[j]) >= 15 for j in members):
            members.append(i)
    cells = cdist(X, X[members]).argmin(axis=1)
    labels = np.array([np.bincount(y[cells == cell]).argmax() for cell in range(len(members))])
    assert_array_equal(model.prototype_indices_, members)
    assert_array_equal(model.prototype_labels_, labels)
    assert_array_equal(model.predict(Q), labels[cdist(Q, X[members]).argmin(axis=1)])
    errors = sum(labels[cells[i]] != y[i] for i in range(len(X)) if i not in members)
    expected = bounds.sample_compression(errors, 300, len(members), 4, delta=0.1, n_choices=2)
    assert model.certificate(delta=0.1, n_choices=2).value == expected.value


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [MarginNearestNeighbor(), GammaNetClassifier(), GammaNetClassifier("certificate")]
)
def test_prototypes_under_the_cosine_see_only_directions(model, container):
    rng = np.random.default_rng(0)
    directions, labels = make_blobs(400, centers=3 * np.eye(3), random_state=0)
    directions[::40] = 0
    rows = directions * 2.0 ** rng.integers(-20, 20, (400, 1))
    model = clone(model).set_params(metric="cosine", random_state=0)
    kept = model.fit(container(rows), labels).prototype_indices_
    nearest = oracles.nearest(rows[kept], rows, 1, "cosine")[1][:, 0]
    assert_array_equal(model.predict(rows), model.prototype_labels_[nearest])
    assert len(model.prototype_labels_) == len(kept) and model.score(rows, labels) > 0.85
    assert_array_equal(model.fit(directions, labels).prototype_indices_, kept)
    with pytest.raises(ValueError, match="metric='inner_product' does not"):
        model.set_params(metric="inner_product").fit(rows, labels)


def test_a_given_scale_is_a_cosine_distance():
    kept = GammaNetClassifier(0.2, metric="cosine").fit(X, y).prototype_indices_
    assert_array_equal(kept, oracles.gamma_net(X, 0.2, "cosine"))
    kept = MarginNearestNeighbor(0.05, metric="cosine").fit(X, y).prototype_indices_
    assert_array_equal(kept, oracles.separated_subset(X, y, 0.1, "cosine"))


def test_the_thinned_net_has_the_certificate_of_its_own_errors_and_it_is_tight():
    rows, labels = noisy_squares(6000, 0)
    model = GammaNetClassifier("certificate", random_state=0).fit(rows, labels)
    members, bound = model.prototype_indices_, model.certificate()
    errors = np.delete(model.predict(rows) != labels, members).sum()
    assert bound.value == bounds.sample_compression(errors, 6000, len(members), 2).value
    assert 1 - model.score(*noisy_squares(20000, 1)) < bound.value < 0.29
    assert (
        len(members) < 20
        and np.sort(cdist(rows[members], rows[members]))[:, 1].min() >= model.gamma_
    )


def test_thinning_keeps_one_row_of_each_class_where_that_makes_no_error():
    rows, labels = make_blobs(900, centers=50 * np.eye(6), random_state=0)
    model = GammaNetClassifier("certificate", random_state=0).fit(rows, labels)
    assert sorted(model.prototype_labels_) == list(range(6)) and model.score(rows, labels) == 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constant", [0.5, 3])
def test_lipschitz_scores_are_the_extension(container, constant):
    rows, labels = make_blobs([1100, 30, 1], 3, cluster_std=5, random_state=0)
    queries = make_blobs(250, 3, cluster_std=5, random_state=0)[0]
    model = LipschitzClassifier(constant).fit(container(rows), labels)
    margins = np.where(labels != labels[:, None], cdist(rows, rows), np.inf).min(axis=1) / 2
    cones = margins - constant * cdist(queries, rows)
    expected = np.column_stack([cones[:, labels == code].max(axis=1) for code in range(3)])
    assert_allclose(model.decision_function(container(queries)), expected, atol=1e-6)
    own = model.decision_function(container(rows))[np.arange(len(rows)), labels]
    assert_allclose(own, margins, atol=1e-5)  # an extension keeps the values that it was given


@pytest.mark.parametrize("offsets", [[1.7e9, 1.7e9], [-1e9, 1e9]])  # no one shift suits the second
def test_sparse_lipschitz_scores_are_exact_far_from_the_origin(offsets):
    points = np.random.default_rng(0).standard_normal((400, 3))
    labels = (points[:300, 0] > 0).astype(int)
    points += np.tile(offsets, 200)[:, None]
    rows, queries = points[:300], points[300:]
    model = LipschitzClassifier().fit(sparse.csr_array(rows), labels)
    margins = np.where(labels != labels[:, None], cdist(rows, rows), np.inf).min(axis=1) / 2
    low, high = ((margins - cdist(queries, rows))[:, labels == code].max(1) for code in (0, 1))
    for form in sparse.csr_array(queries), queries:
        assert_allclose(model.decision_function(form), (high - low) / 2, atol=1e-14)
        assert_array_equal(model.predict(form), high > low)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_tie_goes_to_the_first_class(container):
    rows, labels = container([[0.0], [2], [4], [6]]), list("cbad")
    for model in LipschitzClassifier(), KNeighborsClassifier(2):
        assert_array_equal(model.fit(rows, labels).predict([[1], [3], [5]]), list("baa"))


def test_a_large_constant_gives_the_nearest_neighbour():
    assert_array_equal(LipschitzClassifier(1e9).fit(X, y).predict(Q), y[cdist(Q, X).argmin(axis=1)])
