"""`recommended_k` and its `reason`: how small k can be for the one kind that the user named."""

import math

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp._core.numerics.splits import UNITS_PER_HELD
from fastrp.report._findings import Findings

ERRORS = {"linear_error": "the linear model", "nn_error": "1-NN"}
_CHANCE_DEVIATIONS = 3  # by which a model must beat guessing, which luck does once in 700
_VARIANCE_FACTOR = 2  # mutual neighbours err together, which doubles the binomial variance


def independent_units(report: Findings) -> int:
    """Return the independent units in the sample. A report stored without them took its rows so."""
    return report.n_units or report.n_rows


def sample_size_text(report: Findings) -> str:
    """Return the size of the sample in words."""
    n = independent_units(report)
    return f"{n:,} rows" if n == report.n_rows else f"{n:,} independent units"


def _costs(report: Findings, at: int) -> dict[str, Estimate]:
    """Return what the tolerance limits at the k in place `at`: the errors' rises, or distortion."""
    rises = {
        name: Estimate(report.curves[name][at].samples - before.samples, limits=(-1, 1))
        for name, before in report.uncompressed.items()
    }
    return rises or {"distortion": report.curves["distortion"][at]}


def why_labels_fail(report: Findings) -> str | None:
    """Return why the labels cannot judge a reduction, or None if they can."""
    if report.guessing_error is None:
        return None
    guessing, n_units = report.guessing_error, independent_units(report)
    best = min(report.uncompressed.values(), key=lambda each: each.value)
    n_tested = len(best.samples) * max(1, n_units // UNITS_PER_HELD)
    variance = guessing * (1 - guessing) * (_VARIANCE_FACTOR / n_units + 1 / n_tested)
    found = (
        f"Without projection the better model's error is {best.value:.1%}, "
        f"and always naming the commonest class gives {guessing:.1%}."
    )
    if guessing - best.value <= _CHANCE_DEVIATIONS * math.sqrt(variance):
        return (
            f"{found} On {sample_size_text(report)} that is no better than chance, so there is "
            "nothing to keep. Leave y out to judge by the distances."
        )
    if guessing - best.value <= report.tolerance:
        return f"{found} So a tolerance of {tolerance_text(report)} would pass any k; lower it."
    return None


def tolerance_text(report: Findings) -> str:
    """Return the tolerance in words."""
    points = f"{100 * report.tolerance:g}"
    return f"{points} points" if report.uncompressed else f"{points}%"


def least_safe_k(report: Findings) -> int | None:
    """Return the least k from which every k tried is within tolerance, by a standard error."""
    if why_labels_fail(report):
        return None
    chosen = None
    for at in reversed(range(len(report.k))):
        if any(each.value + each.stderr > report.tolerance for each in _costs(report, at).values()):
            break
        chosen = report.k[at]
    return chosen


def reason_for_k(report: Findings) -> str:
    """Say why `least_safe_k` is what it is."""
    if reason := why_labels_fail(report):
        return reason
    limit, k = tolerance_text(report), least_safe_k(report)
    if k is None:
        return f"Even {_cost_of(report, -1)}, which is not safely within {limit}."
    at = report.k.index(k)
    smaller = f"But {_cost_of(report, at - 1)}." if at else "No smaller k was tried."
    return f"Within the tolerance of {limit}: {_cost_of(report, at)}. {smaller}"


def _cost_of(report: Findings, at: int) -> str:
    costs, k = _costs(report, at), report.k[at]
    if not report.uncompressed:
        return f"at k = {k} the worst distance changes by {percent(costs['distortion'])}%"
    linear, neighbor = (percent(costs[name], "+") for name in ERRORS)
    return f"at k = {k} the error moves by {linear} points (linear) and {neighbor} (1-NN)"


def percent(estimate: Estimate, sign: str = "") -> str:
    """Return a mean and its standard error, in percent."""
    error = f"{100 * estimate.stderr:.1f}" if np.ptp(estimate.samples) else "?"  # no spread seen
    return f"{100 * estimate.value:{sign}.1f} ± {error}"
