"""The chance that a Gaussian projection flips the sign of h·x + b. `docs/papers.md` has the proof.

It is the mean, over Z = χ²(2k) / 2k, of the chance of a flip with no intercept at the cosine
c + offset / Z. That is monotone in Z, so on any interval of Z its value at one end bounds it.
"""

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, ndtr

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import INCOMPLETE_BETA, in_seconds
from fastrp._core.runtime.team import Team
from fastrp.flips import flip_probability

# The intervals of Z end at the quantiles of these normal scores, and of their negatives. They are
# closest where the mass is; beyond the last lies 6e-16 of it. Each costs an incomplete beta a row.
_SCORES = np.array([0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.4, 2.8, 3.3, 4, 5, 6.5, 8])


def flip_bounds(cosines: Array, offsets: Array, k: int, team: Team) -> Array:
    """Bound each row's chance of a flip, given cos(h, x) and its offset b / (|h| |x|)."""
    masses, ends = _intervals(k)

    def crossing(c: Array, offset: Array) -> Array:
        """Bound the chance that a score of c + offset, which is at least 0, falls to 0."""
        worst = np.where(offset[:, None] < 0, ends[:-1], ends[1:])
        with np.errstate(over="ignore"):
            moved = (c[:, None] + offset[:, None] / worst).clip(-1, 1)
        chances = flip_probability(moved, k, workers=1)
        return (np.where(moved < 0, 1 - chances, chances) * masses).sum(axis=1)

    def tile(rows: slice) -> Array:
        sides = np.where(cosines[rows] + offsets[rows] >= 0, 1.0, -1.0)
        c, offset = sides * cosines[rows], sides * offsets[rows]
        found = crossing(c, offset)
        # The projected score is skewed, so a row's chance drops as b takes it across the
        # hyperplane. Charging it at least as much as its mirror image there leaves no jump.
        crossed = c < 0
        mirrored = crossing(-c[crossed], offset[crossed] + 2 * c[crossed])
        found[crossed] = np.maximum(found[crossed], mirrored)
        return found

    n = len(cosines)
    return np.concatenate(team.split(tile, n, in_seconds(n * len(masses) * INCOMPLETE_BETA)))


def _intervals(k: int) -> tuple[Array, Array]:
    """Return the mass of each interval of Z, and their ends from 0 to infinity."""
    tails, floats = ndtr(-_SCORES), np.finfo(float)
    below = np.append(floats.tiny, gammaincinv(k, tails[::-1]) / k)  # these end at the median
    above = np.concatenate([below[-1:], gammainccinv(k, tails[1:]) / k, [floats.max / k / 2]])
    masses = np.append(np.diff(gammainc(k, k * below)), -np.diff(gammaincc(k, k * above)))
    return masses, np.append(below, above[1:])
