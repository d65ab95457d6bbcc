"""An index's rows, as they were given."""

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.runtime.memory import allocate
from fastrp.neighbors._index.segments import IndexContents, Segment, common_type, removed_already


def rows_with_ids(contents: IndexContents, ids: Array) -> Matrix:
    """Return a copy of the rows with these ids, which must be living, in that order."""
    places, parts, is_found = [], [], np.zeros(len(ids), bool)
    for segment in contents.segments:
        rows = segment.rows_of(ids)
        places.append(np.flatnonzero(rows >= 0))
        parts.append(rows[places[-1]])
        is_found[places[-1]] = True
    if not is_found.all():
        raise removed_already(ids[~is_found][0])
    matrices = [each.searcher.points.matrix for each in contents.segments]
    if matrices and sparse.issparse(matrices[0]):
        blocks = list(map(_sparse_rows, contents.segments, parts))
        return sparse.vstack(blocks, "csr")[np.concatenate(places).argsort()]
    dtype = common_type([each.dtype for each in matrices] or [FLOAT64])
    found = allocate((len(ids), contents.d), dtype, "ask for fewer rows at a time")
    for segment, some, rows in zip(contents.segments, places, parts, strict=True):
        found[some] = _dense_rows(segment, rows)
    return found


def _sparse_rows(segment: Segment, rows: Array) -> Matrix:
    return (segment.searcher.points.matrix if segment.given is None else segment.given)[rows]


def _dense_rows(segment: Segment, rows: Array) -> Array:
    block = segment.searcher.points.matrix[rows]
    if segment.given is not None:
        given = segment.given[rows]
        is_changed = np.diff(given.indptr) > 0
        block = block.astype(FLOAT64, copy=False)
        block[is_changed] = given[is_changed].toarray()
    return block
