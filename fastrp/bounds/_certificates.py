"""Bounds on the 0-1 risk of one trained classifier, from its error count.

They condition on the projection, so they hold for every kind and need no distortion. All the
tails are summed in logarithms, since the probabilities reach e^-10000 and below.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betainccinv, betaln, rel_entr

from fastrp._core.inputs.arrays import Array
from fastrp._core.scalars import as_count, as_real
from fastrp.bounds._bound import Bound
from fastrp.bounds._conditions import COIN, has_intercept

_MOST_ROWS = 10**12  # the logarithm of a binomial coefficient keeps two decimals up to here
_GHOSTS = 8  # ghost points per training point; tuning it on the data would void the proof
_WINDOW = 2048  # terms of a tail that are added one by one


def holdout(
    errors: int, n: int, *, delta: float = 0.05, n_choices: int = 1, guessing: float = COIN
) -> Bound:
    """Bound the 0-1 risk of any classifier by its errors on rows that it never saw.

    This is the exact binomial limit, and usually the tightest certificate. The rows must be
    i.i.d. and must have had no part in fitting anything, scalers included.

    Parameters
    ----------
    errors : int, from 0 to n
    n : int
        The number of held-out rows.
    delta : float in (0, 1)
        The probability that the bound fails.
    n_choices : int
        How many classifiers were scored on these rows, if this is the best of several.
    guessing : float in [0, 1]
        The error rate of always naming the commonest class. It decides only what is `vacuous`.

    Examples
    --------
    >>> holdout(40, 2000)
    Bound(at most 0.02596, with confidence 0.95; error_rate=0.02, deviation=0.005956)
    >>> round(holdout(40, 2000, n_choices=20).value, 5)
    0.03047
    """
    errors, n = _counts(errors, n)
    delta, nats = _nats(delta, n_choices)
    risk = _binomial_limit(errors, n, nats)
    return _certificate(risk, errors, n, delta, nats, "Clopper-Pearson limit", guessing)


def halfspace(
    errors: int,
    n: int,
    k: int,
    *,
    intercept: bool = True,
    delta: float = 0.05,
    n_choices: int = 1,
    guessing: float = COIN,
) -> Bound:
    """Bound the 0-1 risk of a two-class linear classifier in k dimensions by its training errors.

    It holds for any training method, provided that the k features were fixed without looking at
    these rows, as a random projection's are. The proof compares the sample with a ghost sample
    8 times as large, through the exact hypergeometric tail and Sauer's lemma.

    Parameters
    ----------
    errors : int, from 0 to n
        Training errors. A point on the boundary counts as one.
    n : int
        The number of training rows.
    k : int
        The number of features that the classifier saw.
    intercept : bool
    delta : float in (0, 1)
    n_choices : int
        How many options fixed in advance (values of k, seeds) this one was picked from.
        Penalties and solvers are free.
    guessing : float, as in `holdout`

    Examples
    --------
    >>> round(halfspace(240, 12000, 20).value, 4)
    0.0589
    """
    errors, n = _counts(errors, n)
    freedom = min(as_count(k, "k") + has_intercept(intercept), n)  # at n, the bound is already 1
    delta, nats = _nats(delta, n_choices)
    ghosts = _GHOSTS * n
    pooled = n + ghosts
    nats += math.log(2) + _log_tail(lambda i: _log_choose(pooled, i), 0, freedom)

    def unlikely(total: int) -> bool:
        """Say whether so few of `total` pooled errors would hardly fall in the sample."""
        log_ways = _log_tail(
            lambda j: _log_choose(n, j) + _log_choose(ghosts, total - j),
            max(0, total - ghosts),
            errors,
        )
        return bool(log_ways - _log_choose(pooled, total) <= -nats)

    total = bisect_left(range(ghosts + errors), True, (1 + _GHOSTS) * errors, key=unlikely)
    source = "Ghost sample, hypergeometric tail and Sauer's lemma"
    return _certificate((total - errors) / ghosts, errors, n, delta, nats, source, guessing)


def sample_compression(
    errors: int,
    n: int,
    n_prototypes: int,
    n_classes: int,
    *,
    delta: float = 0.05,
    n_choices: int = 1,
    guessing: float | None = None,
) -> Bound:
    """Bound the 0-1 risk of a classifier that some training rows and their labels determine.

    The prototypes and their labels may be chosen in any way, so a net's radius can be tuned for
    free. `split_compression` is much tighter where it applies.

    Parameters
    ----------
    errors : int, from 0 to n - n_prototypes
        Errors on the training rows that are not prototypes.
    n : int
        The number of training rows, prototypes included.
    n_prototypes : int, from 1 to n
    n_classes : int
    delta : float in (0, 1)
    n_choices : int
        How many projections this one was picked from.
    guessing : float, as in `holdout`; by default, that of even classes

    Examples
    --------
    >>> round(sample_compression(240, 12000, 50, 2).value, 4)
    0.0754
    """
    n = as_count(n, "n", 1, _MOST_ROWS)
    kept = as_count(n_prototypes, "n_prototypes", 1, n)
    errors = as_count(errors, "errors", 0, n - kept)
    delta, nats = _nats(delta, n_choices)
    nats += _log_choose(n, kept) + _log_labellings(kept, n_classes) + math.log(kept * (kept + 1))
    risk = _binomial_limit(errors, n - kept, nats)
    source = "Sample compression, with a binomial tail"
    guessing = 1 - 1 / n_classes if guessing is None else guessing
    return _certificate(risk, errors, n - kept, delta, nats, source, guessing)


def split_compression(
    errors: int,
    n: int,
    n_prototypes: int,
    n_classes: int,
    *,
    delta: float = 0.05,
    n_choices: int = 1,
    guessing: float | None = None,
) -> Bound:
    """Bound the 0-1 risk of prototypes placed on one set of rows and labelled on another.

    Only the labels depend on the n rows, so only they are paid for.

    Parameters
    ----------
    errors : int, from 0 to n
        Errors on the rows that voted for the labels.
    n : int
        The number of those rows. They must have had no part in placing the prototypes.
    n_prototypes, n_classes : int
    delta : float in (0, 1)
    n_choices : int
        How many sets of prototypes, one for each projection and radius, this one was picked from.
    guessing : float, as in `holdout`; by default, that of even classes

    Examples
    --------
    >>> round(split_compression(200, 10000, 50, 2, n_choices=20).value, 4)
    0.0347
    """
    errors, n = _counts(errors, n)
    delta, nats = _nats(delta, n_choices)
    nats += _log_labellings(as_count(n_prototypes, "n_prototypes", 1, _MOST_ROWS), n_classes)
    source = "Clopper-Pearson limit, with a union over the prototypes' labels"
    guessing = 1 - 1 / n_classes if guessing is None else guessing
    return _certificate(_binomial_limit(errors, n, nats), errors, n, delta, nats, source, guessing)


def n_folds(n: int, n_neighbors: int) -> int:
    """Return the folds that `by_folds` needs. It balances that bound's two terms on usual tasks."""
    return max(n_neighbors + 1, round((n_neighbors**2 * n / 20) ** (1 / 3)))


def by_folds(
    wrong: Array, folds: Array, n_neighbors: int, *, delta: float, n_choices: int, guessing: float
) -> Bound:
    """Bound the risk of the vote of the nearest rows. docs/theory.md has the proof.

    `wrong` flags the rows that the other folds mispredict. The `folds` are as even as they can be.
    """
    delta, nats = _nats(delta, n_choices)
    count, sizes = n_folds(len(wrong), n_neighbors), np.bincount(folds)
    rate, least = float(np.mean(np.bincount(folds, wrong) / sizes)), len(wrong) // count
    risk = count / (count - n_neighbors) * _kl_limit(rate, (1 + nats) / least) if least else 1
    source, risk = "Cross-validation by folds, most of which agree with the whole", min(risk, 1.0)
    terms, details = {"error_rate": rate, "deviation": risk - rate}, {"folds": float(count)}
    return Bound(risk, terms, source, 1 - delta, details=details, guessing=guessing)


def rough_compression(rate: float, n: int, n_prototypes: int, n_classes: int) -> float:
    """Return a quick stand-in for `sample_compression` at an error rate, to compare sizes by."""
    nats = _log_choose(n, n_prototypes) + _log_labellings(n_prototypes, n_classes)
    return _kl_limit(rate, nats / max(n - n_prototypes, 1))


def _kl_limit(rate: float, divergence: float) -> float:
    """Return the largest p with kl(rate ‖ p) <= divergence."""
    low, high = rate, 1.0
    while low < (p := (low + high) / 2) < high:
        if rel_entr(rate, p) + rel_entr(1 - rate, 1 - p) <= divergence:
            low = p
        else:
            high = p
    return high


def _counts(errors: int, n: int) -> tuple[int, int]:
    n = as_count(n, "n", 1, _MOST_ROWS)
    return as_count(errors, "errors", 0, n), n


def _nats(delta: float, n_choices: int) -> tuple[float, float]:
    """Return delta, and -ln(delta / n_choices): how unlikely each choice's failure must be."""
    delta = as_real(delta, "delta", 0, 1)
    return delta, math.log(as_count(n_choices, "n_choices")) - math.log(delta)


def _log_labellings(n_prototypes: int, n_classes: int) -> float:
    return n_prototypes * math.log(as_count(n_classes, "n_classes"))


def _certificate(
    risk: float, errors: int, n: int, delta: float, nats: float, source: str, guessing: float
) -> Bound:
    rate = errors / max(n, 1)
    terms = {"error_rate": rate, "deviation": risk - rate}
    guessing = as_real(guessing, "guessing", 0, 1, "[]")
    return Bound(risk, terms, source, 1 - delta, details={"nats": float(nats)}, guessing=guessing)


def _log_choose(n: int, j: Any) -> Any:
    return -betaln(j + 1, n - j + 1) - math.log(n + 1)


def _log_tail(log_term: Callable[[Array], Array], first: int, last: int) -> float:
    """Return ln of the sum of log-concave terms that rise from `first` to `last`.

    Those before the window are covered by a geometric series, which can only raise the sum.
    """
    start = max(first, last - _WINDOW)
    logs = log_term(np.arange(start, last + 1, dtype=np.float64))
    peak = logs.max()
    total = np.exp(logs - peak).sum()
    if start > first:
        slope = (logs[-1] - logs[0]) / _WINDOW  # no steeper than any earlier step
        rest = float(start - first)
        if slope > 0:
            rest = min(rest, math.exp(-slope) / -math.expm1(-slope))
        total += math.exp(logs[0] - peak) * rest
    return float(peak + math.log(total))


def _binomial_limit(errors: int, n: int, nats: float) -> float:
    """Return the largest p with ln P(Binomial(n, p) <= errors) >= -nats."""
    if errors == n:
        return 1.0
    if nats < 30:  # a smaller chance may underflow, so its logarithm is bisected instead
        return float(betainccinv(errors + 1, n - errors, math.exp(-nats)))

    def log_term(p: float, j: Array) -> Array:
        return _log_choose(n, j) + j * math.log(p) + (n - j) * math.log1p(-p)

    low, high = errors / n, 1.0
    while low < (p := (low + high) / 2) < high:
        if _log_tail(partial(log_term, p), 0, errors) >= -nats:
            low = p
        else:
            high = p
    return high
