"""Kernels match values by position, so input whose names say otherwise is refused."""

from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from fastrp._core.inputs.tables import as_table, is_from
from fastrp._core.messages import quoted

ColumnNames: TypeAlias = tuple[str, ...] | None


def column_names(X: Any) -> ColumnNames:
    """Return the names of the coordinates of a table, or of a point that is a pandas Series."""
    if type(X) is np.ndarray:
        return None
    if isinstance(X, list) and X and is_from("pandas", X[0], "Series"):  # as in [frame.iloc[0]]
        X = X[0]
    if table := as_table(X):
        holds_vectors = len(table.labels) == 1 and _holds_vectors(table.column(0))
        return None if holds_vectors else tuple(map(str, table.labels))
    if is_from("pandas", X, "Series") and not _holds_vectors(X):
        return tuple(map(str, X.index.tolist()))
    return None


def _holds_vectors(column: Any) -> bool:
    """Say whether a column's cells are vectors, whose coordinates its name does not describe."""
    first = column.iloc[:1] if is_from("pandas", column, "Series") else column[:1]
    return any(hasattr(cell, "__len__") for cell in first)


def check_column_names(names: ColumnNames, expected: ColumnNames, name: str, owner: str) -> None:
    """Refuse an argument, called `name`, whose columns are not those of the `owner`.

    Columns that are merely numbered from 0 go with any others, but not with themselves reordered.
    """
    if names is None or expected is None or names == expected:
        return
    is_reordered = sorted(names) == sorted(expected)
    if not is_reordered and (_are_numbered(names) or _are_numbered(expected)):
        return
    if len(names) != len(expected) and 1 in (len(names), len(expected)):
        return  # the shapes disagree, and their own check gives better advice
    pairs = enumerate(zip_longest(names, expected))
    place, (given, wanted) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
    way_out = "put them in the same order" if is_reordered else "select or rename them"
    raise ValueError(
        f"{name} has the columns {quoted(list(names))} but {owner} has {quoted(list(expected))}, "
        f"so column {place} is {quoted(given)} and not {quoted(wanted)}; {way_out}, or pass "
        f"numpy.asarray({name}) to match them by position."
    )


def _are_numbered(names: tuple[str, ...]) -> bool:
    return all(name == str(place) for place, name in enumerate(names))


def check_row_order(X: Any, owner: str = "X", **for_each_row: Any) -> None:
    """Refuse pandas arguments whose index lists the rows of a pandas X in another order."""
    if not is_from("pandas", X, "DataFrame", "Series"):
        return
    for name, values in for_each_row.items():
        if not is_from("pandas", values, "DataFrame", "Series") or X.index.equals(values.index):
            continue
        if len(X) == len(values) and set(X.index) == set(values.index):
            raise ValueError(
                f"The index of {name} lists the rows of {owner} in another order; pass "
                f"{name}.loc[{owner}.index], or {name}.to_numpy() to match them by position."
            )
