"""Keeps each case's rows in a file, so that several runs can make one table."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness.race import Row

_SUBJECTS = "ASBPNEGFWCLJ"  # the first letters of the numbered rows, in the table's order


class Record:
    """The rows of each case, from this run and from those that `file` holds, if it is given."""

    def __init__(self, heading: list[str], file: Path | None) -> None:
        self.heading, self._file = heading, file
        self._cases: dict[str, list[Row]] = {}
        if file and file.exists():
            kept = json.loads(file.read_text())
            if kept["heading"] != heading:
                raise ValueError(
                    f"{file} was measured on {kept['heading']}, but this run is on {heading}; "
                    "keep this run's rows in another file."
                )
            for case, rows in kept["cases"].items():
                self._cases[case] = [Row(**row) for row in rows]

    @classmethod
    def open(cls, file: Path) -> Record:
        """Return what the file holds, whichever machine measured it."""
        return cls(json.loads(file.read_text())["heading"], file)

    def replace(self, case: str, rows: list[Row]) -> None:
        """Put `rows` in place of the case's earlier ones, and save at once."""
        self._cases[case] = rows
        if self._file:
            cases = {name: list(map(asdict, kept)) for name, kept in self._cases.items()}
            partial = self._file.with_name(self._file.name + ".partial")
            partial.write_text(json.dumps({"heading": self.heading, "cases": cases}, indent=1))
            partial.replace(self._file)

    @property
    def rows(self) -> list[Row]:
        """The numbered rows by subject, and then the others by name."""

        def place(row: Row) -> tuple[int, int, str]:
            if row.is_numbered:
                return _SUBJECTS.index(row.name[0]), int(row.name[1:]), ""
            return len(_SUBJECTS), 0, row.name

        return sorted((row for rows in self._cases.values() for row in rows), key=place)
