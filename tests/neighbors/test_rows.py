"""`index.rows`, an index that starts empty, and a mask from before an `add`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.index_model import Model
from support.oracles import METRICS, dense

from fastrp import NeighborIndex

X = np.random.default_rng(0).standard_normal((60, 5)).round(1) * (
    np.arange(300).reshape(60, 5) % 3 > 0
)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_come_back_as_they_were_given_however_they_were_stored(form, metric, tmp_path):
    given = X.copy()
    if metric == "cosine":
        given[[3, 50]] *= 1e-200  # which the index scales up
    index, ids = NeighborIndex(form(given[:40]), metric=metric), [50, 3, 41, 3, 0]
    index.add(given[40:])
    index.remove(np.arange(10, 30))
    index.save(tmp_path / "index")
    for each in index, NeighborIndex.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert sparse.issparse(each.rows(ids)) == (form is not np.asarray)
        assert_array_equal(dense(each.rows(ids)), given[ids])
        assert_array_equal(dense(each.rows(np.arange(60) < 12)), given[:10])
        assert_array_equal(dense(each.rows(41)), given[41])
        assert each.rows(np.array(41)).shape == (5,)
        assert_array_equal(dense(each.rows([0, 1, 0])), given[[0, 1, 0]])
        assert each.rows([]).shape == (0, 5)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
def test_rows_keep_their_type_and_are_a_copy(dtype):
    index = NeighborIndex(given := np.abs(10 * X).astype(dtype))
    index.rows(index.ids)[:] = 0
    assert_array_equal(index.rows(index.ids), given, strict=True)


def test_one_index_is_added_to_another():
    first, second = NeighborIndex(X[:20]), NeighborIndex(X[20:])
    first.add(second.rows(second.ids))
    Model(X).assert_nearest(first.query(None, 3), None, 3)


def test_an_id_that_is_not_in_the_index_is_refused():
    index = NeighborIndex(X)
    index.remove([4])
    for ids, message in ([1, 4], "holds 4, which was removed"), ([60], "from 0 to 59"), (-1, "-1"):
        with pytest.raises(ValueError, match=message):
            index.rows(ids)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_index_may_start_empty(form, metric, tmp_path):
    index = NeighborIndex(np.empty((0, 5)), metric=metric)
    index.save(tmp_path / "index")
    for each in NeighborIndex.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)), index:
        assert each.shape == each.rows([]).shape == (0, 5)
        with pytest.raises(ValueError, match="no rows to search"):
            each.query(X[0])
        assert_array_equal(each.add(form(X)), np.arange(60))
        Model(X, metric).assert_nearest(each.query(X[:9], 2), X[:9], 2)


def test_an_empty_frame_gives_the_index_its_names():
    frame = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(ValueError, match="order"):
        NeighborIndex(frame[:0]).add(frame[list("bacde")])


def test_a_mask_from_before_an_add_is_named_as_such():
    index, mask = NeighborIndex(X), X[:, 1] > 0
    index.add(X[:3])
    for call in lambda: index.query(X, where=mask), lambda: index.remove(mask):
        with pytest.raises(
            ValueError, match="mask from before an add lacks the new rows; give it 63"
        ):
            call()
