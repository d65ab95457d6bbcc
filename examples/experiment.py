"""Project images, find exact nearest neighbours, build a γ-net, and measure what was lost."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import _baseline
import numpy as np
from _data import load

import fastrp


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    time.sleep(0.2)  # lets BLAS's idle threads stop spinning
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def net_vote(X: np.ndarray, y: np.ndarray, Q: np.ndarray, gamma: float) -> tuple[int, np.ndarray]:
    """Return a γ-net's size, and the commonest label in the cell of each query's nearest member."""
    net = fastrp.gamma_net(X, gamma)
    votes = np.zeros((len(net.indices), y.max() + 1), int)
    np.add.at(votes, (net.assignment, y), 1)
    return len(votes), votes.argmax(axis=1)[fastrp.nearest(X[net.indices], Q).indices[:, 0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds Fashion-MNIST's four IDX files")
    parser.add_argument("--quick", action="store_true", help="use a few thousand images")
    options = parser.parse_args()
    name, X, y, Q, answers = load(options.folder)
    if options.quick:
        X, y, Q, answers = X[:3000], y[:3000], Q[:500], answers[:500]
    print(f"{name}: {len(X):,} references and {len(Q):,} queries in {X.shape[1]} dimensions")
    print("{isa} tiles on {workers} threads".format(**fastrp.info()))

    gamma = 1.5 * float(np.median(fastrp.nearest(X, Q[:200]).distances))
    sample = X[:5000]
    width = fastrp.secant_width(sample, rng=0)
    print(f"Secant width of {len(sample):,} references: {width}")
    print(f"So k = {fastrp.gordon_dim(width, 0.5)} keeps all their distances within a half.")
    pair = X[y < 2].astype(np.float32)
    pair -= pair.mean(axis=0)
    h = pair[y[y < 2] == 1].mean(axis=0)
    print(f"The net has γ = {gamma:.0f}. Flips are of the plane between classes 0 and 1.\n")

    print("   k  1-NN accuracy   fastrp    NumPy  net size  net accuracy  flip rate")
    for k in 16, 32, 64, 128, None:
        R = fastrp.Projection(X.shape[1], k, rng=0) if k else np.asarray
        references, queries = R(X), R(Q)
        found, seconds = timed(fastrp.nearest, references, queries)
        _, rival_seconds = timed(_baseline.nearest, references, queries)
        size, predicted = net_vote(references, y, queries, gamma)
        flips = f"{fastrp.flip_rate(pair, h, k, n_trials=200, rng=0):.4f}" if k else "-"
        print(
            f"{k or 'none':>4}  {np.mean(y[found.indices[:, 0]] == answers):13.4f}"
            f"  {seconds:5.2f} s  {rival_seconds:5.2f} s  {size:8}"
            f"  {np.mean(predicted == answers):12.4f}  {flips:>9}"
        )


if __name__ == "__main__":
    main()
