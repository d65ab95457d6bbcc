"""Sparse indices that change during a call never reach a kernel out of range."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64
from fastrp._core.numerics import trial_products
from fastrp._core.numerics.used_columns import used_columns


class Edited(np.ndarray):
    """Indices that another thread overwrites with `later` once they have been read."""

    def __getitem__(self, part):
        read = np.array(np.asarray(self)[part])
        np.asarray(self)[part] = self.later
        return read


@pytest.mark.parametrize("d", [40_000, 10**9])
def test_used_columns(d):
    indices = np.random.default_rng(0).integers(5, 40_000, 70_000)
    for found, expected in zip(
        used_columns(indices, d), np.unique(indices, return_inverse=True), strict=True
    ):
        assert_array_equal(found, expected)
    for stray in -1, d:
        with pytest.raises(ValueError, match="changed during the call"):
            used_columns(np.append(indices, stray), d)


@pytest.mark.parametrize("later", [0, 9, -7, 2**40])
def test_every_place_is_a_columns_when_the_indices_change_between_passes(later):
    indices = np.array([3, 5, 5, 7]).view(Edited)
    indices.later = later
    columns, slots = used_columns(indices, 10)
    assert_array_equal(columns, [3, 5, 7])
    assert set(slots) <= {0, 1, 2}


@pytest.mark.parametrize(("at", "value"), [(0, -1), (1, 99), (3, 4), (2, 0)])
def test_row_ends_are_checked_after_they_are_copied(monkeypatch, at, value):
    X = sparse.csr_array(np.eye(3))

    def edit_meanwhile(indices, d):
        X.indptr[at] = value
        return used_columns(indices, d)

    monkeypatch.setattr(trial_products, "row_block", lambda X, *_: X)
    monkeypatch.setattr(trial_products, "used_columns", edit_meanwhile)
    with pytest.raises(ValueError, match="changed during the call"):
        trial_products.Operand(X, FLOAT64)
