"""A tuning's recall on fresh queries, against the exact oracle: over seeds, filters and churn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binom
from support.force_links import force_links
from support.index_model import Model

from fastrp import NeighborIndex
from fastrp._core.runtime.team import Team
from fastrp.neighbors._serving import audit
from fastrp.neighbors._serving.effort import Effort

RECALL, COUNT = 0.9, 5


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    force_links(monkeypatch)


def regions(n, rng, chosen=range(12)):
    """Return rows, and the region of each. The regions' spreads and dimensions differ."""
    centres = 2 * np.random.default_rng(0).standard_normal((24, 20))
    region = rng.choice(chosen, n)
    spread = (0.3 + region % 3 / 2)[:, None] * (np.arange(20) < 6 + 2 * (region % 8)[:, None])
    return (centres[region] + spread * rng.standard_normal((n, 20))).astype(np.float32), region


def failures(n_seeds):
    """Count the samples whose tuning falls short on the population that they were drawn from."""
    rng = np.random.default_rng(1)
    X, population = regions(1500, rng)[0], regions(1500, rng)[0]
    population[::25] += 2 * rng.standard_normal(population[::25].shape)  # a few are far harder
    index, count = NeighborIndex(X), 0
    last = np.sort(cdist(population, X))[:, COUNT - 1, None] * (1 + 1e-9)
    for seed in range(n_seeds):
        index.tune(RECALL, COUNT, rng.choice(population, 200), rng=seed)
        found = index.query(population, COUNT, recall=RECALL)
        assert found.recall is not None
        count += np.mean(found.distances <= last) < RECALL
    return count


def test_the_recall_holds_for_nearly_every_sample():
    assert failures(30) <= binom.ppf(0.999, 30, 0.01)


def test_that_fails_when_the_bound_is_replaced_by_the_mean(monkeypatch):
    monkeypatch.setattr(audit, "lower_bound", lambda recall, risk: recall.value)
    assert failures(30) > binom.ppf(0.999, 30, 0.01)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_the_rows_stand_in_for_fresh_queries(metric):
    rng = np.random.default_rng(2)
    X, Q = regions(2000, rng)[0], regions(1500, rng)[0]
    index, model = NeighborIndex(X, metric=metric), Model(X, metric)
    measured = index.tune(0.97, COUNT, rng=0).value
    fresh = model.recall(index.query(Q, COUNT, recall=0.97), Q, COUNT)
    assert fresh >= 0.97 and fresh >= measured - 0.012


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize(("n_copies", "noise"), [(2, 0), (2, 0.02), (8, 0.02)])
def test_a_row_stands_in_without_its_near_copies(n_copies, noise, metric, monkeypatch):
    force_links(monkeypatch, most_links=16)
    rng = np.random.default_rng(3)
    originals, Q = np.split(rng.standard_normal((1800, 20)), [800])
    X = np.tile(originals / np.linalg.norm(originals, axis=1, keepdims=True), (n_copies, 1))
    X += noise * rng.standard_normal(X.shape)
    index, model = NeighborIndex(X, metric=metric), Model(X, metric)

    def fresh_recall():
        index.tune(0.95, COUNT, rng=0)
        return model.recall(index.query(Q / 20**0.5, COUNT, recall=0.95), Q / 20**0.5, COUNT)

    assert fresh_recall() >= 0.95
    monkeypatch.setattr(audit, "_COPY_GAP", 0)
    assert fresh_recall() < 0.95


def test_no_query_misses_more_than_its_audit_allows_under_the_worst_filter():
    """Each query's filter denies the very rows that its walk finds first."""
    rng = np.random.default_rng(3)
    X, Q = regions(1500, rng)[0], regions(120, rng)[0]
    index, model = NeighborIndex(X), Model(X)
    index.tune(RECALL, COUNT, rng=0)
    contents, effort = index._contents, Effort(COUNT, 3, slack=40)
    efforts = {
        (True, False): effort,
        (True, True): effort,
        (False, False): Effort(COUNT, 1, 40),
    }
    index._hold(contents._replace(tuning=contents.tuning._replace(efforts=efforts)))
    counts, reached = np.array([2, COUNT]), 0
    shown = audit.Audit(contents.links(), Q, COUNT, Team(), for_filters=True)
    for q, bounds in zip(Q, shown._missed_under_any_filter(effort, counts), strict=True):
        where = np.ones(1500, bool)
        for _ in range(8):
            for count, bound in zip(counts, bounds, strict=True):
                found = index.query([q], count, recall=RECALL, where=where)
                missed = round(count * (1 - model.recall(found, q[None], count, where=where)))
                assert missed <= bound
                reached += 0 < missed == bound
            where[found.indices] = False
    assert reached > 10  # so the bound is of use, and the test could fail


@pytest.mark.parametrize("has_sample", [False, True])
def test_the_recall_holds_under_filters_that_go_by_region(has_sample):
    rng = np.random.default_rng(4)
    (X, region), (Q, query_region) = regions(2000, rng), regions(800, rng)
    index, model = NeighborIndex(X), Model(X)
    index.tune(RECALL, COUNT, regions(500, rng)[0] if has_sample else None, rng=0)
    for filter in [
        {"where": region < 6},
        {"where": rng.random(2000) < 0.5},
        {"where": rng.random(2000) < 0.02},
        {"where": X[:, 0] % 1 < 0.6, "groups": region, "query_groups": query_region},
        {"groups": np.arange(2000) % 3, "query_groups": np.arange(800) % 4},
    ]:
        found = index.query(Q, COUNT, recall=RECALL, **filter)
        assert model.recall(found, Q, COUNT, **filter) >= RECALL


@pytest.mark.filterwarnings("ignore:Removed rows took some links")
@pytest.mark.parametrize("sample", ["own rows", "kept", "not stored"])
def test_the_recall_holds_through_churn_that_replaces_whole_regions(sample, tmp_path):
    rng, present = np.random.default_rng(5), list(range(12))
    X, region = regions(2400, rng)
    index, model, n_approximate = NeighborIndex(X), Model(X), 0
    index.tune(RECALL, COUNT, None if sample == "own rows" else regions(500, rng)[0], rng=0)
    if sample == "not stored":
        index.save(tmp_path / "index")
        index = NeighborIndex.load(tmp_path / "index")
    for step in range(12):
        gone = model.ids[(region[model.ids] == present.pop(0)) | (rng.random(len(index)) < 0.02)]
        present.append(12 + step)
        new, new_region = regions(250, rng, [*present[:2], 12 + step, 12 + step])
        region = np.append(region, new_region)
        for each in index, model:
            each.remove(gone)
            each.add(new)
        Q = regions(500, rng, region[model.ids] if sample == "own rows" else range(12))[0]
        found = index.query(Q, COUNT, recall=RECALL)
        recall = model.recall(found, Q, COUNT)
        assert recall >= RECALL
        n_approximate += recall < 1
    assert n_approximate >= (2 if sample == "not stored" else 10)
