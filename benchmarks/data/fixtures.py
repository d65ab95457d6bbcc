"""The data sets that several rows share. A row is skipped if its data is missing."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fastrp
from benchmarks.data import vectors
from examples._data import fashion_mnist

_HELD_OUT = 5000  # rows of each set of real vectors that serve as queries
_SIFT_ROWS = 500_000


class Split(NamedTuple):
    """References, and queries that are not among them."""

    X: np.ndarray
    Q: np.ndarray


@pytest.fixture(scope="session")
def fashion(pytestconfig: pytest.Config, quick: bool) -> dict[str, np.ndarray]:
    """References X, their labels y and queries Q in float32; X64 and Q64 are projected."""
    folder = Path(pytestconfig.getoption("fashion"))
    if quick:
        pytest.skip("quick mode leaves out Fashion-MNIST")
    if not folder.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist, or --fashion FOLDER")
    X, y, Q, _ = fashion_mnist(folder)
    X, Q, R = X.astype(np.float32), Q.astype(np.float32), fastrp.Projection(784, 64, rng=0)
    return {"X": X, "y": y, "Q": Q, "X64": R(X), "Q64": R(Q)}


def _real_vectors(
    config: pytest.Config, recipe: vectors.Recipe, mapped: bool = False
) -> np.ndarray:
    if config.getoption("quick"):
        pytest.skip("quick mode leaves out the real vectors")
    file = config.getoption("vectors").expanduser() / recipe.file_name
    if not file.exists() and (steps := recipe.missing_steps()):
        pytest.skip(f"{file} is missing; pass --vectors FOLDER, or run {' and '.join(steps)}")
    return vectors.cached(file, recipe.make, mapped)


@pytest.fixture(scope="session")
def all_glosses(pytestconfig: pytest.Config) -> np.ndarray:
    return _real_vectors(pytestconfig, vectors.GLOSSES)


@pytest.fixture(scope="session")
def glosses(all_glosses: np.ndarray) -> Split:
    return Split(X=all_glosses[_HELD_OUT:], Q=all_glosses[:_HELD_OUT])


@pytest.fixture(scope="module")
def all_tokens(pytestconfig: pytest.Config) -> np.ndarray:
    return _real_vectors(pytestconfig, vectors.TOKENS)


@pytest.fixture(scope="module")
def mapped_tokens(pytestconfig: pytest.Config) -> np.ndarray:
    return _real_vectors(pytestconfig, vectors.TOKENS, mapped=True)


@pytest.fixture(scope="module")
def mapped_dictionary(pytestconfig: pytest.Config) -> np.ndarray:
    if "huge" not in pytestconfig.getoption("rows").lower().split(","):
        pytest.skip("ten million rows are run only if the row 'huge' is named")
    return _real_vectors(pytestconfig, vectors.DICTIONARY, mapped=True)


@pytest.fixture(scope="session")
def sift(pytestconfig: pytest.Config) -> Split:
    rows = _real_vectors(pytestconfig, vectors.SIFT)
    return Split(X=rows[_HELD_OUT:][:_SIFT_ROWS], Q=rows[:_HELD_OUT])


@pytest.fixture(scope="session")
def wide() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((20_000, 4096), np.float32)
