"""Searches that keep no index: X is taken a piece at a time, so it may be larger than memory."""

import math
from collections.abc import Callable

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.exactness import is_wider_than_float64
from fastrp._core.inputs.mostly_zeros import as_sparse, has_few_entries, seems_mostly_zeros
from fastrp._core.inputs.sparse_copies import check_shared_values, snapshot, snapshot_rows
from fastrp._core.messages import RowError
from fastrp._core.numerics.row_blocks import cut
from fastrp._core.numerics.underflow import has_tiny_values
from fastrp._core.runtime.memory import room_under_limits, spare_memory
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER, Filter
from fastrp.neighbors._screens.base import Rows, Workload
from fastrp.neighbors._screens.choice import scan_is_cheaper
from fastrp.neighbors._screens.scan import scan_nearest
from fastrp.neighbors._search.masking import filtered_searches
from fastrp.neighbors._search.searcher import Searcher

ROW_OVERHEAD = 64  # bytes that indexing takes for each row, besides its coordinates and codes
_PIECE_BYTES = 512 << 20  # of X indexed at a time, which bounds a search's memory
_LEAST_PIECE_BYTES = 4 << 20  # smaller pieces would spend their time on setting up
_SMALL_BYTES = 32 << 20  # for so small an X, finding the spare memory would take too long
_QUERIES_TO_CONVERT = 8  # fewer do not repay making dense rows sparse
_ROWS_A_NEIGHBOR = 64  # with fewer, so many rows are kept that a scan's bounds save little
_PIECE_COPIES = 3  # indexing a piece takes at most so many times its size
_WORKSPACE_BYTES = 128 << 20  # for the planner's samples, a batch of queries and the threads
_LEAST_WORKSPACE_BYTES = 32 << 20  # what those need with the smallest pieces and few queries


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
    filter: Filter = NO_FILTER,
) -> tuple[Array, Array]:
    """Return the keys and indices of each checked query's nearest rows; with no Q, each row's.

    With `among`, only those rows are searched, and the indices and the `filter` refer to positions
    in that list. Unless X is `checked`, the values of the searched rows are checked on the way.
    A sparse Q may share its indices with the user's matrix, and so may X if there is no `among`.
    """
    n, m = X.shape[0] if among is None else len(among), (X if Q is None else Q).shape[0]
    keys, indices = no_neighbors(m, n_neighbors)
    if Q is None:
        excluded = np.arange(n)
        if not checked:
            check_shared_values(X, "X", team)
    checked = checked or Q is None
    most_copied = 1 / 2 if Q is None else 1  # a copy forgoes the symmetry, which halves the work
    with team.bar("Searching", m) as advance:
        for each, places in filtered_searches(filter, m, X, None, most_copied):
            best = BestSoFar(keys, indices, excluded=excluded, filter=each)
            if places is None:
                _merge_pieces(X, Q, among, best, metric, team, advance, checked)
                continue
            best = best._replace(ids=places, filter=each.of_rows(places))
            own = X if isinstance(X, np.ndarray) else snapshot(X).tocsr()
            rows = places if among is None else among[places]
            _merge_pieces(own, X if Q is None else Q, rows, best, metric, team, advance, checked)
    return keys, indices


def _merge_pieces(
    X: Matrix,
    Q: Matrix | None,
    among: Array | None,
    best: BestSoFar,
    metric: Metric,
    team: Team,
    advance: Advance,
    checked: bool,
) -> None:
    """Merge the rows of X, or those `among` it, into each query's best so far."""
    n, (m, n_neighbors) = X.shape[0] if among is None else len(among), best.keys.shape
    workload = Workload(best.filter.n_active(m), n_neighbors)
    row_bytes = metric.prepared_bytes(X) + ROW_OVERHEAD
    step = _even_step(n, row_bytes, _PIECE_BYTES)
    screens_pay = metric.screens_pay(step, X.shape[1])
    scanning = Q is not None and workload.n_queries == m and _scan_pays(X, step, m, n_neighbors)
    scanning = scanning and screens_pay
    if scanning and m > _QUERIES_TO_CONVERT and seems_mostly_zeros(X, Q):
        scanning = False  # such rows tie so often that a scan would give up
    if not (scanning and among is None and metric.prepares_for_free(X)):
        step = _affordable_step(n, row_bytes, best.keys.nbytes if Q is None else 0)
    if not (checked or scanning or among is not None):
        check_shared_values(X, "X", team)
        checked = True
    if Q is None and step < n:
        Q = X
    start = 0

    def advance_a_piece(done: float) -> None:
        advance(done * min(step, n - start) / n)

    while m and start < n:
        rows = slice(start, min(start + step, n))
        piece = snapshot_rows(X, rows) if among is None else X[among[rows]]
        row_numbers = range(n)[rows] if among is None else among[rows]
        if not checked and (not scanning or is_wider_than_float64(X.dtype)):
            check_piece(check_shared_values, piece, row_numbers, team)
        if not scanning:
            check_piece(metric.check_underflow, piece, row_numbers, team)
        if screens_pay and not scanning and seems_mostly_zeros(piece, Q) and has_few_entries(piece):
            piece = as_sparse(piece)
        piece, piece_best = metric.prepare(piece, team), best.of_rows(rows)
        if not scanning:
            searcher = Searcher.build(Rows(piece, metric, team), workload)
            if Q is None:
                searcher.merge_nearest_others(piece_best, team, advance_a_piece)
            else:
                searcher.merge_nearest(Q, piece_best, team, advance_a_piece)
            del searcher  # before the next one is made
        elif scan_nearest(piece, snapshot(Q), metric, piece_best, team):
            # Underflow can have decided the result only if the queries or their rows are tiny.
            kept = best.indices[best.indices >= 0]
            if among is not None:  # a filter's copy reports its rows by their `ids`
                kept = among[kept if best.ids is None else best.ids.searchsorted(kept)]
            if has_tiny_values(Q, team) or has_tiny_values(X[kept], team):
                check_piece(metric.check_underflow, piece.matrix, row_numbers, team)
            advance_a_piece(m)
        else:  # the scan gave up, so take these rows again with an index
            scanning, step = False, _affordable_step(n, row_bytes)
            continue
        del piece
        start = rows.stop


def _scan_pays(X: Matrix, n: int, n_queries: int, n_neighbors: int) -> bool:
    """Say whether n rows of X are better scanned as they are than checked and indexed."""
    if not isinstance(X, np.ndarray) or n < _ROWS_A_NEIGHBOR * n_neighbors:
        return False
    return scan_is_cheaper(n, X.shape[1], n_queries)


def check_piece(
    check: Callable[[Matrix, str, Team], None], piece: Matrix, rows: range | Array, team: Team
) -> None:
    """Apply a check to these `rows` of X, so that its error names a row by its number in X."""
    try:
        check(piece, "X", team)
    except RowError as error:
        error.row = int(rows[error.row])
        raise


def row_pieces(rows: Array, row_bytes: float) -> list[Array]:
    """Cut a list of one or more rows into pieces that memory can copy and index."""
    return cut(rows, _affordable_step(len(rows), row_bytes + ROW_OVERHEAD))


def indexable_rows(n: int, row_bytes: float) -> int:
    """Return how many of n rows the memory that is spare could copy and index together."""
    row_bytes += ROW_OVERHEAD
    if n * row_bytes <= _SMALL_BYTES:
        return n
    most_bytes = max((spare_memory() - _WORKSPACE_BYTES) / _PIECE_COPIES, _LEAST_PIECE_BYTES)
    return min(n, math.ceil(most_bytes / row_bytes))


def _even_step(n: int, row_bytes: float, most_bytes: float) -> int:
    """Return the rows in each of the fewest equal pieces that are no larger than `most_bytes`."""
    return math.ceil(n / math.ceil(n * row_bytes / most_bytes))


def _affordable_step(n: int, row_bytes: float, heap_bytes: int = 0) -> int:
    """Return the rows in a piece that memory can index. A self-join also needs `heap_bytes`."""
    step = _even_step(n, row_bytes, _PIECE_BYTES)
    if n * row_bytes <= _SMALL_BYTES:
        return step
    least_bytes = max(row_bytes, _LEAST_PIECE_BYTES)
    most_bytes = (spare_memory() - _WORKSPACE_BYTES) / _PIECE_COPIES
    if most_bytes < least_bytes:  # the system may yet make room, unless a limit forbids it
        most_bytes, room = least_bytes, room_under_limits()
        needed = _LEAST_WORKSPACE_BYTES + _PIECE_COPIES * least_bytes
        if room < needed:
            raise ValueError(
                f"Searching X needs {needed / 1e6:,.0f} MB beyond its result, more than memory "
                f"holds, with {room / 1e6:,.0f} MB to spare; free some, or raise the limit."
            )
    if n * row_bytes + heap_bytes > most_bytes:
        step = min(step, math.ceil(n / 2), _even_step(n, row_bytes, most_bytes))
    return step
