"""Numba finds fastrp by itself, in a new process that never imports `fastrp.jit`."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fastrp

PROGRAM = """
import sys
import numpy as np
import fastrp
assert "numba" not in sys.modules
import numba

@numba.njit(cache=True)
def inner(R, x):
    return R(x), fastrp.flip_probability(0.3, 16)

R, x = fastrp.Projection(20, 5, rng=0), np.arange(20.0)
y, chance = inner(R, x)
assert (y == R(x)).all() and chance == fastrp.flip_probability(0.3, 16)
try:
    inner(R, x[1:])
except ValueError as error:
    print(sum(inner.stats.cache_hits.values()), error)
"""


@pytest.fixture
def run(tmp_path):
    """Runs a program with the declared entry point, whose record hides that of an installation."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["numba_extensions"]["init"]
    record = tmp_path / "fastrp-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: fastrp\nVersion: 0\n")
    (record / "entry_points.txt").write_text(f"[numba_extensions]\ninit = {target}\n")
    environment = {**os.environ, "PYTHONPATH": str(Path(fastrp.__file__).parents[1])}
    environment.pop("KMP_DUPLICATE_LIB_OK", None)

    def run(program):
        file = tmp_path / "program.py"
        if not file.exists():  # writing it again would outdate Numba's cache
            file.write_text(program)
        return subprocess.check_output([sys.executable, file], env=environment, text=True)

    return run


@pytest.mark.parametrize("runs", [1, pytest.param(2, marks=pytest.mark.huge, id="from disk")])
def test_the_declared_entry_point_is_enough(run, runs):
    for cache_hits in range(runs):
        assert run(PROGRAM).startswith(f"{cache_hits} X has 19 columns")


def test_another_program_loads_only_the_hook_and_may_import_fastrp_later(run):
    printed = run("""
import os, sys, numba
numba.njit(lambda: 0)()
print(*sorted(name for name in sys.modules if name.startswith(("fastrp", "threadpoolctl"))))
import fastrp
assert "KMP_DUPLICATE_LIB_OK" not in os.environ
assert numba.njit(lambda: fastrp.flip_probability(0.0, 4))() == 0.5
""")
    assert printed.split() == ["fastrp_ext", "fastrp_ext.numba_hook"]


@pytest.mark.parametrize("value", ["Projection(3, 2)", "NeighborIndex([[0.0]])"])
def test_a_typed_list_before_the_first_compilation(run, value):
    printed = run(f"""
import fastrp
value = fastrp.{value}
assert not hasattr(value, "_numba_type_")
import numba
print(len(numba.typed.List([value])))
""")
    assert printed == "1\n"
