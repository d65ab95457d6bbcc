"""Risk bounds for any class of models, in terms of its distortion and Rademacher complexity."""

from __future__ import annotations

import math

from fastrp._core.scalars import as_real
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import COIN, KR, as_amount, as_size, subgaussian_entries


def compressive_risk(
    distortion: float | Bound,
    rademacher: float | Bound,
    n: int,
    *,
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of the model that minimises the loss on projected data (Thm 2).

    It holds with probability 1 - 2 delta, for any projection drawn apart from the data.

    Parameters
    ----------
    distortion : float or Bound
        An upper bound on the distortion of the best unprojected model.
    rademacher : float or Bound
        One on the empirical Rademacher complexity of the projected class's losses.
    n : int
        The number of training rows.
    baseline : float
        The risk of the best unprojected model. At 0, the bound is on the excess risk.
    delta : float in (0, 1/2)
    ceiling : float
        The largest value of the loss.

    Examples
    --------
    >>> print(compressive_risk(0.001, 0.01, 100_000, baseline=0.1))
    at most 0.1581, with confidence 0.9
      baseline    0.1
      distortion  0.02
      rademacher  0.02
      deviation   0.0181
    Kabán and Reeve 2024, Thm 2
    """
    delta = as_real(delta, "delta", 0, 0.5)
    ceiling = as_real(ceiling, "ceiling", 0)
    mean = as_amount(distortion, "distortion")
    terms = {
        "baseline": as_real(baseline, "baseline", 0, ceiling, "[]"),
        "distortion": min(mean / delta, mean + ceiling * _deviation(1, delta, 1)),
        "rademacher": 2 * as_amount(rademacher, "rademacher"),
        "deviation": 4 * ceiling * _deviation(3, delta, n),
    }
    return summed(terms, f"{KR}, Thm 2", ceiling, 1 - 2 * delta)


def uniform_risk(
    complexity: float | Bound,
    rademacher: float | Bound,
    n: int,
    *,
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of every model in an unprojected class by its training loss (Thm 4, eq. 15).

    The projection serves the proof only. The class and k must be fixed before seeing the data.

    Parameters
    ----------
    complexity : float or Bound
        An upper bound on the class's compressive complexity, as a mean over fresh samples.
        A measured distortion is none.
    rademacher : float or Bound
        One on the Rademacher complexity of the projected class's losses, as a mean over R.
    n : int
    baseline : float
        The model's training loss. At 0, the bound is on the generalisation gap.
    delta : float in (0, 1)
    ceiling : float

    Examples
    --------
    >>> round(uniform_risk(0.05, 0.01, 100_000, baseline=0.1).value, 4)
    0.2329
    """
    source = f"{KR}, Thm 4, eq. 15"
    return _unprojected(complexity, rademacher, n, baseline, delta, ceiling, 3, 2, source)


def erm_risk(
    complexity: float | Bound,
    rademacher: float | Bound,
    n: int,
    *,
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of the model that minimises the loss in an unprojected class (Thm 4, eq. 16).

    Parameters
    ----------
    baseline : float
        The least risk in the class. At 0, the bound is on the excess risk.
    complexity, rademacher, n, delta, ceiling
        As in `uniform_risk`.

    Examples
    --------
    >>> round(erm_risk(0.05, 0.01, 100_000).value, 4)
    0.1381
    """
    source = f"{KR}, Thm 4, eq. 16"
    return _unprojected(complexity, rademacher, n, baseline, delta, ceiling, 4, 3, source)


def regularized_risk(
    complexity: float | Bound,
    rademacher: float | Bound,
    n: int,
    *,
    weight: float,
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of the model chosen from nested classes by a distortion penalty (Thm 14).

    The classes must be fixed in advance, with proven complexities: norm balls, for example.
    Classes cut out by a measured distortion do not qualify. The learner minimises the training
    loss plus the `details["penalty"]` that this function gives for the first class to hold a model.

    Parameters
    ----------
    complexity : float or Bound
        Of the first class that holds the best model.
    weight : float in (0, 1]
        That class's share of delta. The shares add up to at most 1.
    baseline : float
        The best model's risk.
    rademacher, n, delta, ceiling
        As in `uniform_risk`.

    Examples
    --------
    >>> round(regularized_risk(0.05, 0.01, 100_000, weight=0.1).value, 4)
    0.1431
    """
    events = 4 / as_real(weight, "weight", 0, 1, "(]")
    source = f"{KR}, Thm 14, corrected"
    bound = _unprojected(complexity, rademacher, n, baseline, delta, ceiling, 4, events, source)
    bound.details["penalty"] = bound.terms["complexity"] + 0.75 * bound.terms["deviation"]
    return bound


def unprojected_rademacher(
    complexity: float | Bound,
    rademacher: float | Bound,
    n: int | None = None,
    *,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound a class's Rademacher complexity by that of its projected version (Lemma 3).

    Parameters
    ----------
    complexity : float or Bound
        An upper bound on the class's compressive complexity.
    rademacher : float or Bound
        One on the projected class's Rademacher complexity, as a mean over R.
    n : int, optional
        Leave it out if both are for one sample, or both are means over samples: the result is
        then of the same sort, and sure. Give it to bound the mean over samples from one sample
        of n rows, with probability 1 - delta.
    delta, ceiling : float

    Examples
    --------
    >>> unprojected_rademacher(0.05, 0.01)
    Bound(at most 0.06; complexity=0.05, rademacher=0.01)
    """
    delta, ceiling = as_real(delta, "delta", 0, 1), as_real(ceiling, "ceiling", 0)
    terms = {
        "complexity": as_amount(complexity, "complexity"),
        "rademacher": as_amount(rademacher, "rademacher"),
    }
    if n is not None:
        terms["deviation"] = ceiling * _deviation(1, delta, n)
    # Even the class of all losses has a complexity of only half their range.
    return summed(terms, f"{KR}, Lemma 3", ceiling / 2, 1.0 if n is None else 1 - delta)


def separable_dim(n: int, *, cosine: float = math.sqrt(0.5), delta: float = 0.05) -> int:
    """Return the least k at which `separable_risk` holds.

    Examples
    --------
    >>> separable_dim(20000)
    229
    """
    cosine = as_real(cosine, "cosine", 1e-8, 1, "[]")
    nats = math.log(4 * as_size(n, "n")) - math.log(as_real(delta, "delta", 0, 1))
    return math.ceil(8 * nats / cosine**2)


def separable_risk(
    n: int,
    k: int,
    kind: str = "gaussian",
    *,
    cosine: float = math.sqrt(0.5),
    delta: float = 0.05,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the 0-1 risk of every compressive ERM halfspace on data with a margin (Thm 1, part 2).

    Parameters
    ----------
    n : int
    k : int, from `separable_dim` to n
    kind : "gaussian", "sign", or "sparse" with `density` at least 1/3
    cosine : float in (0, 1]
        The normalised margin by which a halfspace through the origin separates the distribution.
        The default is that of `datasets.make_erm_trap`.
    delta : float in (0, 1)

    Examples
    --------
    >>> round(separable_risk(20000, 229).value, 5)
    0.14157
    """
    k = subgaussian_entries(k, kind, density, nonzeros).k
    n, delta = as_size(n, "n"), as_real(delta, "delta", 0, 1)
    least = separable_dim(n, cosine=cosine, delta=delta)
    if not least <= k <= n:
        raise ValueError(
            f"This bound needs k of at least {least}, to keep the sample separable at "
            f"cosine={float(cosine):g} and delta={delta:g}, and at most n={n}, but k={k}."
        )
    terms = {
        "capacity": 2 * k * math.log(2 * math.e * n / k) / n,
        "deviation": 2 * (math.log(4) - math.log(delta)) / n,
    }
    return summed(terms, f"{KR}, Thm 1", 1.0, 1 - delta, COIN)


def bad_erm_risk(n: int, d: int) -> Bound:
    """Bound from below the risk of the worst ERM on `datasets.make_erm_trap` (Thm 1, part 1).

    Examples
    --------
    >>> bad_erm_risk(100, 1001)
    Bound(at least 0.9; unseen=0.9)
    """
    unseen = max(0.0, 1 - as_size(n, "n") / (as_size(d, "d", 2) - 1))
    return Bound(unseen, {"unseen": unseen}, f"{KR}, Thm 1", lower=True)


def minimax_risk(theta: float, n: int, k: int, d: int) -> Bound:
    """Bound from below the mean excess 0-1 risk that every learner has somewhere (Thm 6).

    "Somewhere" is on a distribution of compressive complexity at most theta, which
    `datasets.make_minimax` draws.

    Parameters
    ----------
    theta : float in [0, 1]
    n, k, d : int, with k <= n <= d

    Examples
    --------
    >>> minimax_risk(0.1, 100, 10, 200)
    Bound(at least 0.01301; complexity=0.003125, sampling=0.009882)
    """
    theta = as_real(theta, "theta", 0, 1, "[]")
    n, k, d = as_size(n, "n"), as_size(k, "k"), as_size(d, "d")
    if not k <= n <= d:
        raise ValueError(f"This bound needs k <= n <= d, but k={k}, n={n} and d={d}.")
    terms = {"complexity": theta / 32, "sampling": math.sqrt(k / n) / 32}
    return Bound(sum(terms.values()), terms, f"{KR}, Thm 6", lower=True)


def _deviation(events: float, delta: float, n: int) -> float:
    """Return Hoeffding's deviation of a mean of n values in [0, 1], at level delta / events."""
    return math.sqrt((math.log(events) - math.log(delta)) / (2 * as_size(n, "n")))


def _unprojected(
    complexity: float | Bound,
    rademacher: float | Bound,
    n: int,
    baseline: float,
    delta: float,
    ceiling: float,
    deviations: int,
    events: float,
    source: str,
) -> Bound:
    """Return Thm 4, whose last term is `deviations` of Hoeffding's, each at delta / events."""
    delta, ceiling = as_real(delta, "delta", 0, 1), as_real(ceiling, "ceiling", 0)
    terms = {
        "baseline": as_real(baseline, "baseline", 0, ceiling, "[]"),
        "complexity": 2 * as_amount(complexity, "complexity"),
        "rademacher": 2 * as_amount(rademacher, "rademacher"),
        "deviation": deviations * ceiling * _deviation(events, delta, n),
    }
    return summed(terms, source, ceiling, 1 - delta)
