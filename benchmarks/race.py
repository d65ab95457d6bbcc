"""Times fastrp and its rivals in turn, in one process."""

from __future__ import annotations

import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

PAUSE = 0.2  # idle BLAS and OpenMP threads spin for about this long
LONG = 30  # a contender that takes more seconds than this runs once


@dataclass
class Row:
    """One line of the table. The ratio is the rival's time over fastrp's."""

    name: str
    work: str
    seconds: float
    rival: str
    rival_seconds: float
    bar: float | None = None
    peak_bytes: int | None = None
    agreement: str = ""

    @property
    def ratio(self) -> float:
        return self.rival_seconds / self.seconds


@dataclass
class Contender:
    """`run(build())`, with the best times of the run alone and of both together."""

    run: Callable[..., Any]
    build: Callable[[], Any] | None = None
    scale: float = 1  # how many times more work the run stands for
    alone: float = float("inf")
    total: float = float("inf")
    rounds: int = 0
    result: Any = field(default=None, repr=False)

    def go(self) -> None:
        start = time.perf_counter()
        built = (self.build(),) if self.build else ()
        middle = time.perf_counter()
        self.result = self.run(*built)
        self.rounds += 1
        alone = (time.perf_counter() - middle) * self.scale
        self.alone, self.total = min(self.alone, alone), min(self.total, middle - start + alone)

    def rest(self) -> None:
        self.result = None
        gc.collect()
        time.sleep(PAUSE)


class Race:
    """The best of some interleaved rounds. pytest-benchmark drives them and keeps the record."""

    def __init__(self, benchmark: Any, rounds: int, table: list[Row]) -> None:
        self.benchmark, self.rounds, self.table = benchmark, rounds, table

    def __call__(self, ours: Any, rivals: dict[str, Any]) -> Any:
        """Run the contenders, given as `Contender`s or plain functions. Returns fastrp's result."""
        self.ours = ours if isinstance(ours, Contender) else Contender(ours)
        self.rivals = {
            name: rival if isinstance(rival, Contender) else Contender(rival)
            for name, rival in rivals.items()
        }
        tracemalloc.start()
        self.ours.run(*((self.ours.build(),) if self.ours.build else ()))
        self.peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

        def others() -> None:
            for rival in self.rivals.values():
                if not rival.rounds or rival.total < LONG:
                    rival.rest()
                    rival.go()
            self.ours.rest()

        self.benchmark.pedantic(self.ours.go, setup=others, rounds=self.rounds)
        return self.ours.result

    def fastest(self, clock: str = "total") -> str:
        """Name the fastest rival, by its "total" time or its run "alone"."""
        return min(self.rivals, key=lambda name: getattr(self.rivals[name], clock))

    @property
    def answer(self) -> Any:
        """The fastest rival's result."""
        return self.rivals[self.fastest()].result

    def report(
        self,
        name: str,
        work: str,
        bar: float | None,
        agreement: str = "",
        clock: str = "total",
        rival: str | None = None,
    ) -> None:
        """Add a line to the table, against the named rival or else the fastest."""
        rival = rival or self.fastest(clock)
        times = getattr(self.ours, clock), rival, getattr(self.rivals[rival], clock)
        self.add(Row(name, work, *times, bar, self.peak_bytes, agreement))

    def add(self, row: Row) -> None:
        self.table.append(row)
        self.benchmark.extra_info.setdefault("rows", []).append(asdict(row))
