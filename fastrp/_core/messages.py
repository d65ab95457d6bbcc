"""Parts of error messages.

The user's values are kept short, since any argument may turn out to be a data set. An error that
names a row lets that row be renumbered.
"""

import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, SupportsInt

EDITED = "A sparse matrix's indices changed during the call; leave it alone until the call returns."
_LINE = 80  # characters of a quoted value, so that it fits a terminal's line
# A printed array or scalar, or a text in quotes, that is too long to be the message's own words.
_DATA = re.compile(r"\[.*\]|(?<=array=)[^[\n]{200,}|'[^']{200,}'|\"[^\"]{200,}\"", re.DOTALL)

_reprs = reprlib.Repr()  # reads only the start of a long list, unlike repr
_reprs.maxlevel = 2
_reprs.maxstring = _reprs.maxother = _LINE


def quoted(value: Any) -> str:
    """Return the repr of a value, cut down to one line."""
    return _one_line(_reprs.repr(value))


def edited(name: str) -> str:
    """Return the message for an array that has changed since it was checked."""
    return f"{name} changed during the call; pass a copy of an array that another thread edits."


@contextmanager
def short_messages() -> Iterator[None]:
    """Cut the data that another library's refusal quotes down to one line."""
    try:
        yield
    except (ValueError, TypeError) as error:
        shorter = _DATA.sub(lambda data: _one_line(data[0]), str(error))
        if len(shorter) < len(str(error)):
            error.args = (shorter,)
        raise


def _one_line(text: str) -> str:
    text, half = " ".join(text.split()), _LINE // 2
    return text if len(text) <= _LINE else f"{text[:half]} ... {text[-half:]}"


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
