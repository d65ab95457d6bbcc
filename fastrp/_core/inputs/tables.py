"""The columns of pandas, polars and Arrow tables, without importing those libraries."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Table(NamedTuple):
    """A table's column labels and types, and a function from a position to that column."""

    labels: list[Any]
    types: list[Any]
    column: Callable[[int], Any]


def is_from(library: str, values: Any, *classes: str) -> bool:
    """Say whether the values are of one of a library's classes. If so, it is imported already."""
    module = sys.modules.get(library)
    return module is not None and isinstance(values, tuple(getattr(module, c) for c in classes))


def as_table(values: Any) -> Table | None:
    """Return the columns of a table, or None for any other container."""
    if is_from("polars", values, "Series") and is_from("polars", values.dtype, "Struct"):
        values = values.struct.unnest()
    if is_from("pandas", values, "DataFrame"):
        return Table(values.columns.tolist(), values.dtypes.tolist(), lambda j: values.iloc[:, j])
    if is_from("polars", values, "DataFrame"):
        return Table(values.columns, values.dtypes, values.to_series)
    if is_from("pyarrow", values, "Table", "RecordBatch"):
        return Table(values.schema.names, values.schema.types, values.column)
    return None
