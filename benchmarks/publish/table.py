"""Prints the rows as a Markdown table, under the hardware and the versions."""

from __future__ import annotations

from importlib import metadata

import fastrp
from benchmarks.harness.race import Row

_PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "pynndescent",
    "rabitqlib",
)


def duration(seconds: float) -> str:
    for unit, size in ("h", 3600), ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            break
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB"


def heading(cpu: str) -> list[str]:
    """Return a line on the machine and a line on the versions."""
    info = fastrp.info()
    installed = {dist.name: dist.version for dist in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    return [
        f"{cpu}, {info['isa']}, {info['workers']} threads",
        ", ".join([f"fastrp {info['version']}", f"Python {info['python']}", *versions]),
    ]


def lines(rows: list[Row], padded: bool = True) -> list[str]:
    cells = [["Row", "Work", "fastrp", "Rival", "Its time", "Ratio", "Bar", "Peak", "Agreement"]]
    for row in rows:
        bar = "" if row.bar is None else f"{row.bar:.3g}" + " MISSED" * bool(row.ratio < row.bar)
        peak = "" if row.peak_bytes is None else megabytes(row.peak_bytes)
        shown = megabytes if row.unit == "bytes" else duration
        costs = [shown(row.cost), row.rival, shown(row.rival_cost), f"{row.ratio:.3g}"]
        cells.append([row.name, row.work, *costs, bar, peak, row.agreement])
    widths = [max(map(len, column)) if padded else 0 for column in zip(*cells, strict=True)]
    cells.insert(1, ["---".ljust(width, "-") for width in widths])
    return ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells]
