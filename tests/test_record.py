"""The published figures are those of the benchmark's record."""

import pytest

publish = pytest.importorskip(
    "benchmarks.publish.__main__", reason="the benchmarks are not in a wheel"
)


def test_the_pages_show_the_record():
    for page, text in publish.pages(publish.Record.open(publish.RECORD)).items():
        assert page.read_text(encoding="utf-8") == text, "run python -m benchmarks.publish"


def test_a_new_figure_reaches_every_page():
    record = publish.Record.open(publish.RECORD)
    record.rows[0].cost, record.rows[0].rival_cost = 123, 123 * 77
    for text in publish.pages(record).values():
        assert "| 123 s |" in text and "| 77" in text
