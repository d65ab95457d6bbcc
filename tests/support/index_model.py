"""A plain model of an index that changes, and checks of filtered searches against it."""

import numpy as np
from numpy.testing import assert_array_equal

from support import oracles


class Model:
    """Every row that was ever added, in float64, and which of them are living."""

    def __init__(self, X, metric="euclidean"):
        self.X, self.metric = oracles.dense(X), metric
        self.living = np.ones(len(self.X), bool)

    @property
    def ids(self):
        return np.flatnonzero(self.living)

    def add(self, X):
        self.X = np.vstack([self.X, oracles.dense(X)])
        self.living = np.append(self.living, np.ones(X.shape[0], bool))

    def remove(self, ids):
        self.living[ids] = False

    def table(self, Q, where=None, groups=None, query_groups=None):
        """Return the oracle's table, with infinity for each row that a query may not find."""
        table = oracles.Table(self.X, self.X[self.ids] if Q is None else Q, self.metric)
        denied = np.tile(~self.living, (len(table.keys), 1))
        if Q is None:
            denied[np.arange(len(denied)), self.ids] = True
        if where is not None:
            denied |= ~np.isin(np.arange(len(self.X)), np.arange(len(self.X))[where])
        if groups is not None:
            own = np.asarray(groups)[self.ids] if Q is None else np.asarray(query_groups)
            denied |= own[:, None] == np.asarray(groups)
        table.keys[denied] = table.distances[denied] = np.inf
        return table

    def assert_nearest(self, found, Q, count, **filter):
        distances, ids = oracles.best(self.table(Q, **filter), count)
        assert_array_equal(found.indices, np.where(np.isinf(distances), -1, ids))
        assert_array_equal(found.distances, distances)

    def recall(self, found, Q, count, **filter):
        """Check that the rows are distinct, allowed, sorted and measured, and score them."""
        table = self.table(Q, **filter)
        (distances, ids), best = found, oracles.best(table, count)[0]
        assert_array_equal(ids < 0, np.isinf(best))
        own = np.take_along_axis(table.distances, ids, 1)
        assert_array_equal(distances, np.where(ids < 0, np.inf, own))
        assert (distances[:, 1:] >= distances[:, :-1]).all() and np.isfinite(
            distances[ids >= 0]
        ).all()
        assert ((np.diff(np.sort(ids)) > 0) | (np.sort(ids)[:, 1:] < 0)).all()
        return np.mean(distances <= best[:, -1:])

    def assert_radius(self, graph, Q, radius, inclusive=False, sort=False, **filter):
        table = self.table(Q, **filter)
        inside = table.distances <= radius if inclusive else table.distances < radius
        queries, ids = np.nonzero(inside & np.isfinite(table.keys))
        order = np.lexsort((ids, table.keys[queries, ids] * sort, queries))
        assert graph.shape == inside.shape
        assert_array_equal(graph.indptr, queries.searchsorted(np.arange(len(inside) + 1)))
        assert_array_equal(graph.indices, ids[order])
        assert_array_equal(graph.data, table.distances[queries, ids][order])


def random_filter(rng, n, m):
    """Return keyword arguments for n ids and m queries, or for Q=None if there is no m."""
    filter = {}
    if rng.random() < 0.6:
        mask = rng.random(n) < rng.choice([0, 0.02, 0.3, 0.9, 1])
        filter["where"] = mask if rng.random() < 0.5 else rng.permutation(np.flatnonzero(mask))
    if rng.random() < 0.6:
        shares = [[1], [0.5, 0.5], [0.95, 0.03, 0.02], [0.1] * 10][rng.integers(4)]
        labels = np.arange(len(shares)) * 7 - 1
        labels = labels.astype(str) if rng.random() < 0.3 else labels
        groups = rng.choice(labels, n, p=shares)
        filter["groups"] = np.sort(groups) if rng.random() < 0.5 else groups
        if m is not None:
            filter["query_groups"] = rng.choice(labels, m)
    return filter
