"""Print fastrp's time, ratio to its rival, peak memory and agreement, for all rows or some."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import pytest

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", help="such as P1, N, threads or sweep; default: all")
parser.add_argument("--quick", action="store_true", help="a minute; no peers, no data set")
parser.add_argument("--fashion", metavar="FOLDER", help="Fashion-MNIST, if not Debian's")
parser.add_argument("--vectors", metavar="FOLDER", help="the real vectors' cache; ~/.cache/fastrp")
parser.add_argument("--keep", metavar="FILE", help="save each row here, and show those saved")
parser.add_argument("--json", metavar="FILE", help="also write pytest-benchmark's record")
parser.add_argument("--chart", metavar="FILE", help="also draw the ratios")
options = parser.parse_args()

arguments = [str(Path(__file__).parent), "-q", "-o", "addopts=", "--benchmark-quiet"]
arguments += ["-o", "python_files=bench_*.py", f"--rows={','.join(options.rows)}"]
arguments += ["--continue-on-collection-errors", "--tb=short"]
arguments += ["--quick"] * options.quick
arguments += [f"--fashion={options.fashion}"] * bool(options.fashion)
arguments += [f"--vectors={options.vectors}"] * bool(options.vectors)
arguments += [f"--keep={options.keep}"] * bool(options.keep)
arguments += [f"--benchmark-json={options.json}"] * bool(options.json)
arguments += [f"--chart={options.chart}"] * bool(options.chart)
sys.exit(pytest.main(arguments))
