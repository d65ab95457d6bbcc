"""The metrics that have a name."""

import math

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_bytes
from fastrp._core.numerics.norms import row_norms, unit_rows, without_tiny_rows
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics.base import Blanks, Metric, Placement
from fastrp.neighbors._metrics.bits import Hamming, Jaccard
from fastrp_ext.core.points import Points
from fastrp_ext.search.metrics.comparers import (
    LEAST_PLACED_NORM,
    CosineComparer,
    EuclideanComparer,
    InnerProductComparer,
    ManhattanComparer,
)

_SCALING_ERROR = 4 * np.finfo(float).eps  # relative, of a row times the rounded inverse of a norm
# The inner product's ceiling M is at most _CEILING_ROOM times the norms' _CEILING_SHARE quantile.
# A higher one blunts the screen for every row, while a row above it is merely never ruled out.
_CEILING_ROOM, _CEILING_SHARE = 1.25, 0.999
# Under the Manhattan distance, a tree takes as long as this many rows do in whole leaves, times the
# volume of the Euclidean ball over that of the Manhattan one.
_ROWS_A_VOLUME = 200
_WIDEST_MANHATTAN_TREE = 12  # columns; with more, no index holds enough rows


class Euclidean(Metric):
    """The key is the squared distance."""

    name = "euclidean"
    comparer = EuclideanComparer
    suits_lists = True
    has_class_scan = True
    multiplies_values = True
    ignores_shifts = True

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
    suits_lists = True
    has_norms = True
    ignores_lengths = True
    lifts_tiny_rows = True

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        if sparse.issparse(X):  # the postings need unit rows
            X = unit_rows(X)
            return Points(X, np.sign(row_norms(Points(X), team)))
        X, norms = without_tiny_rows(super().prepare(X, team, copy=copy), team)
        return Points(X, norms)

    def changed_rows(self, X: Matrix, prepared: Points, team: Team) -> Matrix | None:
        if prepared.sparse:
            # Normalising moves no entry, so the two can share their indices.
            pattern = prepared.matrix.indices, prepared.matrix.indptr
            return sparse.csr_array((X.data.copy(), *pattern), X.shape)
        if X.dtype != FLOAT64:
            return None
        is_lifted = row_norms(Points(X), team) != prepared.norms
        return sparse.csr_array(X * is_lifted[:, None]) if is_lifted.any() else None

    def prepares_for_free(self, X: Matrix) -> bool:
        return False

    def prepared_bytes(self, X: Matrix) -> float:
        return (2 if sparse.issparse(X) else 1) * row_bytes(X)

    def place(self, references: Points) -> Placement:
        """Put rows on the unit sphere. A zero row stays at 0, which understates its distance."""
        return Placement(factors=_over(1, _norms(references), least=0), drift=_SCALING_ERROR)

    def blanks(self, points: Points) -> Blanks:
        """Return the zero rows, which are at a right angle to every row."""
        return Blanks(np.flatnonzero(_norms(points) == 0), key=2)

    def key_bound(self, distance: float) -> float:
        return 2 * distance if distance <= 2 else math.inf  # a key may be rounded to over 4

    def to_distances(self, keys: Array) -> Array:
        return np.minimum(np.multiply(keys, 0.5, out=keys), 2, out=keys, where=keys < math.inf)


class InnerProduct(Metric):
    """The key and the distance are -x·q.

    For the screen a query is scaled to a norm M that few rows exceed, and row x has the penalty
    M² - |x|². Their sum |x - q|² + M² - |x|² is 2 M² - 2 x·q, which rises with the key.
    """

    name = "inner_product"
    comparer = InnerProductComparer
    suits_lists = True
    multiplies_values = True
    has_norms = True
    least_distance = -math.inf
    places_alike = False

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        points = super().prepare(X, team, copy=copy)
        return self.restore(points.matrix, row_norms(points, team))

    def restore(self, X: Matrix, norms: Array | None) -> Points:
        assert norms is not None
        rank = int(_CEILING_SHARE * len(norms))
        ceiling = min(norms.max(), _CEILING_ROOM * np.partition(norms, rank)[rank])
        return Points(X, norms, ceiling)

    def prepares_for_free(self, X: Matrix) -> bool:
        return False

    def place(self, references: Points) -> Placement:
        ceiling, norms = references.norm_ceiling, _norms(references)
        penalties = np.where(norms > ceiling, -1, (ceiling - norms) * (ceiling + norms))
        return Placement(penalties=penalties, drift=_SCALING_ERROR * ceiling)

    def place_queries(self, queries: Points, references: Points) -> Placement:
        return Placement(_over(references.norm_ceiling, _norms(queries), least=LEAST_PLACED_NORM))


class Manhattan(Metric):
    """The key is the distance: the sum of absolute differences."""

    name = "manhattan"
    comparer = ManhattanComparer
    ignores_shifts = True

    def screens_pay(self, n: int, d: int) -> bool:
        """A screen keeps all the rows in a Euclidean ball, which soon dwarfs the Manhattan one."""
        if d > _WIDEST_MANHATTAN_TREE:
            return False
        volume = (math.pi / 4) ** (d / 2) * math.factorial(d) / math.gamma(d / 2 + 1)
        return n >= _ROWS_A_VOLUME * volume


EUCLIDEAN = Euclidean()
BY_NAME: dict[str, Metric] = {
    each.name: each
    for each in (EUCLIDEAN, Cosine(), InnerProduct(), Manhattan(), Hamming(), Jaccard())
}


def _norms(points: Points) -> Array:
    assert points.norms is not None
    return points.norms


def _over(length: float, norms: Array, least: float) -> Array:
    """Return length / norms, and 0 for the norms that are 0 or under `least`."""
    return np.divide(length, norms, out=np.zeros_like(norms), where=(norms >= least) & (norms > 0))
