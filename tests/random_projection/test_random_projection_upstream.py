"""Runs the installed scikit-learn's tests of `sklearn.random_projection` on our classes."""

import os
import re
import subprocess
import sys

# They test the private functions that draw scikit-learn's matrices, which have no twin here.
PRIVATE = "random_matrix"

DRIVER = f"""
import sys
import pytest
import sklearn.random_projection as theirs
import fastrp.random_projection as ours

for name in theirs.__all__:
    setattr(theirs, name, getattr(ours, name))
module = "sklearn.tests.test_random_projection"
options = ["-q", "-c", "{os.devnull}", "-p", "no:cacheprovider", "-k", "not {PRIVATE}"]
status = pytest.main([*options, "--pyargs", module])
assert sys.modules[module].SparseRandomProjection is ours.SparseRandomProjection
sys.exit(status)
"""


def test_scikit_learns_own_tests_pass():
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(
        [sys.executable, "-c", DRIVER], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-4000:]
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 100
