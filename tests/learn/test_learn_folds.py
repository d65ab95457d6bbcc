"""`KNeighborsClassifier.certificate()`, against its formula and on problems of known risk."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.stats import binom, entropy
from sklearn import neighbors
from sklearn.decomposition import PCA
from sklearn.model_selection import PredefinedSplit, cross_val_score

from fastrp import nearest
from fastrp.bounds import _certificates
from fastrp.learn import KNeighborsClassifier


def blobs(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n)
    return 3 * np.eye(4, 9)[y] + rng.standard_normal((n, 9)), y


@pytest.mark.parametrize(
    ("count", "n_folds", "options"),
    [
        (1, 4, {}),
        (5, 11, {"weights": "distance"}),
        (4, 9, {"metric": "cosine"}),
        (2, 6, {"metric": "manhattan"}),
        (40, 43, {}),
    ],
)
@pytest.mark.parametrize("n_components", [None, 6])
def test_it_is_the_formula_on_scikit_learns_cross_validation(count, n_folds, options, n_components):
    X, y = blobs(1003)
    model = KNeighborsClassifier(count, n_components=n_components, random_state=0, **options)
    bound = model.fit(X, y).certificate(delta=0.1, n_choices=3)
    folds = PredefinedSplit(np.random.default_rng(model._search_seed).permutation(1003) % n_folds)
    Z = model.projection_(X) if n_components else X
    rate = (
        1 - cross_val_score(neighbors.KNeighborsClassifier(count, **options), Z, y, cv=folds).mean()
    )
    allowed = (1 + np.log(3 / 0.1)) / (1003 // n_folds)
    limit = brentq(lambda p: entropy([rate, 1 - rate], [p, 1 - p]) - allowed, rate, 1 - 1e-12)
    assert bound.value == pytest.approx(min(1, n_folds / (n_folds - count) * limit))
    assert bound.terms["error_rate"] == pytest.approx(rate) and bound.confidence == 0.9


def on_a_line(n, count, seed, noise, n_stripes):
    """Fit noisy stripes of three classes, and return the model and its risk on a fine grid."""
    rng, grid = np.random.default_rng(seed), (np.arange(4000)[:, None] + 0.5) / 4000

    def stripe(x):
        return (n_stripes * x[:, 0]).astype(int) % 3

    X = rng.random((n, 1))
    y = (stripe(X) + (rng.random(n) < noise) * rng.integers(1, 3, n)) % 3
    model = KNeighborsClassifier(count, random_state=seed, n_jobs=1).fit(X, y)
    agrees = np.mean(model.predict(grid) == stripe(grid))
    return model, agrees * noise + (1 - agrees) * (1 - noise / 2)


def failures(count, noise, n_stripes):
    problems = (on_a_line(300, count, seed, noise, n_stripes) for seed in range(60))
    return sum(model.certificate(delta=0.2).value < risk for model, risk in problems)


@pytest.mark.parametrize(("count", "noise", "n_stripes"), [(1, 0, 6), (1, 0.2, 3), (3, 0.1, 30)])
def test_its_level_holds(count, noise, n_stripes):
    assert failures(count, noise, n_stripes) <= binom.isf(1e-3, 60, 0.2)


def test_the_simulation_would_catch_a_bound_that_trusted_the_folds(monkeypatch):
    monkeypatch.setattr(_certificates, "_kl_limit", lambda rate, divergence: rate / 2)
    assert failures(1, 0.2, 3) > binom.isf(1e-3, 60, 0.2)


def test_it_nears_the_risk_and_allows_sorted_rows_and_a_recall():
    X, y = blobs(20_000)
    X, y = X[y.argsort()], np.sort(y)
    model = KNeighborsClassifier(5, random_state=0).fit(X, y)
    risk, bound = 1 - model.score(*blobs(20_000, 1)), model.certificate()
    assert risk < bound.value < risk + 0.06 and not bound.vacuous
    assert model.set_params(recall=0.5).fit(X, y).certificate().value == bound.value


def test_ties_between_rows_go_to_the_first_in_every_fold():
    X, y = blobs(400)
    X = X[:, :3].round()
    model = KNeighborsClassifier(1, random_state=0).fit(X, y)
    folds = np.random.default_rng(model._search_seed).permutation(400) % 3
    wrong = y[np.where(folds[:, None] == folds, np.inf, cdist(X, X)).argmin(axis=1)] != y
    on_all, _ = model._training_bounds(delta=0.05, n_choices=1)
    assert on_all.terms["error_rate"] == pytest.approx(
        np.mean([wrong[folds == j].mean() for j in range(3)])
    )


@pytest.mark.parametrize(("n", "count"), [(1, 1), (2, 2), (5, 5), (6, 5), (12, 11)])
def test_too_few_rows_certify_nothing(n, count):
    assert KNeighborsClassifier(count).fit(*blobs(n)).certificate().value == 1


def test_several_outputs_are_refused():
    X, y = blobs(50)
    with pytest.raises(ValueError, match="one label a row"):
        KNeighborsClassifier().fit(X, np.column_stack([y, y])).certificate()


def test_a_fitted_pca_as_a_projection_is_told_what_to_do():
    X, _ = blobs(50)
    with pytest.raises(TypeError, match=r"not a PCA.*transform\(X\).*rerank"):
        nearest(X, projection=PCA(3).fit(X))
