"""Searches that keep no index: X is taken a piece at a time, so it may be larger than memory."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix, check_values, some_rows
from fastrp._core.memory import allocate
from fastrp._core.parallel import Team
from fastrp.neighbors._metrics import EUCLIDEAN, Metric
from fastrp.neighbors._planning import Workload
from fastrp.neighbors._scan import scan_nearest, scan_pays
from fastrp.neighbors._search import Found, Searcher, no_neighbors
from fastrp.neighbors._symmetric import merge_nearest_others

ROW_OVERHEAD = 64  # bytes that indexing takes for each row, besides its coordinates and codes
_PIECE_BYTES = 512 << 20  # of references indexed at a time


def nearest_in_pieces(
    X: Matrix,
    Q: Matrix | None,
    n_neighbors: int,
    metric: Metric,
    team: Team,
    *,
    excluded: Array | None = None,
    among: Array | None = None,
    checked: bool = True,
) -> tuple[Array, Array]:
    """Return the keys and indices of each checked query's nearest rows; with no Q, each row's.

    With `among`, only those rows are searched, and indices are places in it. If the values of X are
    not `checked` yet, a scan checks them as it goes, which saves a pass.
    """
    n, m = X.shape[0] if among is None else len(among), (X if Q is None else Q).shape[0]
    keys, indices = no_neighbors(m, n_neighbors)
    total_bytes = n * (metric.prepared_bytes(X) + ROW_OVERHEAD)
    step = math.ceil(n / math.ceil(total_bytes / _PIECE_BYTES))
    scanning = Q is not None and scan_pays(X, step, m, n_neighbors)
    if not (checked or scanning):
        check_values(X, "X", team)
    if Q is None and step < n:
        Q, excluded = X, np.arange(n)
    starts = range(0, n if m else 0, step)
    with team.bar("Searching", m) as advance:

        def advance_a_piece(done: float) -> None:
            advance(done / len(starts))

        for start in starts:
            rows = slice(start, min(start + step, n))
            piece = metric.prepare(some_rows(X, rows) if among is None else X[among[rows]], team)
            found = Found(keys, indices, offset=start, excluded=excluded)
            if scanning and scan_nearest(piece, Q, metric, found, team):
                advance_a_piece(m)
                continue
            if scanning and not checked:
                check_values(X, "X", team)
            scanning = False
            searcher = Searcher(piece, metric, team, Workload(m, n_neighbors))
            if Q is None:
                merge_nearest_others(searcher, keys, indices, team, advance_a_piece)
            else:
                searcher.merge_nearest(Q, found, team, advance_a_piece)
            del piece, searcher  # before the next ones are made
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
