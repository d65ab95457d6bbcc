"""scikit-learn's validation never changes a value or a label on its way to a learner."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastrp import bounds, learn
from fastrp.random_projection import GaussianRandomProjection

BIG = 1_700_000_000_000_000_001  # float64 holds only multiples of 256 here
MIXED = {"time": [BIG, BIG + 100], "size": [0.5, 0.5]}
DATED = {"day": [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], "size": [0.5, 1.5]}
REFUSED = {
    "int64": (np.array([[BIG, 0], [BIG + 100, 0]]), "float64"),
    "sparse int64": (sparse.csr_array([[BIG, 0], [BIG + 100, 0]]), "float64"),
    "objects": (np.array([[BIG, 0.5], [BIG + 100, 0.5]], object), "float64"),
    "list": ([[BIG, 0.5], [BIG + 100, 0.5]], "float64"),
    "pandas": (pd.DataFrame(MIXED), "float64"),
    "nullable pandas": (pd.DataFrame(MIXED).convert_dtypes(), "float64"),
    "polars": (pl.DataFrame(MIXED), "float64"),
    "Arrow": (pa.table(MIXED), "float64"),
    "pandas dates": (pd.DataFrame(DATED).astype({"day": "datetime64[ns]"}), "'day'"),
    "polars dates": (pl.DataFrame(DATED), "'day'"),
    "NumPy dates": (np.array([[1, 2], [3, 4]], "datetime64[D]"), "real numbers"),
    "Arrow null": (pa.table({"a": pa.array([1, None]).dictionary_encode(), "b": [1, 2]}), "row 1"),
    "text": (np.array([["1", "2"], ["3", "4"]], object), "real numbers"),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize(
    "model",
    [
        learn.KNeighborsClassifier(1),
        learn.KNeighborsClassifier(1, n_components=1),
        learn.CompressiveLinearClassifier(),
    ],
)
def test_values_that_a_conversion_would_change_are_refused(model, name):
    rows, message = REFUSED[name]
    model.fit(np.eye(2), [0, 1])
    for call in model.predict, lambda X: model.fit(X, [0, 1]):
        with pytest.raises((ValueError, TypeError), match=message):
            call(rows)


def test_a_transformer_refuses_them_too():
    for name in "int64", "sparse int64", "pandas", "polars dates":
        rows, message = REFUSED[name]
        with pytest.raises((ValueError, TypeError), match=message):
            GaussianRandomProjection(1).fit_transform(rows)


@pytest.mark.parametrize("n_components", [None, 2])
@pytest.mark.parametrize("name", learn.__all__)
def test_rows_whose_squares_underflow_are_refused_by_every_learner(name, n_components):
    rows = 1e-170 * np.random.default_rng(0).standard_normal((20, 3))
    with pytest.raises(ValueError, match="rescale"):
        getattr(learn, name)(n_components=n_components).fit(rows, np.arange(20) % 2)


def test_a_frame_of_several_types_gives_scikit_learns_float_type():
    frame = pd.DataFrame({"size": np.float32([1, 2]), "flag": [True, False]})
    model = GaussianRandomProjection(2, random_state=0)
    found = model.fit_transform(frame)
    assert_array_equal(found, model.fit_transform(np.float32([[1, 1], [2, 0]])), strict=True)


@pytest.mark.parametrize("other", [7, -1])
@pytest.mark.parametrize("form", [list, pd.Series])
def test_labels_never_pass_through_floats(form, other):
    labels = [0xF00DF00DF00DF00D, 0xF00DF00DF00DF00E, other]
    model = learn.KNeighborsClassifier(1).fit(np.eye(3), form(labels))
    assert model.predict(np.eye(3)).tolist() == labels
    swapped = form([labels[1], labels[0], other])
    assert model.certificate(2 * np.eye(3), swapped).value == bounds.holdout(2, 3).value


def test_columns_of_labels_keep_their_own_types():
    table = pd.DataFrame({"id": [BIG, BIG + 1], "grade": [1.0, 2.0]})
    predicted = learn.KNeighborsClassifier(1).fit(np.eye(2), table).predict(np.eye(2))
    assert predicted.tolist() == [[BIG, 1.0], [BIG + 1, 2.0]]


FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((20, 3)))
LABELS = pd.Series(np.arange(20) % 2)


@pytest.mark.parametrize("name", learn.__all__)
def test_targets_whose_index_is_in_another_order_are_refused(name):
    with pytest.raises(ValueError, match="index of y lists the rows of X in another order"):
        getattr(learn, name)().fit(FRAME, LABELS[::-1])


@pytest.mark.parametrize("kind", [learn.GammaNetClassifier, learn.MarginNearestNeighbor])
def test_so_are_groups_and_held_out_labels(kind):
    with pytest.raises(ValueError, match="index of groups"):
        kind().fit(FRAME, LABELS, groups=pd.Series(np.arange(20) // 2)[::-1])
    with pytest.raises(ValueError, match="index of y"):
        kind().fit(FRAME, LABELS).certificate(FRAME + 1, LABELS[::-1])


def test_numbered_columns_in_another_order_are_refused():
    predict = learn.KNeighborsClassifier(1).fit(FRAME, LABELS).predict
    for call in predict, GaussianRandomProjection(2).fit(FRAME).transform:
        assert_array_equal(call(FRAME), call(FRAME.to_numpy()))
        with pytest.raises(ValueError, match="put them in the same order"):
            call(FRAME[[2, 1, 0]])
