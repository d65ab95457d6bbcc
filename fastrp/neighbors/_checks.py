"""Checks of the arguments that the searches and the nets share."""

from __future__ import annotations

from typing import Any

from fastrp._core.arrays import Matrix, as_matrix, check_rows, check_values, unwrapped
from fastrp._core.column_names import check_column_names, check_row_order, column_names
from fastrp._core.parallel import Team
from fastrp._core.scalars import as_count
from fastrp._core.snapshots import check_shared_values
from fastrp.neighbors._metrics import Metric
from fastrp.projection import Projection


def as_references(X: Matrix, *, shared: bool = False) -> Matrix:
    """Return the rows to search among as `as_matrix` does, if there are any."""
    X = as_matrix(X, "X", shared=shared)
    check_rows(X, "X", 1)
    return X


def check_names(
    X: Any, Q: Any, *, query_groups: Any = None, candidates: Any = None, **for_each_row: Any
) -> None:
    """Refuse arguments, as the user gave them, whose names do not match by position."""
    check_column_names(column_names(Q), column_names(X), "Q", "X")
    check_row_order(X, "X", **for_each_row)
    check_row_order(Q, "Q", query_groups=query_groups, candidates=candidates)


def edited(name: str) -> str:
    """Return the message for an array that has changed since it was checked."""
    return f"{name} changed during the call; pass a copy of an array that another thread edits."


def neighbor_count(n_neighbors: int, n: int, leave_one_out: bool) -> int:
    """Check `n_neighbors` against the rows that a query can find."""
    count = as_count(n_neighbors, "n_neighbors")
    if count > n - leave_one_out:
        rows = f"{n - 1} other rows, as Q is None" if leave_one_out and n else f"{n} rows"
        raise ValueError(f"n_neighbors is {count} but X has only {rows}; ask for fewer.")
    return count


def as_point_rows(X: Matrix, name: str, d: int) -> tuple[Matrix, bool]:
    """Return points of d columns as rows, and whether they were a single 1-D point."""
    X = unwrapped(X, name)
    is_lone = X.shape == (d,)  # for any other length, `as_matrix` says how to reshape it
    return X.reshape(1, d) if is_lone else X, is_lone


def checked_queries(Q: Matrix, d: int, team: Team) -> Matrix:
    """Check queries for references of d columns. Their indices stay shared, if they were."""
    Q = as_matrix(Q, "Q", shared=True)
    if Q.shape[1] != d:
        raise ValueError(
            f"Q has {Q.shape[1]} columns but X has {d}; "
            "if X was projected, apply the same projection to Q."
        )
    check_shared_values(Q, "Q", team)
    return Q


def searched_space(
    X: Matrix,
    Q: Matrix | None,
    projection: Projection | None,
    metric: Metric,
    team: Team,
    *,
    check_references: bool = True,
) -> tuple[Matrix, Matrix]:
    """Check an `as_matrix` result and its queries, and project them if asked to.

    Without `check_references`, the caller checks X for underflow and, unless it was projected, for
    bad values.
    """
    Q = None if Q is None else checked_queries(Q, X.shape[1], team)
    if projection is not None:
        if not isinstance(projection, Projection):
            raise TypeError(
                f"projection must be a Projection or None, not {type(projection).__name__}; "
                "build one with Projection(d, k)."
            )
        X = projection(X, workers=team.workers, progress=team.shows_progress)
        if Q is not None:
            Q = projection(Q, workers=team.workers)
            check_values(Q, "projection(Q)", team)
        check_values(X, "projection(X)", team)
    elif check_references:
        check_values(X, "X", team)
    if check_references:
        metric.check_underflow(X, "X" if projection is None else "projection(X)", team)
    return X, X if Q is None else Q
