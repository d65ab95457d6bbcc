"""Finds equal rows. Rows are equal by value: neither the sign of a zero nor storing one counts."""

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, row_block, stored_type
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.runtime.costs import HASH_ROW, HASH_VALUE, in_seconds
from fastrp._core.runtime.team import Team
from fastrp_ext.core.hashes import first_with_hash, hash_rows, link_copies
from fastrp_ext.core.points import Points

MAX_ROWS = 2**31 - 1  # the table of hashes, and an index, number rows in 32 bits
_CONVERTED = 1 << 20  # values hashed at a time, in case they must be converted first


class Copies(NamedTuple):
    """The first of each set of equal rows, and for each row its next copy or -1, if any repeat."""

    distinct: Array
    next_copy: Array | None


def first_copies(X: Matrix, team: Team) -> Array:
    """Return for each row of a checked array or CSR matrix the first row that equals it."""
    n = X.shape[0]
    if n > MAX_ROWS:
        raise ValueError(f"X has {n} rows; at most {MAX_ROWS} fit one index.")
    hashes = np.empty(n, np.uint64)

    def hash_some(rows: slice) -> None:
        hash_rows(Points(row_block(X, rows.start, rows.stop, stored_type(X))), hashes[rows])

    def separate_collisions(rows: Array) -> None:
        collided = rows[(X[rows] != X[first[rows]]).sum(axis=1) > 0]
        first[collided] = collided

    seconds = in_seconds(n * HASH_ROW + X.size * HASH_VALUE)
    team.split(hash_some, n, seconds, most=max(1, _CONVERTED * n // max(X.size, 1)))
    first = first_with_hash(hashes)
    team.map(separate_collisions, pieces(np.flatnonzero(first != np.arange(n)), X))
    return first


def find_copies(X: Matrix, team: Team) -> Copies:
    """Return the sets of equal rows of a checked array or CSR matrix, as linked lists."""
    first = first_copies(X, team)
    distinct = np.flatnonzero(first == np.arange(len(first)))
    return Copies(distinct, link_copies(first) if len(distinct) < len(first) else None)
