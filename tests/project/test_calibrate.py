"""`tools/calibrate` measures every entry of every table of costs."""

import math
import re
from pathlib import Path

from tools import calibration

SOURCE = Path(__file__).parents[2] / "fastrp"


def test_every_cost_is_printed_beside_a_measured_value(monkeypatch):
    monkeypatch.setattr(calibration.timing, "ROUNDS", 1)
    lines = [line.split() for line in calibration.report()]
    measured = {name: float(cost) for name, _, cost, _ in lines if name.isupper()}
    tables = [path.read_text(encoding="utf-8") for path in SOURCE.rglob("*costs.py")]
    entries = re.findall(r"^([A-Z]\w+) = ", "\n".join(tables), re.MULTILINE)
    assert sorted(measured) == sorted(entries)
    assert all(map(math.isfinite, measured.values()))
