"""The gradient-trained learners, against scikit-learn, optimality conditions and simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fastrp import bounds
from fastrp._core.runtime.team import Team
from fastrp._learning.activations import ACTIVATIONS
from fastrp.distortion import Activation, Network
from fastrp.learn import (
    CompressiveLinearClassifier,
    CompressiveMLPClassifier,
    CompressiveMLPRegressor,
    CompressiveQuadraticClassifier,
    DistortionRegularizedClassifier,
    _lbfgs,
    _network,
    _regularized,
)

X, y = make_blobs(300, 5, centers=3, cluster_std=7, random_state=0)
SCALE = np.sqrt(X.var(axis=0).sum())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("labels", [y, y == 1], ids=["three", "two"])
@pytest.mark.parametrize("padding", [0, 1100])  # past the width that is whitened
def test_linear_is_logistic_regression(container, labels, padding):
    rows = container(np.pad(X, [(0, 0), (0, padding)]))
    mine = CompressiveLinearClassifier(alpha=2, tol=1e-14).fit(rows, labels)
    reference = LogisticRegression(C=1 / (2 * SCALE**2), tol=1e-12, solver="newton-cg")
    reference.fit(X, labels)
    assert_allclose(mine.coef_[:, :5], reference.coef_, atol=1e-6)
    assert_allclose(mine.predict_proba(rows), reference.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("cls", "features"), [(CompressiveLinearClassifier, 3), (CompressiveQuadraticClassifier, 9)]
)
def test_halfspace_certificate(cls, features):
    model = cls(n_components=3, random_state=0).fit(X, y == 1)
    errors = np.count_nonzero(model.predict(X) != (y == 1))
    assert (
        model.certificate(n_choices=4).value
        == bounds.halfspace(errors, 300, features, n_choices=4).value
    )


def test_a_point_on_the_boundary_counts_against_the_certificate():
    model = CompressiveLinearClassifier().fit(np.zeros((1000, 1)), np.arange(1000) % 2)
    assert model.certificate().vacuous


def test_quadratic_meets_the_optimality_conditions_of_the_nuclear_norm():
    rows = np.random.default_rng(0).normal(3, 2, (600, 6))
    labels = (rows[:, 0] - 3) ** 2 - (rows[:, 1] - 3) ** 2 + rows[:, 2] > 3
    model = CompressiveQuadraticClassifier(alpha=4, rank=None, tol=1e-15, random_state=0)
    residuals = model.fit(rows, labels).predict_proba(rows)[:, 1] - labels
    scale = np.sqrt(rows.var(axis=0).sum())
    z, A = (rows - rows.mean(axis=0)) / scale, model.matrices_[0] * scale**2
    subgradient, eigenvalues = -(z.T * residuals) @ z / 4, np.linalg.eigvalsh(A)
    assert np.linalg.norm(subgradient, 2) < 1 + 1e-4
    assert (subgradient * A).sum() == pytest.approx(np.abs(eigenvalues).sum(), rel=1e-4)
    assert_allclose(z.T @ residuals, -4 * model.weights_[0] * scale, atol=1e-3)
    assert abs(residuals.sum()) < 1e-3
    assert np.count_nonzero(np.abs(eigenvalues) > 1e-3) == 2  # the penalty finds the true rank


def test_sizes_past_the_limits_are_refused():
    wide = sparse.eye_array(4, 10**7)
    with pytest.raises(ValueError, match="set n_components"):
        CompressiveQuadraticClassifier().fit(wide, [0, 1, 0, 1])
    with pytest.raises(ValueError, match="n_components"):
        CompressiveMLPClassifier(n_hidden=2**16).fit(wide, [0, 1, 0, 1])


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_network_learns_circles_within_its_norm(activation):
    rows, labels = make_circles(600, noise=0.08, factor=0.4, random_state=0)
    model = CompressiveMLPClassifier(n_hidden=8, activation=activation, random_state=0)
    assert model.fit(rows[:400], labels[:400]).score(rows[400:], labels[400:]) > 0.98
    (W, V), (b, c) = model.coefs_, model.intercepts_
    hidden = (np.tanh if activation == "tanh" else special.expit)(rows @ W + b)
    assert_allclose(model.decision_function(rows), (hidden @ V + c)[:, 0])
    assert np.abs(V).sum() <= 30 * (1 + 1e-12)


def test_a_binding_norm_limit_meets_its_optimality_conditions():
    model = CompressiveMLPClassifier(n_hidden=6, output_norm=1.5, tol=1e-14, random_state=0)
    residuals = model.fit(X, y).predict_proba(X) - np.eye(3)[y]
    (W, V), (b, _) = model.coefs_, model.intercepts_
    hidden = np.tanh(X @ W + b)
    assert_allclose(np.abs(V).sum(axis=0), 1.5, rtol=1e-5)
    gradient = hidden.T @ residuals  # no point of the ball lies further against it than V
    assert_allclose((gradient * V).sum(axis=0), -1.5 * np.abs(gradient).max(axis=0), rtol=1e-3)
    assert_allclose(X.T @ (residuals @ V.T * (1 - hidden**2)) / SCALE, -0.3 * W * SCALE, atol=1e-2)


def test_regressor_follows_the_units_of_y():
    rows = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    targets = np.sin(rows[:, 0]) * rows[:, 1]
    model = CompressiveMLPRegressor(n_hidden=16, random_state=0)
    assert (
        model.fit(rows[:400], 1e9 + 1e6 * targets[:400]).score(
            rows[400:], 1e9 + 1e6 * targets[400:]
        )
        > 0.98
    )
    assert np.abs(model.coefs_[1]).sum() <= 30.001e6 * targets[:400].std()
    assert_allclose(model.fit(rows, np.full(500, 7)).predict(rows), 7)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])  # so that the first step is too long, or too short
def test_the_solver_crosses_rosenbrocks_valley_as_fast_as_scipys(unit):
    calls = []

    def objective(x):
        calls.append(x)
        return optimize.rosen(x / unit), optimize.rosen_der(x / unit) / unit

    start, options = unit * np.tile([-1.2, 1], 4), {"ftol": 1e-15, "gtol": 1e-10, "maxcor": 20}
    found, n_calls = _lbfgs.minimize(objective, start, 1000, 1e-15), len(calls)
    assert found.converged
    assert_allclose(found.x, unit, rtol=1e-6)
    theirs = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    assert n_calls < 1.5 * theirs.nfev


def test_a_constant_column_of_any_size_changes_nothing():
    expected = CompressiveLinearClassifier().fit(X, y).predict_proba(X)
    rows = np.column_stack([X, np.full(300, 1.7e18 / 3)])  # its sum rounds by thousands
    for form in rows, sparse.csr_array(rows):
        model = CompressiveLinearClassifier().fit(form, y)
        assert_allclose(model.predict_proba(form), expected, atol=1e-3)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        assert CompressiveLinearClassifier(max_iter=2).fit(X, y).n_iter_ == 2
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_forms_and_constants_of_an_activation_agree(name):
    built_in, t, step = ACTIVATIONS[name], np.linspace(-20, 20, 4000), 1e-6  # misses relu's corner
    values, slopes = built_in.with_slopes(t)
    assert_allclose(Network([[1]], [1], name)(t[:, None]), values, atol=1e-15)
    differences = (built_in.of_array(t + step) - built_in.of_array(t - step)) / (2 * step)
    assert_allclose(differences, slopes, atol=1e-7)
    assert Activation(name).lipschitz == pytest.approx(differences.max(), rel=1e-3)
    largest = np.abs(values).max()
    assert Activation(name).ceiling == (np.inf if largest == 20 else pytest.approx(largest))


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gradients_match_finite_differences(outputs, container):
    rng = np.random.default_rng(0)
    rows = _network.ScaledRows(container(X), Team(1))
    shapes = (5, 7), 7, (7, outputs), outputs  # more units than features, so W'W is singular
    layers = _network.Layers(*map(rng.standard_normal, shapes))
    noise = rng.normal(0, 0.3, (300, 8))
    logistic, tanh = (ACTIVATIONS[name].with_slopes for name in ("logistic", "tanh"))
    for term in (
        _network.mean_loss(rows, y % max(2, outputs), _network.log_loss, logistic),
        _regularized.regularizer(rows, noise, layers._replace(V=-layers.V), 2.0, tanh),
    ):
        for name, gradient in term(layers)[1]._asdict().items():
            step = 1e-5 * rng.standard_normal(gradient.shape)
            up, down = (
                term(layers._replace(**{name: getattr(layers, name) + s}))[0] for s in (step, -step)
            )
            assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-3)


def test_the_penalty_is_the_distortion_under_real_projections(monkeypatch):
    monkeypatch.setattr(_regularized, "_CORNER", 1e-9)
    rng, k = np.random.default_rng(0), 40
    points = np.tile(X - X.mean(axis=0), (40, 1)) / SCALE
    W, b = rng.normal(0, 3, (5, 3)), rng.normal(size=3)
    layers = _network.Layers(W, b, np.eye(3), np.zeros(3))
    rows, noise = _network.ScaledRows(points, Team(1)), rng.normal(0, k**-0.5, (12000, 4))
    found = _regularized.regularizer(rows, noise, layers, 1, _network.no_activation)(layers)[0]
    R = rng.normal(0, k**-0.5, (12000, k, 5))
    seen = np.einsum("nkj,nk->nj", R, np.einsum("nkj,nj->nk", R, points))
    moved = special.softmax(seen @ W + b, axis=1) - special.softmax(points @ W + b, axis=1)
    assert found == pytest.approx(np.abs(moved).sum(axis=1).mean() / 2, rel=0.04)


@pytest.mark.parametrize("n_hidden", [0, 8])
def test_unlabelled_rows_move_the_boundary_into_the_gap(n_hidden):
    sides = np.arange(1000) % 2
    rows = np.random.default_rng(0).normal(0, 1, (1000, 100)) + 0.5 * sides[:, None]
    model = DistortionRegularizedClassifier(
        n_components=32, n_hidden=n_hidden, tol=1e-4, random_state=0
    )
    assert model.fit(rows[:20], sides[:20]).score(rows, sides) < 0.95
    assert model.fit(rows[:20], sides[:20], X_unlabeled=rows[20:]).score(rows, sides) > 0.96
    # Cutting off the one labelled row of a class would give the least distortion.
    assert 0.3 < model.fit(rows[:2], sides[:2], X_unlabeled=rows[2:]).predict(rows).mean() < 0.7


def test_the_regulariser_lowers_the_measured_distortion():
    rows, labels = load_digits(return_X_y=True)
    rows -= rows.mean(axis=0)

    def distortion(weight):
        model = DistortionRegularizedClassifier(
            n_components=64, distortion_weight=weight, random_state=0
        )
        model.fit(rows[:50], labels[:50], X_unlabeled=sparse.csr_array(rows[50:900]))
        return model.distortion(rows[900:], mimic="plugin", rng=0).value

    assert distortion(2) < 0.9 * distortion(0)


def test_without_the_distortion_term_it_is_logistic_regression():
    plain = DistortionRegularizedClassifier(n_components=None).fit(X, y, np.empty((0, 5)))
    assert_allclose(
        plain.predict_proba(X), CompressiveLinearClassifier().fit(X, y).predict_proba(X)
    )


def test_bad_unlabelled_rows():
    model, frame = DistortionRegularizedClassifier(), pd.DataFrame(X, columns=list("abcde"))
    for rows, message in [
        (X[:, :4], "X_unlabeled has 4 columns"),
        (X * np.nan, "X_unlabeled holds NaN in row 0"),
        (frame[list("edcba")], "feature names"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(frame, y, X_unlabeled=rows)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rows_whose_squares_underflow_are_refused(container):
    with pytest.raises(ValueError, match="X has a spread too small"):
        CompressiveLinearClassifier().fit(container(X * 1e-170), y)
    assert not CompressiveLinearClassifier().fit(container(0 * X), y).coef_.any()


def test_targets_whose_squares_underflow_are_learnt():
    model = CompressiveMLPRegressor(n_hidden=4, random_state=0).fit(X, X[:, 0] * 1e-170)
    assert np.corrcoef(model.predict(X) * 1e170, X[:, 0])[0, 1] > 0.99
