"""How many of the true neighbours a search found."""

from __future__ import annotations

import numpy as np

from fastrp._core.arrays import Array


def recall(truth: Array, found: Array) -> float:
    """Return the share of the indices in each row of `truth` that the same row of `found` has."""
    merged = np.sort(np.hstack([truth, found]), axis=1)
    return np.count_nonzero(merged[:, 1:] == merged[:, :-1]) / truth.size
