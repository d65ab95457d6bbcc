"""For each model, the measured distortion lies under its bound and falls at the predicted rate."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from fastrp import bounds, compressive_distortion, datasets, distortion_bound
from fastrp.distortion import (
    Activation,
    Linear,
    Lipschitz,
    Loss,
    NearestNeighbor,
    Network,
    Quadratic,
)

D = 200
DATA = datasets.make_spectrum(300, np.arange(1, D + 1) ** -1.0 / 6, rng=0)
X, H = DATA.X, DATA.weights
_rng = np.random.default_rng(0)
W, V = _rng.standard_normal((D, 8)) / math.sqrt(D), _rng.standard_normal(8) / 8
CURVE = datasets.make_manifold(200, 20, 2, rng=0)
RAMP = Loss("ramp", margin=2)

# name: model, data, loss, values of k
CASES = {
    "linear": (Linear(H, 0.2), X, None, [16, 64, 256]),
    "logistic loss": (H, X, "logistic", [16, 64, 256]),
    "network": (Network(W, V, hidden_bias=0.1), X, RAMP, [16, 64, 256]),
    # Rank one along the top eigenvector: the case that the bound has to allow for.
    "quadratic": (Quadratic(np.outer(CURVE.X[0], CURVE.X[0])), CURVE.X, None, [16, 64, 256]),
    "neighbor": (NearestNeighbor(CURVE.X[:99], CURVE.y[:99]), CURVE.X[99:], RAMP, [16, 64, 256]),
    "lipschitz": (
        Lipschitz([1, 0], 1),
        np.outer(np.linspace(-1, 1, 50), [1, 0]),
        None,
        [16, 64, 256],
    ),
}


def exponent(ks, values):
    return np.polyfit(np.log(ks), np.log([float(value) for value in values]), 1)[0]


@pytest.mark.parametrize("name", CASES)
def test_plugin_falls_as_the_root_of_k_under_its_bound(name):
    model, data, loss, ks = CASES[name]
    n_trials = 50 if name == "neighbor" else 200  # each of those is a search
    found = compressive_distortion(model, data, ks, loss=loss, n_trials=n_trials, rng=0)
    limits = distortion_bound(model, data, ks, loss=loss)
    for estimate, bound in zip(found, limits, strict=True):
        assert estimate.interval(0.999, "student")[1] < bound.value
    assert not distortion_bound(model, data, 16 * ks[-1], loss=loss).vacuous
    assert exponent(ks, found) == pytest.approx(-0.5, abs=0.1)
    assert exponent(ks, limits) == pytest.approx(-0.5, abs=0.02)


@pytest.mark.parametrize(("kind", "density"), [("gaussian", None), ("sign", None), ("sparse", 0.2)])
def test_linear_bound_is_within_the_gaussian_ratio(kind, density):
    found = compressive_distortion(H, X, 64, kind, density=density, rng=0)
    bound = distortion_bound(H, X, 64, kind, density=density)
    assert found.value / bound.value == pytest.approx(math.sqrt(2 / math.pi), abs=0.04)
    by_norm = bounds.linear_distortion(1, bounds.spectrum(X), 64, kind, density=density)
    assert bound.value <= by_norm.value


def test_plugin_does_not_vanish_at_full_dimension():
    low, high = compressive_distortion([1], [[1]], 1, n_trials=1500, rng=0).interval(0.999)
    assert low < 4 * stats.norm.pdf(1) < high  # the mean of |g^2 - 1|


def test_halfspace_flips_fall_exponentially():
    data, ks = datasets.make_margin(300, D, 0.3, rng=0), [8, 32, 64]
    model, options = data.weights, {"loss": "zero_one", "n_trials": 600, "rng": 0}
    found = compressive_distortion(model, data.X, ks, **options)
    exact = stats.t.cdf(-0.3 * np.sqrt(ks) / math.sqrt(0.91), ks)
    assert_allclose([b.value for b in distortion_bound(model, data.X, ks, loss="zero_one")], exact)
    assert_allclose([estimate.value for estimate in found], exact, rtol=0.12)
    for each, kind in [(model, "sign"), (Linear(model, 0.1), "gaussian")]:
        bound = distortion_bound(each, data.X, 64, kind, loss="zero_one")
        assert compressive_distortion(each, data.X, 64, kind, **options).value < bound.value < 0.7


def test_the_bound_takes_the_targets_and_holds_for_any():
    bound = distortion_bound(H, X, 9, loss="ramp")
    for y in DATA.y, -DATA.y:
        assert distortion_bound(H, X, 9, y=y, loss="ramp").value == bound.value
        assert compressive_distortion(H, X, 9, y=y, loss="ramp", rng=0).value < bound.value


def test_a_bound_is_vacuous_where_a_constant_mimic_does_as_well():
    model, rows = NearestNeighbor(X[:99], DATA.y[:99]), X[99:]
    margins = model(rows)
    loose, tight = distortion_bound(model, rows, [256, 2**22])
    assert loose.guessing == pytest.approx(min(np.abs(margins - c).mean() for c in margins))
    assert loose.value > np.ptp(margins) and loose.vacuous is True and tight.vacuous is False
    uneven = Linear(H, -np.quantile(X @ H, 0.9))
    flips = distortion_bound(uneven, X, 256, loss="zero_one")
    assert flips.guessing == pytest.approx(0.1) and flips.value < 0.5 and flips.vacuous
    ramp = distortion_bound(H, X, 9, loss=Loss("ramp", margin=1e-9))
    assert ramp.guessing == pytest.approx(min(np.mean(DATA.y > 0), np.mean(DATA.y < 0)))
    clipped = distortion_bound([1], [[0], [1], [1], [9]], 9, loss=Loss("absolute", ceiling=3))
    assert clipped.guessing == (1 + 0 + 0 + 3) / 4


def test_a_zero_row_never_flips():
    data = sparse.csr_array([[0.0, 0], [0, 1]])
    assert distortion_bound([1, 0], data, 5, loss="zero_one").value == pytest.approx(0.25)


@pytest.mark.parametrize(
    "model", [H, Network(W, V), Quadratic(W @ np.diag(V) @ W.T, H)], ids=["linear", "net", "square"]
)
def test_least_squares_follows_the_spectrum(model):
    values, ks = 0.7 ** np.arange(D), [8, 20, 40]
    data = datasets.make_spectrum(600, values, rng=0).X
    options = {"mimic": "least_squares", "n_trials": 12, "rng": 0}
    held_out = compressive_distortion(model, data, ks, **options)
    fitted = compressive_distortion(model, data, ks, X_fit=data, **options)
    limits = distortion_bound(model, data, ks, mimic="best")
    for estimate, other, bound in zip(fitted, held_out, limits, strict=True):
        assert estimate.value < other.value < bound.value
    predicted = np.sqrt([bounds.Spectrum(values).residual(k).sum() for k in ks])
    assert predicted[0] / predicted[-1] > 100  # where the plug-in would gain a factor 2.2
    ratios = [estimate.value for estimate in fitted] / predicted
    assert ratios.max() / ratios.min() < 2


@pytest.mark.parametrize("kind", ["gaussian", "sign"])
def test_shrunk_bound_covers_least_squares_closely_on_flat_data(kind):
    data = np.eye(D)  # least squares keeps a share k / d of the signal, and shrinking k / (d + k)
    options = {"mimic": "least_squares", "X_fit": data, "n_trials": 20, "rng": 0}
    found = compressive_distortion(H, data, 20, kind, **options)
    bound = distortion_bound(H, data, 20, kind, mimic="best")
    assert bound.terms == {"shrunk": pytest.approx(math.sqrt(1 / (D + 20)), rel=0.002)}
    assert 0.7 * bound.value < found.value < bound.value
    assert distortion_bound(0 * H, data, 20, kind, mimic="best").value == 0


def test_almost_low_rank_data_loses_at_most_theta():
    data = datasets.make_low_rank(2000, 50, 5, 0.1, rng=0)
    inliers = datasets.make_low_rank(20, 50, 5, rng=0).X  # the same seed draws the same subspace
    options = {"loss": "zero_one", "mimic": "least_squares", "X_fit": inliers, "rng": 0}
    found = compressive_distortion(data.weights, data.X, 5, n_trials=20, **options)
    assert 0.02 < found.value < bounds.low_rank_distortion(0.1).value


def test_enough_dimensions_for_a_network_of_any_width():
    k = bounds.network_dim(1, np.linalg.norm(X, axis=1).mean(), 0.2)
    rng = np.random.default_rng(0)
    for units in (1, 16, 256):
        hidden = H[:, None] + 0.02 * rng.standard_normal((D, units))  # aligned: errors add up
        model = Network(hidden / np.linalg.norm(hidden), np.full(units, units**-0.5))
        assert 0.08 < compressive_distortion(model, X, k, n_trials=8, rng=0).value < 0.2


def test_own_constants_reach_the_bound():
    own = Network(W, V, Activation(math.sin, lipschitz=3))
    loss = Loss(lambda p, y: abs(p - y), lipschitz=2, ceiling=0.01)
    bound = distortion_bound(own, X, 9, loss=loss)
    assert bound.value == pytest.approx(6 * distortion_bound(Network(W, V), X, 9).value)
    assert bound.vacuous


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distortion_bound(H, X, 9, loss="squared"), "No bound covers"),
        (lambda: distortion_bound(Network(W, V), X, 9, loss="zero_one"), "No bound covers"),
        (lambda: distortion_bound(Linear(W.T), X, 9, "sjlt", loss="zero_one"), "i.i.d. entries"),
        (lambda: distortion_bound(lambda rows: rows @ H, X, 9), "Lipschitz"),
        (lambda: distortion_bound(Network(W, V, math.sin), X, 9), "activation's constant"),
        (lambda: distortion_bound(H, X, 9, "srht"), "i.i.d. entries"),
        (lambda: distortion_bound(H, X, 9, "sparse", loss="zero_one"), "at least 1/3"),
        (lambda: distortion_bound(Lipschitz(H), X, 9, "sign"), "only for kind='gaussian'"),
        (lambda: distortion_bound(H, X, 9, mimic="least_squares"), "not fitted on"),
        (lambda: distortion_bound(H, X, 9, mimic="exact"), "'plugin', 'best'"),
        (lambda: distortion_bound(H, X, 9, y=DATA.y[1:], loss="ramp"), "each of 300 rows"),
        (lambda: distortion_bound(H[1:], X, 9), "the model takes 199"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
