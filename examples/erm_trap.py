"""A halfspace with no training error can be wrong almost everywhere; after a projection it cannot.

This is Theorem 1 of Kabán and Reeve (2024). All risks are exact. Writes erm_trap.png.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from fastrp import Projection, bounds, datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="use a smaller problem")
d = 20_000 if parser.parse_args().quick else 200_000

rows = []
print("     n    k   bad ERM  at least   compressive ERM  at most")
for n in np.geomspace(500, d // 2, 10).astype(int):
    data = datasets.make_erm_trap(n, d, rng=0)
    k = bounds.separable_dim(n)
    R = Projection(d, k, rng=0)
    projected = R(data.X)
    w = np.linalg.lstsq(projected, data.y)[0]
    if (data.y * (projected @ w) <= 0).any():
        raise SystemExit("Least squares left a training error, so it is no ERM here.")
    bad, floor = data.risk(data.bad_weights), bounds.bad_erm_risk(n, d).value
    good, ceiling = data.risk(R.adjoint(w)), bounds.separable_risk(n, k).value
    rows.append((n, bad, floor, good, ceiling))
    print(f"{n:6} {k:4} {bad:9.3f} {floor:9.3f} {good:17.3f} {ceiling:8.3f}")

n, bad, floor, good, ceiling = np.transpose(rows)
figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
axes.plot(n, bad, "o-", color="C3", label=f"a bad ERM in {d:,} dimensions")
axes.plot(n, floor, "--", color="C3", label="its lower bound")
axes.plot(n, good, "o-", color="C0", label=f"an ERM in at most {k} projected dimensions")
axes.plot(n, ceiling, "--", color="C0", label="the 95% upper bound on every such ERM")
axes.set(xscale="log", ylim=(-0.03, 1.03), xlabel="training points", ylabel="risk")
axes.set_title("Both classifiers have no training error")
figure.legend(loc="outside lower center", ncols=2, frameon=False)
figure.savefig("erm_trap.png", dpi=120)
