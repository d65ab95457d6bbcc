"""Keeps the user's values short in messages, since any argument may turn out to be a data set."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LINE = 80  # characters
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
