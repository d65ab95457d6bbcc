"""The drop-in transformers, against scikit-learn's own."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, get_config
from sklearn import random_projection as theirs
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support.oracles import dense, peak_bytes

from fastrp import Projection
from fastrp import random_projection as ours
from fastrp._core.seeds import KINDS
from fastrp.random_projection import (
    GaussianRandomProjection,
    RandomProjection,
    SparseRandomProjection,
    johnson_lindenstrauss_min_dim,
)

NAMES = ["GaussianRandomProjection", "SparseRandomProjection"]
COUNTS = np.random.default_rng(0).poisson(0.7, (12, 60))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transformer",
    [GaussianRandomProjection(2), SparseRandomProjection(2)]
    + [RandomProjection(2, kind, dense_output=False) for kind in KINDS],
    ids=repr,
)
def test_check_estimator(transformer):
    check_estimator(transformer)


@pytest.mark.parametrize("name", [*NAMES, "johnson_lindenstrauss_min_dim"])
def test_signatures_are_scikit_learns(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(ours) == described(theirs)


@pytest.mark.parametrize("name", NAMES)
def test_fitted_attributes_include_scikit_learns(name):
    X = pd.DataFrame(COUNTS).add_prefix("x")
    mine, reference = (
        getattr(module, name)(5, compute_inverse_components=True).fit(X)
        for module in (ours, theirs)
    )
    for attribute in (key for key in vars(reference) if key.endswith("_")):
        found, expected = getattr(mine, attribute), getattr(reference, attribute)
        assert np.shape(found) == np.shape(expected)
        if "components_" not in attribute or np.ndim(expected) == 0:
            assert_array_equal(found, expected)
        else:
            assert (type(found), found.dtype) == (type(expected), expected.dtype)
    assert_array_equal(mine.get_feature_names_out(), reference.get_feature_names_out())


@pytest.mark.parametrize(
    ("name", "options"),
    [(NAMES[0], {})] + [(NAMES[1], o) for o in ({}, {"dense_output": True}, {"density": 1.0})],
)
@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_output_types_are_scikit_learns(name, options, container):
    dtypes = [np.float32, np.float64, np.uint8, np.int64, bool]
    for fitted_on in dtypes[:3]:
        mine, reference = (
            getattr(module, name)(20, random_state=0, **options).fit(COUNTS.astype(fitted_on))
            for module in (ours, theirs)
        )
        for dtype in dtypes:
            X = container(COUNTS.astype(dtype))
            if options.get("dense_output") and (fitted_on == np.float32) != (dtype == np.float32):
                continue  # scikit-learn refuses this mix
            found, expected = mine.transform(X), reference.transform(X)
            assert (type(found), found.dtype) == (type(expected), expected.dtype)
            assert_allclose(dense(found), dense(X) @ dense(mine.components_).T, atol=1e-5)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="a newer scikit-learn's option")
def test_sparse_interface_is_honoured():
    with config_context(sparse_interface="sparray"):
        transformer = SparseRandomProjection(20, random_state=0)
        assert type(transformer.fit_transform(sparse.csr_matrix(COUNTS))) is sparse.csr_array
        assert type(transformer.components_) is sparse.csr_array


@pytest.mark.parametrize("kind", KINDS)
def test_an_int_seed_is_the_projections(kind):
    transformer = RandomProjection(16, kind, random_state=7, dense_output=False).fit(COUNTS)
    M = Projection(60, 16, kind, rng=7).matrix()
    assert_array_equal(dense(transformer.components_), M)
    Y = transformer.transform(sparse.csr_array(COUNTS))
    assert sparse.issparse(Y) == (kind in ("sparse", "sjlt"))
    assert_allclose(dense(Y), COUNTS @ M.T, atol=1e-12)
    assert_allclose(transformer.inverse_transform(Y), COUNTS @ np.linalg.pinv(M).dot(M), atol=1e-9)


def test_random_state_follows_scikit_learns_conventions():
    def seed(random_state):
        return GaussianRandomProjection(2, random_state=random_state).fit(COUNTS).projection_.seed

    shared = np.random.RandomState(3)
    first = seed(shared)
    assert first == seed(np.random.RandomState(3)) != seed(shared)
    assert seed(np.random.default_rng(3)) == seed(np.random.default_rng(3))
    np.random.seed(3)  # noqa: NPY002
    assert seed(None) == first


def test_jl_dimension():
    assert johnson_lindenstrauss_min_dim(100, eps=1e-4) == 3684381774
    n, eps = np.array([[1], [2], [10**6]]), [0.01, 0.3, 0.99]
    assert_array_equal(
        johnson_lindenstrauss_min_dim(n, eps=eps), theirs.johnson_lindenstrauss_min_dim(n, eps=eps)
    )
    for bad in 1e-10, 1e-200, 0, 1, np.nan:
        with pytest.raises(ValueError, match="eps"):
            johnson_lindenstrauss_min_dim(100, eps=bad)
    for bad in 0, np.inf, np.nan:
        with pytest.raises(ValueError, match="n_samples"):
            johnson_lindenstrauss_min_dim(bad)


@pytest.mark.parametrize(
    "cls", [GaussianRandomProjection, SparseRandomProjection, RandomProjection]
)
def test_automatic_dimension_names_its_features(cls):
    X = pd.DataFrame(np.ones((10, 1000)), index=list("abcdefghij"))
    transformer = cls(eps=0.5).set_output(transform="pandas")
    names = [f"{cls.__name__.lower()}{i}" for i in range(110)]
    for Y in transformer.fit_transform(X), transformer.transform(X):
        assert list(Y.columns) == list(transformer.get_feature_names_out()) == names
        assert Y.index.equals(X.index)


def test_the_matrix_is_drawn_on_demand_and_never_pickled():
    transformer = GaussianRandomProjection(50, random_state=0).fit(COUNTS)
    M = transformer.components_
    assert transformer.components_ is M
    stored = pickle.dumps(transformer)
    assert len(stored) < 1000
    assert_array_equal(pickle.loads(stored).components_, M)
    assert transformer.set_params(n_components=3).fit(COUNTS).components_.shape == (3, 60)
    assert not hasattr(clone(transformer), "components_")


@pytest.mark.parametrize("cls", [GaussianRandomProjection, SparseRandomProjection])
def test_a_display_draws_nothing(cls, monkeypatch):
    transformer = cls(5, random_state=0).fit(COUNTS)
    with monkeypatch.context() as patch:
        for name in "matrix", "sparse_matrix":
            patch.setattr(Projection, name, None)  # so that drawing fails
        for shown in transformer, make_pipeline(transformer):
            assert cls.__name__ in shown._repr_mimebundle_()["text/html"]
        assert "projection_" in dict(inspect.getmembers(transformer))
    assert transformer.components_.shape == (5, 60) and "components_" in dir(transformer)


@pytest.mark.parametrize(
    "damage",
    [
        {"projection_": None},
        {"projection_": Projection(60, 6)},
        {"n_components_": -1},
        {"_dtype": "int8"},
        {"inverse_components_": np.ones((60, 4))},
        {"inverse_components_": np.full((60, 5), np.nan)},
    ],
)
def test_a_damaged_transformer_is_refused_on_loading(damage):
    transformer = GaussianRandomProjection(5).fit(COUNTS)
    vars(transformer).update(damage)
    with pytest.raises(ValueError, match="stored GaussianRandomProjection is damaged"):
        pickle.loads(pickle.dumps(transformer))


@pytest.mark.parametrize("cls", [GaussianRandomProjection, SparseRandomProjection])
def test_edits_that_transform_would_ignore_are_refused(cls):
    transformer = cls(20).fit(COUNTS)
    with pytest.raises(AttributeError, match="cannot be set"):
        transformer.components_ = np.ones((20, 60))
    with pytest.raises(ValueError, match="read-only"):
        transformer.components_ *= 2


def test_refitting_drops_the_old_inverse():
    transformer = GaussianRandomProjection(5, compute_inverse_components=True).fit(COUNTS)
    Y = transformer.set_params(compute_inverse_components=False).fit_transform(COUNTS)
    assert_allclose(transformer.transform(transformer.inverse_transform(Y)), Y, atol=1e-9)
    with pytest.raises(ValueError, match="n_components_ is 5"):
        transformer.inverse_transform(COUNTS)


def test_sparse_output_takes_no_dense_step():
    n, d, k = 5000, 10**8, 50_000  # dense, the output would take 2 GB
    X = sparse.csr_array((np.ones(n), np.arange(n) * 19_997, np.arange(n + 1)), shape=(n, d))
    transformer = RandomProjection(k, "sjlt", dense_output=False, random_state=0)
    Y, peak = peak_bytes(lambda: transformer.fit_transform(X))
    assert_allclose(Y.power(2).sum(axis=1), 1)
    assert peak < 150e6


def test_integer_input_is_not_copied():
    X = np.ones((4000, 2000), np.uint8)
    Y, peak = peak_bytes(lambda: GaussianRandomProjection(4).fit_transform(X))
    assert Y.dtype == np.float64
    assert peak < X.nbytes


def test_all_zero_sparse_input():
    assert SparseRandomProjection(4).fit_transform(sparse.csr_array((9, 30))).nnz == 0


def test_warnings():
    with pytest.warns(DataDimensionalityWarning, match="61 > 60"):
        GaussianRandomProjection(61).fit(COUNTS)
    with pytest.warns(UserWarning, match="sjlt"):
        SparseRandomProjection(50, random_state=0).fit_transform(sparse.eye_array(10000))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("method", ["fit", "fit_transform", "transform"])
def test_nan_is_refused_with_its_row(container, method):
    X = COUNTS.astype(float)
    transformer = SparseRandomProjection(3, density=0.01).fit(X)
    X[7, 5] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7"):
        getattr(transformer, method)(container(X))


def test_other_bad_input():
    broken = sparse.csr_array(COUNTS)
    broken.indices[3] = 60
    huge = sparse.csr_array(np.full((2, 60), 3e38, np.float32))
    for X, message in (
        (broken, "broken"),
        (np.ma.masked_equal(COUNTS, 1), "masked"),
        (huge, "overf"),
    ):
        with pytest.raises(ValueError, match=message):
            SparseRandomProjection(3, random_state=0).fit_transform(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", 2.5),
        ("n_components", "all"),
        ("n_components", "auto"),
        ("eps", -1),
        ("kind", "normal"),
        ("density", 0.5),
        ("dense_output", "no"),
        ("random_state", -1),
        ("random_state", "seed"),
        ("n_jobs", 0),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        RandomProjection(2).set_params(**{name: value}).fit(COUNTS)


@pytest.mark.parametrize(
    "cls", [GaussianRandomProjection, SparseRandomProjection, RandomProjection]
)
def test_parallel_grid_search(cls):
    pipeline = make_pipeline(cls(random_state=0), RidgeClassifier())
    name = f"{cls.__name__.lower()}__n_components"
    search = GridSearchCV(pipeline, {name: [2, 48]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(*load_digits(return_X_y=True)).best_params_ == {name: 48}
    assert search.best_score_ > 0.8


@pytest.mark.parametrize(
    ("module", "package", "distribution"),
    [
        ("random_projection", "sklearn", "scikit-learn"),
        ("learn", "sklearn", "scikit-learn"),
        ("plot", "matplotlib", "matplotlib"),
    ],
)
def test_a_missing_extra_says_what_to_install(module, package, distribution):
    code = f"import sys; sys.modules[{package!r}] = None; import fastrp.{module}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.strip().endswith(f"pip install {distribution}")


@pytest.mark.parametrize("n_dense_columns", [0, 1])
def test_a_sparse_frame_gives_scikit_learns_type_of_result(n_dense_columns):
    frame = pd.DataFrame(np.eye(20, 10)).astype(pd.SparseDtype(float, 0))
    for column in range(n_dense_columns):
        frame[column] = np.arange(20.0)
    found = SparseRandomProjection(3, random_state=0).fit_transform(frame)
    assert isinstance(found, np.ndarray) if n_dense_columns else found.format == "csr"


def test_a_transformer_still_loads_after_a_failed_refit():
    X = np.eye(20, 10)
    model = GaussianRandomProjection(3, random_state=0).fit(X)
    with pytest.raises(ValueError, match="target dimension"):
        model.set_params(n_components="auto").fit(X[:, :5])
    assert_array_equal(pickle.loads(pickle.dumps(model)).components_, model.components_)
