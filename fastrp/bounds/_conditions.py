"""The conditions under which the bounds hold, and the checks of their shared arguments."""

import math
from dataclasses import dataclass

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.messages import quoted
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp._core.seeds import KINDS, check_kind
from fastrp.bounds._bound import Bound, summed

Candidates = dict[str, tuple[float, str]]  # rival bounds by name: the value and source of each

KR = "Kabán and Reeve 2024"
K19 = "Kabán 2019"
COIN = 0.5  # the 0-1 or ramp risk of tossing a coin between two classes, and its distortion


@dataclass(frozen=True)
class Entries:
    """What the proofs need to know of a projection whose entries are i.i.d."""

    k: int
    kind: str
    kurtosis: float

    @property
    def gaussian(self) -> bool:
        return self.kind == "gaussian"

    @property
    def beta(self) -> float:
        """The most that k E(h'R'Rx - h'x)^2 can be for unit h and x."""
        return max(2.0, self.kurtosis - 1)


def iid_entries(
    k: int, kind: str, density: float | None, nonzeros: int | None, d: int | None = None
) -> Entries:
    """Refuse a projection whose entries depend on each other."""
    k = as_size(k, "k")
    if kind == "sparse" and density is None and d is None:
        raise ValueError("This bound depends on the density of kind='sparse'; pass density.")
    if as_choice(kind, "kind", KINDS) not in ("gaussian", "sign", "sparse"):
        raise ValueError(
            f"This bound needs a projection with i.i.d. entries, which kind={kind!r} lacks; "
            "use 'gaussian', 'sign' or 'sparse', or measure with compressive_distortion."
        )
    kind, density, _ = check_kind(d or k, k, kind, density, nonzeros)
    if density is not None:
        return Entries(k, kind, 1 / density)
    return Entries(k, kind, 3.0 if kind == "gaussian" else 1.0)


def subgaussian_entries(
    k: int, kind: str, density: float | None, nonzeros: int | None, d: int | None = None
) -> Entries:
    """Refuse entries for which the dot-product tail exp(-k eps^2 / 8) is not known to hold."""
    entries = iid_entries(k, kind, density, nonzeros, d)
    if entries.kurtosis > 3 + 1e-12:
        raise ValueError(
            "This bound needs entries with tails no heavier than Gaussian, so kind='sparse' needs "
            f"density of at least 1/3, not {1 / entries.kurtosis:.4g}."
        )
    return entries


def gaussian_only(k: int, kind: str, density: float | None, nonzeros: int | None) -> int:
    """Refuse every kind but the Gaussian, and return k."""
    k = as_size(k, "k")
    if kind != "gaussian":
        raise ValueError(
            f"This bound is proven only for kind='gaussian', not {quoted(kind)}; "
            "compressive_distortion measures the others."
        )
    check_kind(k, k, kind, density, nonzeros)
    return k


def as_size(value: int, name: str, low: int = 1) -> int:
    """Return a count that floating point can work with."""
    return as_count(value, name, low, 10**18)


def as_amount(value: float | Bound, name: str) -> float:
    """Return a finite number, at least 0, that a proof uses as an upper bound."""
    if isinstance(value, Estimate):
        raise TypeError(
            f"{name} must be a number that bounds the truth, not {value!r}; "
            "to take the estimate on trust, pass its .value or the upper end of its .interval()."
        )
    if isinstance(value, Bound):
        if value.lower or value.confidence < 1:
            raise ValueError(
                f"{name} must be a sure upper bound, not {value!r}; "
                "pass its .value and allow for its confidence yourself."
            )
        value = value.value
    return as_real(value, name, 0, math.inf, "[)")


def product(**factors: float) -> float:
    """Multiply norms and Lipschitz constants, each checked under its own name."""
    return math.prod(as_amount(factor, name) for name, factor in factors.items())


def has_intercept(intercept: bool) -> bool:
    """Refuse an intercept's value where only its presence is asked for."""
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(
            f"intercept must be True or False, for whether the model has one, "
            f"not {quoted(intercept)}."
        )
    return bool(intercept)


def smallest(candidates: Candidates, scale: float, ceiling: float, guessing: float) -> Bound:
    """Return `scale` times the least candidate, with all of them as details."""
    best = min(candidates, key=lambda name: candidates[name][0])
    scaled = {name: scale * value for name, (value, _) in candidates.items()}
    terms, source = {best: scaled[best]}, candidates[best][1]
    ceiling = as_real(ceiling, "ceiling", 0, ends="(]")
    return summed(terms, source, ceiling, 1.0, guessing, **scaled)
