"""The bounds of fastrp's own learners, against the same models written out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifier

from fastrp import compressive_distortion, distortion_bound, learn
from fastrp.distortion import Linear, Loss, NearestNeighbor, Network, Quadratic

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((80, 9)) + 0.3
TWO, THREE = np.where(X[:, 0] + X[:, 1] ** 2 > 1, "yes", "no"), X[:, :3].argmax(axis=1)
projections = pytest.mark.parametrize("n_components", [None, 5])


def written_out(model):
    P = np.eye(9) if model.projection_ is None else model.projection_.matrix()
    if hasattr(model, "coef_"):
        return Linear(model.coef_ @ P, model.intercept_)
    if hasattr(model, "matrices_"):
        (A,), (w,), mean = model.matrices_, model.weights_, model.mean_
        bias = model.intercept_ + mean @ A @ mean - w @ mean
        return Quadratic(P.T @ A @ P, (w - 2 * A @ mean) @ P, bias)
    (W, V), (b, c) = model.coefs_, model.intercepts_
    return Network(P.T @ W, V, model.activation, hidden_bias=b, intercept=c)


def measured(model, **options):
    return compressive_distortion(model, X, 16, n_trials=30, rng=0, **options)


@projections
@pytest.mark.parametrize(
    ("learner", "y"),
    [
        (learn.CompressiveLinearClassifier, TWO),
        (learn.CompressiveLinearClassifier, THREE),
        (learn.CompressiveQuadraticClassifier, TWO),
        (learn.CompressiveMLPClassifier, TWO),
        (learn.CompressiveMLPRegressor, X[:, 0]),
    ],
)
def test_trained_learners_get_their_propositions_bound(learner, y, n_components):
    model = learner(n_components=n_components, max_iter=8, random_state=0).fit(X, y)
    plain = written_out(model)
    assert_allclose(plain(X), getattr(model, "decision_function", model.predict)(X), atol=1e-9)
    for mimic in "best", "plugin":
        found, expected = (distortion_bound(each, X, 4, mimic=mimic) for each in (model, plain))
        assert found.value == pytest.approx(expected.value) and found.source == expected.source
    assert measured(model).value < distortion_bound(model, X, 16, y=y).value


@projections
def test_a_halfspaces_flips_and_a_quadratic_of_three_classes(n_components):
    options = {"n_components": n_components, "max_iter": 8, "random_state": 0}
    model = learn.CompressiveLinearClassifier(**options).fit(X, TWO)
    bound = distortion_bound(model, X, 16, y=TWO, loss="zero_one")
    assert measured(model, loss="zero_one").value == pytest.approx(bound.value, rel=0.2)
    model = learn.CompressiveQuadraticClassifier(**options).fit(X, THREE)
    bound = distortion_bound(model, X, 16)
    assert len(bound.terms) == 3 and measured(model).value < bound.value


@pytest.mark.parametrize(
    "model",
    [learn.KNeighborsClassifier(1), learn.GammaNetClassifier(2.5), learn.MarginNearestNeighbor(1)],
    ids=lambda model: type(model).__name__,
)
def test_one_neighbor_is_its_margin(model):
    model.fit(X[::2], TWO[::2])
    rows = X[::2][getattr(model, "prototype_indices_", slice(None))]
    plain = NearestNeighbor(rows, model.predict(rows))
    options = {"y": TWO, "loss": Loss("ramp", margin=4)}
    found, expected = (distortion_bound(each, X, 512, **options) for each in (model, plain))
    assert found.value == expected.value < 1 and "Prop 12" in found.source
    assert_array_equal(measured(model, **options).samples, measured(plain, **options).samples)
    assert measured(model, mimic="least_squares").value < 1e-9  # k exceeds d


def test_the_bound_on_one_neighbor_covers_its_measurement_at_any_scale():
    model = learn.KNeighborsClassifier(1).fit(X[::2] / 1e4, TWO[::2])
    found = compressive_distortion(model, X / 1e4, 4, n_trials=10, rng=0)
    assert 0 < found.value < distortion_bound(model, X / 1e4, 4).value


def test_one_neighbor_behind_a_projection():
    model = learn.KNeighborsClassifier(1, n_components=5, random_state=0).fit(X[::2], TWO[::2])
    P = model.projection_.matrix()
    margin = NearestNeighbor(X[::2] @ P.T, TWO[::2])
    assert_allclose(measured(model).samples, measured(lambda x: margin(x @ P.T)).samples)
    bound = distortion_bound(model, X, 16)
    assert measured(model).value < bound.value == distortion_bound(Linear(P), X, 16).value


def test_one_neighbor_under_the_cosine_is_its_margin():
    points, rows = X[::2] * np.arange(1, 41)[:, None], X * 1e-3
    model = learn.KNeighborsClassifier(1, metric="cosine").fit(points, TWO[::2])

    def margin(A, B):
        no, yes = (cdist(B, A[TWO[::2] == label], "cosine").min(axis=1) for label in ("no", "yes"))
        return (no - yes) / 2

    matrices = np.random.default_rng(1).standard_normal((200, 9, 16))
    changes = [np.abs(margin(points @ M, rows @ M) - margin(points, rows)).mean() for M in matrices]
    found = compressive_distortion(model, rows, 16, n_trials=200, rng=0)
    assert found.value == pytest.approx(np.mean(changes), rel=0.1)
    at_16, at_4096 = distortion_bound(model, rows, [16, 4096])
    assert compressive_distortion(model, rows, 4096, rng=0).value < at_4096.value < 1
    assert found.value < at_16.value and "Prop 12" in at_16.source


@pytest.mark.parametrize("kind", ["gaussian", "sign"])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_the_top_class_of_a_linear_model_changes_less_often_than_its_bound(kind, has_intercept):
    fitted = learn.CompressiveLinearClassifier().fit(X, THREE)
    model = fitted if has_intercept else Linear(fitted.coef_)
    bound = distortion_bound(model, X, 256, kind, loss="zero_one").value
    found = compressive_distortion(model, X, 256, kind, loss="zero_one", n_trials=300, rng=0)
    assert (
        found.value - 4 * found.stderr < bound < (1.4 * found.value if kind == "gaussian" else 0.5)
    )
    if kind == "gaussian":
        assert distortion_bound(model, X, 9, loss="zero_one", mimic="best").value == 0


def test_several_labels_a_row_have_no_top_class():
    model = RidgeClassifier().fit(X, X[:, :3] > 0)
    with pytest.raises(ValueError, match="does not name its class"):
        distortion_bound(model, X, 16, loss="zero_one")


def test_two_scores_have_the_bound_of_their_difference():
    W = np.random.default_rng(1).standard_normal((2, 9))
    for b in np.zeros(2), np.array([0.5, 2]):
        both, one = Linear(W, b), Linear(W[1] - W[0], b[1] - b[0])
        found, expected = (distortion_bound(each, X, 32, loss="zero_one") for each in (both, one))
        assert found.value == pytest.approx(expected.value)


@pytest.mark.parametrize(
    ("model", "y", "loss", "reason"),
    [
        (learn.KNeighborsClassifier(3), TWO, None, "a vote of 3 neighbours"),
        (learn.KNeighborsClassifier(1), THREE, None, "3 classes.*y == label"),
        (learn.KNeighborsClassifier(1), TWO, "zero_one", "Bound the margin instead"),
        (learn.GammaNetClassifier(2, metric="manhattan"), TWO, None, "its metric is neither"),
        (learn.GammaNetClassifier(99), TWO, None, "one label"),
        (learn.KNeighborsClassifier(1, metric="cosine", n_components=4), TWO, None, "of its own"),
        (learn.KNeighborsRegressor(1), X[:, 0], None, "are for classifiers"),
        (learn.LipschitzClassifier(), TWO, None, "the one nearest row"),
    ],
)
def test_a_learner_without_a_bound_is_told_why(model, y, loss, reason):
    with pytest.raises(ValueError, match=f"No bound covers this {type(model).__name__}.*{reason}"):
        distortion_bound(model.fit(X, y), X, 16, loss=loss)
