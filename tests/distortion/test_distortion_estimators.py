"""Fitted scikit-learn models, against their own predictions on the reconstructed rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastrp import Projection, compressive_distortion, distortion_bound
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp.distortion import Linear, Lipschitz
from fastrp.learn import GammaNetClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((90, 8)) + 0.3
TARGET = np.exp(X[:, 0] / 2) + 3
TWO = np.where(X[:, 0] + X[:, 1] > 1, "yes", "no")
THREE = np.array(["c", "a", "b"])[X[:, :3].argmax(axis=1)]
SEEDS = trial_seeds(0, Purpose.DISTORTION, 4).tolist()
RESTORED = [X @ R.T @ R for R in (Projection(8, 4, rng=seed).matrix() for seed in SEEDS)]
OVO = svm.SVC(kernel="linear", decision_function_shape="ovo")


def mlp(kind, sizes, activation):
    options = {"solver": "lbfgs", "max_iter": 5, "alpha": 5, "random_state": 0}
    return kind(hidden_layer_sizes=sizes, activation=activation, **options)


class Cautious(linear_model.LogisticRegression):
    """Its threshold is so near 0 that no row of X lies between the two."""

    def predict(self, X):
        return self.classes_[1 * (self.decision_function(X) > 1e-4)]


def scores(model, rows):
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    if isinstance(model, MLPClassifier):
        return np.diff(model.predict_log_proba(rows))
    return np.diff(model.predict_proba(rows)) if hasattr(model, "classes_") else model.predict(rows)


def measured(model, data=X, **options):
    return compressive_distortion(model, data, 4, n_trials=4, rng=0, **options).samples


@pytest.mark.parametrize(
    ("model", "y", "has_bound"),
    [
        (linear_model.Ridge(), TARGET, True),
        (linear_model.LinearRegression(), X[:, :2] + 1, True),
        (linear_model.LogisticRegression(), TWO, True),
        (linear_model.LogisticRegression(), THREE, True),
        (linear_model.RidgeClassifier(fit_intercept=False), TWO, True),
        (LinearDiscriminantAnalysis(), THREE, True),
        (svm.SVC(kernel="linear"), TWO, True),
        (mlp(MLPRegressor, (5,), "logistic"), TARGET, True),
        (mlp(MLPRegressor, (5, 3, 4), "relu"), X[:, :2], True),
        (mlp(MLPRegressor, (), "relu"), TARGET, True),
        (mlp(MLPClassifier, (5,), "identity"), TWO, True),
        # These have a coef_ but do not predict X @ coef_ + intercept_.
        (svm.SVC(kernel="linear"), THREE, False),
        (linear_model.PoissonRegressor(), TARGET, False),
        (PLSRegression(2), TARGET, False),
        # And these have none.
        (svm.SVC(), TWO, False),
        (DecisionTreeClassifier(random_state=0), TWO, False),
        (make_pipeline(StandardScaler(), linear_model.LogisticRegression()), TWO, False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_prediction_changes(model, y, has_bound):
    model.fit(X, y)
    changes = [(scores(model, x) - scores(model, X)).reshape(len(X), -1) for x in RESTORED]
    assert_allclose(measured(model), np.linalg.norm(changes, axis=2).mean(axis=1), rtol=1e-6)
    if has_bound:
        assert (
            compressive_distortion(model, X, 4, rng=0).value < distortion_bound(model, X, 4).value
        )
    else:
        with pytest.raises(ValueError, match="No bound covers"):
            distortion_bound(model, X, 4)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (linear_model.LogisticRegression(), THREE),
        (mlp(MLPClassifier, (6,), "tanh"), THREE),
        (mlp(MLPClassifier, (6,), "tanh"), TWO),
        (OneVsRestClassifier(svm.SVC(decision_function_shape="ovo")), THREE),
        (GammaNetClassifier(2.5), THREE),  # has no scores
        # The top score of these is not their prediction.
        (OVO, THREE),
        (make_pipeline(StandardScaler(), OVO), THREE),
        (GridSearchCV(svm.SVC(), {"decision_function_shape": ["ovo"]}, cv=2), THREE),
        (RFE(OVO, n_features_to_select=6), THREE),
        (BaggingClassifier(OVO, 3, random_state=0), THREE),
        (FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.1), TWO),
        (KNeighborsClassifier(2), TWO),  # its votes tie
        (Cautious(), TWO),
    ],
)
def test_label_changes(model, y):
    before = model.fit(X, y).predict(X)
    after = np.array([model.predict(x) for x in RESTORED])
    assert_allclose(measured(model, loss="zero_one"), np.mean(after != before, axis=1))
    changed = (after == y) != (before == y)
    assert_allclose(measured(model, loss="zero_one", y=pd.Categorical(y)), changed.mean(axis=1))
    last = y == y[0]
    found = measured(model, X[last], loss="zero_one", y=y[last])
    assert_allclose(found, changed[:, last].mean(axis=1))
    with pytest.raises(ValueError, match="labels that it was fitted on"):
        measured(model, loss="zero_one", y=np.arange(len(X)) % 2)


def test_only_a_true_halfspace_has_its_flips_bounded():
    model = linear_model.LogisticRegression().fit(X, TWO)
    plain = Linear(model.coef_, model.intercept_)
    assert_allclose(measured(model, loss="zero_one"), measured(plain, loss="zero_one"))
    assert distortion_bound(model, X, 4, loss="zero_one").value < 0.5
    assert measured(Lipschitz(model), loss="zero_one").max() > 0
    cautious = Cautious().fit(X, TWO)
    assert (cautious.predict(X) == model.predict(X)).all()
    with pytest.raises(ValueError, match="No bound covers"):
        distortion_bound(cautious, X, 4, loss="zero_one")
    with pytest.raises(ValueError, match="do not name the class"):
        measured(Lipschitz(cautious), loss="zero_one")


def test_probabilities_have_limits():
    for y, most in (TWO, 2), (THREE, 2**0.5):
        model = DecisionTreeClassifier(random_state=0).fit(X, y)
        assert compressive_distortion(model, X, 4, n_trials=2).limits == (0, most)


FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


@pytest.mark.filterwarnings("error:X does not have valid feature names")
@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(
    "model", [linear_model.Ridge(), mlp(MLPRegressor, (3,), "tanh"), svm.SVR()]
)
def test_data_frames_keep_their_column_names(model, library):
    build = getattr(pytest.importorskip(library), FRAMES[library])
    columns = list(zip("abcdefgh", X.T, strict=True))
    frame, backwards = build(dict(columns)), build(dict(columns[::-1]))
    expected = measured(model.fit(X, TARGET))
    assert_allclose(measured(model.fit(frame, TARGET), frame), expected)
    with pytest.raises(ValueError, match=r"X_fit has the columns .* column 0 is 'h'"):
        measured(model, frame, mimic="least_squares", X_fit=backwards)
    if hasattr(model, "feature_names_in_"):  # an older scikit-learn sees no names in Arrow
        for call in compressive_distortion, distortion_bound:
            with pytest.raises(ValueError, match="feature names"):
                call(model, backwards, 4)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mlp(MLPClassifier, (6,), "tanh"), X[:, :3] > 0),
        (linear_model.RidgeClassifier(), 1 * (X[:, :3] > 0)),
    ],
)
def test_scores_that_are_not_rivals_have_no_top_class(model, y):
    assert measured(model.fit(X, y)).min() > 0
    with pytest.raises(ValueError, match="does not name its class"):
        measured(model, loss="zero_one")


def test_two_labels_a_row_are_not_two_classes():
    model = OneVsRestClassifier(DecisionTreeClassifier(random_state=0)).fit(X, X[:, :2] > 0)
    changes = [model.predict_proba(x) - model.predict_proba(X) for x in RESTORED]
    assert_allclose(measured(model), np.linalg.norm(changes, axis=2).mean(axis=1))


def test_hidden_centring_is_noticed_in_small_units():
    model = PLSRegression(2).fit(X / 1e8, TARGET)
    errors = np.abs([model.predict(x / 1e8) - TARGET for x in [X, *RESTORED]])
    found = measured(model, X / 1e8, y=TARGET, loss="absolute")
    assert_allclose(found, np.abs(errors[1:] - errors[0]).mean(axis=1))


def test_sparse_coefficients():
    model = linear_model.LogisticRegression().fit(X, TWO)
    expected = measured(model)
    assert_allclose(measured(model.sparsify()), expected)


def test_refusals():
    with pytest.raises(NotFittedError):
        measured(linear_model.Ridge())
    with pytest.raises(ValueError, match="8 columns but the model takes 4"):
        measured(linear_model.Ridge().fit(X[:, :4], TARGET))
