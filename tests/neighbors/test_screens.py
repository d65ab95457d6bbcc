"""Every screen keeps the contract of `Screen`. A new one is tested here once `SCREENS` lists it."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.force_screen import force_screen, forced_index, screen_of
from support.index_model import Model

from fastrp import NeighborIndex, nearest
from fastrp.neighbors._metrics import BY_NAME
from fastrp.neighbors._screens.float_tree import FloatTreeScreen
from fastrp.neighbors._screens.layouts import SCREENS, saved_screen, screen_fields
from fastrp_ext.core import isa as instruction_sets

# `choose_screen` must give these no metric whose `places_alike` is false.
PLACE_QUERIES_AS_ROWS = [FloatTreeScreen]
FOR_NUMBERS = [kind for kind in SCREENS if not kind.takes_bits]  # test_bits.py has the others


@pytest.mark.parametrize("shape", ["isotropic", "duplicates", "ties"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", FOR_NUMBERS, ids=lambda kind: kind.layout)
def test_a_screen_serves_every_search_of_an_index(kind, metric, shape, tmp_path, monkeypatch):
    force_screen(monkeypatch, kind.build)
    form = sparse.csr_array if kind.takes_sparse_rows else np.asarray
    X, Q = np.split(oracles.points(shape, 740, 6, np.random.default_rng(0)), [700])
    built, model = NeighborIndex(form(X), metric=metric), Model(X, metric)
    built.save(tmp_path / "index")
    for index in built, NeighborIndex.load(tmp_path / "index", mmap=True):
        assert type(screen_of(index)) is kind
        for queries, count in (Q, 3), (Q[:1], 3), (Q[:1], 20), (None, 2):
            model.assert_nearest(index.query(queries, count), queries, count)
        where = np.arange(700) % 9 > 0
        model.assert_nearest(index.query(Q, 3, where=where), Q, 3, where=where)
        model.assert_radius(index.query_radius(Q, 0.5), Q, 0.5)
    for each in built, model:
        each.add(X[:300] + 0.25)
        each.remove(np.arange(0, 700, 5))
    for queries in Q, Q[:1]:
        model.assert_nearest(built.query(queries, 3), queries, 3)
    assert_array_equal(
        nearest(form(X), None, 2, metric=metric), oracles.nearest(X, None, 2, metric)
    )


@pytest.mark.parametrize("kind", FOR_NUMBERS, ids=lambda kind: kind.layout)
def test_a_screen_serves_every_metric_for_queries_of_any_length(kind, monkeypatch):
    force_screen(monkeypatch, kind.build)
    form = sparse.csr_array if kind.takes_sparse_rows else np.asarray
    X, Q = np.split(oracles.points("isotropic", 740, 2, np.random.default_rng(0)), [700])
    Q = Q * np.geomspace(1e-3, 1e3, len(Q))[:, None]
    for name, metric in BY_NAME.items():
        if not metric.counts_bits and (metric.places_alike or kind not in PLACE_QUERIES_AS_ROWS):
            found = NeighborIndex(form(X), metric=name).query(Q, 3)
            assert_array_equal(found, oracles.nearest(X, Q, 3, name), name)


@pytest.mark.parametrize(("shape", "turned"), [("decaying", True), ("groups", False)])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_a_tree_built_on_one_instruction_set_is_searched_on_every_other(
    isa, shape, turned, in_bytes, monkeypatch
):
    X, Q = np.split(oracles.points(shape, 4020, 70, np.random.default_rng(0)), [4000])
    screen = screen_of(forced_index(monkeypatch, X, turned, in_bytes))
    fields, expected = screen_fields(screen), oracles.nearest(X, Q, 3)
    for other in instruction_sets.available():
        instruction_sets.choose(other)
        rebuilt = saved_screen(copy.deepcopy(fields), X, None, screen.metric)
        force_screen(monkeypatch, lambda rows, rebuilt=rebuilt: rebuilt)
        assert_array_equal(NeighborIndex(X).query(Q, 3), expected)
