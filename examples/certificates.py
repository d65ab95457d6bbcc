"""Certify a linear classifier of two classes from its training errors alone.

In Fashion-MNIST they are trousers and sneakers.
Compares the halfspace certificate with a hold-out bound and with Corollary 15 of Kabán and Reeve
(2024). Each bound is for one k fixed in advance. Writes certificates.png.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from _data import load
from sklearn.linear_model import LogisticRegression

from fastrp import Projection, bounds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="try fewer values of k")
parser.add_argument("--data", help="the folder that holds Fashion-MNIST")
options = parser.parse_args()


def two_classes(X, y):
    kept = (y == 1) | (y == 7)
    return X[kept] / 255, np.where(y[kept] == 7, 1, -1)


def count_errors(model, X, y):
    return int(np.sum(y * model.decision_function(X) <= 0))


name, X, y, X_test, y_test = load(options.data)
(X, y), (X_test, y_test) = two_classes(X, y), two_classes(X_test, y_test)
n = len(X)
ks = [5, 20] if options.quick else [2, 3, 5, 7, 10, 14, 20, 30, 50, 100]
rows = []
print(f"{name}, classes 1 and 7: {n} training and {len(X_test)} test rows")
print("  k  training errors  test error  hold-out  halfspace  Cor 15")
for k in ks:
    R = Projection(X.shape[1], k, rng=0)
    model = LogisticRegression(max_iter=1000).fit(R(X), y)
    errors, missed = count_errors(model, R(X), y), count_errors(model, R(X_test), y_test)
    row = [
        missed / len(X_test),
        bounds.holdout(missed, len(X_test)).value,
        bounds.halfspace(errors, n, k).value,
        # R is fixed, so the class has k features and nothing to distort.
        bounds.halfspace_risk(0, n, k, form="uniform", baseline=errors / n).value,
    ]
    rows.append(row)
    print("{:3} {:16} {:11.4f} {:9.4f} {:10.4f} {:7.2f}".format(k, errors, *row))

_, holdout, halfspace, corollary = np.transpose(rows)
figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
axes.axhspan(0.5, 10, color="0.92", label="vacuous")
axes.loglog(ks, corollary, "o-", color="C3", label="Corollary 15")
axes.loglog(ks, halfspace, "o-", color="C0", label="halfspace certificate, from training errors")
axes.loglog(ks, holdout, "o-", color="C2", label="hold-out certificate, from test errors")
axes.set(xlabel="k", ylabel="95% upper bound on the risk", ylim=(1e-3, 10))
axes.set_title(f"{name}, classes 1 and 7")
figure.legend(loc="outside lower center", ncols=2, frameon=False)
figure.savefig("certificates.png", dpi=120)
