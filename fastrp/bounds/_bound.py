"""The result of every bound."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """A proven limit on a risk, a distortion or a complexity, with the terms that make it up.

    Attributes
    ----------
    value : float
        Also given by `float(bound)`.
    terms : dict of name to float
        The parts of `value`. They add up to it.
    source : str
        The result that proves it.
    confidence : float
        The probability with which it holds; 1 for a bound on a mean.
    ceiling : float
        The most that the bounded quantity could be anyway; infinite if nothing limits it.
    details : dict of name to float
        Other numbers met on the way, such as the candidates of a minimum.
    lower : bool
        True for a bound from below.
    guessing : float
        What a guess that ignores the input achieves, or does better than; infinite if unknown.

    Examples
    --------
    >>> from fastrp import bounds
    >>> bound = bounds.holdout(40, 2000)
    >>> print(bound)
    at most 0.02596, with confidence 0.95
      error_rate  0.02
      deviation   0.005956
    Clopper-Pearson limit
    >>> bound.vacuous, f"{bound:.1%}"
    (False, '2.6%')
    """

    value: float
    terms: dict[str, float]
    source: str
    confidence: float = 1.0
    ceiling: float = 1.0
    details: dict[str, float] = field(default_factory=dict)
    lower: bool = False
    guessing: float = math.inf

    @property
    def vacuous(self) -> bool:
        """Whether `guessing`, or the range from 0 to `ceiling`, does as well as the bound."""
        return self.value <= 0 if self.lower else self.value >= min(self.ceiling, self.guessing)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __repr__(self) -> str:
        terms = ", ".join(f"{name}={term:.4g}" for name, term in self.terms.items())
        return f"Bound({self._claim()}; {terms})"

    def __str__(self) -> str:
        width = max(map(len, self.terms), default=0)
        terms = [f"  {name:{width}}  {term:.4g}" for name, term in self.terms.items()]
        return "\n".join([self._claim(), *terms, self.source])

    def _claim(self) -> str:
        claim = f"at {'least' if self.lower else 'most'} {self.value:.4g}"
        if self.confidence < 1:
            claim += f", with confidence {self.confidence:.15g}"
        return claim + " (vacuous)" * self.vacuous


def summed(
    terms: dict[str, float],
    source: str,
    ceiling: float,
    confidence: float = 1.0,
    guessing: float = math.inf,
    **details: float,
) -> Bound:
    """Return the upper bound that is the sum of `terms`."""
    terms = {name: float(term) for name, term in terms.items()}
    value = sum(terms.values())
    if not math.isfinite(value):
        raise ValueError(f"The bound overflows, with terms {terms}; rescale the data or the model.")
    details = {name: np.asarray(number).item() for name, number in details.items()}
    return Bound(value, terms, source, confidence, ceiling, details, guessing=float(guessing))
