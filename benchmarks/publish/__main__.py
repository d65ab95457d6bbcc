"""Write the figures of benchmarks/records into the README and the manual."""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.harness.record import Record
from benchmarks.publish import chart, headlines, table

ROOT = Path(__file__).parents[2]
# The file of each machine. The headlines come from the first.
MACHINES = {"AMD Zen 5: AVX-512 with VNNI": "zen5.json", "AMD Zen 3: AVX2": "zen3.json"}
_FIGURES = re.compile(r"(?<=<!-- from the record -->\n).*?(?=<!-- end of the record -->)", re.S)


def _summary(record: Record) -> list[str]:
    lines = [f"| Job ({record.heading[0]}) | Time | Fastest rival | Speed-up |", "|---" * 4 + "|"]
    for headline in headlines.HEADLINES:
        if headline.is_in_readme:
            row = headline.find(record.rows)
            cells = headline.job, table.duration(row.cost), headlines.rival(row)
            lines.append("| {} | {} | {} | {:.2g}× |".format(*cells, row.ratio))
    return lines


def _every_row(records: dict[str, Record]) -> list[str]:
    lines = []
    for machine, record in records.items():
        lines += [f"### {machine}", "", f"{'. '.join(record.heading)}.", ""]
        lines += [*table.lines(record.rows, padded=False), ""]
    return lines[:-1]


def open_records() -> dict[str, Record]:
    """Return each machine's record."""
    return {
        name: Record.open(ROOT / "benchmarks/records" / file) for name, file in MACHINES.items()
    }


def pages(records: dict[str, Record]) -> dict[Path, str]:
    """Return the text that each page should have."""
    first, *_ = records.values()
    figures = {
        ROOT / "README.md": _summary(first),
        ROOT / "docs/benchmarks.md": _every_row(records),
    }
    return {
        page: _FIGURES.sub("\n".join(["", *lines, "", ""]), page.read_text(encoding="utf-8"))
        for page, lines in figures.items()
    }


if __name__ == "__main__":
    records = open_records()
    for page, text in pages(records).items():
        page.write_text(text, encoding="utf-8")
    first, *_ = records.values()
    chart.save_headlines(first.rows, first.heading[0], ROOT / "docs/performance.png")
