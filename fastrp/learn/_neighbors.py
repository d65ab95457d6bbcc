"""Neighbours behind the interface of `sklearn.neighbors`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, as_array, check_values
from fastrp._core.inputs.labels import label_columns
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_seed
from fastrp._core.seeds import MAX_TRIALS, Purpose, trial_seeds
from fastrp._sklearn import estimator_rows
from fastrp.bounds import Bound
from fastrp.bounds._certificates import by_folds, n_folds
from fastrp.learn._base import Classifier, Predictor, guessing_error
from fastrp.learn._searching import (
    GraphTransformer,
    KNeighborsBase,
    NeighborsBase,
    RadiusNeighborsBase,
    WeightedNeighborsBase,
)
from fastrp.learn._votes import Tally, tally
from fastrp.neighbors import Neighbors, nearest
from fastrp.neighbors._arguments import neighbor_count
from fastrp.projection import Projection


class _MigratesMetric(NeighborsBase):
    """Opens pickles without a "_format", in which "euclidean" with a power stands for "minkowski".

    Renaming the metric keeps a clone or a refit at the distance that the pickle was made with.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        has_power = dict(self.metric_params or {}).get("p", self.p) is not None
        if self.__dict__.pop("_format", 1) == 1 and self.metric == "euclidean" and has_power:
            self.metric = "minkowski"


@dataclass(eq=False, repr=False, kw_only=True)
class NearestNeighbors(KNeighborsBase, RadiusNeighborsBase):
    """Find the nearest training rows, or all those within a radius.

    Parameters
    ----------
    n_neighbors : int
    recall : float in (0, 1], optional
        Lets a call miss some of the nearest rows. A large one has the promise of `fastrp.nearest`,
        and a small one that of `NeighborIndex.tune`, for rows like the training rows. By default
        every search is exact. Radius queries, certificates and distortions always are.
    radius : float
        A row at exactly this distance is within it.
    metric : str, or a function of two rows
        "minkowski", "l1", "cityblock", "l2", or whatever `fastrp.NeighborIndex` takes.
    p, metric_params
        Minkowski's power, which must be 1 or 2, and a dict that may hold it instead.
    algorithm, leaf_size
        Checked as in scikit-learn, and not used: the search picks its own method.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    index_ : fastrp.NeighborIndex
    effective_metric_, effective_metric_params_, n_samples_fit_, projection_

    Examples
    --------
    >>> model = NearestNeighbors(n_neighbors=1, radius=3).fit([[0], [1], [4]])
    >>> model.kneighbors([[3]], return_distance=False)
    array([[2]])
    >>> model.radius_neighbors([[4]], return_distance=False)[0]
    array([1, 2])
    """


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifier(_MigratesMetric, WeightedNeighborsBase, Classifier):
    """Predict by a vote of the nearest training rows, in the projected space if there is one.

    Parameters
    ----------
    n_neighbors : int
    weights : "uniform", "distance", or a function from an array of distances to their weights
        With "distance" a vote counts 1 / distance, and rows at distance 0 alone decide.
    recall, metric, p, metric_params, algorithm, leaf_size
        As for `NearestNeighbors`.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each column of y
    outputs_2d_ : whether y had several columns
    index_, effective_metric_, effective_metric_params_, n_samples_fit_, projection_

    Examples
    --------
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [9]], list("abbb")).predict_proba([[0]])
    array([[0.33333333, 0.66666667]])
    """

    _least_classes = 1

    @property
    def outputs_2d_(self) -> bool:
        """Whether it was fitted on several labels a row."""
        return self._codes.ndim == 2

    def _remember_targets(self, y: Any, n: int) -> None:
        classes, codes = zip(*(self._labels(each, n) for each in label_columns(y)), strict=True)
        self.classes_: Any = classes[0] if len(codes) == 1 else list(classes)
        self._codes = codes[0] if len(codes) == 1 else np.column_stack(codes)

    def predict(self, X: Matrix | None) -> Array:
        """Return each row's class, the first on a tie. None leaves each training row out."""
        votes = self._votes(self._search(self._queries(X), None, self.recall))
        labels = [classes[shares.winners()] for classes, shares in votes]
        if not self.outputs_2d_:
            return labels[0]
        # NumPy would turn integers into floats or text, to go with another column.
        kinds = {column.dtype.kind for column in labels}
        is_one_type = len(kinds) == 1 or kinds <= set("bi")
        return np.stack(labels, axis=1, dtype=None if is_one_type else object)

    def predict_proba(self, X: Matrix | None) -> Array | list[Array]:
        """Return each class's share of the vote; for several outputs, a list of such arrays.

        None leaves each training row out.
        """
        votes = self._votes(self._search(self._queries(X), None, self.recall))
        tables = [_table(shares, len(classes)) for classes, shares in votes]
        return tables if self.outputs_2d_ else tables[0]

    def _votes(self, found: Neighbors) -> list[tuple[Array, Tally]]:
        """Return for each output its classes, and their shares of each row's vote."""
        indices, weights = self._weighted(found)
        rows, totals, tallies = np.arange(len(indices))[:, None], weights.sum(axis=1), []
        outputs = self.classes_ if self.outputs_2d_ else [self.classes_]
        for classes, codes in zip(outputs, np.atleast_2d(self._codes.T), strict=True):
            votes = tally(rows, codes[indices], len(classes), weights)
            tallies.append((classes, votes._replace(totals=votes.totals / totals[votes.rows])))
        return tallies

    def _only_vote(self, Z: Matrix) -> Tally:
        """Return the vote that certificates and distortions rest on, which is always exact."""
        self._check_one_output()
        return self._votes(self._search(Z, None, recall=None))[0][1]

    def _check_one_output(self) -> None:
        if self.outputs_2d_:
            raise ValueError(
                f"y had {len(self.classes_)} columns, but distortion and certificates need one "
                "label a row; fit a classifier on each column."
            )

    def _training_bounds(self, **options: Any) -> list[Bound]:
        """Bound by folds of the rows, and if some are equal also by folds of the distinct ones."""
        self._check_one_output()
        first = first_copies(self._index._searcher.points.matrix, Team(self._workers))
        every, options["guessing"] = np.arange(len(first)), guessing_error(self._codes)
        ways = [every] if np.array_equal(first, every) else [every, first]
        return [self._bound_by_folds(each, **options) for each in ways]

    def _bound_by_folds(self, leaders: Array, **options: Any) -> Bound:
        """Each row goes into the fold of its leader, and only the leaders' errors count."""
        count = neighbor_count(self.n_neighbors, len(leaders), False)
        distinct, places = np.unique(leaders, return_inverse=True)
        order = np.random.default_rng(self._search_seed).permutation(len(distinct))
        folds = order % n_folds(len(distinct), count)
        wrong = np.ones(len(distinct), bool)
        if len(distinct) - np.bincount(folds).max() >= count:  # or the folds leave too few to vote
            found = self._index.query(None, count, groups=folds[places], workers=self._workers)
            wrong = (self._votes(found)[0][1].winners() != self._codes)[distinct]
        return by_folds(wrong, folds, count, **options)

    def _is_stored(self, Z: Matrix) -> Array:
        return self._search(Z, 1, recall=None).distances[:, 0] == 0

    def _predict_codes(self, Z: Matrix) -> Array:
        return self._only_vote(Z).winners()

    def _scores(self, Z: Matrix) -> Array:
        return _table(self._only_vote(Z), len(self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _table(shares: Tally, n_classes: int) -> Array:
    """Return the tally as a dense array, with a column for each class."""
    n_rows = int(shares.rows.max(initial=-1)) + 1
    table = allocate((n_rows, n_classes), FLOAT64, "pass fewer rows at a time")
    table[:] = 0
    table[shares.rows, shares.codes] = shares.totals
    return table


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsRegressor(RegressorMixin, WeightedNeighborsBase, Predictor):
    """Predict the weighted mean of the targets of the nearest training rows.

    The parameters are those of `KNeighborsClassifier`, and the attributes of `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [1, 2, 7]).predict([[0]])
    array([1.5])
    """

    def _remember_targets(self, y: Any, n: int) -> None:
        self._require_targets(y)
        targets = as_array(y, "y")
        if targets.ndim not in (1, 2) or len(targets) != n or targets.size == 0:
            raise ValueError(
                f"y must hold a number, or a row of them, for each of {n} rows, but has shape "
                f"{targets.shape}."
            )
        check_values(targets, "y")
        self._targets = np.array(targets, np.float64, order="C")

    def predict(self, X: Matrix | None) -> Array:
        """Return each row's target, or row of targets. None leaves each training row out."""
        return self._means(self._queries(X), self.recall).reshape(-1, *self._targets.shape[1:])

    def _scores(self, Z: Matrix) -> Array:
        return self._means(Z, recall=None)

    def _means(self, Z: Matrix | None, recall: float | None) -> Array:
        indices, weights = self._weighted(self._search(Z, None, recall))
        targets = self._targets.reshape(len(self._targets), -1)
        sums = np.zeros((len(indices), targets.shape[1]))
        for rank in range(indices.shape[1]):  # all at once would hold every neighbour's targets
            sums += weights[:, rank, None] * targets[indices[:, rank]]
        return sums / weights.sum(axis=1, keepdims=True)


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsTransformer(_MigratesMetric, GraphTransformer, KNeighborsBase):
    """Turn rows into a sparse graph of their nearest training rows.

    The graph feeds TSNE, DBSCAN, Isomap and others with `metric="precomputed"`. Its indices are
    int32 where they fit.

    Parameters
    ----------
    n_neighbors : int
    mode : "distance" or "connectivity"
        As in scikit-learn, "distance" stores one neighbour more, since a training row finds itself.
    recall, metric, p, metric_params, algorithm, leaf_size
        As for `NearestNeighbors`, whose attributes it has too.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Examples
    --------
    >>> KNeighborsTransformer(1).fit_transform([[0], [1], [4]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 3., 0.]])
    """

    @property
    def _n_tuned(self) -> int:
        return as_count(self.n_neighbors, "n_neighbors") + (self.mode == "distance")

    def transform(self, X: Matrix) -> Matrix:
        """Return a CSR matrix of shape `(n, n_samples_fit_)`, each row's entries closest first."""
        check_is_fitted(self)
        count = self._n_tuned
        if count > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} with mode={self.mode!r} needs {count} training "
                f"rows, but n_samples={self.n_samples_fit_}; ask for fewer."
            )
        return self.kneighbors_graph(X, count, self.mode)

    def distortion(self, X: Matrix, k: Any = None, *, n_trials: int = 20, rng: Rng = None) -> Any:
        """Estimate the share of the neighbour graph of X that a projection to k dimensions loses.

        k is `n_components` by default, and a sequence gives a list. Each trial is one search.
        """
        k, X = self._dimensions(k), estimator_rows(self, X)
        n_trials = as_count(n_trials, "n_trials", 1, MAX_TRIALS)
        seeds = trial_seeds(as_seed(rng), Purpose.DISTORTION, n_trials).tolist()

        def graph(R: Projection | None) -> Array:
            options: dict[str, Any] = {"metric": self._fitted_metric, "workers": self._workers}
            return nearest(X, None, self.n_neighbors, projection=R, **options).indices

        def lost(size: int) -> Estimate:
            draws = (Projection(X.shape[1], size, **self._kind_options, rng=seed) for seed in seeds)
            return Estimate([1 - _share_found(truth, graph(R)) for R in draws], limits=(0, 1))

        truth = graph(None)
        return [lost(size) for size in k] if np.iterable(k) else lost(k)


@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsTransformer(GraphTransformer, RadiusNeighborsBase):
    """Turn rows into a sparse graph of the training rows that are at most `radius` from them.

    The graph feeds DBSCAN and others with `metric="precomputed"`.

    Parameters
    ----------
    radius : float
    mode : "distance" or "connectivity"
    metric, p, metric_params, algorithm, leaf_size
        As for `NearestNeighbors`, whose attributes it has too.
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=3).fit_transform([[0], [1], [4]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 3.],
           [0., 3., 0.]])
    """

    def transform(self, X: Matrix) -> Matrix:
        """Return a CSR matrix of shape `(n, n_samples_fit_)`, each row's entries closest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _share_found(truth: Array, found: Array) -> float:
    """Return the share of the indices in each row of `truth` that the same row of `found` has."""
    merged = np.sort(np.hstack([truth, found]), axis=1)
    return np.count_nonzero(merged[:, 1:] == merged[:, :-1]) / truth.size
