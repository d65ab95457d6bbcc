"""Errors that name a row of the input, in a form that lets the row be renumbered."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, SupportsInt


class RowError(Exception):
    """An error whose message is `before`, the number of a row, and `after`.

    Setting `row` forms the message again.
    """

    def __init__(self, before: str, row: SupportsInt, after: str) -> None:
        self._before, self._after = before, after
        self.row = int(row)

    @property
    def row(self) -> int:
        """The row at fault, counted from 0."""
        return self._row

    @row.setter
    def row(self, row: int) -> None:
        self._row = row
        self.args = (f"{self._before}{row}{self._after}",)

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a worker process send the error back; the default would pass only the message."""
        return type(self), (self._before, self.row, self._after), vars(self)


class RowValueError(RowError, ValueError):
    """A bad value in some row."""


class RowTypeError(RowError, TypeError):
    """A value of the wrong type in some row."""


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """Renumber the row that an error names, for a part of the input that begins at row `start`."""
    try:
        yield
    except RowError as error:
        error.row += int(start)
        raise
