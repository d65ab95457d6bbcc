"""Whatever another thread writes into the input, no kernel leaves its arrays.

Without the guards these cases crash, or `tools/check sanitizers` reports them.
"""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from support.concurrent_edits import every_moment, spoil_bounds, spoil_indices
from support.force_lists import force_lists

import fastrp
from fastrp import NeighborIndex, nearest
from fastrp.neighbors._search import chunked

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
POINTS = np.random.default_rng(0).standard_normal((300, 3))
INDEX, LABELS = NeighborIndex(POINTS), np.arange(300) % 3


def radius_graph(X):
    graph = INDEX.query_radius(X, 2)
    graph.check_format(full_check=True)
    return graph.indices


# Each returns row numbers.
CALLS = {
    "nearest": lambda X: nearest(X, None, 2).indices,
    "few queries": lambda X: nearest(X, POINTS[:15], 2).indices,
    "index": lambda X: NeighborIndex(X, metric="cosine").query(POINTS[:20]).indices,
    "radius": radius_graph,
    "rerank": lambda X: fastrp.rerank(X, POINTS[:2], [[0, 299], [5, 7]]).indices,
    "classes": lambda X: fastrp.class_distances(X, LABELS > 0, POINTS[:20]).argmin(axis=1),
    "net": lambda X: fastrp.gamma_net(X, 1).indices,
    "farthest": lambda X: fastrp.farthest_first(X, 20)[0],
    "farthest in a tree": lambda X: fastrp.farthest_first(X, 100)[0],
    "two classes": lambda X: fastrp.separated_subset(X, LABELS > 0, 0.4),
    "three classes": lambda X: fastrp.separated_subset(X, LABELS, 0.4),
}


def to_nan(X):
    X[::2] = np.nan


def to_zero(X):
    X[:] = 0


def far_away(X):
    X *= 1e200


def reshape(X):
    X.shape = X.shape[::-1]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("form", "edit"),
    [
        *((np.array, edit) for edit in (to_nan, to_zero, far_away, reshape)),
        (sparse.csr_array, spoil_indices),
        (sparse.csr_array, spoil_bounds),
        (sparse.coo_array, spoil_indices),
    ],
)
def test_an_edit_gives_some_answer_or_an_error(name, form, edit, monkeypatch):
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 20_000)
    for rows in every_moment(CALLS[name], form(POINTS), edit, most=25):
        assert rows is None or ((rows >= -1) & (rows < len(POINTS))).all()


# Lists need more columns. Each call takes the array that is edited, as X, as Q or as both.
WIDE = np.random.default_rng(0).standard_normal((300, 16))
CALLS_AT_A_RECALL = {
    "graph": lambda X, **options: nearest(X, None, 2, **options),
    "graph with each row": lambda X, **options: nearest(X, X, 2, metric="cosine", **options),
    "rows": lambda X, **options: nearest(X, WIDE[:99], 2, metric="inner_product", **options),
    "queries": lambda Q, **options: nearest(WIDE[:200], Q, 2, **options),
}


@pytest.mark.parametrize("name", CALLS_AT_A_RECALL)
@pytest.mark.parametrize("edit", [to_nan, to_zero, far_away, reshape])
def test_an_edit_during_a_search_at_a_recall(name, edit, monkeypatch):
    force_lists(monkeypatch)
    call = partial(CALLS_AT_A_RECALL[name], recall=0.7, rng=0)
    assert call(WIDE).recall is not None
    for found in every_moment(call, WIDE, edit, most=15):
        assert found is None or ((found.indices >= -1) & (found.indices < len(WIDE))).all()


def test_candidates_that_are_edited():
    def spoil(candidates):
        candidates[:] = 10**12

    def call(candidates):
        return fastrp.rerank(POINTS, POINTS[:2], candidates).indices

    for rows in every_moment(call, np.array([[0, 299], [1, 7]]), spoil):
        assert rows is None or rows.tolist() == [[0], [1]]


def damaged_states():
    for form in np.array, sparse.csr_array:
        state = NeighborIndex(form(POINTS), metric="cosine").__getstate__()
        for norms in None, np.ones(5), np.full(300, np.nan), -np.ones(300), "norms":
            yield {**state, "norms": norms}
        yield {**state, "metric": "taxicab"}
        yield {**state, "shape": (7, 2)}
        yield {key: value for key, value in state.items() if key != "points"}
    data, indices, indptr = state["points"]
    for points in (data, indices + 3, indptr), (data * np.nan, indices, indptr), (data, indices):
        yield {**state, "points": points}
    for points in POINTS * np.nan, POINTS * 1e200, POINTS[0], POINTS.astype(str):
        yield {**state, "points": points}
    yield {**state, "points": POINTS[:0], "shape": (0, 3), "norms": np.ones(0)}
    yield {"format": 1, "shape": (300, 3), "points": POINTS, "blank": np.zeros(9, bool)}


@pytest.mark.parametrize("state", list(damaged_states()))
def test_a_damaged_index_is_refused_as_it_is_loaded(state, monkeypatch):
    monkeypatch.setattr(NeighborIndex, "__getstate__", lambda self: state)
    with pytest.raises(ValueError, match="stored NeighborIndex is damaged"):
        pickle.loads(pickle.dumps(INDEX))
