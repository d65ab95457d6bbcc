"""The trials of `rademacher_complexity`. Each row of a sign projection is one draw of the signs."""

import math

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.team import Team
from fastrp._core.seeds import Purpose, trial_seeds
from fastrp.projection import Projection

_SIGN_ROWS = 64  # draws in one projection; a power of 4, so that its scale rounds nothing


def run_trials(losses: Matrix, n_trials: int, seed: int, team: Team) -> tuple[Array, float]:
    """Return the trials and their upper limit. Each is a mean over the signs s and -s."""
    n = losses.shape[1]
    samples = np.empty((math.ceil(n_trials / _SIGN_ROWS), _SIGN_ROWS))
    seeds = trial_seeds(seed, Purpose.RADEMACHER, len(samples)).tolist()
    with team.bar("Rademacher sums", len(seeds)) as advance:
        for found, own_seed in zip(samples, seeds, strict=True):
            R = Projection(n, _SIGN_ROWS, "sign", rng=own_seed)
            high, low = np.full(_SIGN_ROWS, -np.inf), np.full(_SIGN_ROWS, np.inf)
            for _, block in blocks(losses, _SIGN_ROWS):
                sums = R(block, workers=team.workers)
                high, low = np.maximum(high, sums.max(axis=0)), np.minimum(low, sums.min(axis=0))
            found[:] = (high - low) * math.sqrt(_SIGN_ROWS) / (2 * n)
            advance(1)
    # No trial can give more than half the mean range of a point's losses.
    ends = losses.max(axis=0), losses.min(axis=0)
    high, low = (end.toarray() if sparse.issparse(end) else end for end in ends)
    most = float(np.subtract(high, low, dtype=np.float64).mean()) / 2
    return np.minimum(samples.ravel()[:n_trials], most), most
