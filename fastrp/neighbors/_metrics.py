"""The metrics. Nothing outside this file and the comparers knows one from another.

A search ranks rows by a key, which rises with the distance, and turns keys into distances last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.arrays import (
    FLOAT64,
    Array,
    Matrix,
    is_packed,
    row_block,
    row_bytes,
    stored_type,
    working_type,
)
from fastrp._core.directions import row_norms, unit_rows, without_tiny_rows
from fastrp._core.memory import allocate
from fastrp._core.parallel import Team
from fastrp._core.quoting import quoted
from fastrp._core.underflow import check_underflow
from fastrp.neighbors._functions import CompiledDistance, Distance, Signature
from fastrp.neighbors._zeros import as_sparse
from fastrp_ext.core.points import Points
from fastrp_ext.search.comparers import (
    LEAST_PLACED_NORM,
    Comparer,
    CosineComparer,
    EuclideanComparer,
    InnerProductComparer,
    ManhattanComparer,
)

_COPY_SECONDS = 1e-9  # for each value, with the faults of fresh pages
_SCALING_ERROR = 4 * np.finfo(float).eps  # relative, of a row times the rounded inverse of a norm
# The inner product's ceiling is at most this many times the norm that this share of rows are under.
# A higher one blunts the screen for every row, while a row above it is merely never ruled out.
_CEILING_ROOM, _CEILING_SHARE = 1.25, 0.999
# Under the Manhattan distance, a tree takes as long as this many rows do in whole leaves, times the
# volume of the Euclidean ball over that of the Manhattan one.
_ROWS_A_VOLUME = 200
_WIDEST_MANHATTAN_TREE = 12  # columns; with more, no index holds enough rows


class Placement(NamedTuple):
    """Where dense rows lie for the screen, which bounds Euclidean distances alone."""

    factors: Array | None = None  # that each row is multiplied by
    penalties: Array | None = None  # added to its squared distances; negative: never rule it out
    drift: float = 0  # how far rounding may move a row as it is multiplied


class Blanks(NamedTuple):
    """Rows that have one and the same key from every row, themselves and each other included."""

    rows: Array
    key: float


Place = Callable[[Points], Placement]


class Metric:
    """How rows are prepared, screened and measured. As it stands here, the key is the distance."""

    name: str
    # The compiled half: the exact key, and the bounds by which a screen may rule rows out.
    comparer: Callable[[Points, Points], Comparer]
    least_distance: float = 0
    has_norms: ClassVar[bool] = False  # whether its prepared points come with them
    ignores_shifts: ClassVar[bool] = False  # whether moving all the rows alike changes no key
    lifts_tiny_rows: ClassVar[bool] = False  # whether `prepare` does, by `without_tiny_rows`
    places_alike: ClassVar[bool] = True  # whether a row is placed the same as a query and as not
    is_users_code: ClassVar[bool] = False  # so it may fail on some rows, and has no name in a file
    has_class_scan: ClassVar[bool] = False  # whether one pass can serve many small classes
    multiplies_values: ClassVar[bool] = False  # whether its key has products of the values as given

    @property
    def given(self) -> str | Distance:
        """What a user passes for it."""
        return self.name

    def screens_pay(self, n: int, d: int) -> bool:
        """Say whether Euclidean distances and inner products rule out enough of n dense rows."""
        return True

    def for_nets(self) -> Metric | None:
        """Return it in a form whose distances start at 0 and are the same both ways, if it can."""
        return self if self.least_distance == 0 and self.places_alike else None

    def check_for_nets(self, points: Points) -> None:
        """Refuse it if these points show that it is not such after all."""

    def check_underflow(self, X: Matrix, name: str, team: Team) -> None:
        """Refuse checked rows that are too small for their keys to tell them apart."""
        if self.multiplies_values:
            check_underflow(X, name, team)

    def signature(self, points: Points) -> Signature | None:
        """Return what shows, in another process, whether it still measures these rows alike."""
        return None

    def check_signature(self, points: Points, signature: Signature) -> None:
        """Refuse it if it has changed since it gave this signature."""

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        """Return a matrix as the comparer reads it. With `copy`, they share no values.

        Its values may be unchecked, so NaN must pass without an error or a warning.
        """
        return Points(_converted(X, stored_type(X), team, copy))

    def prepare_queries(self, Q: Matrix, references: Points, team: Team) -> Points:
        """Return checked queries as the comparer reads them: sparse if the references are."""
        Q = row_block(Q, 0, Q.shape[0], working_type(Q))
        if references.sparse == isinstance(Q, np.ndarray):
            Q = as_sparse(Q) if references.sparse else Q.toarray()
        return self.prepare(Q, team)

    def restore(self, X: Matrix, norms: Array | None) -> Points:
        """Return prepared points, given their matrix and their norms as they were stored."""
        return Points(X, norms)

    def prepares_for_free(self, X: Matrix) -> bool:
        """Say whether `prepare` need neither copy nor read the rows."""
        return isinstance(X, np.ndarray) and X.dtype == stored_type(X) and is_packed(X)

    def prepared_bytes(self, X: Matrix) -> float:
        """Return the mean size of a prepared row, or of its values in the working type if more."""
        return row_bytes(X)

    def place(self, references: Points) -> Placement:
        """Place dense references, so that the comparer's `squared_limit` holds."""
        return Placement()

    def place_queries(self, queries: Points, references: Points) -> Placement:
        """Place dense queries likewise."""
        return self.place(queries)

    def blanks(self, points: Points) -> Blanks:
        """Return the rows that the metric cannot measure. Any other is at the key 0 from itself."""
        return Blanks(np.empty(0, np.int64), 0)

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
    has_norms = True
    lifts_tiny_rows = True

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        if sparse.issparse(X):  # the postings need unit rows
            X = unit_rows(X)
            return Points(X, np.sign(row_norms(Points(X), team)))
        X, norms = without_tiny_rows(super().prepare(X, team, copy=copy), team)
        return Points(X, norms)

    def prepares_for_free(self, X: Matrix) -> bool:
        return False

    def prepared_bytes(self, X: Matrix) -> float:
        return (2 if sparse.issparse(X) else 1) * row_bytes(X)

    def place(self, references: Points) -> Placement:
        """On the unit sphere. A zero row stays at 0, which is nearer to all than its key says."""
        return Placement(factors=_over(1, _norms(references), least=0), drift=_SCALING_ERROR)

    def blanks(self, points: Points) -> Blanks:
        """The zero rows, which are at a right angle to every row."""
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
        """They leave all the rows in a Euclidean ball, which soon dwarfs the Manhattan one."""
        if d > _WIDEST_MANHATTAN_TREE:
            return False
        volume = (math.pi / 4) ** (d / 2) * math.factorial(d) / math.gamma(d / 2 + 1)
        return n >= _ROWS_A_VOLUME * volume


class Function(Metric):
    """The key is the distance that a user's function gives, of dense rows in float64."""

    is_users_code = True

    def __init__(self, distance: CompiledDistance, from_zero: bool = False) -> None:
        self._distance, self.name = distance, distance.name
        self.comparer = partial(distance.comparer, from_zero=from_zero)
        self.least_distance = 0 if from_zero else -math.inf

    @property
    def given(self) -> Distance:
        return self._distance.given

    def screens_pay(self, n: int, d: int) -> bool:
        return False

    def for_nets(self) -> Metric:
        return Function(self._distance, from_zero=True)

    def check_for_nets(self, points: Points) -> None:
        self._distance.check_for_nets(points.matrix)

    def signature(self, points: Points) -> Signature:
        return self._distance.signature(points.matrix)

    def check_signature(self, points: Points, signature: Signature) -> None:
        self._distance.check_signature(points.matrix, signature)

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        if sparse.issparse(X):
            raise TypeError(
                f"metric={self.name} is a function, which needs dense rows, but X is sparse; "
                "pass X.toarray(), or a metric's name."
            )
        return Points(_converted(X, FLOAT64, team, copy))

    def restore(self, X: Matrix, norms: Array | None) -> Points:
        return self.prepare(X, Team(1))

    def prepares_for_free(self, X: Matrix) -> bool:
        return super().prepares_for_free(X) and X.dtype == FLOAT64

    def prepared_bytes(self, X: Matrix) -> float:
        return row_bytes(X) if sparse.issparse(X) else X.shape[1] * FLOAT64.itemsize


EUCLIDEAN = Euclidean()
BY_NAME: dict[str, Metric] = {
    each.name: each for each in (EUCLIDEAN, Cosine(), InnerProduct(), Manhattan())
}


def as_metric(given: Any, names: Iterable[str] = BY_NAME) -> Metric:
    """Return the metric that a user named or wrote. An error offers these `names`.

    The learners pass a Metric, so that a function is compiled only once for a fit.
    """
    if isinstance(given, Metric):
        return given
    if isinstance(given, str) and given in BY_NAME:
        return BY_NAME[given]
    if callable(given):
        return Function(CompiledDistance(given))
    raise ValueError(
        f"metric must be one of {', '.join(map(repr, names))} or a function of two rows, "
        f"not {quoted(given)}."
    )


def as_net_metric(given: Any) -> Metric:
    """The same for a net, which needs distances from 0 up that are the same both ways."""
    usable = [name for name, each in BY_NAME.items() if each.for_nets()]
    metric = as_metric(given, usable).for_nets()
    if metric is None:
        raise ValueError(
            f"metric={given!r} does not put a row nearest to itself, which nets and condensing "
            f"need; use one of {', '.join(map(repr, usable))}."
        )
    return metric


def _norms(points: Points) -> Array:
    assert points.norms is not None
    return points.norms


def _over(length: float, norms: Array, least: float) -> Array:
    """Return length / norms, and 0 for the norms that are 0 or under `least`."""
    return np.divide(length, norms, out=np.zeros_like(norms), where=(norms >= least) & (norms > 0))


def _converted(X: Matrix, dtype: np.dtype[Any], team: Team, copy: bool) -> Matrix:
    block = row_block(X, 0, X.shape[0], dtype)
    if not isinstance(block, np.ndarray):
        if copy and np.may_share_memory(block.data, X.data):  # its indices are ours already
            block.data = block.data.copy()
        return block
    if not (copy and np.may_share_memory(block, X)):
        return block
    own = allocate(block.shape, block.dtype, "use nearest(), which needs none")
    team.split(lambda rows: np.copyto(own[rows], block[rows]), len(own), own.size * _COPY_SECONDS)
    return own
