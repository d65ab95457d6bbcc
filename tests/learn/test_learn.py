"""What every learner owes to scikit-learn and to its users."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastrp import Projection, bounds, learn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"tol": 1e-3, "random_state": 0}
LEARNERS = [
    learn.KNeighborsClassifier(random_state=0),
    learn.KNeighborsTransformer(random_state=0),
    learn.MarginNearestNeighbor(random_state=0),
    learn.GammaNetClassifier(random_state=0),
    learn.GammaNetClassifier("certificate", random_state=0),
    learn.LipschitzClassifier(random_state=0),
    learn.CompressiveLinearClassifier(**QUICK),
    learn.CompressiveQuadraticClassifier(**QUICK),
    learn.CompressiveMLPClassifier(n_hidden=8, **QUICK),
    learn.CompressiveMLPRegressor(n_hidden=8, **QUICK),
    learn.DistortionRegularizedClassifier(**QUICK),
    learn.DistortionRegularizedClassifier(n_hidden=8, **QUICK),
]
CLASSIFIERS = [each for each in LEARNERS if is_classifier(each)]

POINTS, LABELS = make_blobs(240, 30, centers=3, cluster_std=3, random_state=0)
POINTS = POINTS.round()
X, y, Q, ANSWERS = POINTS[:180], LABELS[:180], POINTS[180:], LABELS[180:]


def each(learners):
    return pytest.mark.parametrize("learner", learners, ids=lambda e: type(e).__name__)


def output(model, rows):
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows).toarray()


def test_every_learner_is_covered():
    assert {type(learner).__name__ for learner in LEARNERS} == set(learn.__all__)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each(LEARNERS)
def test_check_estimator(learner):
    check_estimator(learner)


@each(LEARNERS)
def test_pipeline_parallel_grid_search_and_pickle(learner):
    last = [] if hasattr(learner, "predict") else [LogisticRegression()]
    pipeline = make_pipeline(StandardScaler(), learner, *last)
    grid = {f"{pipeline.steps[1][0]}__n_components": [1, 20]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.score(Q, ANSWERS) > 0.85
    stored = pickle.dumps(search.best_estimator_)
    assert_array_equal(pickle.loads(stored).predict(Q), search.predict(Q))


@each(LEARNERS[:-2])
@pytest.mark.parametrize("options", [{"kind": "sjlt", "nonzeros": 2}, {"kind": "gaussian"}])
def test_projecting_inside_equals_projecting_first(learner, options):
    R = Projection(30, 6, **options, rng=0)
    inside = clone(learner).set_params(n_components=6, **options).fit(X, y)
    assert inside.projection_ == R
    assert_array_equal(output(inside, Q), output(clone(learner).fit(R(X), y), R(Q)))


@each(LEARNERS)
def test_containers_and_units_do_not_matter(learner):
    expected = output(clone(learner).fit(X, y), Q)
    forms = [
        (sparse.coo_matrix, sparse.csc_array, 1),
        (sparse.csr_array, np.asfortranarray, 1),
        (pd.DataFrame, sparse.csr_matrix, 1),
        (lambda A: A.astype(">i2"),) * 2 + (1,),
        (lambda A: A + 2.0**30,) * 2 + (1,),
        (lambda A: (A * 2.0**83).astype(np.float32),) * 2 + (2.0**83,),
        (lambda A: (A * 2.0**-83).astype(np.float32),) * 2 + (2.0**-83,),
    ]
    for as_training, as_query, unit in forms:
        found = output(clone(learner).fit(as_training(X), y), as_query(Q))
        assert_allclose(found / (1 if hasattr(learner, "predict") else unit), expected, atol=1e-3)


@each(CLASSIFIERS)
def test_labels_of_any_type(learner):
    second = y == 1
    expected = clone(learner).fit(X, 2 * second - 1).predict(Q) > 0
    words = np.where(second, "yes", "no")
    for labels in second, 1 + second, words, words.tolist(), pd.Series(words, dtype="category"):
        model = clone(learner).fit(X, labels)
        assert_array_equal(model.predict(Q) == model.classes_[1], expected)
    with pytest.raises(ValueError, match="lacks a label in row 3"):
        clone(learner).fit(X, [*words[:3], np.nan, *words[4:]])


@each(LEARNERS)
def test_the_training_rows_may_change_afterwards(learner):
    rows = X.copy()
    model = clone(learner).fit(rows, y)
    expected = output(model, Q)
    rows[:] = 0
    assert_array_equal(output(model, Q), expected)


@each(CLASSIFIERS)
def test_identical_rows(learner):
    model = clone(learner).fit(np.ones((12, 3)), ["a"] * 9 + ["b"] * 3)
    assert model.predict([[1, 1, 1]]) == ["a"]


@each([LEARNERS[5], LEARNERS[8], LEARNERS[10]])
def test_threads_do_not_change_a_result(learner):
    rows, labels = make_blobs(5000, 4, cluster_std=3, random_state=1)
    one, two = (clone(learner).set_params(n_jobs=n).fit(rows, labels) for n in (1, 2))
    assert_array_equal(one.decision_function(rows), two.decision_function(rows))


@each(LEARNERS)
def test_distortion_falls_as_k_grows(learner):
    model = clone(learner).set_params(n_components=None).fit(X, y)
    coarse, fine = model.distortion(POINTS, [1, 24], n_trials=8, rng=0)
    assert coarse.value > 1.5 * fine.value >= 0
    with pytest.raises(ValueError, match="pass k"):
        model.distortion(POINTS)


@each([LEARNERS[0], *LEARNERS[6:]])
def test_a_full_rank_projection_distorts_nothing(learner):
    model = clone(learner).set_params(n_components=5).fit(X, y)
    assert model.distortion(POINTS, 30, n_trials=2, rng=0).value < 1e-6


@each([LEARNERS[6], LEARNERS[8], LEARNERS[10]])
def test_distortion_is_that_of_the_fitted_model(learner):
    model = clone(learner).set_params(n_components=5).fit(X, y)
    before = model.predict(POINTS)
    matrices = np.random.default_rng(0).normal(0, 5**-0.5, (300, 5, 30))
    changes = [np.mean(model.predict(POINTS @ R.T @ R) != before) for R in matrices]
    found = model.distortion(POINTS, mimic="plugin", n_trials=300, rng=0)
    assert abs(found.value - np.mean(changes)) < 4 * 2**0.5 * found.stderr


@each(CLASSIFIERS)
def test_holdout_certificate(learner):
    model = clone(learner).set_params(n_components=2).fit(X, y)
    errors = np.count_nonzero(model.predict(Q) != ANSWERS)
    expected = stats.beta.isf(0.01 / 3, errors + 1, len(Q) - errors)
    assert model.certificate(Q, ANSWERS, delta=0.01, n_choices=3).value == pytest.approx(expected)


def test_certificates_that_cannot_be_given():
    for learner in LEARNERS[0], LEARNERS[2], LEARNERS[6]:  # the linear model has three classes
        model = clone(learner).fit(X, y)
        with pytest.raises(ValueError, match="held-out rows"):
            model.certificate()
    with pytest.raises(ValueError, match="both X and y"):
        model.certificate(Q)
    with pytest.raises(ValueError, match="none of the classes"):
        model.certificate(Q, ANSWERS.astype(str))


@each(LEARNERS)
def test_every_bad_parameter_is_named(learner):
    for name in learner.get_params():
        if name in ("activation", "output_norm") and not learner.n_hidden:
            continue
        for value in "nonsense", -1.5:
            with pytest.raises((ValueError, TypeError), match=name):
                clone(learner).set_params(**{name: value}).fit(X, y)


def test_a_parameter_that_an_older_pickle_lacks_takes_its_default():
    model = learn.KNeighborsClassifier().fit(X, y)
    expected = model.predict(Q)
    del model.weights
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), expected)


def test_estimators_pickled_by_the_first_release_still_work():
    # Never rewrite this file: add another when the fitted state changes.
    rows, cases = pickle.loads(
        (Path(__file__).parents[1] / "stored/estimators1.pickle").read_bytes()
    )
    assert len(cases) == 15
    for model, expected in cases:
        found = model.predict(rows) if hasattr(model, "predict") else model.transform(rows)
        assert_allclose(found.toarray() if sparse.issparse(found) else found, expected, atol=1e-9)
        clone(model)


def test_a_quadratic_form_that_would_overflow_is_refused():
    X = np.random.default_rng(0).standard_normal((600, 2))
    with pytest.raises(ValueError, match="rescale"):
        learn.CompressiveQuadraticClassifier(random_state=0).fit(X * 1e-158, X.prod(axis=1) > 0)


def test_the_linear_regularised_model_has_the_halfspace_certificate():
    X = np.random.default_rng(0).standard_normal((400, 3))
    model = learn.DistortionRegularizedClassifier(random_state=0).fit(X, y := X[:, 0] > 0)
    errors = int((model.predict(X) != y).sum())
    assert model.certificate().value == bounds.halfspace(errors, 400, 3).value
    with pytest.raises(ValueError, match="cannot certify"):
        model.set_params(n_hidden=2).fit(X, y).certificate()
