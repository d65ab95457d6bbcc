"""Each script in examples/ shows what it claims to, on Fashion-MNIST or else on the digits."""

import os
import re
import runpy
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy.spatial.distance import cdist

from fastrp import learn

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.fixture
def data(monkeypatch):
    """The scripts' `_data` module."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return import_module("_data")


@cache
def read_once(read, folder):
    return read(folder)  # the arrays are read-only, so the scripts can share them


@pytest.fixture
def run(data, tmp_path, monkeypatch, capsys):
    """Runs a script in this process, which has its imports already, and returns what it prints."""
    read = data.fashion_mnist
    monkeypatch.setattr(data, "fashion_mnist", lambda folder: read_once(read, folder))
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")

    def run(name):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", "--quick"])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    yield run
    pyplot.close("all")


def run_alone(name, folder):
    """Run a script in a process of its own, and return what it prints."""
    done = subprocess.run(
        [sys.executable, EXAMPLES / f"{name}.py", "--quick"],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def numbers(text):
    return [float(each) for each in re.findall(r"\d+\.?\d*", text.replace(",", ""))]


def columns(text, count):
    """Return the columns of the table whose lines hold `count` numbers, and no word."""
    lines = [numbers(line) for line in text.splitlines() if not re.search("[a-z]{2}", line)]
    rows = [line for line in lines if len(line) == count]
    assert len(rows) >= 2, text
    return np.transpose(rows)


def falls(values):
    return (np.diff(values) < 0).all()


def test_every_script_has_a_test():
    for script in EXAMPLES.glob("[!_]*.py"):
        assert any(name.startswith(f"test_{script.stem}_") for name in globals()), script.name


def test_analyze_data_shows_the_losses_falling_with_k_and_within_their_bounds(run):
    text = run("analyze_data")
    table = re.sub(r"\[-\]", "[inf]", re.sub(r"± \S+", "", text))
    rows = [line.replace("[", "").replace("]", "").split() for line in table.splitlines()]
    rows = np.array([row for row in rows if len(row) == 10 and row[0].isdigit()], float)
    k, distortion, its_bound, recall = rows[:, :4].T
    rates, their_bounds = rows[:, 4::2], rows[:, 5::2]  # flips, linear error and 1-NN error
    assert k.tolist() == [2**power for power in range(1, len(k) + 1)]
    assert falls(distortion) and falls(-recall)
    assert (rates[-1] < rates[0] / 2).all()
    assert (distortion < its_bound).all() and (rates < their_bounds).all()
    assert np.isfinite(rows[-1]).all()
    assert re.search(r"^Recommended k: (\d+|none)$", text, re.M)
    assert Path("analyze.png").exists()


def test_certificates_hold_and_say_something_where_the_corollary_does_not(run):
    _, _, test_error, holdout, halfspace, corollary = columns(run("certificates"), 6)
    assert (test_error < holdout).all() and (holdout < halfspace).all()
    assert (halfspace < 0.5).all() and (corollary > 1).all()
    assert Path("certificates.png").exists()


def test_compare_learners_finds_them_level_with_the_baselines(run):
    lines = [line for line in run("compare_learners").splitlines() if "%" in line]
    scores = {}
    for line in lines:
        name, _, k, score = (cell.strip() for cell in line.split("|")[1:5])
        scores.setdefault((name, k == "all"), float(score.rstrip("%")))
    variants = {"KNeighborsRegressor", "NearestNeighbors", "RadiusNeighborsTransformer"}
    for learner in set(learn.__all__) - variants:
        assert any(name.startswith(f"`{learner}") for name, _ in scores), learner
    theirs = scores["scikit-learn's 1-NN", True]
    assert scores["`KNeighborsClassifier(1)`", True] == theirs
    logistic = scores["scikit-learn's `LogisticRegression()`", True]
    assert scores["`CompressiveLinearClassifier()`", True] == pytest.approx(logistic, abs=3)
    for name in "KNeighborsClassifier(1)", "LipschitzClassifier()":
        assert scores[f"`{name}`", False] > theirs - 5, name  # after projection
    assert scores["`CompressiveMLPClassifier()`", False] > theirs - 8  # and only five steps
    assert min(scores.values()) > 55  # guessing scores 10


def test_distortion_bounds_lie_above_what_is_measured(run):
    panels = re.split(r"^\S.*, at k = .*\n", run("distortion_bounds"), flags=re.M)[1:]
    assert len(panels) == 6
    for panel in panels:
        rows = [re.fullmatch(r"  (\D+?) +(\d.*)", line).groups() for line in panel.splitlines()]
        curves = {label: np.array(figures.split(), float) for label, figures in rows}
        assert all(falls(curve) for curve in curves.values()), panel
        measured, bound = curves["default mimic, measured"], curves["bound on it"]
        if panel is panels[0]:  # the halfspace, whose bound is almost exact
            assert measured == pytest.approx(bound, rel=0.1), panel
        else:
            assert (measured < bound).all(), panel
        if "bound on the best mimic" in curves:
            best = curves["bound on the best mimic"]
            assert (curves["least squares, measured"] < best).all(), panel
            assert (best <= curves["bound on it"]).all(), panel
    assert Path("distortion_bounds.png").exists()


def test_erm_trap_is_escaped_by_projection(run):
    _, _, bad, its_floor, compressive, its_ceiling = columns(run("erm_trap"), 6)
    assert (bad >= its_floor).all() and (its_floor >= 0.5).all()
    assert (compressive <= its_ceiling).all() and (compressive < 0.01).all()
    assert its_ceiling[-1] < its_floor[-1]  # the bounds alone tell the two apart
    assert Path("erm_trap.png").exists()


def test_experiment_needs_no_download_and_loses_more_as_k_falls(run, data, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "DEBIAN_FOLDER", tmp_path / "absent")
    text = run("experiment")
    assert "Alpaydin" in text and "3,000 training and 500 test images of 784 pixels" in text
    k, *times, _, recall, accuracy = columns(text, 8)
    *_, whole_recall, whole_accuracy = numbers(re.search("^ +784 +-.*", text, re.M)[0])
    assert k.tolist() == [128, 64, 32, 16] and np.all(times)
    assert falls([whole_recall, *recall]) and whole_recall == 100
    assert accuracy[-1] + 10 < accuracy[0] == pytest.approx(whole_accuracy, abs=4)
    _, net_size, net_accuracy, flip_rate = columns(text, 4)
    assert (net_size < 1000).all() and net_accuracy[0] > 50  # guessing scores 10
    assert falls(-flip_rate) and flip_rate[-1] < 20
    low, high = numbers(" ".join(text.split()).partition("scaled them by")[2])
    assert 0.5 < low < 1 < high < 1.5


def test_the_numpy_rival_finds_the_nearest_rows(data):
    rng = np.random.default_rng(0)
    X, Q = (rng.integers(0, 50, (n, 3)) for n in (1100, 2100))  # over one block of each
    found = import_module("_baseline").nearest(X, Q)
    assert (found == cdist(Q, X, "sqeuclidean").argmin(axis=1)).all()


def test_the_digits_are_split_before_they_are_copied(data, monkeypatch):
    monkeypatch.setattr(data, "distorted", lambda digits, *_: digits.reshape(-1, 64))
    X, _, Q, _ = data.distorted_digits((3000, 1000))
    trained, tested = ({row.tobytes() for row in rows} for rows in (X, Q))
    assert (len(trained), len(tested), len(trained & tested)) == (1348, 449, 0)
    assert len(np.unique(data.distorted_digits()[0], axis=0)) == 1348  # by default, no copies


def test_a_folder_is_read_or_refused(data, tmp_path):
    with pytest.raises(SystemExit, match="holds neither"):
        data.load(tmp_path)
    for part in "train", "t10k":
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(bytes(16) + bytes([7]) * 784)
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(bytes(8) + bytes([3]))
    _, X, y, _, _ = data.load(tmp_path, digit_sizes=(5, 5))
    assert X.tolist() == [[7] * 784] and y.tolist() == [3]


def test_hidden_units_raise_k_only_through_the_norms(run):
    text = run("hidden_units")
    units, fixed, growing = columns(text, 3)
    assert units.tolist() == [1, 8]
    assert (fixed <= int(re.search(r"k = (\d+) is enough", text)[1])).all()
    assert fixed[1] <= fixed[0] == growing[0]
    assert growing[1] > 1.5 * fixed[1]
    assert Path("hidden_units.png").exists()


def test_million_points_err_less_with_more_points_and_dimensions(run):
    k, _, errors, _ = columns(run("million_points"), 4).reshape(4, 4, 5)  # by k, then by n
    assert k[:, 0].tolist() == [16, 32, 64, 128]
    assert (errors[:, -1] < errors[:, 0] - 0.05).all()
    assert (errors[-1] < errors[0]).all()
    assert Path("million_points.png").exists()


def test_out_of_memory_matches_the_local_search(tmp_path):
    text = run_alone("out_of_memory", tmp_path)  # it starts a cluster of its own
    assert "The distances and indices are identical." in text
    assert "12,000 x 256" in text and "6 chunks" in text


def test_sketched_least_squares_nears_the_least_residual_and_then_reaches_it(run):
    k, residual, _, steps, error, _ = columns(run("sketched_least_squares"), 6)
    assert falls(residual) and (residual >= 1).all()
    assert (residual < 1 + 1.5 * 20 / k).all()  # the mean is near 1 + m / 2k
    assert falls(steps) and steps[0] < 30 and (error < 1e-5).all()


def test_sparse_recovery_starts_at_the_dimension_of_the_descent_cone(run):
    _, dimension, gaussian, sign = columns(run("sparse_recovery"), 4)
    assert falls(-dimension) and dimension[-1] > 2 * dimension[0]
    for least_k in gaussian, sign:  # a trial's has a deviation of about 3, and there are 8
        assert np.abs(least_k - dimension).max() < 3.5
    assert Path("sparse_recovery.png").exists()
