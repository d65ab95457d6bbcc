"""Nets and condensing by the Manhattan distance and by functions, against SciPy's `cdist`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles
from support.user_metrics import BY_SCIPY_NAME, faulty, rows

from fastrp import farthest_first, gamma_net, separated_subset


@pytest.mark.parametrize(
    ("name", "d", "form"),
    [
        ("cityblock", 2, np.asarray),
        ("cityblock", 17, np.asarray),
        ("cityblock", 4, sparse.csr_array),
        ("hamming", 17, np.asarray),
        ("jaccard", 11, np.asarray),  # with copies, and rows of zeros
    ],
)
def test_nets_equal_cdist(name, d, form):
    rng, metric = np.random.default_rng(0), BY_SCIPY_NAME[name]
    X = rows(name, 700, d, rng)
    table = oracles.Table(X, X, name).distances
    scales = np.quantile(table[table > 0], [0.003, 0.1], method="lower")
    for gamma, net in zip(scales, gamma_net(form(X), scales, metric=metric), strict=True):
        assert_array_equal(net.indices, oracles.gamma_net(X, gamma, name))
        assert_array_equal(net.assignment, table[:, net.indices].argmin(axis=1))
        assert_array_equal(net.distances, table[:, net.indices].min(axis=1))
    for start in 0, rng.permutation(700)[:40]:
        found = farthest_first(form(X), start=start, metric=metric)
        assert_array_equal(found, oracles.farthest_first(X, start, name))
    for n_classes in 2, 3:
        y = rng.integers(n_classes, size=700)
        subsets = separated_subset(form(X), y, scales, metric=metric)
        for separation, kept in zip(scales, subsets, strict=True):
            assert_array_equal(kept, oracles.without_conflicts(table < separation, y))


def test_condensing_rows_too_wide_for_a_leaf():
    X, y = rows("cityblock", 40, 4100, np.random.default_rng(0)), np.arange(40) % 2
    table = oracles.Table(X, X, "cityblock").distances
    separation = np.quantile(table, 0.06)
    kept = separated_subset(X, y, separation, metric="manhattan")
    assert_array_equal(kept, oracles.without_conflicts(table < separation, y))


def calls(X):
    labels = np.arange(len(X))
    return (
        lambda: gamma_net(X, 0.5, metric=faulty),
        lambda: farthest_first(X, metric=faulty),
        lambda: separated_subset(X, labels % 2, 0.5, metric=faulty),
        lambda: separated_subset(X, labels % 3, 0.5, metric=faulty),
    )


@pytest.mark.parametrize("n", [5, 100, 600])
@pytest.mark.parametrize(
    ("fault", "message"), [(1, "raised KeyError"), (3, "returned NaN"), (5, "nets and condensing")]
)
def test_a_failure_is_reported(n, fault, message):
    X = np.column_stack([np.arange(n), np.zeros(n)])
    X[-2, 1] = fault
    for call in calls(X):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("fault", "message"), [(6, "both ways"), (7, "row 0 at 1 from itself")])
def test_a_function_that_is_no_distance_is_refused(fault, message):
    for call in calls(np.column_stack([np.arange(30), np.full(30, fault)])):
        with pytest.raises(ValueError, match=message):
            call()


def test_rounding_below_zero_counts_as_zero():
    net = gamma_net([[0, 8], [0, 8], [3, 8]], 1, metric=faulty)
    assert net.indices.tolist() == [0, 2] and net.distances.tolist() == [0, 0, 0]
