"""The interface of a metric.

A search ranks rows by a key, which rises with the distance, and turns keys into distances last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import (
    Array,
    Matrix,
    is_packed,
    row_block,
    row_bytes,
    stored_type,
    working_type,
)
from fastrp._core.inputs.mostly_zeros import as_sparse
from fastrp._core.numerics.underflow import check_underflow
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.runtime.memory import allocate
from fastrp._core.runtime.team import Team
from fastrp_ext.core.points import Points
from fastrp_ext.search.metrics.comparers import Comparer


class Placement(NamedTuple):
    """Where dense rows lie for the screen, which bounds Euclidean distances alone."""

    factors: Array | None = None  # each row is multiplied by its own
    penalties: Array | None = None  # added to each row's squared distances; if negative, it is kept
    drift: float = 0  # how far rounding may move a row as it is multiplied


class Blanks(NamedTuple):
    """Rows that have one and the same key from every row, themselves and each other included."""

    rows: Array
    key: float


Place = Callable[[Points], Placement]
Distance = Callable[[Array, Array], float]  # a user's function of two rows
Signature = tuple[str, list[float]]  # a digest of what that function reads, and some of its results


class Metric:
    """How rows are prepared, screened and measured. By default the key is the distance."""

    name: str
    # The compiled half: the exact key, and the bounds by which a screen may rule rows out.
    comparer: Callable[[Points, Points], Comparer]
    least_distance: float = 0
    has_norms: ClassVar[bool] = False  # whether its prepared points come with their norms
    ignores_shifts: ClassVar[bool] = False  # whether moving all the rows alike changes no key
    ignores_lengths: ClassVar[bool] = False  # whether scaling any one row changes no key
    lifts_tiny_rows: ClassVar[bool] = False  # whether `prepare` applies `without_tiny_rows`
    places_alike: ClassVar[bool] = True  # whether queries are placed by the same rule as the rows
    is_users_code: ClassVar[bool] = False  # if so, it may fail on some rows and cannot be saved
    counts_bits: ClassVar[bool] = False  # whether its rows are packed bits
    suits_lists: ClassVar[bool] = False  # whether its codes rank rows as it does, up to rounding
    has_class_scan: ClassVar[bool] = False  # whether one pass can serve many small classes
    multiplies_values: ClassVar[bool] = False  # whether its key has products of the values as given

    @property
    def given(self) -> str | Distance:
        """What a user passes for it."""
        return self.name

    def read(self, X: Any, name: str) -> tuple[Metric, Matrix]:
        """Return a user's points in a form that `as_matrix` takes, and the metric for them."""
        return self, X

    def for_columns(self, n_columns: int, name: str) -> tuple[Metric, int]:
        """Return the metric for a user's points of so many columns, and the columns once `read`."""
        return self, n_columns

    def n_columns(self, d: int) -> int:
        """Undo `for_columns`."""
        return d

    def as_given(self, X: Matrix) -> Any:
        """Undo `read`."""
        return X

    def query_type(self, Q: Matrix) -> np.dtype[Any]:
        """Return the type in which the comparer reads these queries."""
        return working_type(Q)

    def screens_pay(self, n: int, d: int) -> bool:
        """Say whether Euclidean distances and inner products rule out enough of n dense rows."""
        return True

    def for_nets(self) -> Metric | None:
        """Return it in a form whose distances start at 0 and are the same both ways, if it can."""
        return self if self.least_distance == 0 and self.places_alike else None

    def check_for_nets(self, points: Points) -> None:
        """Refuse it if on these points it is not symmetric, or not 0 from a row to itself."""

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
        return Points(converted(X, stored_type(X), team, copy))

    def changed_rows(self, X: Matrix, prepared: Points, team: Team) -> Matrix | None:
        """Return a CSR copy of X without the rows that `prepare` left as they were, unless all."""
        return None

    def prepare_queries(self, Q: Matrix, references: Points, team: Team) -> Points:
        """Return checked queries as the comparer reads them: sparse if the references are."""
        Q = row_block(Q, 0, Q.shape[0], self.query_type(Q))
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
        """Place dense queries for a search among these references."""
        return self.place(queries)

    def blanks(self, points: Points) -> Blanks:
        """Return the rows that the metric cannot measure. Any other is at the key 0 from itself."""
        return Blanks(np.empty(0, np.int64), 0)

    def key_bound(self, distance: float) -> float:
        """Return the bound that a key is under exactly when its distance is under `distance`."""
        return distance

    def to_distances(self, keys: Array) -> Array:
        """Turn keys into distances, in place."""
        return keys


def converted(X: Matrix, dtype: np.dtype[Any], team: Team, copy: bool) -> Matrix:
    """Return rows as a kernel reads them. With `copy`, they share no values with X."""
    block = row_block(X, 0, X.shape[0], dtype)
    if not isinstance(block, np.ndarray):
        if copy and np.may_share_memory(block.data, X.data):  # its indices are ours already
            block.data = block.data.copy()
        return block
    if not (copy and np.may_share_memory(block, X)):
        return block
    own = allocate(block.shape, block.dtype, "use nearest(), which needs none")
    seconds = in_seconds(own.size * COPY_VALUE)
    team.split(lambda rows: np.copyto(own[rows], block[rows]), len(own), seconds)
    return own
