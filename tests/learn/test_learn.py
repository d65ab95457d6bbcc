"""What every learner owes to scikit-learn and to its users."""

import pickle
import tracemalloc
from pathlib import Path

import joblib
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
from support.odd_arrays import OnlyDLPack, containers, sparse_frame
from threadpoolctl import ThreadpoolController

from fastrp import Projection, bounds, learn
from fastrp.learn import _prototypes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def few_scales(monkeypatch):
    """These tests fit hundreds of times, and none is about how well a scale is chosen."""
    monkeypatch.setattr(_prototypes, "_RADII", 4)
    monkeypatch.setattr(_prototypes, "_CONFLICT_SHARES", (0.1,))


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
# These have the code of the first two learners, but for what `test_learn_drop_in.py` tests.
DROP_INS = [
    learn.NearestNeighbors(),
    learn.KNeighborsRegressor(),
    learn.RadiusNeighborsTransformer(),
]
CLASSIFIERS = [each for each in LEARNERS if is_classifier(each)]

POINTS, LABELS = make_blobs(240, 30, centers=3, cluster_std=3, random_state=0)
POINTS = POINTS.round()
X, y, Q, ANSWERS = POINTS[:180], LABELS[:180], POINTS[180:], LABELS[180:]


def each(learners):
    return pytest.mark.parametrize("learner", learners, ids=lambda e: type(e).__name__)


def output(model, rows):
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows).toarray()


def briefly(learner, max_iter=3):
    learner = clone(learner)
    return learner.set_params(max_iter=max_iter) if hasattr(learner, "max_iter") else learner


def test_every_learner_is_covered():
    assert {type(learner).__name__ for learner in LEARNERS + DROP_INS} == set(learn.__all__)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each(LEARNERS + DROP_INS)
def test_check_estimator(learner):
    check_estimator(briefly(learner, 4))


@each(LEARNERS)
def test_pipeline_parallel_grid_search_and_pickle(learner):
    last = [] if hasattr(learner, "predict") else [LogisticRegression()]
    pipeline = make_pipeline(StandardScaler(), learner, *last)
    grid = {f"{pipeline.steps[1][0]}__n_components": [1, 20]}
    with joblib.parallel_config("threading"):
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
    far_columns = 2.0**30 * (np.arange(30) % 3 == 0)
    forms = [
        (sparse.coo_matrix, sparse.csc_array, 1),
        (sparse.csr_array, np.asfortranarray, 1),
        (pd.DataFrame, sparse.csr_matrix, 1),
        (lambda A: A.astype(">i2"),) * 2 + (1,),
        (lambda A: A + 2.0**30,) * 2 + (1,),
        (lambda A: sparse.csr_array(A + 2.0**30),) * 2 + (1,),
        (lambda A: sparse.csr_array(A + far_columns), lambda A: A + far_columns, 1),
        (lambda A: (A * 2.0**83).astype(np.float32),) * 2 + (2.0**83,),
        (lambda A: (A * 2.0**-83).astype(np.float32),) * 2 + (2.0**-83,),
    ]
    for as_training, as_query, unit in forms:
        found = output(clone(learner).fit(as_training(X), y), as_query(Q))
        assert_allclose(found / (1 if hasattr(learner, "predict") else unit), expected, atol=1e-3)


@each([LEARNERS[1], LEARNERS[6]])
def test_other_libraries_containers(learner):
    rows, queries = X.astype(np.float32), Q.astype(np.float32)
    expected = output(clone(learner).fit(rows, y), queries)
    for name, form in containers().items():
        model = clone(learner).fit(form(rows), OnlyDLPack(y))
        assert_array_equal(output(model, form(queries)), expected, name)
        assert model.n_features_in_ == 30


def test_a_sparse_frame_stays_sparse_and_keeps_its_names():
    frame = sparse_frame(X).rename(columns="x{}".format).assign(x0=X[:, 0])  # one dense column
    model = learn.LipschitzClassifier().fit(frame, y)
    assert sparse.issparse(model._points)
    assert_array_equal(model.predict(frame), y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])


def test_every_form_of_rng_is_a_random_state():
    for make in lambda: np.random.PCG64(3), lambda: [1, 2], lambda: 2**100:
        model = learn.KNeighborsClassifier(n_components=4, random_state=make()).fit(X, y)
        assert model.projection_ == Projection(30, 4, rng=make())


@each([LEARNERS[5], LEARNERS[9]])
def test_no_refusal_quotes_much_data(learner):
    essays = np.full(180, "word " * 999, object)
    for rows, labels in [
        (X[:, 0] / 7, y),
        (X * 1j, y),
        (essays[0], y),
        (pd.DataFrame({"text": essays}), y),
        (X, essays),
        (X, np.arange(180) / 7j),
    ]:
        with pytest.raises((ValueError, TypeError)) as caught:
            briefly(learner).fit(rows, labels)
        assert len(str(caught.value)) < 300


@each(CLASSIFIERS)
def test_labels_of_any_type(learner):
    second = y == 1
    expected = clone(learner).fit(X, second).predict(Q)
    words = np.where(second, "yes", "no")
    strings = words.astype(np.dtypes.StringDType(na_object=np.nan))
    for labels in 1 + second, words.tolist(), strings, pd.Series(words, dtype="category"):
        model = clone(learner).fit(X, labels)
        assert_array_equal(model.predict(Q) == model.classes_[1], expected)
    strings[3] = np.nan
    for labels in strings, strings.tolist(), list(np.ma.masked_array(y, np.arange(180) == 3)):
        with pytest.raises(ValueError, match="lacks a label in row 3"):
            clone(learner).fit(X, labels)


def test_masked_rows_in_a_list_are_refused():
    masked = np.ma.masked_array(X, np.arange(X.size).reshape(X.shape) == 150)
    for rows, targets in (list(masked), y), (X, list(masked[:, :1])), (X, list(masked[:, 0])):
        with pytest.raises(ValueError, match="masked value in row 5"):
            learn.CompressiveMLPRegressor().fit(rows, targets)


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


@each(LEARNERS[5:])  # the others only search
def test_neither_our_threads_nor_those_of_blas_change_a_result(learner, monkeypatch):
    rows, labels = make_blobs(2100, 130, cluster_std=20, random_state=1)  # two blocks of rows
    pools, results = ThreadpoolController(), []
    for n in 1, 2:
        with pools.limit(limits=n), monkeypatch.context() as patch:
            for pool in pools.lib_controllers:  # nor may a fit set a limit, even for a while
                patch.setattr(type(pool), "set_num_threads", None)
            model = briefly(learner).set_params(n_jobs=n).fit(rows, labels)
            results.append(getattr(model, "decision_function", model.predict)(rows[:300]))
    assert_array_equal(*results)


def traced(call):
    """Return the result, and the most bytes that were held on the way."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_the_cells_of_a_net_vote_without_a_count_for_every_class():
    rows = np.random.default_rng(0).random((2000, 2))
    model, peak = traced(lambda: learn.GammaNetClassifier(1e-9).fit(rows, np.arange(2000)))
    assert_array_equal(model.prototype_labels_, np.arange(2000))
    assert peak < 8e6  # those counts take 32 MB


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("learner", "n_classes"),
    [
        (learn.KNeighborsClassifier(3, weights="distance"), 5000),
        (learn.GammaNetClassifier(1e-9), 500),
        (learn.MarginNearestNeighbor(0), 100),
        (learn.LipschitzClassifier(n_jobs=1), 30),
        (learn.CompressiveLinearClassifier(max_iter=1), 200),
        (learn.CompressiveMLPClassifier(max_iter=1, n_hidden=2, random_state=0), 200),
    ],
    ids=lambda each: type(each).__name__,
)
def test_predicting_never_holds_a_score_for_every_class(learner, n_classes):
    rows = np.random.default_rng(0).random((10_000, 2))
    learner.fit(rows[:n_classes], np.arange(n_classes))
    predicted, peak = traced(lambda: learner.predict(rows))
    assert peak < min(6e6, 6 * len(rows) * n_classes)  # a score takes 8 bytes
    assert_array_equal(predicted[-99:], learner._scores(rows[-99:]).argmax(axis=1))


@each(LEARNERS)
def test_distortion_falls_as_k_grows(learner):
    model = clone(learner).set_params(n_components=None).fit(X, y)
    coarse, fine = model.distortion(POINTS, [1, 24], n_trials=4, rng=0)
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
    with pytest.raises(ValueError, match="used in fitting"):
        model.certificate(X, y)


def test_certificates_that_cannot_be_given():
    for learner in LEARNERS[2], LEARNERS[5], LEARNERS[6]:  # the linear model has three classes
        model = clone(learner).fit(X, y)
        with pytest.raises(ValueError, match="held-out rows"):
            model.certificate()
    with pytest.raises(ValueError, match="both X and y"):
        model.certificate(Q)
    with pytest.raises(ValueError, match="none of the classes"):
        model.certificate(Q, ANSWERS.astype(str))


@each(LEARNERS + DROP_INS)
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


@pytest.mark.parametrize(
    "name",
    [
        "GammaNetClassifier",
        "MarginNearestNeighbor",
        "KNeighborsClassifier",
        "KNeighborsTransformer",
    ],
)
def test_a_pickle_from_before_the_newer_parameters_can_be_cloned_and_refitted(name):
    stored = pickle.loads((Path(__file__).parents[1] / "stored/objects1.pickle").read_bytes())
    model = pickle.loads(stored["objects"][name][0])
    fresh = getattr(learn, name)(n_components=3, random_state=0)
    assert set(fresh.get_params()) - set(vars(model))
    assert model.get_params() == fresh.get_params() and repr(model) == repr(fresh)
    for refitted in clone(model).fit(X, y), model.fit(X, y):
        assert_array_equal(output(refitted, Q), output(fresh.fit(X, y), Q))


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
