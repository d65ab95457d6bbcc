"""Bounds on how far a Gaussian projection moves distances, and models that rest on them.

The widths and diameters are those of the set on which the distortion is wanted. A sample's width
is below its distribution's, so with it the bounds cover that sample only.
"""

from __future__ import annotations

import math

from fastrp._core.scalars import as_real
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import COIN, KR, as_amount, gaussian_only, product, smallest

# Gordon's theorem bounds each side of a distortion by the width alone. These constants cover the
# fluctuation of a single length, which is there even when the width is 0.
_BOTH_SIDES = 1.03
_UNNORMALISED = 1.37
_SHRINKING = 0.37


def embedding_distortion(
    width: float,
    k: int,
    kind: str = "gaussian",
    *,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the mean of the worst change in length over a set of unit vectors (Lemma 21).

    Parameters
    ----------
    width : float
        The set's Gaussian width. With `secant_width(X)`, the bound is on the worst relative
        change of a distance between rows of X.
    k : int
    kind : "gaussian"

    Examples
    --------
    >>> embedding_distortion(4.0, 100)
    Bound(at most 0.503; width=0.4, fluctuation=0.103)
    """
    root = math.sqrt(gaussian_only(k, kind, density, nonzeros))
    terms = {"width": as_amount(width, "width") / root, "fluctuation": _BOTH_SIDES / root}
    return summed(terms, f"{KR}, Lemma 21, corrected", math.inf, guessing=1.0)  # mapping all to 0


def neighbor_distortion(
    margin: float,
    diameter: float,
    k: int,
    kind: str = "gaussian",
    *,
    secant_width: float | None = None,
    width: float | None = None,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of every 1-NN margin classifier under the ramp loss (Prop 12).

    Parameters
    ----------
    margin : float
        The ramp's width: half the separation at which two classes have no loss.
    diameter : float
        Of the support.
    k : int
    kind : "gaussian"
    secant_width, width : float
        The Gaussian width of the support's normalised secants, and of the support itself.
        Give either, or both to get the better bound.

    Examples
    --------
    >>> neighbor_distortion(0.5, 2.0, 2500, secant_width=3.0)
    Bound(at most 0.3224; secant_width=0.3224)
    """
    root = math.sqrt(gaussian_only(k, kind, density, nonzeros))
    diameter = as_amount(diameter, "diameter")
    candidates = {}
    if secant_width is not None:
        change = diameter * (as_amount(secant_width, "secant_width") + _BOTH_SIDES)
        candidates["secant_width"] = (change, f"{KR}, Prop 12, corrected")
    if width is not None:
        change = as_amount(width, "width") + _UNNORMALISED * diameter
        candidates["width"] = (change, f"{KR}, Prop 12, without normalising")
    if not candidates:
        raise ValueError("This bound needs a Gaussian width; pass secant_width, width or both.")
    slope = 1 / as_real(margin, "margin", 0)
    guessing = min(COIN, slope * diameter / 2)  # no 1-NN margin is further than that from 0
    return smallest(candidates, slope / root, 1.0, guessing)


def lipschitz_distortion(
    constant: float,
    diameter: float,
    k: int,
    kind: str = "gaussian",
    *,
    width: float,
    outliers: float = 0.0,
    lipschitz: float = 1.0,
    ceiling: float = math.inf,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of every function with a given Lipschitz constant (Prop 13).

    Parameters
    ----------
    constant : float
        The functions' Lipschitz constant.
    diameter, width : float
        The diameter and Gaussian width of a set that holds all but `outliers` of the mass.
    k : int
    kind : "gaussian"
    outliers : float in [0, 1]
    lipschitz, ceiling : float
        The loss's Lipschitz constant and largest value. Outliers need a finite ceiling.

    Examples
    --------
    >>> lipschitz_distortion(1.0, 2.0, 400, width=3.0, outliers=0.01, ceiling=1.0)
    Bound(at most 0.197; width=0.15, fluctuation=0.037, outliers=0.01)
    """
    root = math.sqrt(gaussian_only(k, kind, density, nonzeros))
    scale = product(constant=constant, lipschitz=lipschitz) / root
    outliers = as_real(outliers, "outliers", 0, 1, "[]")
    ceiling = as_real(ceiling, "ceiling", 0, ends="(]")
    if outliers and ceiling == math.inf:
        raise ValueError(f"outliers={outliers} needs a bounded loss; pass its ceiling.")
    terms = {
        "width": scale * as_amount(width, "width"),
        "fluctuation": scale * _SHRINKING * as_amount(diameter, "diameter"),
        "outliers": outliers * ceiling if outliers else 0.0,
    }
    midrange = product(constant=constant, lipschitz=lipschitz, diameter=diameter) / 2
    return summed(terms, f"{KR}, Prop 13, corrected", ceiling, 1.0, midrange + terms["outliers"])
