"""The metrics. Code outside asks a `Metric` what it can do, and never which one it is.

base           `Metric`, the interface
bits           the Hamming and Jaccard distances
builtin        the Euclidean, cosine, inner-product and Manhattan distances
user_function  a function of two rows, compiled by Numba
"""

from collections.abc import Iterable
from typing import Any

from fastrp._core.messages import quoted
from fastrp.neighbors._metrics.base import Distance, Metric, Place
from fastrp.neighbors._metrics.builtin import BY_NAME, EUCLIDEAN
from fastrp.neighbors._metrics.user_function import ROUNDING, CompiledDistance, Function

__all__ = [
    "BY_NAME",
    "EUCLIDEAN",
    "ROUNDING",
    "Distance",
    "Metric",
    "Place",
    "as_metric",
    "as_net_metric",
]


def as_metric(given: Any, names: Iterable[str] = BY_NAME) -> Metric:
    """Return the metric that a user named or wrote. An error offers these `names`.

    A `Metric` is returned as it is, so that the learners can pass on the one that they have made.
    """
    if isinstance(given, Metric):
        return given
    if isinstance(given, str) and given in BY_NAME:
        return BY_NAME[given]
    if callable(given):
        return Function(CompiledDistance(given))
    raise ValueError(
        f"metric must be one of {', '.join(map(repr, names))} or a function of two rows, "
        f"not {quoted(given)}."
    )


def as_net_metric(given: Any) -> Metric:
    """Do `as_metric` for a net, which needs distances from 0 up that are the same both ways."""
    usable = [name for name, each in BY_NAME.items() if each.for_nets()]
    metric = as_metric(given, usable).for_nets()
    if metric is None:
        raise ValueError(
            f"metric={given!r} does not put a row nearest to itself, which nets and condensing "
            f"need; use one of {', '.join(map(repr, usable))}."
        )
    return metric
