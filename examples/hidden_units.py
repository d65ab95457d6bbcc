"""The k that a two-layer network needs depends on its norms, not on its number of hidden units.

This is the claim of Kabán (2019). Networks of many widths are trained, then scaled in two ways:
to |v| |W|_F = 1, or to a norm that grows with the width. Writes hidden_units.png.
"""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
from _data import load
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from fastrp import bounds, compressive_distortion
from fastrp.distortion import Network

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="use fewer rows, widths and trials")
parser.add_argument("--data", help="the folder that holds Fashion-MNIST")
options = parser.parse_args()
n, n_trials, widths = (100, 2, [1, 8]) if options.quick else (2000, 20, [1, 4, 16, 64, 256, 1024])
TOLERANCE = 0.1

name, X, y, _, _ = load(options.data)
kept = np.flatnonzero((y == 0) | (y == 6))[:n]
X, y = X[kept] - X[kept].mean(axis=0), y[kept]
X /= np.linalg.norm(X, axis=1).mean()


def needed(hidden, output):
    """Return the k at which the plug-in's measured distortion falls to the tolerance."""
    model, k, before = Network(hidden, output), 1, None
    while True:
        found = compressive_distortion(model, X[:500], k, n_trials=n_trials, rng=0).value
        if found <= TOLERANCE:
            return (
                k
                if before is None
                else k * 2 ** -(np.log(TOLERANCE / found) / np.log(before / found))
            )
        k, before = 2 * k, found


warnings.simplefilter("ignore", ConvergenceWarning)
fixed, growing = [], []
enough = bounds.network_dim(1.0, 1.0, TOLERANCE)
print(
    f"Corollary 2.2: k = {enough} is enough when |v| |W|_F = 1\nunits  norms fixed  norms growing"
)
for units in widths:
    trained = MLPClassifier((units,), activation="tanh", max_iter=20, random_state=0).fit(X, y)
    W, v = trained.coefs_[0], trained.coefs_[1][:, 0]
    W, v = W / np.linalg.norm(W), v / np.linalg.norm(v)
    fixed.append(needed(W, v))
    growing.append(needed(W * units**0.25, v))
    print(f"{units:5} {fixed[-1]:12.0f} {growing[-1]:14.0f}")

figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
axes.semilogx(widths, growing, "o-", color="C3", label="measured, $|v|\\,|W|_F$ = units$^{1/4}$")
axes.semilogx(widths, fixed, "o-", color="C0", label="measured, $|v|\\,|W|_F$ = 1")
axes.axhline(enough, linestyle="--", color="C0", label="enough by Corollary 2.2, $|v|\\,|W|_F$ = 1")
axes.set(xlabel="hidden units", ylabel=f"k for a mean change of {TOLERANCE}")
axes.set_xticks(widths, widths)
axes.minorticks_off()
axes.set_ylim(0)
axes.set_title(f"{name}, classes 0 and 6")
axes.legend(frameon=False)
figure.savefig("hidden_units.png", dpi=120)
