"""Distances as a user would write them, and rows on which SciPy's give the very same bits."""

import numpy as np
from numba import njit


@njit
def hamming(x, q):
    different = 0
    for j in range(len(x)):
        different += x[j] != q[j]
    return different / len(x)


@njit
def jaccard(x, q):
    either = different = 0
    for j in range(len(x)):
        either += x[j] != 0 or q[j] != 0
        different += (x[j] != 0) != (q[j] != 0)
    return different / either if either else 0.0


@njit
def faulty(x, q):
    """The gap in the first column, unless the second column of either row asks for a fault."""
    fault = max(x[1], q[1])
    if fault == 1:
        raise KeyError("no such row")
    if fault == 2:
        return x[len(x)]
    if fault == 3:
        return np.nan
    if fault == 4:
        return 1 / (x[0] - x[0])
    if fault == 5:
        return -1.0
    if fault == 6:
        return max(x[0] - q[0], 0.0)
    if fault == 7:
        return 1.0
    return abs(x[0] - q[0]) - 1e-12 * (fault == 8)


# What fastrp is given, by SciPy's name for it.
BY_SCIPY_NAME = {"cityblock": "manhattan", "hamming": hamming, "jaccard": jaccard}


def rows(name, n, d, rng):
    """Many distances tie, and every sum is exact."""
    if name == "cityblock":
        return np.round(16 * rng.standard_normal((n, d))).astype(np.float32) / 16
    if name == "hamming":
        return rng.integers(0, 3, (n, d), np.uint8)
    return rng.random((n, d)) < 0.3


def greatest_gap(x, q):
    """A stored pickle names this function."""
    return max(abs(x[0] - q[0]), abs(x[1] - q[1]))
