"""What holds for every Monte Carlo function and bound that takes points."""

import inspect
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.oracles import run_python

import fastrp
from fastrp import bounds, distortion, flips, width
from fastrp._core.inputs import arrays
from fastrp.distortion import Linear, Lipschitz, NearestNeighbor, Network, Quadratic

_rng = np.random.default_rng(0)
# Quarters, so that a shift by a power of two is exact; and half of them 0.
X = _rng.integers(-8, 9, (70, 6)) / 4 * (_rng.random((70, 6)) < 0.5)
X[1] = X[0] + [2**-10, 0, 0, 0, 0, 0]
H, W = np.array([1.0, -1, 2, -2, 0.5, 3]), _rng.standard_normal((6, 3))
Y, SEEDED = np.arange(70) % 2, {"n_trials": 3, "rng": 0}
FAR = 2.0**40 * np.array([1, 1, 0, 0, 0, 0])  # orthogonal to H, and leaves some columns sparse

MODELS = {
    "linear": lambda X: Linear(H, 0.3),
    "network": lambda X: Network(W, [1, 2, 3]),
    "quadratic": lambda X: Quadratic(W @ W.T, H),
    "neighbor": lambda X: NearestNeighbor(X[::3], Y[::3]),
    "lipschitz": lambda X: Lipschitz(H),
}


def each_model(use, names=MODELS):
    return lambda X: np.hstack([use(MODELS[name](X), X) for name in names])


def measured(model, X, **options):
    return fastrp.compressive_distortion(model, X, 3, **SEEDED, **options).samples


def bounded(model, X, **options):
    return fastrp.distortion_bound(model, X, 3, **options).value


# These depend on the differences of the rows alone.
BY_DISTANCE = {
    "gaussian_width": lambda X: fastrp.gaussian_width(X, **SEEDED).samples,
    "secant_width": lambda X: fastrp.secant_width(X, **SEEDED).samples,
    "distance_ratios": lambda X: fastrp.distance_ratios(X, X[:, [0, 0, 1, 2, 3, 4, 5, 5]]),
    "NearestNeighbor": lambda X: MODELS["neighbor"](X)(X),
    "distortion_bound, by distance": each_model(bounded, ["neighbor", "lipschitz"]),
    "compressive_distortion, by distance": each_model(measured, ["neighbor", "lipschitz"]),
}
CALLS = BY_DISTANCE | {
    "cosines": lambda X: fastrp.cosines(X, H),
    "flip_rate": lambda X: fastrp.flip_rate(X, H, 3, intercept=0.3, **SEEDED).per_point,
    "compressive_distortion": each_model(measured),
    "least squares": lambda X: measured(H, X, mimic="least_squares", X_fit=X[::2]),
    "distortion_bound": each_model(bounded),
    "the bound on flips": lambda X: bounded(Linear(H, 0.3), X, loss="zero_one"),
    "rademacher_complexity": lambda X: fastrp.rademacher_complexity(X, **SEEDED).interval(),
    "spectrum": lambda X: bounds.spectrum(X).eigenvalues[0],
    "second_moment": lambda X: bounds.second_moment(W, X, 3),
    "least_squares_distortion": lambda X: (
        bounds.least_squares_distortion(W, X, fastrp.Projection(6, 3, rng=0)).value
    ),
}


def test_every_function_that_takes_points_is_listed():
    for module in flips, width, distortion, bounds:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            takes_points = {"X", "T", "losses"} & set(inspect.signature(function).parameters)
            if takes_points and name in (*fastrp.__all__, *bounds.__all__):
                assert name in CALLS


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shift", [0, FAR / 2**20], ids=["near", "far"])
def test_sparse_equals_dense(name, shift):
    assert_allclose(CALLS[name](sparse.csr_array(X + shift)), CALLS[name](X + shift), rtol=1e-7)


@pytest.mark.parametrize("name", CALLS)
def test_indices_edited_after_their_check_are_never_read(name, monkeypatch):
    """The edit is in range, so that a failure here is a wrong answer and not a crash."""
    rows, check = sparse.csr_array(X), arrays._structure_fault
    expected, sound = CALLS[name](rows), rows.indices.copy()

    def edit_meanwhile(matrix):
        fault = check(matrix)
        if np.shares_memory(getattr(matrix, "indices", 0), rows.indices):
            rows.indices[:] = 0
        return fault

    monkeypatch.setattr(arrays, "_structure_fault", edit_meanwhile)
    assert_allclose(CALLS[name](rows), expected)
    assert (rows.indices == sound).all()


@pytest.mark.parametrize("name", BY_DISTANCE)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_far_from_the_origin(name, form):
    # A centre or a projected row is itself rounded, to 2**-12 out there.
    tolerance = 1e-3 if "distortion" in name else 1e-9
    assert_allclose(CALLS[name](form(X + FAR)), CALLS[name](X), rtol=tolerance)


def test_the_number_of_blas_threads_changes_least_squares_by_rounding_at_most():
    code = """
        import numpy as np, fastrp
        from threadpoolctl import threadpool_limits
        from fastrp.distortion import Network, Quadratic

        rng = np.random.default_rng(0)
        X, W = rng.standard_normal((1501, 203)), rng.standard_normal((203, 203))
        models = X[0], Network(W, W[:, :9], "identity"), Quadratic(W)

        def trials(threads, mimic):
            with threadpool_limits(threads):
                return [
                    fastrp.compressive_distortion(model, X, 150, mimic=mimic, n_trials=1, rng=0)
                    .value
                    for model in models
                ]

        assert trials(1, "plugin") == trials(3, "plugin")
        print(np.allclose(trials(1, "least_squares"), trials(3, "least_squares"), 1e-10, 0))
    """
    assert run_python(code, env=os.environ | {"OPENBLAS_NUM_THREADS": "3"}).strip() == "True"
