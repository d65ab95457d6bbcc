"""Searches that keep no index: X is taken a piece at a time, so it may be larger than memory."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, some_rows
from fastrp._core.memory import allocate
from fastrp._core.parallel import Team
from fastrp.neighbors._metrics import EUCLIDEAN, Metric
from fastrp.neighbors._search import Searcher, no_neighbors

ROW_OVERHEAD = 64  # bytes that indexing takes for each row, besides its coordinates and codes
_PIECE_BYTES = 512 << 20  # of references indexed at a time


def nearest_in_pieces(
    X: Matrix,
    Q: Matrix,
    n_neighbors: int,
    metric: Metric,
    team: Team,
    *,
    excluded: Array | None = None,
    among: Array | None = None,
) -> tuple[Array, Array]:
    """Return the keys and indices of each query's nearest rows, for checked matrices.

    With `among`, only those rows are searched, and indices are places in it.
    """
    n, m = X.shape[0] if among is None else len(among), Q.shape[0]
    keys, indices = no_neighbors(m, n_neighbors)
    total_bytes = n * (metric.prepared_bytes(X) + ROW_OVERHEAD)
    step = math.ceil(n / math.ceil(total_bytes / _PIECE_BYTES))
    starts = range(0, n if m else 0, step)
    with team.bar("Searching", m) as advance:
        for start in starts:
            rows = slice(start, min(start + step, n))
            piece = metric.prepare(some_rows(X, rows) if among is None else X[among[rows]], team)
            Searcher(piece, metric, team, m).merge_nearest(
                Q,
                keys,
                indices,
                team,
                offset=start,
                excluded=excluded,
                advance=lambda done: advance(done / len(starts)),
            )
            del piece  # before the next one is made
    return keys, indices


def nearest_of_each_class(
    X: Matrix, codes: Array, n_classes: int, Q: Matrix, leave_one_out: bool, team: Team
) -> Array:
    """Return each query's Euclidean distance to each class, for checked matrices."""
    X = X.tocsr() if sparse.issparse(X) else X
    keys = allocate((Q.shape[0], n_classes), np.float64, "pass fewer queries at a time")
    with team.bar("Classes", n_classes) as advance:
        for code in range(n_classes):
            members = codes == code
            excluded = np.where(members, np.cumsum(members) - 1, -1) if leave_one_out else None
            among = np.flatnonzero(members)
            found, _ = nearest_in_pieces(X, Q, 1, EUCLIDEAN, team, excluded=excluded, among=among)
            keys[:, code] = found[:, 0]
            advance(1)
    return EUCLIDEAN.to_distances(keys)
