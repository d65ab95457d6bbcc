"""An index's state is plain arrays and numbers, which mean the same on every instruction set."""

import copy

import numpy as np
import oracles
import pytest
from forcing import forced_index
from numpy.testing import assert_array_equal
from scipy import sparse

from fastrp import NeighborIndex
from fastrp.neighbors._encoding import Encoder
from fastrp.neighbors._postings import PostingsScreen
from fastrp.neighbors._tree import TreeScreen
from fastrp_ext.core import isa as instruction_sets


def is_plain(value):
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    return value is None or np.asarray(value).dtype.kind in "biuf"


@pytest.mark.parametrize(("shape", "turned"), [("decaying", True), ("groups", False)])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_a_tree_built_on_one_instruction_set_is_searched_on_every_other(
    isa, shape, turned, in_bytes, monkeypatch
):
    X, Q = np.split(oracles.points(shape, 4020, 70, np.random.default_rng(0)), [4000])
    index, expected = forced_index(monkeypatch, X, turned, in_bytes), oracles.nearest(X, Q, 3)
    state = index._searcher.screen.encoder.encoding, index._searcher.screen.arrays
    assert is_plain(state)
    for other in instruction_sets.available():
        instruction_sets.choose(other)
        encoding, arrays = copy.deepcopy(state)
        index._searcher.screen = TreeScreen(Encoder(encoding), arrays)
        assert_array_equal(index.query(Q, 3), expected)


def test_postings_are_rebuilt_from_their_arrays():
    X = sparse.csr_array(oracles.points("binary", 300, 20, np.random.default_rng(0)))
    index = NeighborIndex(X)
    arrays = copy.deepcopy(index._searcher.screen.arrays)
    assert is_plain(arrays)
    index._searcher.screen = PostingsScreen(arrays)
    assert_array_equal(index.query(None, 3), oracles.nearest(X, None, 3))
