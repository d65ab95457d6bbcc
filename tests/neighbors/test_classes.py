import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import SHAPES, peak_bytes, points

from fastrp import class_distances, nn_margin
from fastrp.neighbors._search import per_class


def by_definition(X, y, Q, groups=None, query_groups=None):
    squared = oracles.squared_distances(X, X if Q is None else Q)
    if groups is not None:
        squared[(groups if Q is None else query_groups)[:, None] == groups] = np.inf
    if Q is None:
        np.fill_diagonal(squared, np.inf)
    return np.sqrt(np.transpose([squared[:, y == label].min(axis=1) for label in np.unique(y)]))


def uneven_labels(n, n_classes, rng):
    shares = 1 / np.arange(1, n_classes + 1)
    return rng.choice(n_classes, n, p=shares / shares.sum())


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, d = draw(st.sampled_from([1, 7, 130, 300])), draw(st.sampled_from([1, 3, 8, 17, 33]))
    m = draw(st.sampled_from([0, 1, 64, 70]))
    both = points(draw(st.sampled_from(SHAPES)), n + m, d, rng)
    forms = st.sampled_from([np.asarray, np.asarray, np.asfortranarray, sparse.csr_array])
    X, Q = (
        draw(forms)(part.astype(draw(st.sampled_from(["f4", "f4", "f8"]))))
        for part in (both[:n], both[n:])
    )
    return X, uneven_labels(n, draw(st.sampled_from([2, 20, 200])), rng), Q if m else None


@given(problems())
def test_any_number_of_classes(isa, problem):
    assert_array_equal(class_distances(*problem), by_definition(*problem))


def grouping(n_groups, X, Q, rng):
    """Some queries are in a group that no row is in."""
    labels = 1000 * uneven_labels(X.shape[0], n_groups, rng) - 1
    asking = None if Q is None else 1000 * uneven_labels(Q.shape[0], n_groups + 1, rng) - 1
    return {"groups": labels, "query_groups": asking}


@given(problems(), st.sampled_from([1, 2, 9, 500]))
def test_a_query_finds_no_row_of_its_own_group(isa, problem, n_groups):
    groups = grouping(n_groups, problem[0], problem[2], np.random.default_rng(0))
    assert_array_equal(class_distances(*problem, **groups), by_definition(*problem, **groups))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_copy_in_another_group_is_found(isa, form):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.standard_normal((200, 40)), (2, 1)), np.arange(400) % 5
    groups = rng.integers(100, size=400).astype(str)
    groups[200:300] = groups[:100]
    found = class_distances(form(X), y, groups=groups)
    assert_array_equal(found, by_definition(X, y, None, groups))
    assert_array_equal(found.min(axis=1) == 0, groups != np.roll(groups, 200))


def test_groups_that_do_not_fit_are_refused():
    X, y = np.eye(3), [0, 0, 1]
    with pytest.raises(ValueError, match="groups must hold one label for each of 3 rows"):
        class_distances(X, y, groups=[0, 1])
    with pytest.raises(ValueError, match="groups needs query_groups"):
        class_distances(X, y, X, groups=y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("n_groups", [None, 1, 2, 50])
def test_bundles_batches_and_indexed_classes(form, leave_one_out, n_groups, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = form(rng.integers(0, 4, (900, 6), np.uint8)), uneven_labels(900, 60, rng)
    Q = None if leave_one_out else rng.random((700, 6))
    for name in "_DENSE_BUNDLE_BYTES", "_SPARSE_BUNDLE_BYTES", "_LARGEST_CLASS_BYTES":
        monkeypatch.setattr(per_class, name, 2000)
    monkeypatch.setattr(per_class, "_QUERY_BYTES", 30_000)
    is_shared = per_class._shares_a_pass(X, np.bincount(y), 700)
    assert is_shared.any() and not is_shared.all()
    groups = grouping(n_groups, X, Q, rng) if n_groups else {}
    found = class_distances(X, y, Q, workers=3, **groups)
    assert_array_equal(found, by_definition(X, y, Q, **groups))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_wide_rows(isa, dtype):
    X = np.random.default_rng(0).uniform(0, 255, (70, 601)).astype(dtype)
    y = np.arange(70) % 9
    assert_array_equal(class_distances(X, y), by_definition(X, y, None))


@pytest.mark.parametrize("scale", [1e-165, 1e-110, 1, 1e120])
@pytest.mark.usefixtures("tiny_rows_allowed")
def test_lengths_of_every_size(isa, scale):
    """Classes from 10⁻²⁰ to 10²⁰ wide, and queries as near and far, so that keys round and tie."""
    rng, y = np.random.default_rng(0), np.arange(410) % 41
    sizes = 10.0 ** (y[:, None] - 20)
    X = scale * (rng.standard_normal((41, 24))[y] + sizes * rng.standard_normal((410, 24)))
    Q = X[:205] + scale * sizes[:205][::-1] * rng.standard_normal((205, 24))
    for queries in Q, Q[:1], None:
        assert_array_equal(class_distances(X, y, queries), by_definition(X, y, queries))


def test_rows_that_codes_cannot_tell_apart(isa):
    rng = np.random.default_rng(0)
    X, Q = rng.standard_normal((600, 24)), 1e-5 * rng.standard_normal((70, 24))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[300:] = X[:300] + 1e-6 * rng.standard_normal((300, 24))
    y, Q = np.arange(600) % 10, np.vstack([Q, 1e5 * Q])
    assert_array_equal(class_distances(X, y, Q), by_definition(X, y, Q))


def test_many_classes_hold_no_copy_of_the_rows():
    X = np.random.default_rng(0).standard_normal((60_000, 64))
    y = np.arange(len(X)) % 3000
    found, peak = peak_bytes(lambda: class_distances(X, y, X[:64], workers=2))
    assert peak - found.nbytes <= 64 * len(X) + 2**21


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 40])
def test_where_leaves_rows_and_whole_classes_out(n_classes, form, monkeypatch):
    rng = np.random.default_rng(0)
    X, Q = np.split(points("duplicates", 330, 9, rng), [300])
    y, groups = np.arange(300) % n_classes, rng.integers(3, size=300)
    where = (rng.random(300) < 0.5) & (y != 1)
    for largest_shared in 0, per_class._LARGEST_CLASS_BYTES:
        monkeypatch.setattr(per_class, "_LARGEST_CLASS_BYTES", largest_shared)
        for queries, own in (Q, None), (None, None), (None, groups):
            squared = oracles.squared_distances(X, X if queries is None else Q)
            if queries is None:
                labels = np.arange(300) if own is None else own
                squared[labels[:, None] == labels] = np.inf
            least = [squared[:, where & (y == c)].min(1, initial=np.inf) for c in range(n_classes)]
            found = class_distances(form(X), y, queries, where=where, groups=own)
            assert_array_equal(found, np.sqrt(least).T)


def test_the_margin_leaves_a_group_out():
    X, y = [[0], [1], [4], [9]], [0, 0, 1, 1]
    assert nn_margin(X, y, groups=[0, 1, 0, 1]).tolist() == [-4, -1, -1, 2]
    found = nn_margin(X, y, [[2], [2]], groups=[0, 0, 1, 1], query_groups=[0, 1])
    assert found.tolist() == [np.inf, -np.inf]
    assert nn_margin(X, y, groups=[7] * 4).tolist() == [0] * 4
