"""Finds every public function, class and method, and calls it with clean arguments.

Arguments are chosen by their names, so a new callable is tested without being listed.
"""

import copy
import inspect
from collections.abc import Mapping
from functools import cache
from importlib import import_module

import numpy as np
from scipy.sparse.linalg import LinearOperator

import fastrp
from fastrp import bounds, datasets, distortion, learn, report
from support.odd_arrays import dense

MODULES = ["", "bounds", "dask", "datasets", "distortion", "learn", "random_projection", "report"]
# The library builds these to hold results, so only their methods take input.
RESULTS = {
    fastrp.FlipRate: lambda: fastrp.flip_rate([[1, 1]], [1, 0], 2, n_trials=9, rng=0),
    datasets.ErmTrap: lambda: datasets.make_erm_trap(5, D, rng=0),
    datasets.Minimax: lambda: datasets.make_minimax(5, D, 2, 0.5, rng=0),
    fastrp.DistanceRatios: None,
    fastrp.Traversal: None,
    fastrp.Bits: None,  # which wraps only unsigned integers, as tests/neighbors/test_bits.py checks
    report.Option: None,
    **dict.fromkeys([fastrp.Neighbors, fastrp.Net, fastrp.Report, bounds.Bound, datasets.Dataset]),
}
N, D = 24, 6

# Counts are large where they can be, so that arithmetic on a narrow NumPy integer would overflow.
SCALARS = {
    **dict.fromkeys(["n", "errors", "n_units"], 120),
    **dict.fromkeys(["n_trials", "n_neighbors", "n_components", "n_hidden", "rank"], 2),
    **dict.fromkeys(["dimension", "n_prototypes", "n_classes"], 20),
    **dict.fromkeys(["rng", "random_state", "workers", "n_jobs"], 1),
    **dict.fromkeys(["eps", "theta", "cosine", "weight", "tolerance", "q", "tol"], 0.25),
    **dict.fromkeys(["distortion", "complexity", "rademacher", "margin", "gamma"], 0.5),
    **dict.fromkeys(["norm", "mean_norm", "path_norm", "max_norm", "constant", "radius"], 3.0),
    **dict.fromkeys(["width", "secant_width", "diameter", "projected_diameter", "separation"], 2.0),
    "d": 127,
    "k": 4,
    "max_iter": 3,
}
# What a callable needs instead, given the arrays. None leaves an argument at its default.
EXCEPTIONS = {
    "Projection": lambda a: {"d": a["X"].shape[1], "kind": "sjlt"},
    "NeighborIndex.tune": lambda a: {"recall": 0.25},
    "analyze": lambda a: {"k": 2},
    "compressive_distortion": lambda a: {"mimic": "least_squares", "loss": "absolute"},
    "distortion_bound": lambda a: {"mimic": "best"},
    "farthest_first": lambda a: {"n": 1},
    "flip_probability": lambda a: {"cosine": a["cosines"]},
    "support_width": lambda a: {"support": "l1_descent_cone", "nonzeros": 2},
    "bounds.Spectrum": lambda a: {"d": 120},
    "bounds.holdout": lambda a: {"errors": 100},
    "bounds.halfspace": lambda a: {"errors": 10},
    "bounds.sample_compression": lambda a: {"errors": 10},
    "bounds.separable_risk": lambda a: {"n": 250, "k": 200, "cosine": 1.0},
    "distortion.Activation": lambda a: {"function": "tanh"},
    "distortion.Linear": lambda a: {"weights": a["W"].T, "intercept": a["output"]},
    "distortion.Lipschitz": lambda a: {"constant": None},
    "distortion.Loss": lambda a: {"function": "squared", "ceiling": 4.0},
    "distortion.Network": lambda a: {"hidden_bias": a["output"], "intercept": 0.5},
    "distortion.Quadratic": lambda a: {"intercept": 0.5},
}


def arrays(n, d):
    rng = np.random.default_rng(0)
    X, Q, W, A = (rng.integers(-4, 5, size) / 2 for size in [(n, d), (7, d), (d, 3), (d, d)])
    h, eigenvalues = 1.0 + np.arange(d) % 3, np.arange(1.0, 9)
    return {
        **dict.fromkeys(["X", "T", "losses"], X),
        **dict.fromkeys(["Q", "X_fit", "X_unlabeled"], Q),
        **dict.fromkeys(["h", "weights", "model"], h),
        **dict.fromkeys(["W", "hidden"], W),
        **dict.fromkeys(["eigenvalues", "spectrum", "samples", "n_samples"], eigenvalues),
        "Y": X[:, [0, -1, 0, 0]],
        "y": np.arange(n) % 2,
        "candidates": (np.arange(7)[:, None] + np.arange(3)) % n,
        "ids": np.array([0, 2, 3]),
        "cosines": np.array([0, 0.5, -1]),
        "matrix": A,
        "output": np.array([1.0, -2, 3]),
    }


def takes_no_targets(estimator):
    return hasattr(estimator, "transform") or estimator is learn.NearestNeighbors


class Call:
    """A function, a class, or a method and its class. Estimators are fitted before any use."""

    def __init__(self, name, target, method=None):
        self.name, self.target, self.method = name, target, method
        self.function = getattr(target, method) if method else target
        self.parameters = dict(inspect.signature(self.function).parameters)
        self.parameters.pop("self", None)

    def __repr__(self):
        return self.name

    def arguments(self, n=N, d=D):
        given = arrays(n, d)
        known = SCALARS | given | {"projection": None}
        if self.name == "bounds.least_squares_distortion":
            known["projection"] = fastrp.Projection(d, 2, rng=0)
        if self.method == "certificate":
            known["X"] = given["X"] + 0.25  # the training rows are refused
        if self.method == "inverse_transform":
            known["X"] = given["Y"][:, :2]
        if self.name.startswith("learn.") and not self.method:
            del known["weights"]
        if self.method and takes_no_targets(self.target):
            del known["y"]  # ignored, as in scikit-learn
        known |= EXCEPTIONS.get(self.name, lambda a: {})(given)
        return {name: known[name] for name in self.parameters if known.get(name) is not None}

    def __call__(self, arguments, n=N, d=D):
        """Return all the numbers in the result. A new object is put to use first."""
        if self.method is None:
            result = self.target(**arguments)
            if hasattr(result, "fit"):
                result.fit(*(arrays(n, d)[name] for name in "Xy"))
        else:
            owner = _instance(self.name.rpartition(".")[0], n, d, "fit" not in self.method)
            is_change = self.name in (
                "NeighborIndex.add",
                "NeighborIndex.remove",
                "NeighborIndex.tune",
            )
            owner = copy.copy(owner) if is_change else owner
            result = getattr(owner, self.method)(**arguments)
            result = owner if is_change else result
        return _numbers(_used(result, arrays(n, d)["X"]))


@cache
def _instance(name, n, d, fitted):
    call = CALLS[name]
    if call.target in RESULTS:
        return RESULTS[call.target]()
    made = call.target(**call.arguments(n, d))
    return (
        made.fit(*(arrays(n, d)[name] for name in "Xy"))
        if fitted and hasattr(made, "fit")
        else made
    )


def _used(made, X):
    if isinstance(made, distortion.Lipschitz):
        return fastrp.compressive_distortion(made, X, 2, n_trials=2, rng=0)
    if isinstance(made, distortion.Loss):
        return fastrp.compressive_distortion(X[0], X, 2, y=X[:, 0], loss=made, n_trials=2, rng=0)
    if isinstance(made, distortion.Activation):
        return distortion.Network(X.T, X[:, 0], made)(X)
    if isinstance(made, fastrp.Projection):
        return made.matrix() if max(made.shape) < 999 else made.shape
    if isinstance(made, LinearOperator):
        return made @ X.T
    uses = ["decision_function", "predict_proba", "predict", "transform", "kneighbors", "query"]
    uses += ["__call__"]
    return next((getattr(made, use)(X) for use in uses if hasattr(made, use)), made)


def _numbers(result):
    if isinstance(result, fastrp.Report):
        result = result.to_dict()
    elif isinstance(result, bounds.Bound):
        result = result.value, result.terms, result.confidence
    elif isinstance(result, fastrp.Estimate):
        result = result.value, result.samples
    elif isinstance(result, bounds.Spectrum | datasets.Dataset):
        result = vars(result)
    elif isinstance(result, np.ndarray) and result.dtype == object:  # rows of unequal lengths
        result = result.tolist()
    if isinstance(result, Mapping | list | tuple):
        parts = result.values() if isinstance(result, Mapping) else result
        return np.concatenate([[], *map(_numbers, parts)])
    if result is None or isinstance(result, str):
        return np.empty(0)
    return np.array(dense(result), float).ravel()


def _discover():
    for short in MODULES:
        module = import_module(f"fastrp.{short}".rstrip("."))
        for name in module.__all__:
            if short and getattr(module, name) is getattr(fastrp, name, None):
                continue
            target, name = getattr(module, name), f"{short}.{name}".lstrip(".")
            yield Call(name, target)
            for method, function in inspect.getmembers(target, inspect.isfunction):
                ours = function.__module__.startswith("fastrp")
                if ours and (method[0] != "_" or method == "__call__"):
                    yield Call(f"{name}.{method}", target, method)


CALLS = {call.name: call for call in _discover()}
