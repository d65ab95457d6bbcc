"""A certificate is not fooled by training rows or copies, and a model stores no needless row."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from stored import storable

from fastrp import bounds, learn

pytestmark = pytest.mark.filterwarnings("error")

DRAW = np.random.default_rng(0)
X, Q = DRAW.standard_normal((2, 400, 6)) * (DRAW.random((2, 400, 6)) < 0.8)
y, ANSWERS = DRAW.integers(2, size=(2, 400))
ORDER = DRAW.permutation(400)


def plain_bound(model, rows, labels):
    return bounds.holdout(int((model.predict(rows) != labels).sum()), len(labels)).value


@pytest.mark.parametrize("as_training", [np.asarray, np.float32, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("n_components", [None, 3])
def test_any_copy_of_the_training_set_is_refused(as_training, n_components):
    model = learn.CompressiveLinearClassifier(n_components=n_components, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(as_training(X), y)))
    for form in as_training, np.ndarray.tolist, sparse.coo_matrix:
        with pytest.raises(ValueError, match="used in fitting"):
            model.certificate(form(X[ORDER]), y[ORDER])
    assert model.certificate(Q, ANSWERS).value == plain_bound(model, Q, ANSWERS) > 0.5


def test_rows_that_float32_cannot_tell_apart():
    model = learn.KNeighborsClassifier(1).fit(X + 1.7e9, y)
    assert model.certificate(Q + 1.7e9, ANSWERS).value == plain_bound(model, Q + 1.7e9, ANSWERS)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        learn.KNeighborsClassifier(1),
        learn.KNeighborsClassifier(1, metric="cosine", n_components=3, random_state=0),
        learn.LipschitzClassifier(),
        learn.GammaNetClassifier(1e-9),
        learn.MarginNearestNeighbor(0),
    ],
)
def test_stored_rows_do_not_improve_a_certificate(model, form):
    model = clone(model).fit(form(X), y)
    with pytest.raises(ValueError, match="used in fitting"):
        model.certificate(form(X[:5]), y[:5])
    mixed = model.certificate(form(np.vstack([Q, X[:100]])), np.append(ANSWERS, y[:100]))
    assert mixed.value == plain_bound(model, Q, ANSWERS)


def test_unlabelled_rows_are_not_held_out_either():
    model = learn.DistortionRegularizedClassifier(tol=0.1, random_state=0).fit(X, y, X_unlabeled=Q)
    for rows in X, Q:
        with pytest.raises(ValueError, match="used in fitting"):
            model.certificate(rows, y)


def test_copies_do_not_improve_a_held_out_certificate():
    model = learn.CompressiveLinearClassifier().fit(X, y)
    repeated = model.certificate(Q.repeat(8, axis=0), ANSWERS.repeat(8))
    assert repeated.value == plain_bound(model, Q, ANSWERS)
    # If the repeats are true draws, a wrong row that is common must count each time.
    rows = np.append(np.arange(400), [np.argmax(model.predict(Q) != ANSWERS)] * 4000)
    assert model.certificate(Q[rows], ANSWERS[rows]).value > 0.9


@pytest.mark.parametrize(
    "model",
    [
        learn.CompressiveLinearClassifier(),
        learn.CompressiveQuadraticClassifier(tol=1e-3),
        learn.GammaNetClassifier(1e-3),
        learn.GammaNetClassifier("certificate"),
        learn.KNeighborsClassifier(1),
        learn.KNeighborsClassifier(5),
    ],
)
def test_copies_do_not_certify_a_model_of_random_labels(model):
    rows = np.random.default_rng(0).standard_normal((20, 12)).repeat(200, axis=0)
    model = clone(model).set_params(random_state=0).fit(rows, y[:20].repeat(200))
    assert model.certificate().value > 0.5  # which is its true error rate


@pytest.mark.parametrize(
    "model",
    [
        learn.CompressiveLinearClassifier(),
        learn.CompressiveQuadraticClassifier(),
        learn.CompressiveMLPClassifier(n_hidden=2),
        learn.CompressiveMLPRegressor(n_hidden=2),
        learn.DistortionRegularizedClassifier(),
    ],
)
def test_a_trained_model_stores_nothing_for_each_row(model):
    model = clone(model).set_params(tol=0.1, random_state=0)
    few, many = (len(pickle.dumps(model.fit(X[:n], y[:n]))) for n in (40, 400))
    assert many - few < 10  # the counts of rows and errors take a byte more each


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [learn.GammaNetClassifier(2), learn.MarginNearestNeighbor(0.7)])
def test_a_dropped_row_is_not_stored(model, form):
    stored = pickle.dumps(model.fit(form(X), y))
    found = [row for row in range(400) if X[row][X[row] != 0][0].tobytes() in stored]
    assert found == sorted(model.prototype_indices_) and len(found) < 300


def test_a_pickle_with_a_hash_for_each_row_sheds_them_and_still_knows_its_training_set():
    release = pickle.loads((Path(__file__).parents[1] / "stored/objects3.pickle").read_bytes())
    stored = release["objects"]["CompressiveLinearClassifier"][0]
    model = pickle.loads(stored)
    assert b"_seen" in stored and b"_seen" not in pickle.dumps(model)
    with pytest.raises(ValueError, match="used in fitting"):
        model.certificate(storable.X[::-1], storable.y[::-1])
    assert model.certificate().value == clone(model).fit(storable.X, storable.y).certificate().value


@pytest.mark.parametrize("learner", [learn.CompressiveLinearClassifier, learn.GammaNetClassifier])
def test_a_certificate_is_vacuous_if_the_commonest_class_does_as_well(learner):
    rng = np.random.default_rng(0)
    for share, is_vacuous in (0.5, False), (0.002, True):
        y = np.arange(1000) % 500 < 500 * share
        rows = rng.standard_normal((1000, 2)) + 20 * y[:, None]
        model = learner(random_state=0).fit(rows[:500], y[:500])
        for bound in model.certificate(), model.certificate(rows[500:], y[500:]):
            assert bound.guessing == pytest.approx(share) and bound.value < 0.5
            assert bound.vacuous is is_vacuous
