"""Target dimensions that are enough to preserve distances."""

from __future__ import annotations

import math
from bisect import bisect_left

from fastrp._core.estimate import Estimate, WidthEstimate
from fastrp._core.scalars import as_count, as_real
from fastrp._core.seeds import MAX_K, check_kind

_LARGEST = 2**53  # float64 holds every whole number up to here
_ACHLIOPTAS_DENSITY = 1 / 3  # the least at which a sparse entry's moments are at most a normal's
_LEAST_CHANCE = 1e-300  # a smaller tail of χ² underflows, so the closed form is used
_MEAN_SHORTFALL = 0.21  # the mean length of k standard normals is within this of √k
# SciPy cuts its series for χ² short when eps is under the first and k is at least the second.
_SERIES_EPS, _SERIES_K = 0.005, 10**6


def jl_dim(
    n: int,
    eps: float,
    delta: float = 0.05,
    kind: str = "gaussian",
    *,
    density: float | None = None,
    nonzeros: int | None = None,
) -> int:
    """Return a k that keeps all **squared** distances among any n points within 1 ± eps.

    That holds with probability 1 - delta. For "gaussian" it is the least k that a union bound
    over the exact χ² law allows. For "sign", and "sparse" with a density of at least 1/3, it is
    2 ln(n (n - 1) / delta) / (eps² / 2 - eps³ / 3), by Achlioptas (2003). Other kinds are refused:
    that formula does not hold for them. The result guards the worst pair, and may exceed d.

    Examples
    --------
    >>> jl_dim(60000, 0.2), jl_dim(60000, 0.2, kind="sign")
    (2424, 2885)
    """
    n = as_count(n, "n", 1, 2**64)
    eps, delta = as_real(eps, "eps", 0, 1), as_real(delta, "delta", 0, 1)
    kind, chosen, _ = check_kind(MAX_K, MAX_K, kind, density, nonzeros)
    if kind not in ("gaussian", "sign") and (chosen or 0) < _ACHLIOPTAS_DENSITY:
        shown = f"kind='sparse' with density={density}" if kind == "sparse" else f"{kind=}"
        raise ValueError(
            f"No explicit dimension is known for {shown}; use 'gaussian', 'sign', or 'sparse' with "
            "a density of at least 1/3, or measure the distortion with distance_ratios."
        )
    if n == 1:
        return 1
    n_pairs = math.comb(n, 2)
    if kind == "gaussian":
        return _whole(_union_dim(n_pairs, eps, eps, delta)[0], f"eps={eps}")
    return _whole(_achlioptas_dim(n_pairs, eps, delta), f"eps={eps}")


def gordon_dim(width: float | Estimate, eps: float, delta: float = 0.05) -> int:
    """Return a k at which a Gaussian projection keeps a set's **lengths** within 1 ± eps.

    `width` is the Gaussian width of a set of unit vectors. By Gordon's theorem,
    k = ((width + √(2 ln(2 / delta)) + 0.21) / eps)² does with probability 1 - delta. An `Estimate`
    spends some of delta on its own Monte Carlo error.

    The result of `secant_width` or `gaussian_width` also knows how many vectors there are. Then k
    is the lesser of that and what a union bound over them needs, so for n rows it is never above
    `jl_dim(n, eps * (2 - eps))`, which gives the same promise.

    Examples
    --------
    >>> gordon_dim(5, 0.2)
    1571
    """
    eps, delta = as_real(eps, "eps", 0, 1), as_real(delta, "delta", 0, 1)
    by_union, log_delta = math.inf, math.log(delta)
    if isinstance(width, Estimate):
        share = 0.5  # of delta, for the chance that the trials understate the width
        if isinstance(width, WidthEstimate) and width.n_vectors:
            # The trials choose between the two bounds, so both must leave that share free.
            by_union, share = _union_dim(width.n_vectors, eps * (2 - eps), eps * (2 + eps), delta)
        # A mean of n trials is 1/√n-Lipschitz in its normals.
        width = width.value + math.sqrt(-2 * (log_delta + math.log(share)) / len(width.samples))
        log_delta += math.log1p(-share)
    deviation = math.sqrt(2 * (math.log(2) - log_delta)) + _MEAN_SHORTFALL
    root = (as_real(width, "width", 0, ends="[)") + deviation) / eps
    return _whole(min(root * root, by_union), f"eps={eps} at width={width}")


def _whole(k: float, request: str) -> int:
    if not k <= _LARGEST:
        raise ValueError(f"{request} needs more than 2**53 dimensions; allow a larger eps.")
    return max(1, math.ceil(k))


def _achlioptas_dim(n_vectors: int, eps: float, delta: float) -> float:
    return 2 * (math.log(2 * n_vectors) - math.log(delta)) / eps / eps / (1 / 2 - eps / 3)


def _union_dim(n_vectors: int, below: float, above: float, delta: float) -> tuple[float, float]:
    """Return a k that keeps squared lengths from 1 - below to 1 + above, for below <= above.

    Also return a share of delta, at most half, that a Gaussian projection to that k leaves unused.
    """
    enough, allowed = _achlioptas_dim(n_vectors, below, delta), delta / n_vectors
    if enough > _LARGEST or allowed < _LEAST_CHANCE:
        return enough, 0.5  # this far out, the closed form overstates the tail more than twofold
    sizes = range(1, math.ceil(enough))
    k = 1 + bisect_left(sizes, True, key=lambda size: _chance_outside(size, below, above) < allowed)
    return k, min(0.5, 1 - _chance_outside(k, below, above) / allowed)


def _chance_outside(k: int, below: float, above: float) -> float:
    """Return the chance that χ²(k) / k is under 1 - below or over 1 + above."""
    from scipy.special import chdtr, chdtrc, ndtr

    if below >= _SERIES_EPS or k < _SERIES_K:
        return chdtr(k, k * (1 - below)) + chdtrc(k, k * (1 + above))
    # For so large a k, the cube root of χ² / k is very nearly normal (Wilson and Hilferty, 1931).
    variance = 2 / (9 * k)
    low, high = (math.expm1(math.log1p(change) / 3) + variance for change in (-below, above))
    return ndtr(low / variance**0.5) + ndtr(-high / variance**0.5)
