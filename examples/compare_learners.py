"""Print the accuracy and time of every learner beside scikit-learn's baselines, as table rows."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from _data import load
from sklearn import linear_model, neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

from fastrp import learn

PARTS = ("baselines", "neighbors", "trained", "other-tasks", "few-labels", "few-labels-pair")


def supervised(part: str, k: int, effort: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the model of each row that learns from all the labels."""
    projected: dict[str, Any] = {"n_components": k, "random_state": 0}
    if part == "baselines":
        yield "scikit-learn's 1-NN", neighbors.KNeighborsClassifier(1)
        yield "scikit-learn's `LogisticRegression()`", linear_model.LogisticRegression()
        yield "`KNeighborsClassifier(1)`", learn.KNeighborsClassifier(1)
        yield "`CompressiveLinearClassifier()`", learn.CompressiveLinearClassifier(**effort)
    if part == "neighbors":
        yield "`KNeighborsClassifier(1)`", learn.KNeighborsClassifier(1, **projected)
        yield "`KNeighborsClassifier(5)`", learn.KNeighborsClassifier(5, **projected)
        yield "`MarginNearestNeighbor()`", learn.MarginNearestNeighbor(**projected)
        yield "`GammaNetClassifier()`", learn.GammaNetClassifier(**projected)
        certified = learn.GammaNetClassifier("certificate", **projected)
        yield '`GammaNetClassifier("certificate")`', certified
        yield "`LipschitzClassifier()`", learn.LipschitzClassifier(**projected)
    if part == "trained":
        for name in "Linear", "Quadratic", "MLP":
            cls = getattr(learn, f"Compressive{name}Classifier")
            yield f"`{cls.__name__}()`", cls(**projected, **effort)


def with_few_labels(effort: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the model of each row that learns from ten labels a class."""
    yield "ridge, tuned by leave-one-out", linear_model.RidgeClassifierCV(np.logspace(-3, 5, 17))
    for shape, n_hidden in ("linear", 0), ("16 hidden units", 16):
        for weight, term in (0, "without the regulariser"), (2, "with it"):
            model = learn.DistortionRegularizedClassifier(
                n_hidden=n_hidden, distortion_weight=weight, random_state=0, **effort
            )
            yield f"`DistortionRegularizedClassifier`, {shape}, {term}", model


def timed(model: Any, method: str, X: Any, y: Any, Q: Any, **more: Any) -> tuple[Any, float, float]:
    """Return what the method makes of Q, and the seconds to fit and to run it."""
    start = time.perf_counter()
    model.fit(X, y, **more)
    fitted = time.perf_counter()
    return getattr(model, method)(Q), fitted - start, time.perf_counter() - fitted


def measure(model: Any, X: Any, y: Any, Q: Any, answers: Any, **more: Any) -> list[float]:
    """Return the accuracy in percent, and the seconds to fit and to predict."""
    predicted, *seconds = timed(model, "predict", X, y, Q, **more)
    return [100 * np.mean(predicted == answers), *seconds]


def show(name: str, labels: str, k: Any, runs: list[list[float]], remark: str = "") -> None:
    accuracy, fit, predict = np.mean(runs, axis=0)
    print(f"| {name} | {labels} | {k} | {accuracy:.1f}% | {fit:.2f} | {predict:.2f} | {remark} |")


def remark_on(model: Any) -> str:
    if hasattr(model, "prototype_indices_"):
        kept = f"keeps {len(model.prototype_indices_):,} rows"
        certified = isinstance(model, learn.GammaNetClassifier)
        return f"{kept}; certificate {model.certificate():.1%}" if certified else kept
    stopped = hasattr(model, "n_iter_") and np.max(model.n_iter_) >= model.max_iter
    return f"stops at its limit of {model.max_iter:,} steps" if stopped else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder that holds Fashion-MNIST's four files")
    parser.add_argument("--part", choices=PARTS, help="print only these rows")
    parser.add_argument("--quick", action="store_true", help="use few rows and few steps")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the last column says so instead

    name, X, y, Q, answers = load(options.data)
    if options.quick:
        X, y, Q, answers = X[:600], y[:600], Q[:200], answers[:200]
    X, Q = (A / np.float32(X.max()) for A in (X, Q))
    effort = {"max_iter": 5} if options.quick else {}
    print(f"{name}: {len(X):,} training rows, {len(Q):,} test rows\n")
    print("| Learner | Labels | k | Accuracy | Fit, s | Predict, s | |\n" + "|---" * 7 + "|")

    parts, k = [options.part] if options.part else PARTS, min(64, X.shape[1] // 2)
    for part in parts:
        for label, model in supervised(part, k, effort):
            runs = [measure(model, X, y, Q, answers)]
            seen = getattr(model, "n_components", None) or "all"
            show(label, f"{len(y):,}", seen, runs, remark_on(model))
    if "other-tasks" in parts:
        compare_on_other_tasks(X, Q, k, effort)
    # In Fashion-MNIST, the pair is sandals and sneakers.
    for part, classes in ("few-labels", np.unique(y)), ("few-labels-pair", [5, 7]):
        if part in parts:
            kept, tested = np.isin(y, classes), np.isin(answers, classes)
            data = X[kept], y[kept], Q[tested], answers[tested]
            compare_with_few_labels(*data, 1 if options.quick else 5, effort)


def compare_on_other_tasks(X: Any, Q: Any, k: int, effort: dict[str, Any]) -> None:
    """Score the two learners that do not classify."""
    areas, answers = (np.count_nonzero(A, axis=1) for A in (X, Q))
    network = learn.CompressiveMLPRegressor(n_components=k, random_state=0, **effort)
    for label, model, seen in (
        ("scikit-learn's `Ridge()`", linear_model.Ridge(), "all"),
        ("`CompressiveMLPRegressor()`", network, k),
    ):
        predicted, *seconds = timed(model, "predict", X, areas, Q)
        runs = [[100 * r2_score(answers, predicted), *seconds]]
        show(label, f"{len(X):,}", seen, runs, "R² for the number of lit pixels")
    exact = learn.KNeighborsTransformer(10, mode="connectivity")
    truth = exact.fit(X).transform(Q)
    graph, *seconds = timed(
        exact.set_params(n_components=k, random_state=0), "transform", X, None, Q
    )
    runs = [[100 * graph.multiply(truth).sum() / truth.sum(), *seconds]]
    show("`KNeighborsTransformer(10)`", "none", k, runs, "share of the true neighbours found")


def compare_with_few_labels(
    X: Any, y: Any, Q: Any, answers: Any, repeats: int, effort: dict[str, Any]
) -> None:
    """Average over some draws of ten labelled rows a class and of 4,000 unlabelled rows."""
    classes, rng, draws = np.unique(y), np.random.default_rng(0), []
    for _ in range(repeats):
        order = rng.permutation(len(y))
        chosen = np.concatenate([order[y[order] == label][:10] for label in classes])
        draws.append((chosen, order[~np.isin(order, chosen)][:4000]))
    ridge = None
    for label, model in with_few_labels(effort):
        runs = []
        for chosen, others in draws:
            more = {"X_unlabeled": X[others]} if getattr(model, "distortion_weight", 0) else {}
            runs.append(measure(model, X[chosen], y[chosen], Q, answers, **more))
        scores = np.array(runs)[:, 0]
        remark = "" if ridge is None else f"beats ridge in {(scores > ridge).sum()} of {repeats}"
        ridge = scores if ridge is None else ridge
        show(label, f"10 × {len(classes)} classes", "all", runs, remark)


if __name__ == "__main__":
    main()
