"""An index as it is pickled: its prepared points as plain arrays. Loading rebuilds the rest."""

from __future__ import annotations

from typing import Any

from scipy import sparse

from fastrp._core.arrays import FLOAT64, as_matrix, contiguous, row_block, stored_type
from fastrp._core.scalars import check_format
from fastrp.neighbors._metrics import Metric, as_metric
from fastrp_ext.core.points import Points

_FORMAT = 2


def to_state(points: Points, metric: Metric) -> dict[str, Any]:
    """Return what is stored."""
    X = points.matrix
    return {
        "format": _FORMAT,
        "metric": metric.name,
        "shape": X.shape,
        "points": (X.data, X.indices, X.indptr) if points.sparse else X,
        "norms": points.norms,
    }


def from_state(state: dict[str, Any]) -> tuple[Points, Metric]:
    """Return the points and the metric that were stored."""
    check_format(state, _FORMAT, "NeighborIndex")
    state = _from_format_1(state) if state["format"] == 1 else state
    X, metric, norms = state["points"], as_metric(state["metric"]), state["norms"]
    X = as_matrix(sparse.csr_array(X, shape=state["shape"]) if isinstance(X, tuple) else X, "X")
    X = row_block(X, 0, X.shape[0], stored_type(X))
    return metric.restore(X, None if norms is None else contiguous(norms, FLOAT64)), metric


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 names no metric. The cosine's rows are divided already, and flag the zero ones."""
    if state["blank"] is None:
        return {**state, "metric": "euclidean", "norms": None}
    return {**state, "metric": "cosine", "norms": 1.0 - state["blank"]}
