"""The lazy searches under the metrics on bits."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import oracles

import fastrp
from fastrp import Bits, Projection

ROWS, R = np.random.default_rng(0).standard_normal((330, 9)), Projection(9, 61, rng=0)
X, Q = np.split(R(ROWS) > 0, [300])


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("keep_indexes", [False, True])
def test_bits_in_every_form_give_the_oracles_rows(keep_indexes, metric):
    words, options = np.packbits(X, axis=1), {"metric": metric, "keep_indexes": keep_indexes}
    for form in [
        R.signs(da.from_array(ROWS[:300], (70, 5))),
        da.from_array(X, (70, 20)),
        Bits(da.from_array(words.view("u2"), (70, 3)), 61),
        Bits(words, 61),
    ]:
        for queries in Q, None:
            found = dask.compute(*fastrp.dask.nearest(form, queries, 4, **options))
            assert_array_equal(found, oracles.nearest(X, queries, 4, metric))
        found = fastrp.dask.class_distances(form, X[:, 0], Q, **options).compute()
        assert_array_equal(found, fastrp.class_distances(X, X[:, 0], Q, metric=metric))


def test_other_values_are_named_by_their_row():
    rows = da.from_array(np.where(np.arange(300)[:, None] == 222, 7, X), 70)
    with pytest.raises(ValueError, match="X holds 7 in row 222"):
        dask.compute(*fastrp.dask.nearest(rows, Q, metric="hamming"))
    with pytest.raises(TypeError, match="X is Bits"):
        fastrp.dask.nearest(R.signs(da.from_array(ROWS)))
