"""Times fastrp and its rivals in turn, in one process."""

from __future__ import annotations

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

PAUSE = 0.2  # idle BLAS and OpenMP threads spin for about this long
LONG = 30  # a contender whose round really takes more seconds than this gets no other


@dataclass
class Row:
    """One line of the table. The ratio is the rival's cost over fastrp's."""

    name: str
    work: str
    cost: float
    rival: str
    rival_cost: float
    bar: float | None = None
    peak_bytes: int | None = None
    agreement: str = ""
    unit: str = "seconds"  # of the costs; or "bytes"

    @property
    def ratio(self) -> float:
        return self.rival_cost / self.cost

    @property
    def is_numbered(self) -> bool:
        return self.name[1].isdigit()


@dataclass
class Contender:
    """`run(build())`, with the best times of the run alone and of both together."""

    run: Callable[..., Any]
    build: Callable[[], Any] | None = None
    scale: float = 1  # how many times more work the run stands for
    warm: bool = False  # whether its code has run already, as in a heat
    alone: float = float("inf")
    total: float = float("inf")
    taken: list[float] = field(default_factory=list)  # each round's real seconds, never scaled
    peak_bytes: int | None = None
    result: Any = field(default=None, repr=False)

    def _built(self) -> tuple[Any, ...]:
        return (self.build(),) if self.build else ()

    def off_the_clock(self) -> Any:
        return self.run(*self._built())

    def warm_up(self) -> None:
        """Run off the clock, unless it is warm already."""
        if not self.warm:
            self.off_the_clock()
            self.warm = True

    def warm_up_and_weigh(self) -> None:
        """Run off the clock, and note the most memory held."""
        tracemalloc.start()
        try:
            self.off_the_clock()
            self.warm, self.peak_bytes = True, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def go(self) -> None:
        """Pause, and then run one round on the clock."""
        self.result = None
        gc.collect()
        time.sleep(PAUSE)
        start = time.perf_counter()
        built = self._built()
        middle = time.perf_counter()
        self.result = self.run(*built)
        end = time.perf_counter()
        self.taken.append(end - start)
        alone = (end - middle) * self.scale
        self.alone, self.total = min(self.alone, alone), min(self.total, middle - start + alone)

    @property
    def is_long(self) -> bool:
        return bool(self.taken) and min(self.taken) > LONG


def _as_contenders(entries: dict[str, Any]) -> dict[str, Contender]:
    return {
        name: entry if isinstance(entry, Contender) else Contender(entry)
        for name, entry in entries.items()
    }


class Race:
    """A warm-up, and the best of some interleaved rounds. pytest-benchmark keeps the record."""

    def __init__(self, benchmark: Any, rounds: int, table: list[Row]) -> None:
        self.benchmark, self.rounds, self.table = benchmark, rounds, table

    def __call__(self, ours: Any, rivals: dict[str, Any]) -> Any:
        """Run the contenders, given as `Contender`s or plain functions. Returns fastrp's result."""
        return dict(self.each({"fastrp": ours}, rivals))["fastrp"]

    def each(self, ours: dict[str, Any], rivals: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Race several of fastrp's calls against the same runs of the rivals.

        Yields each call's name and result, and `report` then speaks of that call. One that fails
        in its warm-up is left out, and its error is raised after the others have been yielded.
        """
        self.rivals, starters, errors = _as_contenders(rivals), {}, []
        for name, contender in _as_contenders(ours).items():
            try:
                contender.warm_up_and_weigh()
                starters[name] = contender
            except Exception as error:
                errors.append(error)
        if starters:
            self._run([*self.rivals.values(), *starters.values()])
        for name, contender in starters.items():
            self.ours = contender
            yield name, contender.result
        if errors:
            raise errors[0]

    def _run(self, contenders: list[Contender]) -> None:
        def rounds() -> None:
            for _ in range(self.rounds):
                for contender in contenders:
                    if not contender.is_long:
                        contender.go()

        for contender in contenders:
            contender.warm_up()
        self.benchmark.pedantic(rounds, rounds=1)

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
        cost, rival_cost = getattr(self.ours, clock), getattr(self.rivals[rival], clock)
        self.add(Row(name, work, cost, rival, rival_cost, bar, self.ours.peak_bytes, agreement))

    def add(self, row: Row) -> None:
        self.table.append(row)
        self.benchmark.extra_info.setdefault("rows", []).append(asdict(row))
