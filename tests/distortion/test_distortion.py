"""compressive_distortion, trial by trial, against NumPy with the projection's own matrix."""

import math
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist
from support.oracles import run_python

import fastrp
from fastrp import Projection, compressive_distortion, rademacher_complexity
from fastrp._core.numerics import row_blocks
from fastrp._core.seeds import KINDS, Purpose, trial_seeds
from fastrp._learning.least_squares import LeastSquares
from fastrp.distortion import (
    Activation,
    Linear,
    Lipschitz,
    Loss,
    LowerEstimate,
    NearestNeighbor,
    Network,
    Quadratic,
    UpperEstimate,
)

D, K, TRIALS, SEED = 12, 5, 3, 7
_rng = np.random.default_rng(0)
X, OTHER = _rng.integers(0, 4, (2, 61, D)).astype(float)
H, V, BIAS = _rng.standard_normal(D) / 3, _rng.standard_normal(4), _rng.standard_normal(4)
W, A = _rng.standard_normal((D, 4)) / 3, _rng.standard_normal((D, D)) / 9
Y = _rng.choice([-1, 1], len(X))

# Each model beside the same function in NumPy.
MODELS = {
    "weights": (H, lambda x: x @ H),
    "linear": (Linear(H, 0.5), lambda x: x @ H + 0.5),
    "two outputs": (Linear(W.T[:2], BIAS[:2]), lambda x: x @ W[:, :2] + BIAS[:2]),
    "network": (
        Network(W, V, hidden_bias=BIAS, intercept=1),
        lambda x: np.tanh(x @ W + BIAS) @ V + 1,
    ),
    "narrow network": (
        Network(W[:, :2], V[:2], "relu"),
        lambda x: np.maximum(x @ W[:, :2], 0) @ V[:2],
    ),
    "quadratic": (Quadratic(A, H, 2), lambda x: np.sum(x @ A * x, axis=1) + x @ H + 2),
    "function": (lambda x: np.sin(x).sum(axis=1), lambda x: np.sin(x).sum(axis=1)),
}


def measured(model, data=X, k=K, kind="gaussian", **options):
    options = {"n_trials": TRIALS, "rng": SEED} | options
    return compressive_distortion(model, data, k, kind, **options).samples


def matrices(kind="gaussian", d=D):
    seeds = trial_seeds(SEED, Purpose.DISTORTION, TRIALS).tolist()
    return [Projection(d, K, kind, rng=seed).matrix() for seed in seeds]


def change(before, after):
    return np.linalg.norm((after - before).reshape(len(before), -1), axis=1).mean()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_blocks, "BLOCK", 300)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:About .* of the rows")
def test_both_mimics_match_numpy(name, kind, small_blocks):
    model, h = MODELS[name]
    assert name == "weights" or np.allclose(model(X), h(X))
    expected = [change(h(X), h(X @ R.T @ R)) for R in matrices(kind)]
    assert_allclose(measured(model, kind=kind), expected)
    restored = [X @ R.T @ np.linalg.pinv(OTHER @ R.T, 1e-9) @ OTHER for R in matrices(kind)]
    found = measured(model, kind=kind, mimic="least_squares", X_fit=OTHER)
    assert_allclose(found, [change(h(X), h(x)) for x in restored])


def test_least_squares_is_scored_on_rows_that_it_never_saw(small_blocks):
    assert measured(H, X[:K], mimic="least_squares", X_fit=X[:K]).max() < 1e-10
    assert measured(H, X[:K], mimic="least_squares").min() > 1e-2
    # Of two orthogonal rows, it learns nothing of the one from the other, whichever it is given.
    found = measured([1, 3], np.eye(2), 2, "srht", mimic="least_squares", n_trials=20)
    assert set(found.round(9)) == {1, 3}
    data = np.random.default_rng(0).standard_normal((601, D))
    split = measured(H, data, mimic="least_squares")
    assert_allclose(split, measured(H, data, mimic="least_squares", X_fit=data), rtol=0.15)


def test_nearest_neighbor_matches_scipy():
    def margin(points, queries):
        distances = cdist(queries, points)
        return (distances[:, Y < 0].min(axis=1) - distances[:, Y > 0].min(axis=1)) / 2

    def ramp(margins):
        return np.clip(1 - Y * margins / 0.5, 0, 1)

    model = NearestNeighbor(OTHER, np.where(Y > 0, "yes", "no"))
    assert_allclose(model(X), margin(OTHER, X))
    found = measured(model, y=np.where(Y > 0, "yes", "no"), loss=Loss("ramp", margin=0.5))
    mimics = [margin(OTHER @ R.T, X @ R.T) for R in matrices()]
    assert_allclose(found, [change(ramp(model(X)), ramp(mimic)) for mimic in mimics])


@pytest.mark.parametrize("constant", [None, 1.5])
def test_lipschitz_extension_matches_scipy(constant):
    data = np.random.default_rng(0).standard_normal((530, D))
    data[7] = data[3]
    values = np.linalg.norm(data, axis=1)
    slope = constant or np.max(np.abs(values - values[:, None]) / (cdist(data, data) + 1e-300))
    found = measured(Lipschitz(lambda x: np.linalg.norm(x, axis=1), constant), data)
    mimics = [(values - slope * cdist(data @ R.T, data @ R.T)).max(axis=1) for R in matrices()]
    assert_allclose(found, [change(values, mimic) for mimic in mimics])
    assert not measured(Lipschitz(np.zeros(D))).any()


LOSSES = [
    ("zero_one", lambda p, y: 1.0 * (p * y <= 0)),
    ("ramp", lambda p, y: np.clip(1 - p * y, 0, 1)),
    (Loss("hinge", margin=2), lambda p, y: np.maximum(1 - p * y / 2, 0)),
    (Loss("logistic", margin=1e-3), lambda p, y: -special.log_expit(1e3 * p * y)),
    (Loss("logistic", ceiling=2), lambda p, y: np.minimum(-special.log_expit(p * y), 2)),
    ("absolute", lambda p, y: np.abs(p - y)),
    (Loss("squared", ceiling=4), lambda p, y: np.minimum((p - y) ** 2, 4)),
]


@pytest.mark.parametrize(("loss", "formula"), LOSSES)
def test_losses_and_their_constants(loss, formula):
    model, h = MODELS["network"]
    before, mimics = h(X), [h(X @ R.T @ R) for R in matrices()]
    expected = [change(formula(before, Y), formula(mimic, Y)) for mimic in mimics]
    assert_allclose(measured(model, y=Y, loss=loss), expected)
    loss = loss if isinstance(loss, Loss) else Loss(loss)
    if loss.labels:
        either = [[abs(formula(p, y) - formula(before, y)) for y in (-1, 1)] for p in mimics]
        assert_allclose(measured(model, loss=loss), np.max(either, axis=1).mean(axis=1))
    values = formula(np.linspace(-30, 30, 60001), 1)
    assert values.max() <= loss.ceiling
    if loss.function != "zero_one":
        assert np.abs(np.diff(values)).max() / 1e-3 == pytest.approx(loss.lipschitz, rel=0.15)


def test_halfspace_distortion_is_the_flip_rate():
    found = compressive_distortion(Linear(H, -1), X, K, "sign", y=Y, loss="zero_one", rng=0)
    flips = fastrp.flip_rate(X, H, K, "sign", intercept=-1, n_trials=100, rng=0)
    assert_array_equal(found.samples, flips.samples)
    assert not measured(Linear(0 * H, 1), loss="zero_one").any()


def test_nothing_built_in_loads_numba():
    printed = run_python("""
        import sys, fastrp
        from fastrp.distortion import Network
        for activation in "tanh", "logistic", "relu", "identity":
            model = Network([[1], [2]], [1], activation)
            for loss in "zero_one", "ramp", "hinge", "logistic", "absolute", "squared":
                fastrp.compressive_distortion(model, [[1, 0]], 1, y=[1], loss=loss, n_trials=2)
        fastrp.support_width("l1_descent_cone", 9, nonzeros=2)
        print("numba" in sys.modules)
    """)
    assert printed == "False\n"


def test_built_in_losses_and_activations_saturate_whatever_numpy_is_set_to_raise():
    model, loss = Network(W * 1e4, V, "logistic"), Loss("squared", margin=1e-150, ceiling=4)
    with np.errstate(all="raise"):
        assert_allclose(model(X), special.expit(X @ W * 1e4) @ V, atol=1e-12)
        assert not measured(H * 1e9, y=Y, loss=loss).any()  # every loss overflows, and is clipped
        found = measured(H * 1e9, y=Y, loss="logistic")
    assert_allclose(found, measured(H * 1e9, y=Y, loss="hinge"))


def test_own_loss_and_activation_are_compiled():
    def huber(p, y):
        return (p - y) ** 2 / 2 if abs(p - y) < 1 else abs(p - y) - 0.5

    def h(x):
        return x @ W / (1 + np.abs(x @ W)) @ V

    found = measured(Network(W, V, lambda t: t / (1 + abs(t))), y=Y * 2.5, loss=huber)
    before = special.huber(1, h(X) - Y * 2.5)
    after = [special.huber(1, h(X @ R.T @ R) - Y * 2.5) for R in matrices()]
    assert_allclose(found, [change(before, losses) for losses in after])
    assert_allclose(Network(W, V, np.arctan)(X), np.arctan(X @ W) @ V)


@pytest.mark.parametrize(
    "labels", [np.where(Y > 0, "b", "a"), Y > 0, (Y + 3) // 2, Y[:, None], list(Y * 1.0)]
)
def test_labels_come_as_they_are(labels):
    assert_array_equal(measured(H, y=labels, loss="ramp"), measured(H, y=Y, loss="ramp"))


def test_numbers_held_as_objects_are_targets_and_not_labels():
    y = 15.0 + 5 * Y
    found = measured(H, y=y.astype(object), loss=lambda p, y: (p - y) ** 2)
    assert_allclose(found, measured(H, y=y, loss="squared"))


def importing_loss(p, y):
    import math

    return math.fabs(p - y)


def test_weights_come_as_they_are():
    for weights in (H.tolist(), H[None], H[:, None], sparse.csr_array(H[None])):
        assert_array_equal(measured(weights), measured(H))


@pytest.mark.parametrize("scale", [2.0**83, 2.0**-83])
def test_extreme_scale_changes_nothing(scale):
    def every_path(unit):
        data = (X * unit).astype(np.float32)
        models = Network(W / unit, V), Lipschitz(H / unit)
        fitted = measured(H / unit, data, mimic="least_squares")
        return [fitted, *(measured(model, data) for model in models)]

    assert_allclose(every_path(scale), every_path(1), rtol=1e-9)


def test_rows_of_one_class_can_be_scored():
    parts = [measured(H, X[y == Y], y=Y[y == Y], loss="ramp") * np.mean(y == Y) for y in (-1, 1)]
    assert_allclose(sum(parts), measured(H, y=Y, loss="ramp"))


@pytest.mark.parametrize("name", ["weights", "network", "function"])
@pytest.mark.parametrize("mimic", ["plugin", "least_squares"])
def test_arrays_come_as_they_are(name, mimic, small_blocks):
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = measured(MODELS[name][0], frozen, mimic=mimic)
    for data in (
        X.tolist(),
        X.astype(">f8", order="F"),
        X.astype(np.uint8),
        X.repeat(2, axis=1)[:, ::2],
        sparse.coo_matrix(X),
        sparse.csc_array(X.astype(np.int8)),
    ):
        assert_allclose(measured(MODELS[name][0], data, mimic=mimic), expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["weights", "network"])
@pytest.mark.parametrize("mimic", ["plugin", "least_squares"])
def test_a_trial_does_not_depend_on_the_others(name, mimic):
    model = pickle.loads(pickle.dumps(MODELS[name][0]))
    options = {"mimic": mimic, "n_trials": 37, "rng": SEED}
    many = compressive_distortion(model, X, np.array([2, K]), workers=3, **options)
    assert [type(estimate) for estimate in many] == [UpperEstimate] * 2
    assert_array_equal(many[1].samples[:TRIALS], measured(model, mimic=mimic, workers=1))
    assert_array_equal(many[0].samples, measured(model, k=2, **options))


def test_a_function_runs_in_the_calling_thread_and_cannot_spoil_the_data():
    threads, data = set(), X.copy()

    def careless(rows):
        threads.add(threading.get_ident())
        rows *= 2
        return rows @ H

    found = measured(careless, data, n_trials=40, workers=2)
    assert_allclose(found, measured(2 * H, n_trials=40))
    assert threads == {threading.get_ident()}
    assert_array_equal(data, X)


def test_a_change_too_rare_to_be_seen_is_not_ruled_out():
    w, x = np.eye(2, 10_000)  # the mean change is 0.01, nearly all of it in one trial of 300
    found = compressive_distortion(w, x[None], 32, "sparse", n_trials=10, rng=0)
    assert found.value == 0 and found.interval()[1] > 0.01 and "too few" in repr(found)


@pytest.mark.parametrize("n_trials", [2, 20, 100])
def test_the_interval_of_an_unbounded_loss_covers(n_trials):
    """A trial is (g² - 1)², whose mean is 2 and whose tail is heavier than exponential."""
    options = {"loss": "squared", "y": [1], "n_trials": n_trials}
    runs = [compressive_distortion([1], [[1]], 1, rng=seed, **options) for seed in range(40)]
    low, high = np.transpose([run.interval() for run in runs])
    assert np.mean((low <= 2) & (high >= 2)) >= 0.95
    assert n_trials < 100 or low.min() > 0.3


def test_the_interval_of_least_squares_covers():
    """Fitted on e₁ and scored on e₂ at k = 1, the error is a Cauchy variable's size: no mean."""
    options = {"mimic": "least_squares", "X_fit": [[1, 0]], "n_trials": 20, "rng": 0}
    low, high = compressive_distortion([1, 0], [[0, 1]], 1, **options).interval()
    assert low > 0 and high == np.inf


def test_known_limits_are_carried():
    def limits(model, **options):
        return compressive_distortion(model, X, K, n_trials=2, rng=0, **options).limits

    assert limits(H) == limits(H, loss="hinge") == limits(Network(W, V, "relu")) == (0, np.inf)
    assert limits(H, loss="ramp") == limits(H, loss="zero_one") == (0, 1)
    assert_allclose(limits(Network(W, V)), (0, 2 * np.abs(V).sum()))
    assert_allclose(limits(Network(W, V), loss=Loss("hinge", margin=4)), (0, np.abs(V).sum() / 2))
    assert_allclose(limits(Lipschitz(H)), (0, np.ptp(X @ H)))


@pytest.mark.parametrize(("n", "k", "rank"), [(200, 70, 70), (200, 70, 40), (9, 70, 70), (9, 3, 0)])
def test_least_squares_finds_the_solution_of_least_norm(n, k, rank):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, k))
    targets, fit = rng.standard_normal((n, 3)), LeastSquares(k, 3)
    for rows in np.split(np.arange(n), [0, 5]):
        fit.add(features[rows], targets[rows])
    assert_allclose(fit.solve(), np.linalg.lstsq(features, targets, rcond=1e-9)[0], atol=1e-8)


def test_progress_is_shown(capsys):
    measured(H, progress=True)
    assert "Distortion" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measured(H[1:]), "12 columns but the model takes 11"),
        (lambda: measured(NearestNeighbor(X[:, 1:], Y)), "12 columns but the model takes 11"),
        (lambda: measured("linear"), "model must be"),
        (lambda: measured(Linear), "not the class"),
        (lambda: measured(H, X[:0]), "0 rows"),
        (lambda: measured(H, np.where(X == 3, np.nan, X)), "NaN in row"),
        (lambda: measured(H * np.nan), "model holds NaN"),
        (lambda: measured(H, k=0), "k must be"),
        (lambda: measured(H, k=[2, 2.5]), "k must be an integer"),
        (lambda: measured(H, kind="normal"), "kind"),
        (lambda: measured(H, n_trials=10**12), "n_trials"),
        (lambda: measured(H, mimic="best"), "mimic"),
        (lambda: measured(H, X_fit=X), "mimic='least_squares'"),
        (lambda: measured(H, X[:1], mimic="least_squares"), "at least 2"),
        (lambda: measured(H, mimic="least_squares", X_fit=X.T), "X_fit has 61 columns"),
        (lambda: measured(H, k=[2, 2049], mimic="least_squares"), "at most 2048"),
        (lambda: measured(NearestNeighbor(X, Y), mimic="least_squares"), "'plugin'"),
        (lambda: measured(Lipschitz(H, 1e-3)), "too small"),
        (lambda: measured(Lipschitz(Linear(W.T))), "one output"),
        (lambda: measured(H, loss="l2"), "loss must be one of"),
        (lambda: measured(H, loss="squared"), "pass y"),
        (lambda: measured(H, loss="ramp", y=Y[1:]), "one label for each of 61"),
        (lambda: measured(H, loss="ramp", y=np.arange(61) % 3), "3 classes"),
        (lambda: measured(Linear(W.T), loss="ramp"), "4 outputs"),
        (lambda: measured(H, y=Y, loss=lambda p, y: stats.norm.pdf(p)), "cannot compile the loss"),
        (lambda: measured(H, y=Y, loss=lambda p, y: math.sqrt(p * y)), "loss gives nan in row"),
        (lambda: measured(H, y=Y, loss=importing_loss), "cannot compile the loss"),
        (
            lambda: measured(H, y=X @ H, loss=Loss(lambda p, y: 0.5 - abs(p - y), ceiling=1)),
            "negative",
        ),
        (lambda: measured(lambda x: x.sum()), "one prediction"),
        (lambda: measured(lambda x: np.sqrt(x).sum(axis=1)), "on the mimic's input"),
        (lambda: measured(lambda x: np.sqrt(x).sum(axis=1), loss="zero_one"), "mimic's input"),
        (lambda: measured(H * 1e100, X * 1e100), "prediction holds"),
        (lambda: Network(W, V[1:]), "one column for each unit"),
        (lambda: Network(W, V, "gelu"), "activation must be one of"),
        (lambda: Quadratic(W), "square"),
        (lambda: Linear(W.T, [1, 2]), r"intercept must have shape \(4,\)"),
        (lambda: NearestNeighbor(X, np.arange(61) % 3), "3 classes"),
        (lambda: Loss("ramp", lipschitz=3), "fixed for 'ramp'"),
        (lambda: Loss("ramp", margin=0), "margin"),
        (lambda: Activation("tanh", ceiling=2), "fixed for 'tanh'"),
        (lambda: rademacher_complexity([1, 0]), "2-D"),
        (lambda: rademacher_complexity([[1, np.inf]]), "infinity in row 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_rademacher_complexity_matches_an_enumeration_of_the_signs(small_blocks):
    losses = np.random.default_rng(0).random((30, 10))
    signs = 2 * np.array(list(np.ndindex(*[2] * 10))) - 1
    found = rademacher_complexity(losses, n_trials=2000, rng=0)
    assert found.limits == pytest.approx((0, np.ptp(losses, axis=0).mean() / 2))
    low, high = found.interval(0.999)
    assert low < np.max(signs @ losses.T, axis=1).mean() / 10 < high < 1.1 * low
    assert isinstance(found, LowerEstimate)
    fewer = rademacher_complexity(sparse.csr_array(losses), n_trials=70, rng=0)
    assert_allclose(fewer.samples, found.samples[:70])
    assert rademacher_complexity(losses[:1]).value == 0


def test_rademacher_complexity_of_two_constants():
    n = 1000
    mean_walk = n * math.comb(n, n // 2) / 2**n
    low, high = rademacher_complexity([[False] * n, [True] * n], rng=0).interval(0.999)
    assert low < mean_walk / (2 * n) < high


def test_runs_from_a_read_only_install(tmp_path):
    """Root ignores permissions, so also check that the run left nothing behind."""
    for package in ("fastrp", "fastrp_ext"):
        source = Path(fastrp.__file__).parents[1] / package
        shutil.copytree(source, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    before = {tmp_path, *tmp_path.rglob("*")}
    script = (
        "import fastrp; from fastrp.distortion import Network; print(fastrp.__file__); "
        "model = Network([[1], [2]], [1], lambda t: abs(t)); "
        "print(fastrp.compressive_distortion(model, [[1, 0]], 1, loss='hinge', rng=0).value)"
    )
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    try:
        for path in before:
            path.chmod(0o555)
        output = subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
        )
    finally:
        for path in before:
            path.chmod(0o755)
    location, value = output.splitlines()
    assert Path(location).resolve().is_relative_to(tmp_path.resolve())
    assert float(value) > 0
    assert {tmp_path, *tmp_path.rglob("*")} == before
