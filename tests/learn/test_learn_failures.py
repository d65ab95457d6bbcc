"""A call that fails leaves an estimator as it was."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from fastrp import Projection, learn, random_projection

KINDS = [getattr(learn, name) for name in learn.__all__]
KINDS += [getattr(random_projection, name) for name in random_projection.__all__[:3]]
X = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 6))).add_prefix("x")
y = np.arange(40) % 2
NARROWER = X.to_numpy()[:, :5]


def assert_unchanged_by(model, call, *arguments, error=ValueError, **keywords):
    before = dict(vars(model))
    with pytest.raises(error):
        call(*arguments, **keywords)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def interrupt(*arguments, **keywords):
    raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_or_interrupted_fit_changes_nothing(kind, monkeypatch):
    fitted = kind(n_components=3)
    if hasattr(fitted, "max_iter"):
        fitted.set_params(max_iter=2)
    assert fitted.fit(X, y) is fitted and list(fitted.feature_names_in_) == list(X)
    with_nan = np.where(np.arange(40)[:, None] == 39, np.nan, NARROWER)
    monkeypatch.setattr("fastrp.learn._network.train", interrupt)
    for model in fitted, clone(fitted):
        assert_unchanged_by(model, model.set_params, n_components=2, misspelt=1)
        for name in {"fit", "fit_transform"} & set(dir(model)):
            fit = getattr(model, name)
            assert_unchanged_by(model, fit, with_nan, y)
            if hasattr(model, "predict"):
                assert_unchanged_by(model, fit, NARROWER, y[1:])
            with monkeypatch.context() as patch:
                patch.setattr(Projection, "__init__", interrupt)
                assert_unchanged_by(model, fit, NARROWER, y, error=KeyboardInterrupt)


def test_a_graph_that_cannot_be_made_leaves_the_old_index():
    model = learn.KNeighborsTransformer(5).fit(X)
    assert_unchanged_by(model, model.fit_transform, NARROWER[:5])
