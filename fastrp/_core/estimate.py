"""A Monte Carlo mean with its error."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.arrays import Array, as_array, as_vector
from fastrp._core.scalars import as_real


class Estimate:
    """The mean of independent trials.

    Parameters
    ----------
    samples : array_like of shape (n_trials,)
    limits : (low, high), optional
        The range that any trial must lie in, such as (0, 1) for a rate. With it, `interval`
        allows for outcomes that no trial happened to show.

    Attributes
    ----------
    value : float
    stderr : float
        The standard error of `value`; infinite after a single trial.
    samples : read-only ndarray, one entry a trial

    Examples
    --------
    >>> Estimate([1.0, 2.0, 3.0, 4.0])
    Estimate(2.50 ± 0.65, 4 trials)
    """

    def __init__(self, samples: ArrayLike, *, limits: tuple[float, float] | None = None) -> None:
        self.samples: Array = as_array(samples, "samples").astype(np.float64)
        if self.samples.ndim != 1 or self.samples.size == 0:
            raise ValueError(
                f"samples must be 1-D, one value a trial, but has shape {self.samples.shape}."
            )
        if not np.isfinite(self.samples).all():
            as_vector(self.samples, "samples")  # names the row
        self.samples.flags.writeable = False
        if limits is not None:
            if not np.iterable(limits) or len(limits) != 2:
                raise ValueError(f"limits must be a pair (low, high) or None, not {limits!r}.")
            low = as_real(limits[0], "limits[0]", high=self.samples.min(), ends="(]")
            high = as_real(limits[1], "limits[1]", low=self.samples.max(), ends="[)")
            limits = low, high
        self.limits = limits
        n = len(self.samples)
        unit = 2.0 ** (math.frexp(np.abs(self.samples).max())[1] - 1)  # keeps squares in range
        scaled = self.samples / unit
        self.value = float(scaled.mean()) * unit
        self.stderr = float(scaled.std(ddof=1)) / math.sqrt(n) * unit if n > 1 else math.inf

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval for the true mean.

        It is Student's, widened when `limits` are known to cover rare outcomes: trials that are
        all 0 or 1 get at least Clopper and Pearson's interval, and n trials that all gave 0 leave
        room for a rate of about 3.7 / n.
        """
        from scipy.special import stdtrit

        tail = (1 - as_real(level, "level", 0, 1)) / 2
        n = len(self.samples)
        reach = float(-stdtrit(n - 1, tail) * self.stderr) if n > 1 else math.inf
        low, high = self.value - reach, self.value + reach
        if self.limits is None:
            return low, high
        floor, ceiling = self.limits
        span = ceiling - floor
        if span > 0:
            shares = (self.samples - floor) / span
            low = min(low, ceiling - span * _upper_end(1 - shares, tail))
            high = max(high, floor + span * _upper_end(shares, tail))
        return max(low, floor), min(high, ceiling)

    def quantile(self, q: ArrayLike) -> Any:
        """Return quantiles of one trial's outcome (not of the mean)."""
        levels = as_array(q, "q")
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must lie in [0, 1], not {q!r}.")
        found = np.quantile(self.samples, levels)
        return found if levels.ndim else float(found)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        n = len(self.samples)
        if 1e-7 < self.stderr < 1e7:
            places = max(0, 1 - math.floor(math.log10(self.stderr)))
            shown = f"{self.value:.{places}f} ± {self.stderr:.{places}f}"
        elif self.stderr == 0 and self.limits is not None:
            shown = "{:.4g}, 95% interval {:.3g} to {:.3g}".format(self.value, *self.interval())
        else:
            shown = f"{self.value:.6g} ± {self.stderr:.2g}"
        return f"{type(self).__name__}({shown}, {n} trial{'s' * (n > 1)})"


def _upper_end(shares: Array, tail: float) -> float:
    """Bound the mean of values in [0, 1] from above, by adding one pessimistic trial.

    The mean under Dirichlet weights is matched by a beta law. The added trial is 1 when nothing
    varied, and falls towards the largest one seen as more trials rise above the smallest.
    """
    from scipy.special import betaincinv

    largest = shares.max()
    risen = np.count_nonzero(shares > shares.min())
    values = np.append(shares, largest + (1 - largest) / (1 + risen / 2))
    mean, variance = values.mean(), values.var() / (len(values) + 1)
    if variance < 1e-24 or mean >= 1:
        return float(mean)
    weight = mean * (1 - mean) / variance - 1
    return float(np.fmax(mean, betaincinv(mean * weight, (1 - mean) * weight, 1 - tail)))
