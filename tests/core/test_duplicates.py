import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastrp._core.numerics import duplicates
from fastrp._core.runtime.team import Team


def with_stored_zeros(X):
    stored = sparse.csr_array(np.where(np.random.default_rng(1).random(X.shape) < 0.5, 9, X))
    rows, columns = stored.nonzero()
    extra = sparse.coo_array((X[rows, columns], (rows, columns)), X.shape).tocsr()
    assert (extra.data == 0).any()
    return extra


@pytest.mark.parametrize("form", [np.float32, np.int64, np.asfortranarray, with_stored_zeros])
@pytest.mark.parametrize("d", [1, 5, 300])
def test_rows_are_equal_by_value(form, d):
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 2, (30, d))[rng.integers(30, size=200)] * 1.0
    X[X == 0] *= rng.choice([-1, 1], (X == 0).sum())
    equal = (X[:, None] == X).all(axis=2)
    assert_array_equal(duplicates.first_copies(form(X), Team(1)), equal.argmax(axis=1))
    later = np.triu(equal, 1)
    copies = duplicates.find_copies(form(X), Team(1))
    assert_array_equal(copies.distinct, np.flatnonzero(~later.any(axis=0)))
    assert_array_equal(copies.next_copy, np.where(later.any(axis=1), later.argmax(axis=1), -1))


def test_rows_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(duplicates, "hash_rows", lambda points, hashes: hashes.fill(7))
    X = np.array([[1.0], [2], [1], [3]])
    assert duplicates.first_copies(X, Team(1)).tolist() == [0, 1, 0, 3]
