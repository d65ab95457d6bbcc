"""The metrics. Nothing outside this file and `comparers.pyx` knows one from another.

A search ranks rows by a key, which rises with the distance, and turns keys into distances last.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastrp._core.arrays import FLOAT64, Array, Matrix, row_block, working_type
from fastrp._core.memory import allocate, row_bytes
from fastrp._core.parallel import Team
from fastrp._core.scalars import as_choice
from fastrp_ext.core.points import Points, normalise
from fastrp_ext.search.comparers import Comparer, CosineComparer, EuclideanComparer

_COPY_SECONDS = 1e-9  # for each value, with the faults of fresh pages
_NORMALISE_SECONDS = 3e-9  # for each value


class Metric:
    """How rows are prepared, screened and measured. As it stands here, the key is the distance."""

    name: ClassVar[str]
    # The compiled half: the exact key, and the bounds by which a screen may rule rows out.
    comparer: ClassVar[type[Comparer]]

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        """Return a checked matrix as the comparer reads it. With `copy`, they share no memory."""
        return Points(_converted(X, working_type(X), team, copy))

    def prepare_queries(self, Q: Matrix, references: Points, team: Team) -> Points:
        """Return checked queries as the comparer reads them: sparse if the references are."""
        Q = _converted(Q, working_type(Q), team, copy=False)
        if references.sparse != sparse.issparse(Q):
            Q = sparse.csr_array(Q) if references.sparse else Q.toarray()
        return self.prepare(Q, team)

    def reads_in_place(self, X: Matrix) -> bool:
        """Say whether `prepare` need neither copy nor read the rows of a checked matrix."""
        return isinstance(X, np.ndarray) and X.dtype == working_type(X) and _is_packed(X)

    def prepared_bytes(self, X: Matrix) -> float:
        """Return the mean size of a prepared row."""
        return row_bytes(X)

    def key_bound(self, distance: float) -> float:
        """Return the b for which key < b says the same as that the distance is under this one."""
        return distance

    def to_distances(self, keys: Array) -> Array:
        """Turn keys into distances, in place."""
        return keys


class Euclidean(Metric):
    """The key is the squared distance."""

    name = "euclidean"
    comparer = EuclideanComparer

    def key_bound(self, distance: float) -> float:
        bound = distance * distance  # then undo what it and the square root round differently
        while bound > 0 and math.sqrt(math.nextafter(bound, 0)) >= distance:
            bound = math.nextafter(bound, 0)
        while math.sqrt(bound) < distance:
            bound = math.nextafter(bound, math.inf)
        return bound

    def to_distances(self, keys: Array) -> Array:
        return np.sqrt(keys, out=keys)


class Cosine(Metric):
    """The key is twice the distance 1 - cos: the squared distance between normalised rows."""

    name = "cosine"
    comparer = CosineComparer

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        blank = np.empty(X.shape[0], bool)
        points = Points(_converted(X, FLOAT64, team, copy=True), blank)
        seconds = points.matrix.size * _NORMALISE_SECONDS
        team.split(lambda rows: normalise(points, rows.start, rows.stop, blank), points.n, seconds)
        return points

    def reads_in_place(self, X: Matrix) -> bool:
        return False

    def prepared_bytes(self, X: Matrix) -> float:
        return 2 * row_bytes(X)

    def key_bound(self, distance: float) -> float:
        return 2 * distance

    def to_distances(self, keys: Array) -> Array:
        return np.minimum(np.multiply(keys, 0.5, out=keys), 2, out=keys)


EUCLIDEAN = Euclidean()
BY_NAME: dict[str, Metric] = {metric.name: metric for metric in (EUCLIDEAN, Cosine())}


def as_metric(name: Any) -> Metric:
    """Return the metric that a user named."""
    return BY_NAME[as_choice(name, "metric", BY_NAME)]


def _is_packed(X: Array) -> bool:
    return X.flags.c_contiguous and X.flags.aligned


def _converted(X: Matrix, dtype: np.dtype[Any], team: Team, copy: bool) -> Matrix:
    block = row_block(X, 0, X.shape[0], dtype)
    if sparse.issparse(block):
        return block.copy() if copy else block
    if not (copy and np.may_share_memory(block, X)):
        return block
    own = allocate(block.shape, block.dtype, "use nearest(), which needs none")
    team.split(lambda rows: np.copyto(own[rows], block[rows]), len(own), own.size * _COPY_SECONDS)
    return own
