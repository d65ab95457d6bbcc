"""1-NN among up to a million shifted images: exact against n and k, and a graph at a recall."""

from __future__ import annotations

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np
from _data import load, shifted

import fastrp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds Fashion-MNIST's four IDX files")
    parser.add_argument("--quick", action="store_true", help="stop at a few thousand points")
    parser.add_argument("--plot", default="million_points.png", help="where to save the plot")
    options = parser.parse_args()
    name, X, y, Q, answers = load(options.folder)
    if options.quick:
        X, y, Q, answers = X[:500], y[:500], Q[:200], answers[:200]
    total = min(1_000_000, 17 * len(X))
    sizes = np.geomspace(total / 100, total, 5).round().astype(int)
    labels = np.resize(y, total)

    figure, (errors, times) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    print("  k          n  test error  seconds")
    for k in 16, 32, 64, 128:
        R = fastrp.Projection(X.shape[1], k, "sign", rng=0)
        references, queries = np.concatenate([R(batch) for batch in shifted(X, total)]), R(Q)
        error, seconds = [], []
        for n in sizes:
            start = time.perf_counter()
            found = fastrp.nearest(references[:n], queries).indices[:, 0]
            seconds.append(time.perf_counter() - start)
            error.append(np.mean(labels[found] != answers))
            print(f"{k:3}  {n:9,}  {error[-1]:10.4f}  {seconds[-1]:7.4f}")
        errors.semilogx(sizes, error, "o-", label=f"k = {k}")
        times.loglog(sizes, seconds, "o-")
        if k == 32:
            print(f"Each of the {total:,} points against all the others, at k = {k}:")
            graph = fastrp.nearest(references, recall=0.99, rng=0, progress=True)
            if graph.recall is None:
                print("The exact search looked quicker than one at a recall of 0.99.")
            else:
                print(f"A recall of 0.99 was promised, and {graph.recall.value:.4f} measured.")
            others = graph.indices[:, 0]
            print(f"{np.mean(labels[others] != labels):.4f} of them get another label.")
    errors.set(xlabel="references n", ylabel="1-NN test error")
    times.set(xlabel="references n", ylabel=f"seconds to index and answer {len(Q):,} queries")
    errors.legend()
    figure.suptitle(f"{name}, with copies shifted by up to two pixels beyond n = {len(X):,}")
    figure.savefig(options.plot, dpi=110)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
