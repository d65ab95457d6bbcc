"""The comparison of methods, on data whose best reduction is known."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA, TruncatedSVD

from fastrp import Estimate, analyze
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import KINDS
from fastrp.report import _comparison
from fastrp.report._principal import PrincipalAxes

FEW = {"n_trials": 2, "rng": 0}
DISTANCES = {
    "euclidean": cdist,
    "cosine": lambda Q, X: cdist(Q, X, "cosine"),
    "inner_product": lambda Q, X: -Q @ X.T,
    "manhattan": lambda Q, X: cdist(Q, X, "cityblock"),
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


LOW_RANK = (normal(400, 4) + 1) @ normal(4, 60)


def true_recall(X, Z, metric="euclidean"):
    """That of the first quarter of the rows among the others."""
    held = len(X) // 4
    before, after = (DISTANCES[metric](A[:held], A[held:]).argsort()[:, :10] for A in (X, Z))
    return np.mean([np.isin(a, b) for a, b in zip(before, after, strict=True)])


def follow(option, X):
    variables = {"X": X}
    exec(option.code, variables)
    return variables["Z"]


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("d", [12, 70])  # either side of the rows that are fitted
def test_principal_axes_match_scikit_learn(container, centred, d):
    X = (normal(50, d) + 0.5) * (np.arange(d) != 3)
    theirs = PCA(5, svd_solver="full") if centred else TruncatedSVD(5, algorithm="arpack")
    ours = PrincipalAxes(lambda: container(X[10:40]), 8, centred=centred, team=Team(1))
    assert_allclose(ours.coordinates(container(X), 5), theirs.fit(X[10:40]).transform(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_low_rank_data_gets_pca_and_the_code_does_what_is_promised(metric):
    report = analyze(LOW_RANK, metric=metric, recall=0.99, k=[2, 4], **FEW)
    advice = report.advice
    assert (advice.method, advice.k, advice.recall) == ("pca", 4, 1)
    assert true_recall(LOW_RANK, follow(advice, LOW_RANK), metric) == 1
    assert advice.memory == 4 * (400 + 60) * 4 and advice.search_operations == 400 * 4
    assert "use PCA with k = 4" in words(report) and "better choice than random" in words(report)
    assert report.recommended_k is None and "No k tried meets it" in report.reason


def test_informative_leading_columns_are_kept_as_they_are():
    X = normal(400, 40) * np.where(np.arange(40) < 4, 1, 1e-3)
    report = analyze(X, X[:, 0] > 0, k=[2, 4], recall=0.9, **FEW)
    assert (report.advice.method, report.advice.k) == ("first_columns", 4)
    assert report.options["pca"].k == 4  # as good, but not for nothing
    assert (follow(report.advice, X) == X[:, :4]).all()


def test_a_reduction_is_weighed_against_the_bytes_that_the_data_has():
    X = np.random.default_rng(0).integers(256, size=(100, 8), dtype=np.uint8)
    report = analyze(X.repeat(2, axis=1), k=8, **FEW)
    assert report.options["pca"] and report.advice.method == "none"
    assert "The data takes 1.6 kB" in words(report)
    cut = analyze(np.tile(X, 2), k=8, **FEW)  # its first columns are still bytes
    assert (cut.advice.method, cut.advice.memory) == ("first_columns", 800)


def test_a_tie_with_random_projection_is_called_one():
    report = analyze(normal(100, 1) * np.ones(20), k=2, **FEW)
    assert report.advice.method == "first_columns" and "at the same k" in report.advice_reason


def test_isotropic_data_keeps_its_columns():
    X = normal(400, 40)
    assert analyze(X, k=32, **FEW).advice.method == "int8"
    X = (20 * X).astype(np.int8)
    report = analyze(X, k=32, **FEW)
    assert report.advice.method == "none" and follow(report.advice, X) is X
    assert "do not reduce" in words(report) and "keep 90%" in report.advice_reason
    meagre = analyze(X, k=36, recall=0.3, **FEW)
    assert meagre.advice.method == "none" and "does not save 25%" in meagre.advice_reason
    assert meagre.recommended_k == 36


def test_wide_sparse_rows_get_a_random_projection_unless_they_are_smaller_as_they_are():
    def clusters(entries):  # each of about ten rows, which share half of their columns
        rng = np.random.default_rng(0)
        shared = np.repeat(rng.integers(2**17, size=(10, entries)), 13, axis=0)
        columns = np.hstack([shared, rng.integers(2**17, size=(130, entries))]).ravel()
        rows = np.repeat(np.arange(130), 2 * entries)
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (130, 2**17))

    X = clusters(100)
    report = analyze(X, recall=0.7, k=[16, 128], **FEW)
    assert report.advice.method in KINDS and follow(report.advice, X).shape == (130, 128)
    assert report.options["pca"].k == 16 and report.options["first_columns"] is None
    short = analyze(clusters(10), recall=0.7, k=128, **FEW)
    assert short.advice.method == "none" and "as a sparse matrix" in short.advice_reason


@pytest.mark.parametrize("metric", DISTANCES)
def test_recall_is_measured_by_the_metric(metric):
    X = np.abs(normal(400, 12)) ** 3 * np.linspace(2, 1, 12) + 3 * normal(400, 1)
    report = analyze(X, metric=metric, k=6, **FEW)
    expected = np.mean([true_recall(A, A[:, :6], metric) for A in (X, X[::-1])])
    assert report.recalls["first_columns"][0] == pytest.approx(expected, abs=0.04)


@pytest.mark.huge  # for the time that Numba takes to compile
def test_a_function_gives_what_its_name_does():
    def manhattan(x, q):
        total = 0.0
        for j in range(len(x)):
            total += abs(x[j] - q[j])
        return total

    ours, named = (analyze(LOW_RANK[:80], metric=m, k=2, **FEW) for m in (manhattan, "manhattan"))
    assert all(
        ours.recalls[method] == named.recalls[method] for method in ("first_columns", *KINDS)
    )
    assert ours.curves["recall"][0].value == named.curves["recall"][0].value


@pytest.mark.huge  # likewise
def test_a_function_that_needs_every_column_is_told_so():
    with pytest.raises(ValueError, match="not on rows reduced to k=2"):
        analyze(LOW_RANK, metric=lambda x, q: abs(x[59] - q[59]), k=2, **FEW)


def test_rows_too_wide_for_a_projection_are_compared_without_it():
    X = sparse.csr_array((normal(16), np.arange(16) % 2 * 2**49, np.arange(17)), (16, 2**50))
    report = analyze(X, recall=1, k=2, **FEW)
    assert report.recalls["pca"] == [1] and report.recalls["sjlt"] == [None]
    assert "No k tried meets it" in words(report)


def test_labels_may_allow_a_smaller_k_than_neighbours_do():
    sides = np.arange(400) % 2
    X = normal(400, 40) + 2 * sides[:, None]
    advice = analyze(X, sides, k=1, **FEW).advice
    assert (advice.method, advice.linear_rise, advice.nn_rise) == ("pca", 0, 0)
    assert analyze(X, sides, k=1, recall=0.5, **FEW).advice.k == 40
    useless = analyze(X, np.arange(400) // 2 % 2, k=1, **FEW)
    assert useless.advice.k == 40 and "do not count" in useless.advice_reason


def test_the_code_for_a_kind_keeps_its_options():
    report = analyze(LOW_RANK, kind="sjlt", nonzeros=3, recall=0.2, k=8, **FEW)
    variables = {"X": LOW_RANK}
    exec(report.options["sjlt"].code, variables)
    assert (variables["R"].kind, variables["R"].nonzeros, variables["Z"].shape) == (
        "sjlt",
        3,
        (400, 8),
    )
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert stored["advice"] == dataclasses.asdict(report.advice)


@pytest.mark.parametrize(
    ("rises", "n_tested", "is_clear"),
    [
        ([0.5, 0.6], 9, True),
        ([0, 0.001], 1000, True),
        ([0, 0], 999, False),
        ([0, 0.04], 1000, False),
    ],
    ids=["hopeless", "within", "too few rows", "unclear"],
)
def test_splits_stop_once_the_verdict_is_clear(rises, n_tested, is_clear):
    assert _comparison._is_clear({"": Estimate(rises)}, 0.02, n_tested) == is_clear


def test_an_older_report_prints_as_it_did_and_has_no_advice():
    stored = pickle.loads((Path(__file__).parents[1] / "stored/reports1.pickle").read_bytes())
    for name, printed in stored["printed"].items():
        report = pickle.loads(stored["objects"][name][0])
        assert (report.recommended_k, report.reason, str(report)) == printed
        assert report.to_dict()["advice"] is None and "Recommended k" in report._repr_html_()


def test_a_seed_gives_the_curves_that_it_gave():
    stored = pickle.loads((Path(__file__).parents[1] / "stored/reports1.pickle").read_bytes())
    old = pickle.loads(stored["objects"]["Report with a recommendation"][0])
    y = np.arange(120) % 2
    X = np.sin(np.arange(960.0).reshape(120, 8) ** 2) + y[:, None]
    new = analyze(X, y, k=[2, 6], tolerance=0.2, n_trials=3, rng=0)
    assert (new.recommended_k, new.reason, new.notes) == (6, old.reason, old.notes)
    for name, curve in old.curves.items():
        assert_allclose([each.samples for each in new.curves[name]], [e.samples for e in curve])
