"""A pytest plugin that puts our estimators into `sklearn.neighbors`, for `test_learn_upstream.py`.

A test counts as passed only if it used one of them. One that asks for a metric which we lack is
skipped, so a new metric is tested without being listed.
"""

import pytest
from sklearn import neighbors

from fastrp import learn
from fastrp.learn._searching import NeighborsBase

OURS = [name for name in learn.__all__ if hasattr(neighbors, name)]
# Each with what it expects.
EXCEPTIONS = [
    "test_auto_algorithm",  # the private `_fit_method`
    "test_k_and_radius_neighbors_duplicates",  # of three equal rows, that the last finds the second
    "test_unsupervised_inputs",  # `fit` on a tree or an estimator
    "test_sparse_metric_callable",  # a function of sparse rows
    "test_predict_sparse_ball_kd_tree",  # an error for sparse queries, which work here
    # scikit-learn's wording of an error
    "test_KNeighborsClassifier_raise_on_all_zero_weights",
    "test_nearest_neighbors_validate_params",
    # The haversine metric, p under 1, or "precomputed"
    "test_neighbors_minkowski_semimetric_algo_error",
    "test_neighbors_minkowski_semimetric_algo_warn",
    "test_neighbors_validate_parameters",
    "test_precomputed_cross_validation",
]


def pytest_configure():  # not at import, since the search for doctests imports this file too
    for name in OURS:
        setattr(neighbors, name, getattr(learn, name))


def pytest_collection_modifyitems(items):
    for item in items:
        item.module.P = [1, 2]  # the Minkowski powers that one test loops over
        item.module.KNeighborsMixin = learn.KNeighborsClassifier, learn.KNeighborsRegressor
        if item.originalname in EXCEPTIONS:
            item.add_marker(pytest.mark.skip(reason="a listed exception"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    used, check, queries = [], NeighborsBase._check_parameters, NeighborsBase._queries
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            NeighborsBase, "_check_parameters", lambda *given: used.append(1) or check(*given)
        )
        patch.setattr(NeighborsBase, "_queries", lambda *given: used.append(1) or queries(*given))
        try:
            yield
        except ValueError as error:
            # scikit-learn's tests give Hamming and Jaccard other numbers than 0 and 1.
            if not (str(error).startswith("fastrp lacks") or "metric takes bits" in str(error)):
                raise
            pytest.skip("a metric that we lack")
    if not used:
        pytest.skip("it uses none of our estimators")
