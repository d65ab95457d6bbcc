"""Draws the rows that race a rival, each beside its bar."""

from __future__ import annotations

from matplotlib.figure import Figure

from benchmarks.race import Row


def save(rows: list[Row], machine: str, path: str) -> None:
    raced = [row for row in rows if row.bar and row.is_numbered and row.name != "N5"]
    figure = Figure(figsize=(8, 1.2 + 0.25 * len(raced)), layout="constrained")
    axes, places = figure.subplots(), range(len(raced))
    colours = ["tab:blue" if row.ratio >= (row.bar or 0) else "tab:orange" for row in raced]
    axes.barh(places, [row.ratio for row in raced], color=colours, log=True)
    for place, row in enumerate(raced):  # past the bar's mark, which would cross the label out
        axes.text(max(row.ratio, row.bar or 0), place, f"  {row.ratio:.3g}", va="center")
    axes.plot([row.bar for row in raced], places, "k|", markersize=10, label="bar")
    axes.set_yticks(places, [f"{row.name}  {row.work}" for row in raced])
    marks = [1.0, *(row.ratio for row in raced), *(row.bar or 1 for row in raced)]
    left, right = min(marks) / 2, max(marks) * 3  # leaves room for the labels
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if left < tick < right]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set(xlabel="rival's time over fastrp's", title=machine, xlim=(left, right))
    axes.set_ylim(len(raced) - 0.4, -0.6)
    axes.legend()
    figure.savefig(path, dpi=90)
