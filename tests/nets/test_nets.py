import itertools
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.oracles import SHAPES, peak_bytes, points

from examples._data import DEBIAN_FOLDER, fashion_mnist
from fastrp import Projection, farthest_first, gamma_net, nearest, separated_subset


@st.composite
def clouds(draw):
    """Points, of which some may be zero, a metric, and a distance that occurs among them."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, d = draw(st.sampled_from([1, 2, 9, 70, 300, 900])), draw(st.sampled_from([1, 2, 7, 40]))
    X = points(draw(st.sampled_from(SHAPES)), n, d, rng).astype(draw(st.sampled_from(["f4", "f8"])))
    X[rng.random(n) < draw(st.sampled_from([0, 0, 0.2]))] = 0
    metric = draw(st.sampled_from(["euclidean", "cosine"]))
    gaps = np.unique(oracles.Table(X, X[:20], metric).distances)
    distance = gaps[int(len(gaps) * draw(st.sampled_from([0.003, 0.03, 0.3])))] or 1.0
    form = draw(st.sampled_from([np.asarray, np.asarray, sparse.csr_array]))
    return form(X), metric, distance, rng


def assert_is_the_greedy_net(net, X, gamma, metric):
    members = oracles.gamma_net(X, gamma, metric)
    distances, assignment = oracles.nearest(X[members], X, 1, metric)
    distances[members, 0], assignment[members, 0] = 0, range(len(members))  # zero rows too
    assert_array_equal(net.indices, members)
    assert_array_equal(net.assignment, assignment[:, 0])
    assert_array_equal(net.distances, distances[:, 0])


@given(clouds())
def test_gamma_net_is_the_greedy_one(isa, cloud):
    X, metric, gamma, _ = cloud
    assert_is_the_greedy_net(gamma_net(X, gamma, metric=metric), X, gamma, metric)


@given(clouds())
def test_farthest_first(isa, cloud):
    X, metric, gamma, rng = cloud
    n = X.shape[0]
    n_starts = rng.choice([1, rng.integers(n) + 1])
    starts, count = rng.permutation(n)[:n_starts], rng.integers(n_starts, n + 1)
    traverse = partial(
        farthest_first, X, start=starts if n_starts > 1 else starts[0], metric=metric
    )
    expected = np.array(oracles.farthest_first(X, starts, metric))
    assert_array_equal(traverse(), expected)
    assert_array_equal(traverse(count), expected[:, :count])
    enough = max(n_starts, 1 + np.argmax(expected[1] < gamma))
    assert_array_equal(traverse(gamma=gamma), expected[:, :enough])


@given(clouds(), st.sampled_from([2, 2, 3, 30]))
def test_separated_subset(isa, cloud, n_classes):
    X, metric, separation, rng = cloud
    y = rng.integers(0, n_classes, X.shape[0]) * (rng.random(X.shape[0]) < rng.uniform(0.6, 1.2))
    sweep = [separation * 1.5, 0, separation, separation / 2, separation]
    distances = oracles.Table(X, X, metric).distances
    for kept, each in zip(separated_subset(X, y, sweep, metric=metric), sweep, strict=True):
        assert_array_equal(kept, oracles.without_conflicts(distances < each, y))
    assert_array_equal(separated_subset(X, y, separation, metric=metric), kept)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("first_row", [0, 1])
def test_zero_rows_tie_with_right_angles(form, d, first_row):
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 2, (330, d)) * (rng.random((330, 1)) < 0.7)
    X[0], y, scales = first_row, rng.integers(2, size=330), [0.2, 1, np.nextafter(1, 2), 2, 3]
    for net, gamma in zip(gamma_net(form(X), scales, metric="cosine"), scales, strict=True):
        assert_is_the_greedy_net(net, X, gamma, "cosine")
    for start in [0], range(40):
        expected = np.array(oracles.farthest_first(X, start, "cosine"))
        traverse = partial(farthest_first, form(X), start=start, metric="cosine")
        assert_array_equal(traverse(), expected)
        assert_array_equal(traverse(90), expected[:, :90])
        for gamma in scales:
            enough = max(len(start), 1 + np.argmax(expected[1] < gamma))
            assert_array_equal(traverse(gamma=gamma), expected[:, :enough])
    for kept, each in zip(
        separated_subset(form(X), y, scales, metric="cosine"), scales, strict=True
    ):
        assert_array_equal(kept, oracles.separated_subset(X, y, each, "cosine"))


@pytest.mark.parametrize("d", [2, 12])
def test_a_traversal_goes_on_from_its_own_order(d):
    X = np.random.default_rng(0).standard_normal((5000, d))
    whole = farthest_first(X, 3000)
    assert_array_equal(farthest_first(X, 3000, start=whole[0][:2500].tolist()), whole)
    assert_array_equal(farthest_first(X, 3000, start=whole[0].astype(np.uint16)), whole)


@pytest.mark.parametrize(("n_classes", "factor"), [(2, 1), (3, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_drops_against_every_subset(n_classes, factor, seed):
    X, y = np.random.default_rng(seed).random((11, 2)), np.arange(11) % n_classes
    conflicts = (oracles.squared_distances(X, X) < 0.16) & (y[:, None] != y)
    subsets = np.array(list(itertools.product([0, 1], repeat=11)))
    fewest = 11 - subsets[((subsets @ conflicts) * subsets).sum(axis=1) == 0].sum(axis=1).max()
    kept = separated_subset(X, y, 0.4)
    assert fewest <= 11 - len(kept) <= factor * fewest
    assert not conflicts[np.ix_(kept, kept)].any()


@pytest.mark.parametrize("share", [0.3, 0.45, 0.55, 0.7])
def test_condensing_classes_of_unequal_size(share):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1500, 3)), rng.random(1500) < share
    sweep = [0.3, 0.45, 0.7]
    for kept, each in zip(separated_subset(X, y, sweep), sweep, strict=True):
        assert_array_equal(kept, oracles.separated_subset(X, y, each))


def test_projection_is_the_same_as_projecting_first():
    rng, R = np.random.default_rng(0), Projection(20, 3, rng=0)
    X, y = rng.standard_normal((300, 20)), rng.integers(0, 2, 300)
    assert_array_equal(gamma_net(X, 2, projection=R).distances, gamma_net(R(X), 2).distances)
    assert_array_equal(farthest_first(X, projection=R), farthest_first(R(X)))
    assert_array_equal(separated_subset(X, y, 1, projection=R), separated_subset(R(X), y, 1))


def test_many_copies_of_one_point():
    X, y = np.ones((100_000, 4)), np.arange(100_000) % 2
    assert gamma_net(X, 1).indices.tolist() == [0]
    assert_array_equal(farthest_first(X)[0], np.arange(100_000))
    assert_array_equal(separated_subset(X, y, 1), np.flatnonzero(y))
    assert len(separated_subset(X * y[:, None], y, 2)) == 100_000  # exactly 2 apart
    assert len(separated_subset(X, np.arange(100_000) % 4, 1)) == 0


@pytest.mark.parametrize("n", [20_000, pytest.param(200_000, marks=pytest.mark.huge)])
def test_conflicts_are_never_listed(n):
    X, y = np.random.default_rng(0).standard_normal((n, 8)), np.arange(n) % 2
    (some, every), peak = peak_bytes(lambda: separated_subset(X, y, [2.5, np.inf]))
    assert peak < 400 * n + 2e7
    assert len(every) == n // 2 < len(some)
    left, right = (X[some[y[some] == label]] for label in (0, 1))
    assert nearest(left, right).distances.min() >= 2.5


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_shirts_against_t_shirts():
    X, y = fashion_mnist()[:2]
    rows = np.isin(y, [0, 6])
    kept = separated_subset(X[rows], y[rows], [700, 900, 1100, 1300])
    assert [12_000 - len(each) for each in kept] == [243, 879, 1660, 2557]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: gamma_net(X, 0), "gamma must lie in"),
        (lambda X: gamma_net(X, np.nan), "gamma must lie in"),
        (lambda X: gamma_net(X, "1"), "gamma must be a real number"),
        (lambda X: gamma_net(X[:0], 1), "X has 0 rows"),
        (lambda X: farthest_first(X, 3), "n must be from 1 to 2"),
        (lambda X: farthest_first(X, start=2), "start must be from 0 to 1"),
        (lambda X: farthest_first(X, start=[0, -1]), "start must be from 0 to 1, not -1"),
        (lambda X: farthest_first(X, start=[1, 1]), "start repeats row 1"),
        (lambda X: farthest_first(X, start=[]), "start must list one or more"),
        (lambda X: farthest_first(X, start=[True, False]), "pass np.flatnonzero"),
        (lambda X: farthest_first(X, 1, start=[1, 0]), "n is 1 but start has 2 rows"),
        (lambda X: gamma_net(X, [1, 0]), "gamma must lie in"),
        (lambda X: gamma_net(X, 1, metric="l7"), "'manhattan', 'hamming', 'jaccard' or a function"),
        (lambda X: gamma_net(X, 1, metric="inner_product"), "metric='inner_product' does not"),
        (lambda X: farthest_first(X, metric="inner_product"), "metric='inner_product' does not"),
        (lambda X: separated_subset(X, [0, 1], 1, metric="inner_product"), "'inner_product' does"),
        (lambda X: separated_subset(X, [0, 1], [1, -1]), "separation must lie in"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.eye(2))
