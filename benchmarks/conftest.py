"""Options, data and the closing table of the benchmarks."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastrp
from benchmarks import table
from benchmarks.race import Race, Row
from examples._data import DEBIAN_FOLDER, fashion_mnist

_ROWS: list[Row] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rows", default="")
    parser.addoption("--chart")
    parser.addoption("--quick", action="store_true")
    parser.addoption("--fashion", default=DEBIAN_FOLDER)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep the cases whose names, such as test_P1_gaussian or test_x[N3], start with a row."""
    rows = [row.lower() for row in config.getoption("rows").split(",") if row]

    def chosen(item: pytest.Item, row: str) -> bool:
        name, _, case = item.name.lower().removeprefix("test_").partition("[")
        return any(
            part.startswith(row) and (len(row) > 1 or part[1].isdigit())
            for part in (name, *filter(None, case.split("-")))
        )

    for row in rows:
        if not any(chosen(item, row) for item in items):
            raise pytest.UsageError(f"There is no row {row!r}; docs/performance.md lists them.")
    items[:] = [item for item in items if not rows or any(chosen(item, row) for row in rows)]


def pytest_terminal_summary(terminalreporter: Any, config: Any) -> None:
    session = config._benchmarksession
    cpu = session.get_machine_info()["cpu"].get("brand_raw", "CPU")
    _ROWS.sort(key=lambda row: ("PNGFW".find(row.name[0]) % 6, row.name))
    for line in ["", *table.lines(_ROWS, cpu)]:
        terminalreporter.write_line(line)
    if config.getoption("chart"):
        from benchmarks import chart

        chart.save(_ROWS, cpu, config.getoption("chart"))
    if config.getoption("quick"):
        terminalreporter.write_line("\nQuick mode: one round each, so expect noise.")
    skipped: dict[str, list[str]] = {}
    for report in terminalreporter.stats.get("skipped", []):
        case = report.head_line.removeprefix("test_")
        skipped.setdefault(report.longrepr[2], []).append(case)
    for reason, cases in skipped.items():
        terminalreporter.write_line(f"{reason}: {', '.join(cases)}")
    session.benchmarks.clear()  # our table stands in for pytest-benchmark's


@pytest.fixture(scope="session")
def quick(pytestconfig: pytest.Config) -> bool:
    return pytestconfig.getoption("quick")


@pytest.fixture
def race(benchmark: Any, quick: bool) -> Race:
    return Race(benchmark, 1 if quick else 5, _ROWS)


@pytest.fixture(scope="session")
def need(quick: bool) -> Callable[..., None]:
    """A function that skips a case in quick mode, or if one of the named peers is missing."""

    def check(*peers: str) -> None:
        if quick:
            pytest.skip(f"quick mode leaves out {' and '.join(peers) or 'long cases'}")
        for peer in peers:
            pytest.importorskip(peer, reason=f'{peer} is missing; run pip install ".[bench]"')

    return check


@pytest.fixture(scope="session")
def fashion(pytestconfig: pytest.Config, quick: bool) -> dict[str, np.ndarray]:
    """References X, their labels y and queries Q in float32; X64 and Q64 are projected."""
    folder = Path(pytestconfig.getoption("fashion"))
    if quick:
        pytest.skip("quick mode leaves out Fashion-MNIST")
    if not folder.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist, or --fashion FOLDER")
    X, y, Q, _ = fashion_mnist(folder)
    X, Q, R = X.astype(np.float32), Q.astype(np.float32), fastrp.Projection(784, 64, rng=0)
    return {"X": X, "y": y, "Q": Q, "X64": R(X), "Q64": R(Q)}


@pytest.fixture(scope="session")
def wide() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((20_000, 4096), np.float32)
