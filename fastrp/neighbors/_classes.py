"""The public functions that measure the distance to each class."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, as_matrix
from fastrp._core.inputs.labels import as_labels
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp.neighbors._arguments import (
    as_filter,
    as_references,
    check_names,
    read_points,
    searched_space,
)
from fastrp.neighbors._metrics import Distance, as_metric
from fastrp.neighbors._search.per_class import nearest_of_each_class
from fastrp.projection import Projection


def class_distances(
    X: Matrix,
    y: ArrayLike,
    Q: Matrix | None = None,
    *,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    query_groups: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Return each query's distance to the nearest row of each class, in `np.unique(y)` order.

    The result has shape (m, n_classes). With `Q=None`, each row of X is measured against all the
    other rows, so the only row of a class is at distance infinity from that class. So is a
    query to which a filter denies all of a class. The other arguments are as in `nearest`.

    Examples
    --------
    >>> class_distances([[0], [1], [5]], ["a", "a", "b"], [[2]])
    array([[1., 3.]])
    """
    check_names(X, Q, y=y, where=where, groups=groups, query_groups=query_groups)
    team, (chosen, X, Q) = Team(workers, progress), read_points(as_metric(metric), X, Q)
    X = as_references(X)
    classes, codes = as_labels(y, X.shape[0])
    if Q is not None:
        Q = as_matrix(Q, "Q", shared=True)
        check_room(Q, "Q", FLOAT64.itemsize * len(classes), "pass fewer queries at a time")
    X, queries = searched_space(X, Q, projection, chosen, team)
    filter = as_filter(where, groups, query_groups, X.shape[0], None if Q is None else Q.shape[0])
    return nearest_of_each_class(X, codes, len(classes), queries, Q is None, team, filter, chosen)


def nn_margin(
    X: Matrix,
    y: ArrayLike,
    Q: Matrix | None = None,
    *,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    groups: ArrayLike | None = None,
    query_groups: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Return half the distance to the smaller label less half the distance to the larger one.

    This is the nearest-neighbour margin of Kabán and Reeve (2024, eq. 36) for two classes; it is
    positive where 1-NN predicts the larger label. The arguments are as in `class_distances`. The
    margin is infinite for a query that may find only one class, and 0 if it may find neither.

    Examples
    --------
    >>> nn_margin([[0], [4]], [-1, 1], [[3]])
    array([1.])
    """
    check_names(X, Q, y=y, groups=groups, query_groups=query_groups)
    chosen, X = as_metric(metric).read(X, "X")
    X = as_references(X, shared=True)
    n_classes = len(as_labels(y, X.shape[0])[0])
    if n_classes != 2:
        raise ValueError(
            f"y must hold two classes, not {n_classes}; class_distances takes any number."
        )
    smaller, larger = class_distances(
        chosen.as_given(X),
        y,
        Q,
        metric=metric,
        projection=projection,
        groups=groups,
        query_groups=query_groups,
        workers=workers,
        progress=progress,
    ).T
    return np.subtract(smaller, larger, out=np.zeros(len(larger)), where=smaller != larger) / 2
