"""Small inputs and exact comparisons for the tests of Dask."""

from functools import partial

import dask
import numpy as np
from numpy.testing import assert_array_equal

same = partial(assert_array_equal, strict=True)
UNEVEN = (0, 1, 40, 0, 2, 50, 3, 4, 0)  # 100 rows, in chunks that are empty or under n_neighbors
SMALL_BATCHES = {"array.chunk-size": "4 kB"}


def normal(n, d, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d))


def tied(n, d, seed=0):
    return np.random.default_rng(seed).integers(-1, 2, (n, d))


def assert_neighbors(lazy, expected):
    for array, found, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (array.shape, array.dtype) == (wanted.shape, wanted.dtype)
        same(found, wanted)
