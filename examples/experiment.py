"""Time exact nearest neighbours against NumPy, and show what projection saves and loses."""

from __future__ import annotations

import argparse
import textwrap
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import _baseline
import numpy as np
from _data import load

import fastrp

KS = 128, 64, 32, 16
KIND = "sign"
SECONDS_A_TIMING = 0.3  # a quicker call is repeated for this long
NET_SCALE = 1.5  # times a query's usual distance to its neighbour, so that most rows are dropped


def say(text: str) -> None:
    print(f"\n{textwrap.fill(text, 80)}", flush=True)


def timed(call: Callable[[], Any], patience: float) -> tuple[Any, float]:
    """Return the call's result and its least time in milliseconds, over `patience` seconds."""
    time.sleep(patience / 2)  # lets BLAS's idle threads stop spinning
    seconds: list[float] = []
    while not seconds or sum(seconds) < patience:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, 1000 * min(seconds)


def milliseconds(value: float) -> str:
    return f"{value:7,.0f}" if value >= 100 else f"{value:7.1f}" if value >= 1 else f"{value:7.2f}"


def race(X: np.ndarray, y: np.ndarray, Q: np.ndarray, answers: np.ndarray, patience: float) -> None:
    """Search in all the dimensions and then in fewer, with fastrp and with NumPy."""

    def search(points: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, float, float]:
        found, ours = timed(partial(fastrp.nearest, points, queries), patience)
        _, theirs = timed(partial(_baseline.nearest, points, queries), patience)
        return found.indices[:, 0], ours, theirs

    def show(k: int, times: list[float | None], found: np.ndarray) -> None:
        cells = [f"{'-':>7}" if each is None else milliseconds(each) for each in times]
        recall, accuracy = np.mean(found == truth), np.mean(y[found] == answers)
        print(f"{k:5}", *cells, f"{times[3] / times[2]:7.1f}× {recall:8.1%} {accuracy:9.1%}")

    d = X.shape[1]
    say(
        f"1. Find each test image's nearest training image: in all {d} dimensions, and then "
        "after a random projection to k. Recall is how often the true nearest is found, and "
        "accuracy how often the image found has the right label."
    )
    print("\n        project, ms              search, ms")
    print("    k  fastrp   NumPy  fastrp   NumPy speed-up   recall  accuracy", flush=True)
    truth, *searching = search(X, Q)
    show(d, [None, None, *searching], truth)
    both = np.vstack([X, Q])
    for k in KS:
        R = fastrp.Projection(d, k, KIND, rng=0)
        projected, ours = timed(partial(R, both), patience)
        _, theirs = timed(partial(np.matmul, both, R.matrix(np.float32).T), patience)
        found, *searching = search(projected[: len(X)], projected[len(X) :])
        show(k, [ours, theirs, *searching], found)
    say(
        "NumPy multiplies float32 blocks, and gets the projection's matrix ready-made. fastrp's "
        "search is exact, and its time includes building an index. It skips most pairs of "
        "images; on data with less structure its lead is smaller."
    )


def net_vote(X: np.ndarray, y: np.ndarray, Q: np.ndarray, gamma: float) -> tuple[int, np.ndarray]:
    """Return a γ-net's size, and the commonest label in the cell of each query's nearest member."""
    net = fastrp.gamma_net(X, gamma)
    votes = np.zeros((len(net.indices), y.max() + 1), int)
    np.add.at(votes, (net.assignment, y), 1)
    return len(votes), votes.argmax(axis=1)[fastrp.nearest(X[net.indices], Q).indices[:, 0]]


def classify(X: np.ndarray, y: np.ndarray, Q: np.ndarray, answers: np.ndarray) -> None:
    """Show what projection does to a γ-net's vote and to a linear classifier."""
    gamma = NET_SCALE * float(np.median(fastrp.nearest(X, Q[:200]).distances))
    pair = X[y < 2] - X[y < 2].mean(axis=0)
    h = pair[y[y < 2] == 1].mean(axis=0)
    say(
        "2. What projection does to two smaller classifiers. A γ-net keeps only training images "
        f"that are at least γ = {gamma:,.0f} apart, and the nearest of those gives the label. A "
        "plane parts class 0 from class 1; the flip rate is the share of their images that change "
        "sides."
    )
    print("\n    k  images kept  net's accuracy  flip rate")
    for k in X.shape[1], *KS:
        R = fastrp.Projection(X.shape[1], k, KIND, rng=0) if k in KS else np.asarray
        size, predicted = net_vote(R(X), y, R(Q), gamma)
        flips = fastrp.flip_rate(pair, h, k, KIND, n_trials=200, rng=0).value if k in KS else 0
        print(f"{k:5} {size:12,} {np.mean(predicted == answers):15.1%} {flips:10.1%}", flush=True)


def predict_k(sample: np.ndarray) -> None:
    """Set the k that the theory asks for beside what happens at that k."""
    width = fastrp.secant_width(sample, rng=0)
    k = fastrp.gordon_dim(width, eps=0.5)
    low, high = fastrp.distance_ratios(sample, fastrp.project(sample, k, rng=0))
    say(
        f"3. What the theory promises. The secant width, a measure of how many directions the "
        f"data uses, is {width.value:.1f} for {len(sample):,} of the images. With probability "
        f"95%, a Gaussian projection to k = {k} scales every distance among them by 0.5 to 1.5. "
        f"One such projection scaled them by {low:.2f} to {high:.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds Fashion-MNIST's four IDX files")
    parser.add_argument("--quick", action="store_true", help="use a few thousand images")
    options = parser.parse_args()
    n, m = (3000, 500) if options.quick else (60_000, 10_000)
    _, X, y, Q, answers = load(options.folder, digit_sizes=(n, m))
    X, y, Q, answers = X[:n].astype(np.float32), y[:n], Q[:m].astype(np.float32), answers[:m]
    print(f"{len(X):,} training and {len(Q):,} test images of {X.shape[1]} pixels.", end=" ")
    print("Threads: {workers}, with {isa}.".format(**fastrp.info()))

    race(X, y, Q, answers, 0 if options.quick else SECONDS_A_TIMING)
    classify(X, y, Q, answers)
    predict_k(X[: len(X) // 12])
    say("For advice on your own data, call fastrp.analyze(X, y).")


if __name__ == "__main__":
    main()
