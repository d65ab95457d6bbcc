"""One digest of a whole set of rows, which recognises the set and says nothing of a single row."""

import hashlib

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, row_block, working_type
from fastrp._core.inputs.sparse_copies import snapshot
from fastrp._core.runtime.costs import COPY_VALUE, HASH_VALUE, in_seconds
from fastrp._core.runtime.team import Team
from fastrp_ext.core.hashes import hash_rows
from fastrp_ext.core.points import Points

# Whether the rows were hashed as sparse ones, the name of their float type, and their SHA-256.
# These are plain values, so that a pickle names no class of this file.
Digest = tuple[bool, str, str]

_BLOCK_VALUES = 1 << 18  # values hashed at a time, which bounds the copy that converts them


def digest_of(X: Matrix, team: Team) -> Digest:
    """Return the digest of the rows of X, which does not depend on their order."""
    return _digest_as(X, sparse.issparse(X), working_type(X).name, team)


def matches(X: Matrix, digest: Digest, team: Team) -> bool:
    """Say whether X holds just the digested rows, in whatever order, container or type."""
    is_sparse, dtype, _ = digest
    return _digest_as(X, is_sparse, dtype, team) == digest


def from_row_hashes(is_sparse: bool, dtype: str, hashes: Array) -> Digest:
    """Return the digest of some rows, given the hash of each. It reads their low 32 bits."""
    return is_sparse, dtype, hashlib.sha256(np.sort(hashes.astype("<u4")).tobytes()).hexdigest()


def _digest_as(X: Matrix, as_sparse: bool, dtype: str, team: Team) -> Digest:
    """Digest the rows after giving them the form and type that their hashes depend on."""
    X, (n, d) = snapshot(X).tocsr() if sparse.issparse(X) else X, X.shape
    hashes = np.empty(n, np.uint64)

    def hash_some(rows: slice) -> None:
        block = row_block(X, rows.start, rows.stop, dtype)
        if sparse.issparse(block) != as_sparse:
            block = sparse.csr_array(block) if as_sparse else block.toarray()
        hash_rows(Points(block), hashes[rows])

    n_values = max(1, X.size if as_sparse else n * d)
    seconds = in_seconds(n_values * (COPY_VALUE + HASH_VALUE))
    team.split(hash_some, n, seconds, most=max(1, _BLOCK_VALUES * n // n_values))
    return from_row_hashes(as_sparse, dtype, hashes)
