"""The validation curve of the learners that choose their own scale."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold

from fastrp.learn import GammaNetClassifier, MarginNearestNeighbor

rng = np.random.default_rng(0)
X = rng.random((200, 2))
y = (X[:, 0] > 0.5) ^ (rng.random(200) < 0.15)
SCALES = {GammaNetClassifier: "gamma", MarginNearestNeighbor: "margin"}


@pytest.mark.parametrize("learner", SCALES)
def test_each_point_is_what_a_fit_at_that_scale_gives_on_the_held_out_rows(learner):
    model = learner(random_state=0).fit(X, y)
    curve, name = model.validation_curve_, SCALES[learner]
    held, kept = np.split(np.random.default_rng(0).permutation(200), [50])
    kept.sort()
    fits = [learner(**{name: scale}).fit(X[kept], y[kept]) for scale in curve["scale"]]
    assert_array_equal(curve["error"], [np.mean(fit.predict(X[held]) != y[held]) for fit in fits])
    assert_array_equal(curve["n_prototypes"], [len(fit.prototype_indices_) for fit in fits])
    assert len(fits) > 10 and (np.diff(curve["scale"]) > 0).all()
    assert (
        getattr(model, f"{name}_") in curve["scale"][curve["error"] < curve["error"].min() + 0.07]
    )


# Sixty patients of eight rows each, whose labels are random: the true error rate is one half.
PATIENTS = np.arange(60).repeat(8)
COPIES, DIAGNOSES = rng.standard_normal((60, 4))[PATIENTS], rng.integers(2, size=60)[PATIENTS]
VISITS = COPIES + 1e-3 * rng.standard_normal(COPIES.shape)


@pytest.mark.parametrize("learner", SCALES)
def test_equal_rows_and_groups_stay_on_one_side(learner):
    def least_error(*data):
        return learner(random_state=0).fit(*data).validation_curve_["error"].min()

    assert least_error(VISITS, DIAGNOSES) < 0.05  # each held-out row has a near twin
    assert least_error(COPIES, DIAGNOSES) > 0.25
    for groups in PATIENTS, PATIENTS.astype(str), 2**62 + PATIENTS:  # floats would merge the last
        assert least_error(VISITS, DIAGNOSES, groups) == least_error(VISITS, DIAGNOSES, PATIENTS)
        assert least_error(VISITS, DIAGNOSES, groups) > 0.25
    with pytest.raises(ValueError, match="needs two groups"):
        least_error(VISITS, DIAGNOSES, 0 * PATIENTS)
    with pytest.raises(ValueError, match="groups must hold one label for each of 480 rows"):
        least_error(VISITS, DIAGNOSES, PATIENTS[1:])


@pytest.mark.parametrize("learner", SCALES)
def test_groups_are_routed_as_metadata(learner):
    with config_context(enable_metadata_routing=True):
        model = learner().set_fit_request(groups=True)
        search = GridSearchCV(model, {"random_state": [0]}, cv=GroupKFold(2), error_score="raise")
        search.fit(VISITS, DIAGNOSES, groups=PATIENTS)
    assert search.best_estimator_.validation_curve_["error"].min() > 0.25


def test_grouped_rows_certify_nothing():
    with pytest.raises(ValueError, match="fitted without groups"):
        GammaNetClassifier(0.5).fit(VISITS, DIAGNOSES, PATIENTS).certificate()
    with pytest.raises(ValueError, match="needs independent rows"):
        GammaNetClassifier("certificate").fit(VISITS, DIAGNOSES, PATIENTS)


@pytest.mark.parametrize("learner", SCALES)
def test_there_is_no_curve_without_validation(learner):
    with pytest.raises(NotFittedError):
        _ = learner().validation_curve_
    refitted = learner().fit(X, y).set_params(**{SCALES[learner]: 0.01}).fit(X, y)
    assert refitted.validation_curve_ is None
    stored = pickle.loads((Path(__file__).parents[1] / "stored/objects1.pickle").read_bytes())
    assert pickle.loads(stored["objects"][learner.__name__][0]).validation_curve_ is None
