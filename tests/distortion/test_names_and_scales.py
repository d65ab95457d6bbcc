"""Input with names is never matched by position, and tiny values are right or refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastrp
from fastrp import Projection, bounds, compressive_distortion, distortion_bound
from fastrp.distortion import Linear, Lipschitz, NearestNeighbor, Network, Quadratic

_rng = np.random.default_rng(0)
X, W = _rng.integers(-3, 4, (40, 4)).astype(float), _rng.standard_normal((4, 3))
H, Y = np.array([1.0, 2, 3, -1]), np.arange(40) % 2
NAMES, SEEDED, TINY = list("abcd"), {"n_trials": 20, "rng": 0}, 1e-170
FRAME, SERIES = pd.DataFrame(X, columns=NAMES), pd.Series(H, NAMES)
HIDDEN = pd.DataFrame(W, NAMES, ["u", "v", "w"])


def measured(model, rows, **options):
    return compressive_distortion(model, rows, 2, **SEEDED, **options).value


class Careless:
    """An estimator that knows its features' names, and never looks at them."""

    feature_names_in_ = np.array(NAMES, object)

    def predict(self, rows):
        return np.asarray(rows) @ H


def assert_matched_by_name(call):
    assert_allclose(call(FRAME), call(X))
    with pytest.raises(ValueError, match="same order"):
        call(FRAME[NAMES[::-1]])


@pytest.mark.parametrize("h", [SERIES, SERIES.to_frame("h"), SERIES.to_frame("h").T])
def test_named_weights(h):
    R = Projection(4, 2, rng=0)
    assert_matched_by_name(lambda rows: fastrp.cosines(rows, h))
    assert_matched_by_name(lambda rows: fastrp.flip_rate(rows, h, 2, **SEEDED).value)
    assert_matched_by_name(lambda rows: measured(h, rows))
    assert_matched_by_name(lambda rows: bounds.second_moment(h, rows, 2))
    assert_matched_by_name(lambda rows: bounds.least_squares_distortion(h, rows, R).value)


@pytest.mark.parametrize(
    "model",
    [
        Linear(SERIES),
        Linear(HIDDEN.T),
        Network(HIDDEN, [1, 2, 3]),
        Quadratic(FRAME.cov()),
        Quadratic(np.eye(4), SERIES),
        NearestNeighbor(FRAME, Y),
        Lipschitz(Linear(SERIES)),
        Lipschitz(Careless()),
    ],
)
def test_named_models(model):
    model = pickle.loads(pickle.dumps(model))
    assert_matched_by_name(lambda rows: measured(model, rows))
    assert_matched_by_name(lambda rows: distortion_bound(model, rows, 2).value)
    if callable(model):
        assert_matched_by_name(model)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Quadratic(FRAME.cov(), SERIES[::-1]),
        lambda: Quadratic(FRAME.cov()[::-1]),
        lambda: bounds.second_moment(HIDDEN[::-1], FRAME, 2),
        lambda: NearestNeighbor(FRAME, pd.Series(Y)[::-1]),
        lambda: measured(H, FRAME, y=pd.Series(Y)[::-1], loss="ramp"),
        lambda: fastrp.distance_ratios(FRAME, FRAME[::-1]),
    ],
)
def test_arguments_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="order"):
        call()


def test_labels_that_floats_would_merge():
    labels = np.where(Y, 2**62 + 1, 2**62)
    expected = measured(NearestNeighbor(X, Y), X + 1, y=Y, loss="ramp")
    model = NearestNeighbor(X, labels.astype(np.uint64))
    assert measured(model, X + 1, y=labels, loss="ramp") == expected


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_tiny_rows_give_the_same_geometry(form):
    def geometry(rows):
        rows = form(rows)
        rate = fastrp.flip_rate(rows, H, 4, "sign", **SEEDED)
        width, ratios = fastrp.secant_width(rows, **SEEDED), fastrp.distance_ratios(rows, rows * 3)
        return [*fastrp.cosines(rows, H), width.value, *ratios, rate.value, rate.tie_rate]

    assert_allclose(geometry(X * TINY), geometry(X), atol=1e-12)
    mixed = form(X * np.where(Y, TINY, 1)[:, None])
    found, expected = (distortion_bound(H, rows, 2, loss="zero_one") for rows in (mixed, X))
    assert found.value == pytest.approx(expected.value)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_tiny_rows_are_refused_where_they_would_be_squared(form):
    tiny = form(X * TINY)
    for call in (
        lambda: measured(Lipschitz(H), tiny),
        lambda: measured(H, X, mimic="least_squares", X_fit=tiny),
        lambda: distortion_bound(H, tiny, 2),
        lambda: bounds.spectrum(tiny),
        lambda: bounds.least_squares_distortion(H, tiny, Projection(4, 2)),
    ):
        with pytest.raises(ValueError, match="rescale X"):
            call()


def test_tiny_weights_scale_the_distortion():
    def distortions(unit):
        models = Linear(W.T * unit), Network(W * unit, [1, 2, 3], "relu"), Network(W, H[:3] * unit)
        return [
            *(measured(model, X) for model in models),
            *(distortion_bound(model, X, 2).value for model in models),
            *(distortion_bound(model, X, 2, mimic="best").value for model in models),
            bounds.least_squares_distortion(H * unit, X, Projection(4, 2, rng=0)).value,
        ]

    assert_allclose(np.divide(distortions(TINY), TINY), distortions(1))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_column_in_tiny_units_still_counts_towards_the_rank(form):
    rows = form(X * [1e15, 1, 1, 1])
    assert bounds.spectrum(rows).rank == 4
    guess = np.abs(X[:, 1]).mean()  # one projected value is all but a copy of the first column
    assert distortion_bound([0, 1, 0, 0], rows, 1, mimic="best").value > guess
