"""One example of everything that a user can pickle, and what each one answers.

`python tests/stored/storable.py FILE` stores them with the installed release. A stored file stands
for what users have on disk, so it is never written again: a new format gets a new file.
"""

import inspect
import math
import pickle
import sys
from importlib import import_module

import numpy as np
from scipy import sparse

import fastrp
from fastrp import bounds, datasets, distortion, learn, random_projection

PUBLIC_MODULES = [
    "fastrp",
    *(f"fastrp.{name}" for name in ("bounds", "dask", "datasets", "dimensions", "distortion")),
    *(f"fastrp.{name}" for name in ("flips", "learn", "neighbors", "nets", "plot", "projection")),
    *(f"fastrp.{name}" for name in ("random_projection", "report", "width")),
]
X = np.sin(np.arange(240.0).reshape(40, 6) ** 2).round(2)
X[7] = 0
y = np.where(X[:, 0] + X[:, 1] > 0, "yes", "no")


def public_callables():
    """Return each public function and class under every path that a program may import it by."""
    found = {}
    for path in PUBLIC_MODULES:
        module = import_module(path)
        exported = [name for name in fastrp.__all__ if hasattr(module, name)]
        for name in getattr(module, "__all__", exported):
            target = getattr(module, name)
            if hasattr(module, "__all__") or target.__module__ == path:
                found[f"{path}:{name}"] = target
    return found


def examples():
    """Return an object of each type, in each of the states that it stores differently."""
    h, W = X[0], X[1:4].T
    found = {
        "Estimate": fastrp.Estimate([1.0, 2.0, 4.0]),
        "Estimate with limits": fastrp.Estimate([0, 0.5, 0], limits=(0, 1)),
        "FlipRate": fastrp.flip_rate(X, h, 2, n_trials=9, rng=0),
        "UpperEstimate": fastrp.compressive_distortion(h, X, 2, n_trials=3, rng=0),
        "LowerEstimate": fastrp.rademacher_complexity(X, n_trials=3, rng=0),
        "Neighbors": fastrp.nearest(X, None, 2),
        "Net": fastrp.gamma_net(X, 1.5),
        "Traversal": fastrp.farthest_first(X, 5),
        "DistanceRatios": fastrp.distance_ratios(X, X[:, :3]),
        "WidthEstimate": fastrp.secant_width(X, n_trials=4, rng=0),
        "Bits": fastrp.Projection(6, 13, rng=1).signs(X),
        "Projection": fastrp.Projection(6, 3, "sjlt", rng=1),
        "Projection, some columns": fastrp.Projection(700, 3, "srht", rng=1)[:, 253:259],
        "Bound": bounds.holdout(4, 200),
        "Bound with details": fastrp.distortion_bound(h, X, 3, mimic="best"),
        "Spectrum": bounds.spectrum(X),
        "Spectrum with a rest": bounds.Spectrum([3, 2], rest=1, d=9),
        "Report": fastrp.analyze(X, y, k=[2, 4], n_trials=2, rng=0),
        "Report without labels": fastrp.analyze(X, k=2, n_trials=2, rng=0),
        "Report with a recall": fastrp.analyze(
            X, y, metric="cosine", recall=0.5, n_trials=2, rng=0
        ),
        "Option": fastrp.analyze(X, recall=0.5, n_trials=2, rng=0).advice,
        "Dataset": datasets.make_low_rank(5, 4, 2, rng=0),
        "ErmTrap": datasets.make_erm_trap(3, 6, rng=0),
        "Minimax": datasets.make_minimax(5, 6, 2, 0.5, rng=0),
        "Loss": distortion.Loss("ramp", margin=0.5),
        "Loss for regression": distortion.Loss("squared", ceiling=9),
        "Loss of a function": distortion.Loss(math.hypot, lipschitz=1, labels=False),
        "Activation": distortion.Activation("logistic"),
        "Activation of a function": distortion.Activation(math.atan, lipschitz=1, ceiling=2),
        "Linear": distortion.Linear(h, 0.5),
        "Linear with outputs": distortion.Linear(W.T, [1, 2, 3]),
        "Network": distortion.Network(W, [1, -2, 3], "relu", hidden_bias=0.1, intercept=2),
        "Quadratic": distortion.Quadratic(X[:6], h, 1.0),
        "NearestNeighbor": distortion.NearestNeighbor(X[::2], y[::2]),
        "NearestNeighbor, sparse": distortion.NearestNeighbor(sparse.csr_array(X[::2]), y[::2]),
        "Lipschitz": distortion.Lipschitz(distortion.Linear(h), 9.0),
        "Lipschitz of weights": distortion.Lipschitz(h),
    }
    forms = {"float32": X.astype("f4"), "int8": (9 * X).astype("i1"), "CSR": sparse.csr_array(X)}
    for metric in ("euclidean", "cosine", "inner_product", "manhattan"):
        for form, points in forms.items():
            found[f"NeighborIndex, {metric}, {form}"] = fastrp.NeighborIndex(points, metric=metric)
    for module in learn, random_projection:
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if name in module.__all__:
                estimator = kind(n_components=3, random_state=0)
                found[name] = estimator.fit(X, X[:, 0] if "Regressor" in name else y)
    for kind in learn.GammaNetClassifier, learn.MarginNearestNeighbor:
        found[f"{kind.__name__}, cosine"] = kind(metric="cosine", random_state=0).fit(X, y)
    two = np.column_stack([y, y[::-1]])
    found["KNeighborsClassifier with outputs"] = learn.KNeighborsClassifier().fit(X, two)
    found["KNeighborsRegressor with outputs"] = learn.KNeighborsRegressor().fit(X, X[:, :2])
    kind = learn.KNeighborsTransformer
    found["KNeighborsTransformer with a recall"] = kind(recall=0.9, random_state=0).fit(X)
    audited = found["Neighbors with a recall"] = fastrp.nearest(X, None, 2)
    audited.recall = fastrp.Estimate([1, 0.5, 1], limits=(0, 1))  # so few rows get no audit
    net = found["Net with a recall"] = fastrp.gamma_net(X, 1.5)
    net.recall = audited.recall
    return found


def answers(stored):
    """Put an object to use. Returns plain values, which need no fastrp to be read."""
    options = {"n_trials": 2, "rng": 0}
    if isinstance(stored, fastrp.Estimate):
        return [stored.samples, stored.stderr, getattr(stored, "per_point", 0), stored.limits or 0]
    if isinstance(stored, fastrp.Bits):
        return [np.asarray(stored)]
    if isinstance(stored, fastrp.Projection):
        return [stored(X)]
    if isinstance(stored, fastrp.NeighborIndex):
        return [stored.metric, *stored.query(None, 3), *stored.query(X[:9] + 0.25, 3)]
    if isinstance(stored, bounds.Bound):
        return [str(stored), list(stored.details.values())]
    if isinstance(stored, bounds.Spectrum):
        return [repr(stored), stored.eigenvalues]
    if isinstance(stored, fastrp.Report):
        return [stored.k, stored.spectrum, *(each.value for each in stored.curves["recall"])]
    if isinstance(stored, fastrp.report.Option):
        return [stored.method, stored.k, stored.code, stored.recall, stored.memory]
    if isinstance(stored, datasets.Dataset):
        return [_dense(stored.X), stored.y, stored.weights]
    if isinstance(stored, distortion.Loss):
        signs = np.where(y == "yes", 1, -1)
        change = fastrp.compressive_distortion(X[0], X, 2, y=signs, loss=stored, **options)
        return [stored.lipschitz, stored.ceiling, change.samples]
    if isinstance(stored, distortion.Activation):
        return [stored.lipschitz, stored.ceiling, distortion.Network(X.T, X[:, 0], stored)(X)]
    if isinstance(stored, fastrp.Neighbors | fastrp.Net) and stored.recall is not None:
        return [*stored, *answers(stored.recall)]
    if isinstance(stored, tuple):
        return list(stored)
    if type(stored).__name__ == "NearestNeighbors":
        return [*stored.kneighbors(X), _dense(stored.radius_neighbors_graph(X))]
    if hasattr(stored, "transform") and getattr(stored, "recall", None):
        return [stored.recall, _dense(stored.transform(X))]
    if hasattr(stored, "fit"):
        return [stored.predict(X) if hasattr(stored, "predict") else _dense(stored.transform(X))]
    change = fastrp.compressive_distortion(stored, X, 2, **options)
    return [change.samples, stored(X) if callable(stored) else 0]


def _dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


if __name__ == "__main__":
    # Each is pickled by itself, so that one which fails to open hides no other.
    objects = {name: (pickle.dumps(each), answers(each)) for name, each in examples().items()}
    with open(sys.argv[1], "xb") as file:
        pickle.dump({"objects": objects}, file)
