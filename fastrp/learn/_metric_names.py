"""scikit-learn's ways to name a metric, in terms of ours."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

from fastrp._core.messages import quoted
from fastrp._core.scalars import as_real
from fastrp.neighbors._metrics import BY_NAME, Metric, as_metric

_MINKOWSKI = ("minkowski", "p")
_SYNONYMS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_BY_POWER: dict[float | None, str] = {1: "manhattan", 2: "euclidean"}


def estimator_metric(metric: Any, p: Any, metric_params: Any) -> Metric:
    """Return an estimator's metric, or refuse one that we lack. Only Minkowski's reads p."""
    name = _SYNONYMS.get(metric, metric) if isinstance(metric, str) else None
    is_minkowski = name in _MINKOWSKI
    power = _power(p, metric_params, is_minkowski)
    if callable(metric):
        return as_metric(metric)
    if is_minkowski and power in _BY_POWER:
        return BY_NAME[_BY_POWER[power]]
    if name in BY_NAME:
        return BY_NAME[str(name)]
    lacking = f"'minkowski' with p={quoted(power)}" if is_minkowski else quoted(metric)
    raise ValueError(
        f"fastrp lacks the metric {lacking}; use {', '.join(map(repr, [*BY_NAME, *_SYNONYMS]))}, "
        "'minkowski' with p=1 or 2, or a function of two rows, or keep scikit-learn's estimator."
    )


def _power(p: Any, metric_params: Any, is_minkowski: bool) -> float | None:
    """Return the power, preferring one in `metric_params`. Refuse any entry that would be lost."""
    params = {} if metric_params is None else metric_params
    if not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, not {quoted(params)}.")
    for key, value in params.items():
        if value is not None and not (key == "p" and is_minkowski):
            raise ValueError(
                f"fastrp lacks a metric that takes {quoted(key)} in metric_params, apart from p "
                "with 'minkowski'; put the value inside a function of two rows, transform the "
                "columns of X, or keep scikit-learn's estimator."
            )
    if "p" in params and p is not None:
        message = f"metric_params holds p, so p={quoted(p)} is ignored; pass p=None."
        warnings.warn(message, SyntaxWarning, stacklevel=2)  # the category is scikit-learn's
    power = params.get("p", p)
    return None if power is None else as_real(power, "p", 0, math.inf, "(]")
