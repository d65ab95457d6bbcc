"""The benchmarks' race, on a clock that only the contenders advance, and their published record."""

from types import SimpleNamespace

import pytest

from benchmarks.harness import race
from benchmarks.publish import __main__ as publish


class Track:
    """Stands in for the time module, and logs who ran."""

    def __init__(self):
        self.now, self.log = 0.0, []

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def runner(self, name, *seconds):
        """Return a function whose calls take each of `seconds`, and then the last again."""

        def run(*built):
            self.now += seconds[min(self.log.count(name), len(seconds) - 1)]
            self.log.append(name)
            return name

        return run


@pytest.fixture
def track(monkeypatch):
    monkeypatch.setattr(race, "time", Track())
    monkeypatch.setattr(race, "gc", SimpleNamespace(collect=lambda: None))
    return race.time


@pytest.fixture
def five_rounds():
    benchmark = SimpleNamespace(pedantic=lambda target, rounds: target(), extra_info={})
    return race.Race(benchmark, 5, [])


def test_both_sides_warm_up_off_the_clock_and_then_alternate(track, five_rounds):
    five_rounds(track.runner("ours", 0.1, 3, 2, 4), {"rival": track.runner("rival", 0.1, 9, 8, 9)})
    five_rounds.report("P1", "work", 1)
    assert track.log == ["ours", "rival"] + ["rival", "ours"] * 5
    assert five_rounds.table[0].ratio == pytest.approx(8 / 2)


@pytest.mark.parametrize(
    ("seconds", "scale", "rounds"),
    [((10,), 100, 5), ((31,), 0.01, 1), ((31,), 1, 1), ((100, 1), 1, 5), ((1, 1, 31, 1), 1, 5)],
    ids=["scaled up", "scaled down", "long", "slow to compile", "one slow round"],
)
def test_rounds_follow_the_time_really_taken(track, five_rounds, seconds, scale, rounds):
    rival = race.Contender(track.runner("rival", *seconds), scale=scale)
    five_rounds(track.runner("ours", 1), {"rival": rival})
    assert (track.log.count("rival"), track.log.count("ours")) == (1 + rounds, 1 + 5)
    assert rival.total == pytest.approx(seconds[-1] * scale)


def test_a_long_fastrp_runs_once_and_its_rival_five_times(track, five_rounds):
    five_rounds(track.runner("ours", 31), {"rival": track.runner("rival", 1)})
    assert (track.log.count("ours"), track.log.count("rival")) == (1 + 1, 1 + 5)


def test_a_build_counts_once_and_is_not_scaled(track):
    contender = race.Contender(track.runner("run", 2), track.runner("build", 5), scale=10)
    contender.go()
    assert (contender.alone, contender.total, *contender.taken) == pytest.approx((20, 25, 7))


def test_a_call_that_fails_does_not_lose_the_rows_of_the_others(track, five_rounds):
    ours = {"broken": lambda: 1 / 0, "one": track.runner("one", 1), "two": track.runner("two", 2)}
    with pytest.raises(ZeroDivisionError):
        for work, _ in five_rounds.each(ours, {"rival": track.runner("rival", 4)}):
            five_rounds.report("E1", work, 1)
    assert {row.work: row.ratio for row in five_rounds.table} == pytest.approx({"one": 4, "two": 2})


def test_a_record_joins_runs_on_one_machine_only(tmp_path):
    from benchmarks.harness.record import Record

    file = tmp_path / "rows.json"
    for name, cost in ("G1", 1), ("E1", 1), ("memory", 1), ("N7", 1), ("E1", 2):
        Record(["a CPU"], file).replace(name, [race.Row(name, "work", cost, "rival", 4)])
    rows = [(row.name, row.ratio) for row in Record(["a CPU"], file).rows]
    assert rows == [("N7", 4), ("E1", 2), ("G1", 4), ("memory", 4)]
    with pytest.raises(ValueError, match="another file"):
        Record(["another CPU"], file)


def test_the_pages_show_the_record():
    for page, text in publish.pages(publish.open_records()).items():
        assert page.read_text(encoding="utf-8") == text, "run python -m benchmarks.publish"


def test_a_new_figure_reaches_every_page():
    records = publish.open_records()
    _, row = publish.headlines.HEADLINES[0].find(records)
    row.cost, row.rival_cost = 123, 123 * 77
    next(each for each in records["Zen 3"].rows if each.name == "sizes").cost = 123
    for page, text in publish.pages(records).items():
        assert "| 123 s |" in text and ("| 77" in text or page.name == "performance.md")
