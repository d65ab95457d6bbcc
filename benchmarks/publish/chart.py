"""Draws rows' ratios: each beside its bar, or the headlines in words."""

from __future__ import annotations

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness.race import Row
from benchmarks.harness.record import Record
from benchmarks.publish import headlines, table


def _draw(rows: list[Row], labels: list[str], goals: list[float], machine: str) -> Axes:
    """Draw each ratio from 1, in blue if it reaches its goal."""
    figure = Figure(figsize=(10, 1.2 + 0.28 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    ratios = [row.ratio for row in rows]
    colours = [
        "tab:blue" if r >= goal else "tab:orange" for r, goal in zip(ratios, goals, strict=True)
    ]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.axvline(1, color="black", linewidth=0.8)
    for place, (row, goal) in enumerate(zip(rows, goals, strict=True)):
        note = f"  {row.ratio:.2g}× {headlines.rival(row)}"
        axes.text(max(row.ratio, goal, 1), place, note, va="center", fontsize="small")
    axes.set_yticks(places, labels)
    left, right = min(1, *ratios) / 1.5, max(*ratios, *goals) * 8  # leaves room for the notes
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if left < tick < right]
    axes.set(xscale="log", xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    axes.set(xlabel="how many times as fast as the fastest rival", title=machine)
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    return axes


def save(rows: list[Row], machine: str, path: str) -> None:
    """Draw every numbered row that has a bar."""
    raced = [row for row in rows if row.bar and row.is_numbered and row.name != "N5"]
    bars = [row.bar or 0 for row in raced]
    axes = _draw(raced, [f"{row.name}  {row.work}" for row in raced], bars, machine)
    axes.plot(bars, range(len(raced)), "k|", markersize=10, label="bar")
    axes.legend()
    axes.figure.savefig(path, dpi=90)


def save_headlines(records: dict[str, Record], path: Path) -> None:
    """Draw the headlines, each with fastrp's time and the machine."""
    rows, labels = [], []
    for headline in headlines.HEADLINES:
        machine, row = headline.find(records)
        rows.append(row)
        labels.append(f"{headline.job}: {table.duration(row.cost)} on {machine}")
    _draw(rows, labels, [1] * len(rows), "two cores").figure.savefig(path, dpi=90)
