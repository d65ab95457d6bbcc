"""`analyze`, its measurements and the ways to show them."""

import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge as TheirRidge

from fastrp import Estimate, Projection, analyze, distance_ratios
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics import EUCLIDEAN
from fastrp.report import _linear, _run, _sample, _sweep
from fastrp.report._pairs import PairedRows
from fastrp.report._settings import Settings
from fastrp.report._splits import Split

matplotlib.use("Agg")
from matplotlib import pyplot

X, y = make_blobs([150, 90, 60], 80, cluster_std=9, random_state=0)
X = X.round()
FEW = {"k": [4, 32], "n_trials": 2, "rng": 0}


@pytest.fixture(scope="module")
def report():
    return analyze(X, y, n_trials=8, rng=0)


@pytest.fixture(scope="module")
def shared_axes():
    figure, axes = pyplot.subplots(2, 3)  # slow to make, and to clear
    yield axes.ravel()
    pyplot.close(figure)


@pytest.fixture
def sweep_only(monkeypatch):
    """Leave out the comparison of methods, which takes most of the time."""
    monkeypatch.setattr(_run.Run, "_compared", lambda self, report, *_: report)


def values(report):
    return np.array([[each.value for each in curve] for curve in report.curves.values()])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [40, 300])  # either side of d
def test_ridge_minimises_generalised_cross_validation(container, n):
    rows, Y = X[:n], np.eye(3)[y[:n]]
    squares = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) ** 2

    def criterion(model):
        freedom = 2 + (squares / (squares + model.alpha)).sum()
        return np.square(model.predict(rows) - Y).sum() / max(n - freedom, 1e-9) ** 2

    fits = [TheirRidge(share * squares[0]).fit(rows, Y) for share in _linear._PENALTIES]
    best, mine = min(fits, key=criterion), _linear.Ridge(container(rows), y[:n], 3, Team(1))
    assert_allclose(mine.weights, best.coef_.T, atol=1e-10)
    assert_array_equal(mine.predict(container(X)), best.predict(X).argmax(axis=1))
    assert_allclose(best.predict(mine.origin()[None]), 1 / 3)


def test_a_trial_matches_brute_force():
    rows = X + np.random.default_rng(0).random(X.shape)  # no ties
    split = Split(np.arange(300), np.random.default_rng(1))
    R, team, held, kept = Projection(80, 12, rng=2), Team(1), split.held, split.kept
    trial = _sweep.Trial(rows, y, split, Settings([12], {}, EUCLIDEAN, team, 0, False))
    M = R.matrix()
    Z, found = rows @ M.T, trial.measure(R, PairedRows(rows[:100], team))
    before, after = (cdist(A[held], A[kept]).argsort(axis=1)[:, :10] for A in (rows, Z))
    model = _linear.Ridge(rows[kept], y[kept], 3, Team(1))
    moved = (rows[held] - model.origin()) @ M.T @ M @ model.weights
    expected = {
        "distortion": np.abs(pdist(Z[:100]) / pdist(rows[:100]) - 1).max(),
        "recall": np.mean([np.isin(a, b) for a, b in zip(before, after, strict=True)]),
        "nn_error": np.mean(y[kept][after[:, 0]] != y[held]),
        "linear_error": np.mean(
            _linear.Ridge(Z[kept], y[kept], 3, Team(1)).predict(Z[held]) != y[held]
        ),
        "flip_rate": np.mean(moved.argmax(axis=1) != model.predict(rows[held])),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert ((trial.margins < 0) == trial.mistakes["linear_error"]).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gap", [1, 1e-9, 0])
def test_the_worst_distortion_covers_rows_too_close_for_inner_products(container, gap):
    rows, R = X[:40].copy(), Projection(80, 30, rng=0)
    rows[7] = rows[3] + gap * R.matrix()[0]  # a step that R stretches more than most
    low, high = distance_ratios(rows, R(rows))
    found = PairedRows(container(rows), Team(1)).distortion(R(rows), Team(1))
    assert found == pytest.approx(max(1 - low, high - 1)) and (found > 0.5) == (gap > 0)


def test_the_flip_bound_is_exact_for_two_classes(sweep_only):
    found = analyze(X[::3, :10], y[::3] == 1, k=3, n_trials=60, rng=0)
    for estimate, exact in zip(found.curves["flip_rate"], found.bounds["flip_rate"], strict=True):
        assert abs(estimate.value - exact) < 4 * estimate.stderr < 0.08


def test_curves_improve_with_k_and_keep_under_their_bounds(report):
    assert report.k == [2, 4, 8, 16, 32, 64]
    for name, curve in report.curves.items():
        means = np.array([each.value for each in curve])
        assert (np.diff(means[::2]) * (1 if name == "recall" else -1) > 0).all()
        lows = np.array([each.interval(0.999)[0] for each in curve])
        assert name == "recall" or (lows < report.bounds[name]).all()
    variances = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    assert_allclose(report.spectrum, variances / variances.sum())
    assert report.notes == []


def test_recommendation_follows_the_paired_rise_in_error(report):
    def with_rises(linear, neighbor):
        before = Estimate([0.1, 0.5])  # varies far more than the tolerance
        curves = {
            name: [Estimate(before.samples + rise) for rise in rises]
            for name, rises in (("linear_error", linear), ("nn_error", neighbor))
        }
        uncompressed = dict.fromkeys(curves, before)
        return dataclasses.replace(report, k=[2, 4, 8], curves=curves, uncompressed=uncompressed)

    assert with_rises([0, 0, 0], [0, 0, 0]).recommended_k == 2
    assert with_rises([0.1, 0.01, 0], [0.01, 0, 0]).recommended_k == 4
    assert with_rises([0, 0, 0], [0, 0.03, 0]).recommended_k == 8  # not a lucky 2
    assert with_rises([0, [0, 0.03], 0], [0, 0, 0]).recommended_k == 8  # too uncertain
    never = with_rises([0.2, 0.1, 0.05], [0, 0, 0])
    assert never.recommended_k is None
    assert "k = 8" in never.reason and "+5.0" in never.reason


def test_low_rank_data_compresses_and_a_needle_in_noise_does_not(sweep_only):
    rng = np.random.default_rng(0)
    sides = np.arange(600) % 2
    flat = rng.normal(4 * sides[:, None], 1, (600, 3)) @ rng.normal(size=(3, 200))
    assert analyze(flat, sides, k=[2, 4, 16], n_trials=3, rng=0).recommended_k <= 4
    needle = rng.normal(size=(600, 100))
    assert analyze(needle, needle[:, 0] > 0, k=64, n_trials=3, rng=0).reason.startswith("Even at")


@pytest.mark.parametrize(
    ("n", "share", "tolerance"), [(1000, 0.5, 0.02), (80, 0.5, 0), (300, 0.05, 0.1)]
)
def test_random_labels_give_no_recommendation(n, share, tolerance, sweep_only):
    rng = np.random.default_rng(0)
    for _ in range(3):
        rows, labels = rng.standard_normal((n, 50)), rng.random(n) < share
        found = analyze(rows, labels, k=32, tolerance=tolerance, n_trials=2, rng=rng)
        assert found.recommended_k is None
        assert "no better than chance" in found.reason
        assert found.guessing_error == pytest.approx(min(labels.mean(), 1 - labels.mean()))


def test_a_tolerance_that_guessing_would_meet_gives_no_recommendation(report):
    lax = dataclasses.replace(report, tolerance=0.6)
    assert lax.recommended_k is None and "would pass any k" in lax.reason
    del vars(lax)["guessing_error"]  # as in an older pickle
    assert pickle.loads(pickle.dumps(lax)).recommended_k == 2


def test_workers_do_not_change_a_report():
    rows, labels = make_blobs(200, 260, cluster_std=20, random_state=0)
    one, two = (analyze(rows, labels, k=16, n_trials=2, rng=0, workers=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()


def test_without_labels_distances_decide(sweep_only):
    found = analyze(X, eps=0.5, n_trials=4, rng=0)
    assert set(found.curves) == {"distortion", "recall"}
    assert found.margins is found.n_classes is None
    at = found.k.index(found.recommended_k)
    assert found.curves["distortion"][at].value < 0.5 < found.curves["distortion"][at - 1].value


def test_containers_units_and_labels_do_not_matter(sweep_only):
    rows = X + np.random.default_rng(0).integers(64, size=X.shape) / 64
    few = {**FEW, "k": 32}
    expected = values(analyze(rows, y, **few))
    words = np.array(list("abc"))[y]
    for form, labels in [
        (pd.DataFrame(rows), pd.Categorical(words)),
        (sparse.coo_matrix(np.insert(rows, [0, 7], 0, axis=1)), words.tolist()),
        (rows + 2.0**30, y[:, None]),
        (sparse.csr_array(rows + 2.0**30), y),
        (sparse.csr_array(rows + 2.0**30 * (np.arange(80) == 5)), y),
        (pd.Series(list(rows)), y),
        (rows * 1e140, y),
        ((rows * 2.0**83).astype(np.float32), y),
    ]:
        assert_allclose(values(analyze(form, labels, **few)), expected, atol=1e-5)


def test_sparse_and_dense_rows_have_the_same_ties(sweep_only):
    rows = np.random.default_rng(0).integers(3, size=(300, 6)).astype(np.float32)
    dense, stored = (analyze(form, **FEW) for form in (rows, sparse.csr_array(rows)))
    assert_allclose(values(stored), values(dense), atol=1e-5)


def test_the_input_is_left_alone():
    for rows in X.copy(), sparse.csr_array(X):
        analyze(rows, k=2, n_trials=2)
        assert (rows != X).sum() == 0


def test_the_seed_repeats_a_report():
    first = analyze(X, y, k=4, n_trials=2)
    assert analyze(X, y, k=4, n_trials=2, rng=first.seed).to_dict() == first.to_dict()


@pytest.mark.parametrize("kind", ["sign", "sparse", "sjlt", "srht"])
def test_other_kinds_get_no_gaussian_bounds(kind, sweep_only):
    found = analyze(X, y, kind=kind, **FEW)
    assert set(found.bounds) == {"linear_error", "nn_error"}
    assert kind in str(found)


def test_it_says_what_limits_it(monkeypatch, sweep_only):
    monkeypatch.setattr(_sample, "_MOST_ROWS", 100)
    monkeypatch.setattr(_sample, "_PAIRED_ROWS", 50)
    text = str(analyze(X, np.arange(300) % 10 == 0, **FEW))
    for phrase in "100 of the 300 rows", "pairs of 50", "another sample", "commonest class":
        assert phrase in " ".join(text.split())


@pytest.mark.parametrize(
    "rows",
    [np.arange(8)[:, None], np.eye(8)[:, :1], sparse.eye_array(8, 2**20), np.eye(8, 3, dtype=bool)],
    ids=["line", "one odd row", "hashed", "copies"],
)
def test_the_smallest_data(rows, shared_axes):
    trials = 2 if sparse.issparse(rows) else 4
    found = analyze(rows, [0] * 7 + [1], k=[1, 2], n_trials=trials, rng=0)
    assert np.isfinite(values(found)).all()
    json.dumps(found.to_dict(), allow_nan=False)
    found.plot(shared_axes)
    assert np.isfinite(shared_axes[0].get_ylim()).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:7], "y": y[:7]}, "at least 8"),
        ({"X": np.ones((300, 3))}, "all equal"),
        ({"X": sparse.csr_array((300, 3))}, "all equal"),
        ({"X": np.where(np.arange(300)[:, None] == 9, np.nan, X)}, "NaN in row 9"),
        ({"y": np.linspace(0, 1, 300)}, "bin it"),
        ({"y": np.zeros(300)}, "only the class"),
        ({"y": y[1:]}, "each of 300 rows"),
        ({"k": []}, "k is empty"),
        ({"k": 5000}, "k must be from 1 to 2048"),
        ({"kind": "normal"}, "kind"),
        ({"tolerance": 2}, "tolerance"),
        ({"n_trials": 1}, "n_trials"),
        ({"recall": 90}, "recall"),
        ({"metric": "l3"}, "metric must be one of"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        analyze(**{"X": X, "y": y, **arguments})


def test_text_html_and_json_show_the_same_numbers(report):
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert stored == pickle.loads(pickle.dumps(report)).to_dict()
    assert (stored["recommended_k"], stored["reason"]) == (report.recommended_k, report.reason)
    last = stored["curves"]["nn_error"][-1]
    cell = f"{100 * last['value']:.1f} ± {100 * last['stderr']:.1f}"
    assert cell in [line for line in str(report).splitlines() if line.startswith(" 64")][-1]
    assert max(map(len, str(report).splitlines())) <= 100
    page = ElementTree.fromstring(
        dataclasses.replace(report, notes=["<b>&"], metric="<i>")._repr_html_()
    )
    assert page.findall(".//tbody/tr")[-2][-1].text.startswith(cell)
    assert "<b>&" in "".join(page[-1].itertext()) and "metric <i>" in page[0].text
    assert page.find("pre").text == report.advice.code


def test_plot(report):
    figure, axes = pyplot.subplots(3, 2)
    assert report.plot(axes) is figure
    errors = [each.value for each in report.curves["linear_error"]]
    assert_array_equal(axes[0, 0].lines[0].get_xydata(), np.column_stack([report.k, errors]))
    assert_array_equal(axes[1, 0].lines[0].get_ydata(), report.recalls["pca"])
    assert all(ax.get_title() and ax.get_xlabel() and ax.get_ylabel() for ax in axes.flat)
    with pytest.raises(ValueError, match="needs 6"):
        report.plot(axes[0])
    with pytest.raises(TypeError, match="axes must hold matplotlib axes"):
        report.plot(figure)
    stored = pickle.loads((Path(__file__).parents[1] / "stored/objects3.pickle").read_bytes())
    older = pickle.loads(stored["objects"]["Report without labels"][0])
    unlabelled = dataclasses.replace(older, metric=r"$\no formula$").plot()
    unlabelled.canvas.draw()
    assert len(unlabelled.axes) == 3
    pyplot.close("all")


@pytest.mark.parametrize(
    ("margins", "right"),
    [([1, 1 - 2e-16], 1), ([-1, -1], 0), ([0, 0], 0), ([-0.9, 0, 0.3, 0.3], 0.5)],
)
def test_the_histogram_holds_every_margin_and_a_tie_is_wrong(report, margins, right, shared_axes):
    dataclasses.replace(report, margins=np.array(margins, float)).plot(shared_axes)
    shares = [sum(bar.get_height() for bar in bars) for bars in shared_axes[4].containers[-2:]]
    assert_allclose(shares, [right, 1 - right])


def test_analyze_needs_no_extra():
    code = (
        "import sys; sys.modules['sklearn'] = sys.modules['matplotlib'] = None; "
        "import fastrp, numpy; print(fastrp.analyze(numpy.eye(8), [0, 1] * 4, k=2, n_trials=2))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Recommended k" in run.stdout, run.stderr
