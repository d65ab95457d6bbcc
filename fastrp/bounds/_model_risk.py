"""The general risk bounds with each model's Rademacher complexity filled in.

Their constants are large: none is below 1 until n is thousands of times k. They show what drives
the risk; for a number to quote, use a certificate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastrp._core.scalars import as_choice, as_real
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import (
    COIN,
    K19,
    KR,
    as_amount,
    as_size,
    has_intercept,
    iid_entries,
    product,
)
from fastrp.bounds._metric import lipschitz_distortion, neighbor_distortion
from fastrp.bounds._risk import compressive_risk, erm_risk, uniform_risk

_FORMS: dict[str, Callable[..., Bound]] = {
    "compressive": compressive_risk,
    "uniform": uniform_risk,
    "erm": erm_risk,
}
_LEMMA_17 = 92  # Rademacher complexity of [0, 1]-valued ridge functions, over sqrt(k / n)


def halfspace_risk(
    distortion: float | Bound,
    n: int,
    k: int,
    *,
    intercept: bool = True,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Bound the 0-1 risk of a halfspace (Cor 15).

    Parameters
    ----------
    distortion : float or Bound
        From `halfspace_distortion`: the best model's for the compressive form, else the class's.
    n, k : int
    intercept : bool
        It counts as one more dimension.
    form : "compressive", "uniform" or "erm"
        Which of `compressive_risk`, `uniform_risk` and `erm_risk` to apply.
    baseline, delta : float
        As in that function.

    Examples
    --------
    >>> bound = halfspace_risk(0.0, 12000, 20, form="uniform", baseline=0.02)
    >>> round(bound.value, 2), bound.vacuous
    (2.65, True)
    """
    rademacher = 31 * _rate(n, k, intercept)
    return _apply(form, f"{KR}, Cor 15", distortion, rademacher, n, baseline, delta, 1.0, COIN)


def linear_risk(
    distortion: float | Bound,
    n: int,
    k: int,
    *,
    intercept: bool = True,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of a linear model under a bounded Lipschitz loss (Cor 18).

    The loss must be monotone in the prediction or have a single valley, as the built-in ones do.

    Parameters
    ----------
    distortion : float or Bound
        From `linear_distortion`.
    ceiling : float
        The largest value of the loss.
    n, k, intercept, form, baseline, delta
        As in `halfspace_risk`.

    Examples
    --------
    >>> round(linear_risk(0.001, 10**8, 20).value, 4)
    0.1049
    """
    rademacher = _LEMMA_17 * as_real(ceiling, "ceiling", 0) * _rate(n, k, intercept)
    return _apply(form, f"{KR}, Cor 18", distortion, rademacher, n, baseline, delta, ceiling)


def network_risk(
    distortion: float | Bound,
    n: int,
    k: int,
    *,
    activation_ceiling: float = 1.0,
    lipschitz: float = 1.0,
    intercept: bool = True,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of a two-layer network whose output weights have ‖v‖₁ ≤ 1 (Cor 19).

    The activation must be odd, monotone and bounded, as tanh is. `perceptron_risk` lifts the
    first condition and allows larger output weights and an output bias.

    Parameters
    ----------
    distortion : float or Bound
        From `network_distortion`.
    activation_ceiling : float
        The activation's largest magnitude.
    lipschitz, ceiling : float
        The loss's Lipschitz constant and largest value.
    intercept : bool
        Whether the hidden units have biases.
    n, k, form, baseline, delta
        As in `halfspace_risk`.

    Examples
    --------
    >>> round(network_risk(0.001, 10**8, 20).value, 4)
    0.1892
    """
    rademacher = _unit_rademacher(activation_ceiling, lipschitz, n, k, intercept)
    source = f"{KR}, Cor 19, corrected"
    return _apply(form, source, distortion, rademacher, n, baseline, delta, ceiling)


def perceptron_risk(
    norm: float,
    mean_norm: float,
    n: int,
    k: int,
    kind: str = "gaussian",
    *,
    output_l1: float = 1.0,
    rank: int | None = None,
    activation_ceiling: float = 1.0,
    activation_lipschitz: float = 1.0,
    lipschitz: float = 1.0,
    intercept: bool = True,
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the risk of a two-layer network trained on projected data (Kabán, Thm 2.1).

    It holds with probability 1 - 2 delta and does not depend on the number of units. The
    activation must be monotone, and the output bias at most `activation_ceiling` in size.

    Parameters
    ----------
    norm : float
        That of the best unprojected network, as in `network_distortion`.
    mean_norm : float
        The mean Euclidean norm of a point.
    kind : "gaussian", "sign" or "sparse"
    output_l1 : float
        The limit on the sum of the output weights' magnitudes.
    rank : int, optional
        The data's rank. A Gaussian projection to at least that many dimensions loses nothing.
    activation_lipschitz : float
    n, k, activation_ceiling, lipschitz, intercept, baseline, delta, ceiling
        As in `network_risk`.

    Examples
    --------
    >>> round(perceptron_risk(2.0, 1.0, 10**8, 20, rank=20).value, 4)
    0.3378
    """
    entries = iid_entries(k, kind, density, nonzeros)
    distortion = math.sqrt(entries.beta / entries.k) * product(
        norm=norm,
        mean_norm=mean_norm,
        activation_lipschitz=activation_lipschitz,
        lipschitz=lipschitz,
    )
    if rank is not None and as_size(rank, "rank", 0) <= entries.k and entries.gaussian:
        distortion = 0.0
    rademacher = _unit_rademacher(activation_ceiling, lipschitz, n, k, intercept)
    rademacher *= 1 + as_amount(output_l1, "output_l1")
    source = f"{K19}, Thm 2.1, with explicit constants"
    mean = summed({"distortion": distortion}, source, math.inf)
    return _apply("compressive", source, mean, rademacher, n, baseline, delta, ceiling)


def quadratic_risk(
    distortion: float | Bound,
    n: int,
    k: int,
    *,
    intercept: bool = True,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
) -> Bound:
    """Bound the risk of a quadratic model under a bounded Lipschitz loss (Cor 20).

    Parameters
    ----------
    distortion : float or Bound
        From `quadratic_distortion`.
    intercept : bool
        Whether the model has linear and constant parts too.
    n, k, form, baseline, delta, ceiling
        As in `linear_risk`, whose condition on the loss applies.

    Examples
    --------
    >>> round(quadratic_risk(0.001, 10**8, 20).value, 4)
    0.3002
    """
    side = as_size(k, "k") + has_intercept(intercept)
    rate = math.sqrt(side * (side + 1) / (2 * as_size(n, "n")))
    rademacher = _LEMMA_17 * as_real(ceiling, "ceiling", 0) * rate
    return _apply(form, f"{KR}, Cor 20", distortion, rademacher, n, baseline, delta, ceiling)


def neighbor_risk(
    margin: float,
    diameter: float,
    n: int,
    k: int,
    kind: str = "gaussian",
    *,
    secant_width: float | None = None,
    width: float | None = None,
    projected_diameter: float | None = None,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the ramp risk of a 1-NN margin classifier (Cor 22).

    It falls as n^(-1/(k+1)), and so is vacuous at any real sample size.

    Parameters
    ----------
    margin, diameter, kind, secant_width, width
        As in `neighbor_distortion`.
    k : int, at least 2
    projected_diameter : float
        The support's diameter under the projection that was drawn; for the compressive form only.
        `diameter` times the matrix's spectral norm will do.
    n, form, baseline, delta
        As in `halfspace_risk`.

    Examples
    --------
    >>> neighbor_risk(0.5, 2.0, 60000, 10, secant_width=3.0, form="uniform").vacuous
    True
    """
    options: dict[str, Any] = {"width": width, "density": density, "nonzeros": nonzeros}
    distortion = neighbor_distortion(
        margin, diameter, k, kind, secant_width=secant_width, **options
    )
    span = _projected_diameter(form, projected_diameter, diameter, k, secant_width, width)
    rademacher = _lipschitz_rademacher(span / float(margin), n, k, 1.0)
    source = f"{KR}, Cor 22, corrected"
    return _apply(form, source, distortion, rademacher, n, baseline, delta, 1.0, COIN)


def lipschitz_risk(
    constant: float,
    diameter: float,
    n: int,
    k: int,
    kind: str = "gaussian",
    *,
    width: float,
    outliers: float = 0.0,
    projected_diameter: float | None = None,
    lipschitz: float = 1.0,
    form: str = "compressive",
    baseline: float = 0.0,
    delta: float = 0.05,
    ceiling: float = 1.0,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the risk of a Lipschitz function under a bounded Lipschitz loss (Cor 24).

    Parameters
    ----------
    constant, diameter, kind, width, outliers, lipschitz, ceiling
        As in `lipschitz_distortion`.
    n, k, projected_diameter, form, baseline, delta
        As in `neighbor_risk`.

    Examples
    --------
    >>> lipschitz_risk(1.0, 2.0, 60000, 10, width=3.0, form="uniform").vacuous
    True
    """
    ceiling = as_real(ceiling, "ceiling", 0)
    options: dict[str, Any] = {"width": width, "density": density, "nonzeros": nonzeros}
    options |= {"outliers": outliers, "lipschitz": lipschitz, "ceiling": ceiling}
    distortion = lipschitz_distortion(constant, diameter, k, kind, **options)
    span = _projected_diameter(form, projected_diameter, diameter, k, None, width)
    rademacher = _lipschitz_rademacher(span * float(constant) * float(lipschitz), n, k, ceiling)
    rademacher += distortion.terms["outliers"] / 2
    source = f"{KR}, Cor 24, corrected"
    return _apply(form, source, distortion, rademacher, n, baseline, delta, ceiling)


def _apply(
    form: str,
    source: str,
    distortion: float | Bound,
    rademacher: float,
    n: int,
    baseline: float,
    delta: float,
    ceiling: float,
    guessing: float = math.inf,
) -> Bound:
    theorem = _FORMS[as_choice(form, "form", _FORMS)]
    distortion = as_amount(distortion, "distortion")
    summed({"rademacher": rademacher}, source, ceiling)  # refuses a complexity that overflowed
    bound = theorem(distortion, rademacher, n, baseline=baseline, delta=delta, ceiling=ceiling)
    return replace(bound, source=source, guessing=guessing)


def _rate(n: int, k: int, intercept: bool) -> float:
    return math.sqrt((as_size(k, "k") + has_intercept(intercept)) / as_size(n, "n"))


def _unit_rademacher(largest: float, lipschitz: float, n: int, k: int, intercept: bool) -> float:
    """Return the complexity of the loss of one hidden unit with values within ±largest."""
    span = 2 * product(activation_ceiling=largest, lipschitz=lipschitz)
    return _LEMMA_17 * span * _rate(n, k, intercept)


def _projected_diameter(
    form: str,
    drawn: float | None,
    diameter: float,
    k: int,
    secant_width: float | None,
    width: float | None,
) -> float:
    """Return the drawn projection's diameter for Thm 2, and a bound on its mean for Thm 4."""
    if (as_choice(form, "form", _FORMS) == "compressive") != (drawn is not None):
        raise ValueError(
            "projected_diameter, the support's diameter under the projection that was drawn, goes "
            f"with form='compressive' and no other, but it is {drawn} with form={form!r}."
        )
    if drawn is not None:
        return as_amount(drawn, "projected_diameter")
    by_secants = math.inf if secant_width is None else float(diameter) * float(secant_width)
    by_width = math.inf if width is None else 2 * float(width)
    return float(diameter) + min(by_secants, by_width) / math.sqrt(k)


def _lipschitz_rademacher(variation: float, n: int, k: int, ceiling: float) -> float:
    """Return the complexity of losses that can vary by `variation` across k dimensions."""
    return 28 * max(variation, ceiling / 4) * as_size(n, "n") ** (-1 / (as_size(k, "k", 2) + 1))
