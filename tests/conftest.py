import os

import pytest
from hypothesis import HealthCheck, settings

from fastrp_ext.core import isa as instruction_sets

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FASTRP_TEST_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    """Some sets differ from another only in the search's screen, so only searches need them."""
    if "isa" in metafunc.fixturenames:
        names = instruction_sets.available()
        if metafunc.definition.path.parent.name not in ("neighbors", "nets"):
            names = [name for name in names if name not in ("avxvnni", "avx512vnni", "neondot")]
        metafunc.parametrize("isa", names, indirect=True)


@pytest.fixture
def isa(request):
    """Forces each instruction set that this CPU runs, in turn."""
    before = instruction_sets.chosen()
    instruction_sets.choose(request.param)
    yield request.param
    instruction_sets.choose(before)


@pytest.fixture
def tiny_rows_allowed(monkeypatch):
    """Let rows whose squares underflow reach the kernels, as those of an old stored index can."""
    monkeypatch.setattr("fastrp._core.numerics.underflow._LEAST_SAFE", 0)
