"""What the stand-ins for `sklearn.neighbors` share: its parameters, its queries and its graphs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastrp._core.inputs.arrays import Array, Matrix, as_array, as_vector
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp._sklearn import all_or_nothing, sparse_result
from fastrp.learn._base import Learner
from fastrp.learn._metric_names import estimator_metric
from fastrp.neighbors import NeighborIndex, Neighbors, nearest
from fastrp.neighbors._approximate import may_be_approximate
from fastrp.neighbors._arguments import as_recall, neighbor_count
from fastrp.neighbors._index.at_recall import least_audited_batch
from fastrp.neighbors._metrics import ROUNDING, Distance, Metric
from fastrp.neighbors._results.filters import NO_FILTER

_ALGORITHMS = ("auto", "ball_tree", "brute", "kd_tree")
_MODES = ("connectivity", "distance")
_WEIGHTS = ("uniform", "distance")


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsBase(Learner):
    """A learner that indexes all its training rows."""

    algorithm: str = "auto"
    leaf_size: int = 30
    metric: str | Distance = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None

    _searches = True
    _tunes_in_fit = True
    _search_seed = 0  # of searches at a recall and of folds; older pickles have none

    @property
    def effective_metric_(self) -> str | Distance:
        """The name that `NeighborIndex` has for the metric, or the function."""
        return self.index_.metric

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """An empty dict, since none of those metrics has parameters."""
        check_is_fitted(self)
        return {}

    @property
    def _index(self) -> NeighborIndex:
        return self.index_._as_fitted(self.n_samples_fit_)

    @property
    def _fitted_metric(self) -> Metric:
        return self.index_._contents.metric

    def _check_parameters(self, metric: Metric) -> None:
        """Refuse bad parameters before any work. Each subclass adds its own."""
        as_choice(self.algorithm, "algorithm", _ALGORITHMS)
        as_count(self.leaf_size, "leaf_size")

    def _remember_targets(self, y: Any, n: int) -> None:
        """Check and keep the targets of n rows. A learner that does not predict ignores them."""

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Project and index the rows of X.

        A learner that predicts needs y: one target a row, or a column for each output.
        """
        metric = estimator_metric(self.metric, self.p, self.metric_params)
        self._check_parameters(metric)
        Z, rng = self._start(X, y, bits=metric.counts_bits)
        self._search_seed = int(rng.integers(2**63))
        self._remember_targets(y, Z.shape[0])
        self.index_ = NeighborIndex(Z, metric=cast(Any, metric), workers=self._workers)
        self.n_samples_fit_ = Z.shape[0]
        return self

    def _queries(self, X: Matrix | None) -> Matrix | None:
        check_is_fitted(self)
        return None if X is None else self._rows(X)


@dataclass(eq=False, repr=False)
class KNeighborsBase(NeighborsBase):
    """A learner that finds a fixed number of neighbours."""

    n_neighbors: int = 5
    recall: float | None = field(default=None, kw_only=True)

    def _check_parameters(self, metric: Metric) -> None:
        super()._check_parameters(metric)
        if self.n_neighbors is not None:  # with None, each query must pass its own
            as_count(self.n_neighbors, "n_neighbors")
        as_recall(self.recall)

    @property
    def _n_tuned(self) -> int:
        """The neighbours that its own calls ask for."""
        return self.n_neighbors

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Project and index the rows of X, and tune the index if there is a `recall`.

        A learner that predicts needs y: one target a row, or a column for each output.
        """
        super().fit(X, y)
        if self._tunes_in_fit:
            self._tune(as_recall(self.recall))
        return self

    def _tune(self, recall: float) -> None:
        """Tune the index for the learner's own calls, unless it is tuned for them already."""
        if recall < 1 and self.n_neighbors is not None and not self._covers(self._n_tuned, recall):
            self._index.tune(recall, self._n_tuned, rng=self._search_seed, workers=self._workers)

    def _covers(self, count: int, recall: float) -> bool:
        tuning = self._index._contents.tuning
        return tuning is not None and tuning.covers(count, recall)

    def _search(self, Z: Matrix | None, n_neighbors: int | None, recall: float | None) -> Neighbors:
        """Search at a recall, or with None exactly."""
        index, metric, recall = self._index, self._fitted_metric, as_recall(recall)
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        if recall == 1:
            return index.query(Z, count, workers=self._workers)
        count = neighbor_count(count, len(index), Z is None)
        options: dict[str, Any] = {
            "recall": recall,
            "rng": self._search_seed,
            "workers": self._workers,
        }
        if Z is not None and Z.shape[0] == len(index):  # as a graph, each row surely finds itself
            rows = index._searcher.points.matrix
            if may_be_approximate(rows, Z, count, metric, recall, NO_FILTER):
                return nearest(rows, Z, count, metric=cast(Any, metric), **options)
            options["recall"] = None
        elif Z is not None:
            is_small = Z.shape[0] < least_audited_batch(recall)
            if is_small and (self.n_neighbors is None or count > self._n_tuned):
                options["recall"] = None
            else:  # a large call follows links too, and must not depend on earlier calls
                self._tune(recall)
        return index.query(Z, count, **options)

    def kneighbors(
        self, X: Matrix | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and indices of each row's nearest training rows, closest first.

        With `X=None`, each training row is searched against all the others. Distances are those
        of the projected space, and ties go to the lower index.
        """
        found = self._search(self._queries(X), n_neighbors, self.recall)
        return found if return_distance else found.indices

    def kneighbors_graph(
        self, X: Matrix | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """Return `kneighbors` as a CSR matrix of ones, or with mode="distance" of distances."""
        as_choice(mode, "mode", _MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances if mode == "distance" else np.ones_like(distances)
        shape = len(indices), self.n_samples_fit_
        # SciPy's graph routines, and so much of scikit-learn, take 32-bit indices only.
        index_type = np.int32 if max(indices.size, *shape) < 2**31 else np.int64
        starts = np.arange(len(indices) + 1, dtype=index_type) * indices.shape[1]
        parts = values.ravel(), indices.astype(index_type, copy=False).ravel(), starts
        return sparse_result(sparse.csr_array(parts, shape))


@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsBase(NeighborsBase):
    """A learner that finds the neighbours within a distance."""

    radius: float = 1.0

    def _check_parameters(self, metric: Metric) -> None:
        super()._check_parameters(metric)
        if self.radius is not None:  # with None, each query must pass its own
            _check_radius(self.radius, metric)

    def _within(self, X: Matrix | None, radius: Any, sort: bool) -> sparse.csr_array:
        Z, radius = self._queries(X), self.radius if radius is None else radius
        options: dict[str, Any] = {"inclusive": True, "sort": sort, "workers": self._workers}
        is_one_for_all = isinstance(radius, str) or not np.iterable(radius)
        if is_one_for_all:
            return self._index.query_radius(Z, radius, **options)
        radii = as_vector(radius, "radius", self.n_samples_fit_ if Z is None else Z.shape[0])
        _check_radius(radii.min(), self._fitted_metric)
        graph = self._index.query_radius(Z, radii.max(), **options)
        kept = np.flatnonzero(graph.data <= np.repeat(radii, np.diff(graph.indptr)))
        starts = kept.searchsorted(graph.indptr).astype(graph.indptr.dtype)
        return sparse.csr_array((graph.data[kept], graph.indices[kept], starts), graph.shape)

    def radius_neighbors(
        self,
        X: Matrix | None = None,
        radius: float | ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the distances and indices of the training rows at most `radius` from each row.

        Each is an object array that holds an array for each row: in order of index, or with
        `sort_results` closest first. With `X=None`, each training row is searched against all the
        others. `radius` may give each row its own, at the cost of a search at the largest.
        """
        if sort_results and not return_distance:
            raise ValueError("With sort_results=True, return_distance must be True; drop either.")
        graph = self._within(X, radius, bool(sort_results))
        indices = _by_row(graph.indices.astype(np.int64), graph.indptr)
        return (_by_row(graph.data, graph.indptr), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Matrix | None = None,
        radius: float | ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """Return `radius_neighbors` as a CSR matrix of ones, or with mode="distance" of distances.

        `sort_results` applies to distances only.
        """
        has_distances = as_choice(mode, "mode", _MODES) == "distance"
        graph = self._within(X, radius, has_distances and bool(sort_results))
        if not has_distances:
            graph.data.fill(1)
        return sparse_result(graph)


def _check_radius(radius: Any, metric: Metric) -> None:
    as_real(radius, "radius", metric.least_distance, np.inf, "[]")


def _by_row(values: Array, starts: Array) -> Array:
    rows = (values[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(rows, object, len(starts) - 1)


@dataclass(eq=False, repr=False, kw_only=True)
class GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """A transformer whose output has a column for each training row."""

    mode: str = "distance"

    def _check_parameters(self, metric: Metric) -> None:
        super()._check_parameters(metric)
        as_choice(self.mode, "mode", _MODES)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    @all_or_nothing
    def fit_transform(self, X: Matrix, y: Any = None) -> Matrix:
        """Index the rows of X, and return their graph."""
        self._tunes_in_fit = False  # only later calls would use the tuning
        self.fit(X)
        del self._tunes_in_fit
        return self.transform(X)


@dataclass(eq=False, repr=False, kw_only=True)
class WeightedNeighborsBase(KNeighborsBase):
    """A learner that predicts from its neighbours' targets, each with a weight."""

    weights: str | Callable[[Array], ArrayLike] | None = "uniform"

    def _check_parameters(self, metric: Metric) -> None:
        super()._check_parameters(metric)
        self._weighs_by_distance(metric)

    def _weighs_by_distance(self, metric: Metric) -> bool:
        if self.weights is None or callable(self.weights):
            return False
        name = as_choice(self.weights, "weights, unless a function,", _WEIGHTS)
        # A user's function passes this test, and is refused if it returns a negative distance.
        if name == "distance" and not metric.for_nets():
            raise _negative_distances(metric)
        return name == "distance"

    def _weighted(self, found: Neighbors) -> tuple[Array, Array]:
        """Return each row's neighbours and their weights, which have a positive sum."""
        distances, indices = found
        if callable(self.weights):
            return indices, _checked_weights(self.weights(distances), indices.shape)
        weights = np.ones_like(distances)
        if self._weighs_by_distance(self._fitted_metric):
            if distances.min(initial=0) < -ROUNDING:
                raise _negative_distances(self._fitted_metric)
            np.divide(distances[:, :1].clip(min=0), distances, out=weights, where=distances > 0)
        return indices, weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _negative_distances(metric: Metric) -> ValueError:
    return ValueError(
        f"weights='distance' needs distances from 0 up, which metric={metric.name!r} does not "
        "give; use weights='uniform'."
    )


def _checked_weights(returned: Any, shape: tuple[int, ...]) -> Array:
    """Check a user's weights. Where some are infinite, as for exact matches, only those count."""
    weights = as_array(returned, "The result of weights").astype(np.float64)
    if weights.shape != shape:
        raise ValueError(
            f"weights returned shape {weights.shape} for distances of shape {shape}; "
            "return one weight for each distance."
        )
    is_infinite = weights == np.inf
    decided = is_infinite.any(axis=1)
    weights[decided] = is_infinite[decided]
    totals = weights.sum(axis=1)
    if not (totals > 0).all():
        row = np.argmin(totals > 0)
        raise ValueError(
            f"weights gave the neighbours of row {row} a total of {totals[row]:g}; "
            "make it return weights with a positive sum."
        )
    return weights
