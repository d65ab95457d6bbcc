"""Write the figures of benchmarks/records into the README and the manual."""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.harness.record import Record
from benchmarks.publish import chart, headlines, table

ROOT = Path(__file__).parents[2]
# The file of each machine. A headline comes from the first that has its row.
MACHINES = {"Zen 3": "zen3.json"}
_FIGURES = re.compile(r"(?<=<!-- from the record -->\n).*?(?=<!-- end of the record -->)", re.S)


def _summary(records: dict[str, Record]) -> list[str]:
    lines = ["| Job | Two cores | Time | Fastest rival | Speed-up |", "|---" * 5 + "|"]
    for headline in headlines.HEADLINES:
        if headline.is_in_readme:
            machine, row = headline.find(records)
            cells = headline.job, machine, table.duration(row.cost), headlines.rival(row)
            lines.append("| {} | {} | {} | {} | {:.2g}× |".format(*cells, row.ratio))
    return lines


def _sizes(records: dict[str, Record]) -> list[str]:
    """Return the graphs of each size, from the rows that `race_a_size` adds."""
    lines = ["| Rows | Exactly | Memory | At a recall of 0.95 | Memory |", "|---" * 5 + "|"]
    rows = [row for row in records["Zen 3"].rows if row.name in ("sizes", "huge")]
    for row in sorted(rows, key=lambda row: row.cost):
        if size := re.fullmatch(r"graph of (\S+) at 0.95", row.work):
            assert row.peak_bytes is not None
            exact = table.duration(row.rival_cost) + " (scaled up)" * ("scaled" in row.rival)
            at_recall = table.duration(row.cost), table.megabytes(row.peak_bytes)
            cells = size[1], exact, row.agreement.split("it holds ")[1], *at_recall
            lines.append("| " + " | ".join(cells) + " |")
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
    figures = {
        ROOT / "README.md": _summary(records),
        ROOT / "docs/performance.md": _sizes(records),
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
    chart.save_headlines(records, ROOT / "docs/performance.png")
