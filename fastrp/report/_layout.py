"""The parts of a page, each as plain text and as HTML."""

import html
import textwrap
from typing import NamedTuple

_WIDTH = 96  # of a line of text


class Heading(NamedTuple):
    """The title of a section."""

    title: str

    def text(self) -> str:
        return f"{_filled(self.title)}\n{'-' * min(len(self.title), _WIDTH)}"

    def html(self) -> str:
        return _tags("h4", self.title)


class Sentences(NamedTuple):
    """A paragraph, in which each of the lines starts afresh."""

    lines: list[str]

    def text(self) -> str:
        return "\n".join(map(_filled, self.lines))

    def html(self) -> str:
        return f"<p>{'<br/>'.join(map(html.escape, self.lines))}</p>"


class Code(NamedTuple):
    """Source to copy."""

    source: str

    def text(self) -> str:
        return textwrap.indent(self.source, "    ")

    def html(self) -> str:
        return _tags("pre", self.source)


class Table(NamedTuple):
    """Rows of cells, with the headings first."""

    rows: list[list[str]]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in self.rows)

    def html(self) -> str:
        head, *body = self.rows
        rows = "".join(f"<tr>{_tags('td', *row)}</tr>" for row in body)
        return f"<table><thead><tr>{_tags('th', *head)}</tr></thead><tbody>{rows}</tbody></table>"


Block = Heading | Sentences | Code | Table


def _filled(line: str) -> str:
    return textwrap.fill(line, _WIDTH)


def _tags(name: str, *texts: str) -> str:
    return "".join(f"<{name}>{html.escape(text)}</{name}>" for text in texts)
