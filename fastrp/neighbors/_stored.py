"""An index as it is pickled: its prepared points as plain arrays. Loading rebuilds the rest."""

from __future__ import annotations

from typing import Any

from scipy import sparse

from fastrp._core.arrays import as_matrix, row_block, working_type
from fastrp._core.scalars import check_format
from fastrp.neighbors._metrics import BY_NAME, Metric
from fastrp_ext.core.points import Points

_FORMAT = 1


def to_state(points: Points) -> dict[str, Any]:
    """Return what is stored."""
    X = points.matrix
    stored = (X.data, X.indices, X.indptr) if points.sparse else X
    return {"format": _FORMAT, "shape": X.shape, "points": stored, "blank": points.blank}


def from_state(state: dict[str, Any]) -> tuple[Points, Metric]:
    """Return the points and the metric that were stored."""
    check_format(state, _FORMAT, "NeighborIndex")
    X = state["points"]
    X = as_matrix(sparse.csr_array(X, shape=state["shape"]) if isinstance(X, tuple) else X, "X")
    X = row_block(X, 0, X.shape[0], working_type(X))
    # Format 1 names no metric: only the cosine's rows come with flags.
    return Points(X, state["blank"]), BY_NAME["euclidean" if state["blank"] is None else "cosine"]
