"""The promise of `recall=`, by simulation against brute force, on data that is made to break it."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binom
from support.force_lists import force_lists

from fastrp import nearest
from fastrp.neighbors._approximate import audit

N, D, COUNT, RECALL = 2500, 16, 5, 0.9
N_SEEDS = 20
LIST_ROWS = 12  # so few that no case is easy, and the rungs of the ladder lie close together


def clustered(rng, n=N):
    centres = np.random.default_rng(0).standard_normal((40, D))
    return centres[rng.integers(40, size=n)] + rng.standard_normal((n, D))


def noise(rng):
    return rng.standard_normal((N, D)), None, {}


def queries_unlike_the_rows(rng):
    return clustered(rng), rng.exponential(2, (N, D)), {}


def thousands_of_copies(rng):
    X = clustered(rng, 2 * N)
    X[rng.permutation(2 * N)[:N]] = X[:3][rng.integers(3, size=N)]
    return X, clustered(rng), {}


def outliers(rng):
    X = clustered(rng)
    X[:60] *= 10.0 ** rng.uniform(1, 6, (60, 1))
    return X, None, {}


def mixed_scales(rng):
    """The codes cannot tell the smallest rows apart."""
    return clustered(rng) * rng.choice([1, 0.3, 1e-4], (N, 1), p=[0.6, 0.36, 0.04]), None, {}


def sorted_rows(rng):
    X = clustered(rng)
    return X[X[:, 0].argsort()], None, {}


def a_few_very_hard_queries(rng):
    """Their neighbours all have one code, so the lists find few of them however many are met."""
    X, Q = clustered(rng), clustered(rng)
    X[:400], Q[:130] = (X[0] + 1e-5 * rng.standard_normal((n, D)) for n in (400, 130))
    return X, Q, {}


def a_filter_that_keeps_far_rows(rng):
    X = clustered(rng, 2 * N)
    return X, X[X[:, 0] < 0][:N], {"where": X[:, 0] > 0.3}


def groups_that_hide_the_near_rows(rng):
    X = clustered(rng)
    return X, None, {"groups": cdist(X, X[:12]).argmin(axis=1)}


CASES = [
    noise,
    queries_unlike_the_rows,
    thousands_of_copies,
    outliers,
    mixed_scales,
    sorted_rows,
    a_few_very_hard_queries,
    a_filter_that_keeps_far_rows,
    groups_that_hide_the_near_rows,
]


@cache
def problem(case):
    """Return the arguments, and each query's distance from its true last neighbour."""
    X, Q, filter = case(np.random.default_rng(1))
    distances = cdist(X if Q is None else Q, X)
    if Q is None:
        groups = filter.get("groups", np.arange(len(X)))
        distances[groups[:, None] == groups] = np.inf
    distances[:, ~filter.get("where", np.ones(len(X), bool))] = np.inf
    return X, Q, filter, np.partition(distances, COUNT - 1)[:, COUNT - 1, None] * (1 + 1e-12)


def true_recalls(case, seeds):
    """Return the recall of each search that was approximate. An exact one must miss nothing."""
    X, Q, filter, limits = problem(case)
    recalls = []
    for seed in seeds:
        found = nearest(X, Q, COUNT, recall=RECALL, rng=seed, workers=1, **filter)
        recall = np.mean(found.distances <= limits)
        if found.recall is None:
            assert recall == 1
        else:
            recalls.append(recall)
    return np.array(recalls)


def keeps_the_promise(recalls):
    """If a call fails once in a hundred, so many fail less than once in a thousand."""
    return np.count_nonzero(recalls < RECALL) <= binom.isf(1e-3, len(recalls), 0.01)


@pytest.mark.parametrize("case", CASES)
def test_the_recall_is_reached(case, monkeypatch):
    force_lists(monkeypatch, LIST_ROWS)
    recalls = true_recalls(case, range(N_SEEDS))
    assert keeps_the_promise(recalls)
    assert len(recalls) >= N_SEEDS / 2 and recalls.min() < 0.95  # so the audit was put to the test


def test_the_simulation_would_catch_an_audit_that_trusted_its_mean(monkeypatch):
    force_lists(monkeypatch, LIST_ROWS)
    monkeypatch.setattr(audit, "lower_bound", lambda recall, risk: recall.value)
    assert not keeps_the_promise(np.concatenate([true_recalls(c, range(N_SEEDS)) for c in CASES]))


@pytest.mark.huge
@pytest.mark.parametrize("case", CASES)
def test_the_recall_is_reached_over_many_seeds(case, monkeypatch):
    force_lists(monkeypatch, LIST_ROWS)
    assert keeps_the_promise(true_recalls(case, range(N_SEEDS, 500)))
