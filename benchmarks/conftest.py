"""The benchmarks' options, the fixtures that run a race, and the closing table."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from benchmarks.data import vectors
from benchmarks.harness.race import Race, Row
from benchmarks.harness.record import Record
from benchmarks.publish import table
from examples._data import DEBIAN_FOLDER

pytest_plugins = ["benchmarks.data.fixtures"]
_RECORD = pytest.StashKey[Record]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rows", default="")
    parser.addoption("--chart")
    parser.addoption("--quick", action="store_true")
    parser.addoption("--fashion", default=DEBIAN_FOLDER)
    parser.addoption("--vectors", type=Path, default=vectors.CACHE)
    parser.addoption("--keep", type=Path)


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    machine = config.hook.pytest_benchmark_generate_machine_info(config=config)
    heading = table.heading(machine["cpu"].get("brand_raw", "CPU"))
    if config.getoption("quick"):
        heading.append("Quick mode: one round each, so expect noise.")
    try:
        config.stash[_RECORD] = Record(heading, config.getoption("keep"))
    except ValueError as error:
        raise pytest.UsageError(str(error)) from error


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
            raise pytest.UsageError(f"There is no row {row!r}; docs/benchmarks.md lists them.")
    items[:] = [item for item in items if not rows or any(chosen(item, row) for row in rows)]


def pytest_terminal_summary(terminalreporter: Any, config: Any) -> None:
    record = config.stash[_RECORD]
    for line in ["", *record.heading, "", *table.lines(record.rows), ""]:
        terminalreporter.write_line(line)
    if config.getoption("chart"):
        from benchmarks.publish import chart

        chart.save(record.rows, record.heading[0], config.getoption("chart"))
    skipped: dict[str, list[str]] = {}
    for report in terminalreporter.stats.get("skipped", []):
        case = report.head_line.removeprefix("test_")
        skipped.setdefault(report.longrepr[2], []).append(case)
    for reason, cases in skipped.items():
        terminalreporter.write_line(f"{reason}: {', '.join(cases)}")


@pytest.fixture(scope="session", autouse=True)
def scikit_learn_before_faiss() -> None:
    """Keep scikit-learn on all the threads, by running it once before faiss is imported.

    Its searches hold to one thread each BLAS that was loaded at the first of them. faiss's BLAS
    takes that limit through OpenMP, which would leave scikit-learn's own loops on one thread too.
    """
    from sklearn.neighbors import NearestNeighbors

    assert "faiss" not in sys.modules
    NearestNeighbors(n_neighbors=1, algorithm="brute").fit(np.eye(2)).kneighbors()


@pytest.fixture(scope="session")
def quick(pytestconfig: pytest.Config) -> bool:
    return pytestconfig.getoption("quick")


@pytest.fixture
def race(benchmark: Any, quick: bool, request: pytest.FixtureRequest) -> Iterator[Race]:
    """The rows replace those kept for the case. A failure drops the kept ones; a skip does not."""
    rows: list[Row] = []
    failures_before = request.session.testsfailed
    yield Race(benchmark, 1 if quick else 5, rows)
    if rows or request.session.testsfailed > failures_before:
        request.config.stash[_RECORD].replace(request.node.name, rows)


@pytest.fixture(scope="session")
def need(quick: bool) -> Callable[..., None]:
    """A function that skips a case in quick mode, or if one of the named peers is missing."""

    def check(*peers: str) -> None:
        if quick:
            pytest.skip(f"quick mode leaves out {' and '.join(peers) or 'long cases'}")
        for peer in peers:
            if not find_spec(peer):
                pytest.skip(f'{peer} is missing; run pip install ".[bench]"')

    return check
