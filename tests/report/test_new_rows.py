"""What a report says is what its code gives on rows that it has not seen."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from fastrp import Projection, analyze
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics import as_metric
from fastrp.report import _recall, _sample
from fastrp.report._reductions import METHODS, Reductions
from fastrp.report._settings import Settings

FEW = {"n_trials": 2, "rng": 0}
DISTANCES = {
    "euclidean": cdist,
    "cosine": lambda Q, X: cdist(Q, X, "cosine"),
    "inner_product": lambda Q, X: -Q @ X.T,
    "manhattan": lambda Q, X: cdist(Q, X, "cityblock"),
}


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def follow(code, X, new):
    """Run the code on X, and then its last line on the new rows."""
    variables = {"X": X}
    exec(code, variables)
    Z, variables["X"] = variables["Z"], new
    exec(code.splitlines()[-1], variables)
    return dense(Z), dense(variables["Z"])


def neighbors(X, Q, metric="euclidean"):
    return DISTANCES[metric](dense(Q).astype(float), dense(X).astype(float)).argsort()[:, :10]


def new_recall(option, X, new, metric="euclidean"):
    if option.method == "sign_bits":
        exec(option.code, variables := {"X": X})
        after = variables["search"](new).indices
    else:
        after = neighbors(*follow(option.code, X, new), metric)
    before = neighbors(X, new, metric)
    return np.mean([np.isin(a, b) for a, b in zip(before, after, strict=True)])


def low_rank(n, d=64, rank=6):
    rng = np.random.default_rng(0)
    return (rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))).astype(np.float32)


def spoiled(X, fault):
    X = X.copy()
    if fault == "outlier":
        X[5] = -999999
    elif fault == "no-data value":
        X[5] = np.finfo(np.float32).min
    elif fault == "offset":
        X += 5000
    elif fault != "none":
        X[:, 3] = fault
    return X


@pytest.mark.parametrize(
    ("fault", "container"),
    [("outlier", np.asarray), (1.7e9, np.asarray), (1.7e9, sparse.csr_array)],
)
def test_far_values_do_not_part_the_report_from_its_code(fault, container):
    n = 2000 if container is np.asarray else 400  # full sparse rows are slow to search
    X, new = map(container, np.split(spoiled(low_rank(n + 200), fault), [n]))
    report = analyze(X, k=[6, 32], recall=0.6, **FEW)
    assert report.options["pca"] and report.options["gaussian"]
    for option in filter(None, report.options.values()):
        assert option.recall == pytest.approx(new_recall(option, X, new), abs=0.03), option.method
    exact = analyze(X, k=[6, 8], recall=0.99, **FEW).advice
    assert exact.k == (8 if fault == "outlier" else 6)  # the outlier takes an axis
    assert new_recall(exact, X, new) >= 0.99


@pytest.mark.parametrize("fault", ["none", "outlier", "no-data value", "offset", 1.7e18])
@pytest.mark.parametrize("container", [np.asarray, sparse.coo_matrix])
@pytest.mark.parametrize("metric", DISTANCES)
def test_the_code_of_each_method_gives_the_rows_that_were_measured(metric, container, fault):
    given = container(spoiled(low_rank(60, 12), fault))
    X = sparse.csr_array(given) if sparse.issparse(given) else given
    rows = np.random.default_rng(7).choice(60, 50, replace=False)
    settings = Settings([4], {"kind": None}, as_metric(metric), Team(1), 7, False)
    reductions = Reductions(given, X, rows, settings, for_models=fault != "offset", is_sparse=False)
    for method in METHODS:
        Z, measured = (
            follow(reductions.code(method, 4), given, given)[0],
            reductions.function(method, 4)(X),
        )
        assert (
            Z.dtype == measured.dtype == ("f8" if fault == "no-data value" else "f4")
            or method == "first_columns"
        )
        assert_allclose(Z, measured, rtol=0, atol=1e-5 * np.abs(Z).max(), err_msg=method)


class Tensor:
    def __init__(self, X):
        self._X = X

    def __dlpack__(self, **options):
        return self._X.__dlpack__(**options)


BYTES = np.random.default_rng(0).integers(100, size=(40, 12), dtype=np.uint8)
CONTAINERS = {
    "bytes": np.asarray,
    "float16": lambda X: X.astype(np.float16),
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(np.int64, 0)),
    "column of vectors": lambda X: pd.Series(list(X)),
    "frame of vectors": lambda X: pd.DataFrame({"vector": list(X)}),
    "DLPack": Tensor,
    "polars": pl.DataFrame,
    "DOK": sparse.dok_array,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_code_takes_the_container_that_was_analyzed(name):
    X = BYTES * (BYTES > 80)  # mostly zeros, so "none" is a sparse matrix
    given = CONTAINERS[name](X)
    options, expected = (analyze(A, k=6, recall=0.01, **FEW).options for A in (given, X))
    assert all(options[method] for method in METHODS)
    for method, option in filter(lambda pair: pair[1], options.items()):
        Z, clean = follow(option.code, given, given)[0], follow(expected[method].code, X, X)[0]
        assert_allclose(Z, clean, atol=1e-3)
        assert Z.shape == (40, option.k) and not np.shares_memory(Z, X)


def test_the_code_refuses_a_frame_with_its_columns_in_another_order():
    frame = pd.DataFrame(low_rank(40, 12))
    code = analyze(frame, k=6, **FEW).options["pca"].code
    with pytest.raises(AssertionError, match="other columns"):
        follow(code, frame, frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("metric", "n", "d", "k"),
    [("euclidean", 120, 200, 80), ("cosine", 400, 200, 16), ("inner_product", 200, 600, 16)],
)
def test_pca_gets_no_credit_for_rows_that_it_was_fitted_on(metric, n, d, k):
    rng = np.random.default_rng(0)
    X, new = np.split(rng.standard_normal((n + 300, d)) * np.linspace(1, 0.5, d), [n])
    option = analyze(X, metric=metric, k=k, recall=0.01, **FEW).options["pca"]
    assert option.recall == pytest.approx(new_recall(option, X, new, metric), abs=0.04)


def test_an_options_recall_is_among_all_the_rows(monkeypatch):
    monkeypatch.setattr(_sample, "_MOST_ROWS", 200)
    monkeypatch.setattr(_sample, "_MOST_SEARCHED_ROWS", 300)
    monkeypatch.setattr(_recall, "_BLOCK_VALUES", 8 * 999)  # so the last block is short
    X, new = np.split(np.random.default_rng(0).standard_normal((3800, 8)), [3000])
    X[-1] = 1e4  # outside the sample, so the code must not spend an axis on it
    report = analyze(X, k=6, recall=0.01, **FEW)
    assert report.n_searched == 300 and "among 3,000 rows" in report.advice_reason
    for method in METHODS:
        option = report.options[method]
        assert option.recall == pytest.approx(new_recall(option, X, new), abs=0.03)
        assert option.recall < report.recalls[method][0] - 0.05
    between = (report.recalls["pca"][0] + report.options["pca"].recall) / 2
    assert analyze(X, k=6, recall=between, **FEW).options["pca"] is None


def test_a_random_kind_is_measured_with_the_seed_of_its_code():
    """On a plane, one matrix keeps far more neighbours than another."""
    X, new = np.split(low_rank(1300, 30, 2), [1000])
    options = [each for each in analyze(X, k=2, recall=0.01, **FEW).options.values() if each]
    assert np.ptp([each.recall for each in options]) > 0.2
    for option in options:
        assert option.recall == pytest.approx(new_recall(option, X, new), abs=0.03)


def test_under_the_cosine_the_code_gives_the_linear_model_the_rows_that_it_was_scored_on():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = (rng.standard_normal((300, 8)) + 3 + 9 * np.eye(8)[y]) * rng.lognormal(0, 3, (300, 1))
    for option in filter(
        None, analyze(X, y, metric="cosine", k=4, tolerance=0.2, **FEW).options.values()
    ):
        Z, doubled = follow(option.code, X, 2 * X)
        assert option.method == "none" or np.allclose(Z, doubled)


def test_an_outlier_takes_an_axis_even_if_every_trial_held_it_out():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).standard_normal((200, 3)) + 20 * np.outer(y, [1, 0, 0])
    assert analyze(X, y, k=1, tolerance=0.15, **FEW).options["pca"]
    rng = np.random.default_rng(0)  # draws as `analyze` does
    rows, held = rng.choice(200, 200, replace=False), []
    for _ in range(2):
        held.append(rows[rng.permutation(200)[:50]])
        Projection(3, 1, rng=rng)
    X[np.intersect1d(*held)[0], 1] = 1e3
    assert analyze(X, y, k=1, tolerance=0.15, **FEW).options["pca"] is None


def test_the_luckiest_of_the_methods_does_not_pass_by_luck():
    """Every projection to 24 columns costs these models several points on new rows."""
    y = np.arange(200) % 2
    for seed in range(4):
        X = np.random.default_rng(seed).standard_normal((200, 40)) + 0.4 * y[:, None]
        options = analyze(X, y, k=24, **FEW).options
        assert not any(options[method] for method in METHODS if method != "pca")


def test_copies_of_rows_with_random_labels_teach_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 20)).repeat(8, axis=0), rng.integers(2, size=200).repeat(8)
    report, once = (
        analyze(A, b, k=[2, 16], n_trials=4, rng=0) for A, b in [(X, y), (X[::8], y[::8])]
    )
    assert report.n_units == 200 and report.recommended_k is None
    assert "200 independent units" in report.reason and report.advice.k == 20
    for name in "linear_error", "nn_error":
        assert all(0.4 < each.value < 0.6 for each in report.curves[name])
        assert_allclose(report.bounds[name], once.bounds[name], atol=0.1)
        assert min(report.bounds[name]) > 0.65  # as for 50 held-out rows, and not for 400


def patients(n, rng):
    y = np.arange(n) % 2
    centres = rng.standard_normal((n, 50)) + 0.45 * y[:, None]
    X = centres.repeat(10, axis=0) + 0.02 * rng.standard_normal((10 * n, 50))
    return X, y.repeat(10), np.arange(n).repeat(10)


def test_with_groups_the_figures_are_those_of_new_patients():
    rng = np.random.default_rng(0)
    (X, y, groups), (new, new_y, _) = patients(150, rng), patients(600, rng)
    new, new_y, huge = new[::10], new_y[::10], groups.astype(np.uint64) + 2**63
    report = analyze(X, y, groups=huge, k=[2, 8, 32], n_trials=8, rng=0)
    assert report.n_units == 150 and "150 independent units" in report.advice_reason
    assert analyze(X, y, k=2, **FEW).uncompressed["nn_error"].value == 0

    def error(Z, Q):
        return np.mean(y[neighbors(Z, Q)[:, 0]] != new_y)

    among_others = np.where(groups == groups[:, None], np.inf, cdist(X, X)).argmin(axis=1)
    expected = np.mean(y[among_others] != y)
    assert report.uncompressed["nn_error"].value == pytest.approx(expected, abs=0.05)
    for option in filter(None, report.options.values()):
        assert "whole groups" in option.code
        assert error(*follow(option.code, X, new)) < error(X, new) + 0.05
    option = analyze(X, groups=groups, k=8, recall=0.01, **FEW).options["gaussian"]
    assert option.recall == pytest.approx(new_recall(option, X, new), abs=0.05)


def test_each_group_counts_once_whatever_its_size():
    groups = np.r_[np.zeros(160, int), 1 + np.arange(39)]
    report = analyze(low_rank(199), groups % 2, groups=groups, k=2, **FEW)
    assert report.guessing_error == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0] * 40, "two or more groups"), ([0, 1], "each of 40 rows"), ([0] * 39 + [None], "row 39")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=f"groups.*{message}"):
        analyze(BYTES, groups=groups)


@pytest.mark.parametrize("name", ["y", "groups"])
def test_labels_and_groups_whose_index_is_in_another_order_are_refused(name):
    with pytest.raises(ValueError, match=f"index of {name} lists the rows of X in another order"):
        analyze(pd.DataFrame(low_rank(80)), **{name: pd.Series(np.arange(80) // 8)[::-1]})


def test_a_report_holds_no_value_of_the_data_and_no_group():
    X = low_rank(80).astype(float) + 1e12
    groups = [f"patient {row // 2}" for row in range(80)]
    stored = pickle.dumps(analyze(X, X[:, 0] > 1e12, groups=groups, k=8, recall=0.5, **FEW))
    assert b"centre" in stored and b"patient" not in stored
    assert not any(value.tobytes() in stored for value in X.ravel())
    assert b"1000000000" not in stored and b"9999999999" not in stored
