"""`gamma_net(recall=)`: an exact cover, and members that are mostly apart, against brute force."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import binom
from support.force_lists import force_lists

from fastrp import Projection, gamma_net, learn
from fastrp.neighbors._approximate import audit
from fastrp.nets import _cover_at_recall
from fastrp_ext.nets.greedy import greedy_from_lists

N, D, GAMMA, RECALL = 2400, 16, 3.6, 0.9
WIDE = 4.6  # a radius at which most rows have a conflict


@pytest.fixture(autouse=True)
def small_lists(monkeypatch):
    force_lists(monkeypatch, 12)


def clustered(n=N):
    rng = np.random.default_rng(0)
    return rng.standard_normal((40, D))[rng.integers(40, size=n)] + rng.standard_normal((n, D))


def with_copies():
    X = clustered()
    X[:1000] = X[-3:][np.arange(1000) % 3]
    return X


def sorted_with_a_tight_cluster():
    X = clustered()
    X[:800] = X[0] + 0.5 * (X[:800] - X[0])
    return X[X[:, 0].argsort()]


def share_apart(X, net, gamma, share_nearest=0.75, metric="euclidean"):
    """Check the cover and the assignment, and return the share of members with no other near."""
    assert (np.diff(net.indices) > 0).all()
    distances = cdist(X, X[net.indices], metric)
    assert_allclose(net.distances, distances[np.arange(len(X)), net.assignment], atol=1e-9)
    assert net.distances.max() < gamma
    assert np.mean(net.distances <= distances.min(axis=1) + 1e-9) >= share_nearest
    among = distances[net.indices] + np.diag(np.full(len(net.indices), np.inf))
    return np.mean(among.min(axis=1) >= gamma)


@pytest.mark.parametrize("make", [clustered, with_copies, sorted_with_a_tight_cluster])
def test_every_row_is_covered_and_the_members_are_mostly_apart(make):
    X = make()
    nets = [gamma_net(X, GAMMA, recall=RECALL, rng=seed) for seed in range(4)]
    shares = [share_apart(X, net, GAMMA) for net in nets]
    assert RECALL <= min(shares) < 1 and all(net.recall.value > RECALL for net in nets)


def test_the_cosine_keeps_zero_rows_as_members_of_their_own(isa):
    X = clustered().astype(np.float32)
    assert (
        share_apart(X, gamma_net(X, 0.25, recall=RECALL, metric="cosine"), 0.25, metric="cosine")
        > RECALL
    )
    X[:50] = 0
    net = gamma_net(X, 0.25, recall=RECALL, metric="cosine", rng=0)
    assert net.recall is not None and net.distances.max() < 0.25
    assert_array_equal(net.indices[net.assignment[:50]], np.arange(50))


def failures(monkeypatch, X):
    """Let the steps miss so much that the true share lies about the recall that is asked."""
    force_lists(monkeypatch, 3)
    monkeypatch.setattr(_cover_at_recall, "_CONFLICTS", 1)
    monkeypatch.setattr(_cover_at_recall, "_MISSES", [100])
    monkeypatch.setattr(_cover_at_recall, "n_audited", lambda recall: 12)
    nets = [gamma_net(X, WIDE, recall=0.5, rng=seed, workers=1) for seed in range(5)]
    assert all(net.recall is not None for net in nets)
    usual = np.mean([share_apart(X, net, WIDE, 0) for net in nets])
    nets = [gamma_net(X, WIDE, recall=usual + 0.01, rng=seed, workers=1) for seed in range(25)]
    return sum(share_apart(X, net, WIDE, 0) < usual + 0.01 for net in nets)


@pytest.mark.parametrize("trusts_its_mean", [False, True])
def test_only_the_audits_bound_keeps_the_promise(trusts_its_mean, monkeypatch):
    if trusts_its_mean:
        monkeypatch.setattr(audit, "lower_bound", lambda recall, risk: recall.value)
    assert (failures(monkeypatch, clustered(600)) > binom.isf(1e-3, 25, 0.01)) == trusts_its_mean


def test_a_seed_repeats_the_net_on_any_threads_and_in_a_projection():
    X, R = clustered(), Projection(D, D, rng=0)
    net = gamma_net(R(X), GAMMA, recall=RECALL, rng=1, workers=1)
    [again] = gamma_net(X, [GAMMA], recall=RECALL, rng=1, workers=3, projection=R)
    for found, expected in zip(pickle.loads(pickle.dumps(again)), net, strict=True):
        assert_array_equal(found, expected)
    assert_array_equal(pickle.loads(pickle.dumps(again)).recall.samples, net.recall.samples)


@pytest.mark.parametrize("n", [1, 2, 3, 40])
@pytest.mark.parametrize("gamma", [0.1, 100])
def test_tiny_inputs_and_extreme_radii(n, gamma):
    X = clustered(n)
    assert share_apart(X, gamma_net(X, gamma, recall=RECALL, rng=0), gamma) == 1


def test_what_has_no_lists_gets_the_exact_net():
    X = clustered(300)
    for given, options in [
        (X, {"recall": 1}),
        (X[:, :5], {"recall": RECALL}),
        (sparse.csr_array(X), {"recall": RECALL}),
        (X, {"recall": RECALL, "metric": "manhattan"}),
    ]:
        net, exact = (
            gamma_net(given, GAMMA, **each) for each in (options, options | {"recall": None})
        )
        assert net.recall is None
        assert_array_equal(net.indices, exact.indices)
    with pytest.raises(ValueError, match="recall"):
        gamma_net(X, GAMMA, recall=95)


def test_a_conflict_counts_whichever_row_lists_it():
    lists = np.array([[2, -1], [0, -1], [-1, -1], [1, 2], [3, 5], [-1, -1]])
    assert_array_equal(greedy_from_lists(lists), [0, 0, 0, 3, 3, 5])


@pytest.mark.parametrize("gamma", [GAMMA, "auto"])
def test_a_classifier_on_such_a_net_is_certified_only_by_held_out_rows(gamma):
    X, Q = np.split(clustered(1500), [1200])
    y, answers = X[:, 0] > 0, Q[:, 0] > 0
    model = learn.GammaNetClassifier(gamma, recall=RECALL, random_state=0).fit(X, y)
    nearest = cdist(Q, X[model.prototype_indices_]).argmin(axis=1)
    assert_array_equal(model.predict(Q), model.prototype_labels_[nearest])
    assert 1 - model.score(Q, answers) < model.certificate(Q, answers).value < 0.45
    with pytest.raises(ValueError, match="an exact net"):
        model.certificate()
