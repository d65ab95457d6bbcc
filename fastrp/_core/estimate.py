"""A Monte Carlo mean with its error, and its confidence intervals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.inputs.arrays import Array, as_array, as_vector
from fastrp._core.messages import quoted
from fastrp._core.scalars import as_choice, as_real

_ROUNDING = 1e-15  # trials that differ by less than this share of their size show no spread
_LEAST_SHIFT = 1e-15  # of the largest trial; a smaller shift could gain no more than that


class Estimate:
    """The mean of independent trials, with its error. `float(estimate)` is that mean.

    Parameters
    ----------
    samples : array_like of shape (n_trials,)
    limits : (low, high), optional
        The range that any trial must lie in, such as (0, 1) for a rate or (0, inf) for a size.
        With it, `interval` holds for any distribution and any number of trials.

    Attributes
    ----------
    value : float
    stderr : float
        The standard error of `value`, from the spread that the trials showed; infinite after a
        single trial. It knows nothing of an outcome too rare to have been seen, so 0 is no proof.
    samples : read-only ndarray, one entry a trial
    limits : (low, high), or None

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
                raise ValueError(f"limits must be (low, high) or None, not {quoted(limits)}.")
            low = as_real(limits[0], "limits[0]", high=self.samples.min(), ends="[]")
            high = as_real(limits[1], "limits[1]", low=self.samples.max(), ends="[]")
            limits = low, high
        self.limits = limits
        n = len(self.samples)
        unit = 2.0 ** (math.frexp(np.abs(self.samples).max())[1] - 1)  # keeps squares in range
        scaled = self.samples / unit
        self.value = float(scaled.mean()) * unit
        self.stderr = float(scaled.std(ddof=1)) / math.sqrt(n) * unit if n > 1 else math.inf

    def interval(self, level: float = 0.95, method: str | None = None) -> tuple[float, float]:
        """Return a confidence interval for the true mean.

        Parameters
        ----------
        level : float in (0, 1)
        method : "betting" or "student", optional
            "betting" needs `limits`, and is the default with them. It holds at its level for any
            distribution and any number of trials, and is open on a side with an infinite limit.
            A width's default is proven too, by Gaussian concentration. "student" is Student's
            interval, widened on the side of the trials' skew. It is narrower but only asymptotic.

        Examples
        --------
        >>> low, high = Estimate([0] * 1000, limits=(0, 1)).interval()
        >>> low, round(high, 4)
        (0.0, 0.0037)
        """
        tail = (1 - as_real(level, "level", 0, 1)) / 2
        if method is None:
            method = "student" if self.limits is None else "betting"
        if as_choice(method, "method", ("betting", "student")) == "student":
            return self._student_interval(tail)
        if self.limits is None:
            raise ValueError(
                "method='betting' needs limits on a trial, and this estimate has none; use "
                "'student', or Estimate(samples, limits=(low, high)) if you know them."
            )
        # In halves, since the limits may be further apart than the largest float.
        low, high, halves = self.limits[0] / 2, self.limits[1] / 2, self.samples / 2
        if low > -math.inf:
            low += betting_lower_bound(halves - low, tail)
        if high < math.inf:
            high -= betting_lower_bound(high - halves, tail)
        return 2 * low, 2 * high

    def _student_interval(self, tail: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        floor, ceiling = self.limits or (-math.inf, math.inf)
        if not self._shows_spread():
            return floor, ceiling
        n = len(self.samples)
        t = float(-stdtrit(n - 1, tail))
        # Hall (1992, "On the removal of skewness by transformation") maps the t statistic T to
        # T + a T² + a² T³ / 3 + a / 2, with a = skewness / 3√n. The ends invert that at ±t.
        deviations = self.samples / self.stderr - self.value / self.stderr
        a = float(np.mean(deviations**3)) / (3 * n**2)
        targets = np.array([t, -t]) - a / 2
        roots = np.cbrt(1 + 3 * a * targets)
        below, above = np.maximum(np.abs(3 * targets / (roots**2 + roots + 1)), t).tolist()
        low, high = self.value - below * self.stderr, self.value + above * self.stderr
        return max(low, floor), min(high, ceiling)

    def _shows_spread(self) -> bool:
        return float(self.samples.max()) - float(self.samples.min()) > _ROUNDING * abs(self.value)

    def quantile(self, q: ArrayLike) -> Any:
        """Return quantiles of one trial's outcome (not of the mean)."""
        levels = as_array(q, "q")
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must lie in [0, 1], not {quoted(q)}.")
        quantiles = np.quantile(self.samples, levels)
        return quantiles if levels.ndim else float(quantiles)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        n = len(self.samples)
        trials = f"{n} trial{'s' * (n > 1)}"
        if not self._shows_spread():
            low, high = self.interval()
            shown = f"{self.value:.4g}, 95% interval {low:.3g} to {high:.3g}, {trials}"
            if math.isinf(low) or math.isinf(high):
                shown = f"{self.value:.6g}, no spread seen in {trials}: too few to tell the error"
        elif 1e-7 < self.stderr < 1e7:
            places = max(0, 1 - math.floor(math.log10(self.stderr)))
            shown = f"{self.value:.{places}f} ± {self.stderr:.{places}f}, {trials}"
        else:
            shown = f"{self.value:.6g} ± {self.stderr:.2g}, {trials}"
        return f"{type(self).__name__}({shown})"


class WidthEstimate(Estimate):
    """Trials that each give the supremum of g·t over one set, for a standard normal g.

    `radius` is the largest ‖t‖, and `n_vectors` the size of the set up to sign, where known.
    """

    def __init__(
        self, samples: ArrayLike, *, radius: float | None = None, n_vectors: int | None = None
    ) -> None:
        super().__init__(samples)
        self.radius, self.n_vectors = radius, n_vectors

    def interval(self, level: float = 0.95, method: str | None = None) -> tuple[float, float]:
        """Return a confidence interval; by default, the one that Gaussian concentration proves."""
        from scipy.special import ndtri_exp

        if method is not None:
            return super().interval(level, method)
        n, radius, n_risks = len(self.samples), self.radius, 3 if self.radius is None else 2
        log_risk = math.log((1 - as_real(level, "level", 0, 1)) / n_risks)
        if radius is None:
            # Each trial is at least g·t for the longest t, which is the radius times a standard
            # normal. The third risk is that n such normals all fall below `score`.
            score = float(ndtri_exp(log_risk / n))
            radius = max(float(self.samples.max()), 0.0) / score if score > 0 else math.inf
        # The mean is a Lipschitz function of the normal vectors, with the constant radius / √n.
        half_width = radius * math.sqrt(-2 * log_risk / n)
        return max(self.value - half_width, 0.0), max(self.value + half_width, 0.0)


def betting_lower_bound(samples: Array, tail: float) -> float:
    """Return a number that exceeds the true mean of non-negative trials with a chance of `tail`.

    If the trials x have mean m, the product of (x + shift) / (m + shift) reaches 1 / tail with at
    most that chance, even for the best shift (Ming, Shen and Wang, arXiv:2603.10329v1, Theorem 1).
    That rules out each m under tail^(1/n) G - shift, where G is the geometric mean of x + shift.
    """
    from scipy.optimize import brentq

    largest = float(samples.max())
    if largest == 0:
        return 0.0
    shares, nats_per_trial = samples / largest, -math.log(tail) / len(samples)

    def slope(log_shift: float) -> float:
        """Return a falling function with the sign of the bound's derivative in the shift."""
        shifted = shares + math.exp(log_shift)
        return float(np.log(shifted).mean() + np.log((1 / shifted).mean())) - nats_per_trial

    # By Kantorovich's inequality the slope is negative from a shift of 1 / √nats_per_trial on.
    log_shift = math.log(_LEAST_SHIFT)
    if slope(log_shift) > 0:
        log_shift = brentq(slope, log_shift, -math.log(nats_per_trial) / 2, xtol=1e-6)
    shift = math.exp(log_shift)
    return largest * max(0.0, shift * math.expm1(np.log1p(shares / shift).mean() - nats_per_trial))
