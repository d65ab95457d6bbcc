"""Splits keep equal rows, and the rows of a group, on one side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastrp._core.numerics.splits import hold_out, row_units
from fastrp._core.runtime.team import Team


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_units_join_equal_rows_and_groups(form):
    X = form(np.array([[5.0], [1], [5], [2], [3], [2], [4]]))
    assert_array_equal(row_units(X, None, Team(1)), [0, 1, 0, 2, 3, 2, 4])
    assert_array_equal(row_units(X, list("zyxxwvy"), Team(1)), [0, 1, 0, 0, 2, 0, 1])


def test_groups_that_floats_cannot_tell_apart_stay_apart():
    groups = np.array([2**63 + 1, 2**63, 2**63 + 1], np.uint64)
    assert_array_equal(row_units(np.eye(3), groups, Team(1)), [0, 1, 0])


def test_groups_are_checked():
    with pytest.raises(ValueError, match="groups must hold one label for each of 3 rows"):
        row_units(np.eye(3), [0, 1], Team(1))


@pytest.mark.parametrize("seed", range(5))
def test_a_quarter_of_the_units_is_held_out_whole(seed):
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(41), rng.integers(1, 9, 41)))
    for most_rows in None, 20, 0:
        held, kept = hold_out(units, rng, most_rows)
        assert_array_equal(np.sort(np.r_[held, kept]), np.arange(len(units)))
        assert not set(units[held]) & set(units[kept])
        if most_rows == 20:
            assert 20 - 8 < len(held) <= 20
        else:
            assert len(set(units[held])) == (10 if most_rows is None else 1)


def test_distinct_rows_are_split_by_one_permutation():
    held, kept = hold_out(np.arange(50), np.random.default_rng(3))
    assert len(held) == 12
    assert_array_equal(np.r_[held, kept], np.random.default_rng(3).permutation(50))


def test_each_side_has_a_unit_unless_there_is_only_one():
    rng = np.random.default_rng(0)
    assert [len(side) for side in hold_out(np.array([0, 1, 1, 0]), rng)] == [2, 2]
    assert [len(side) for side in hold_out(np.zeros(3, int), rng)] == [0, 3]
