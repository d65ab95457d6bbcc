"""Write the figures of benchmarks/record.json into the README and the manual."""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.harness.record import Record
from benchmarks.publish import chart, headlines, table

ROOT = Path(__file__).parents[2]
RECORD = ROOT / "benchmarks/record.json"
_FIGURES = re.compile(r"(?<=<!-- from the record -->\n).*?(?=<!-- end of the record -->)", re.S)


def _summary(record: Record) -> list[str]:
    lines = [f"| Job ({record.heading[0]}) | Time | Fastest rival | Speed-up |", "|---" * 4 + "|"]
    for headline in headlines.HEADLINES:
        if headline.is_in_readme:
            row = headline.find(record.rows)
            cells = headline.job, table.duration(row.cost), headlines.rival(row)
            lines.append("| {} | {} | {} | {:.2g}× |".format(*cells, row.ratio))
    return lines


def _every_row(record: Record) -> list[str]:
    return [f"{'. '.join(record.heading)}.", "", *table.lines(record.rows, padded=False)]


def pages(record: Record) -> dict[Path, str]:
    """Return the text that each page should have."""
    figures = {
        ROOT / "README.md": _summary(record),
        ROOT / "docs/benchmarks.md": _every_row(record),
    }
    return {
        page: _FIGURES.sub("\n".join(["", *lines, "", ""]), page.read_text(encoding="utf-8"))
        for page, lines in figures.items()
    }


if __name__ == "__main__":
    record = Record.open(RECORD)
    for page, text in pages(record).items():
        page.write_text(text, encoding="utf-8")
    chart.save_headlines(record.rows, record.heading[0], ROOT / "docs/performance.png")
