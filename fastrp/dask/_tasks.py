"""What the tasks of `fastrp.dask` do. Each uses one thread, since Dask runs one on every core."""

import threading
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastrp._core.bits import Bits
from fastrp._core.inputs.arrays import (
    Array,
    Matrix,
    as_array,
    as_matrix,
    check_values,
    contiguous,
    row_bytes,
    stored_type,
)
from fastrp._core.inputs.bit_rows import as_bits
from fastrp._core.inputs.column_names import ColumnNames, check_column_names, column_names
from fastrp._core.inputs.dask_arrays import first_row, sliceable
from fastrp._core.inputs.labels import as_labels
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.messages import rows_from
from fastrp._core.runtime.team import Team
from fastrp.neighbors._index.query import given_queries, nearest_in_contents
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._search.chunked import ROW_OVERHEAD, nearest_in_pieces
from fastrp.projection import Projection

NO_NEIGHBOR = complex(np.inf, -1)  # as a result of `neighbors`

# A kept chunk holds its rows, and an index of at most three times their size (docs/promises.md).
_KEPT_COPIES = 4
_KEPT_BYTES_A_ROW = 64  # 32 for the index, and 32 for class codes and row numbers

_CODE_SHARE = 0.6  # the most that a dense row's code takes, over the row in the working type


def check(
    name: str, R: Projection | None, dtype: DTypeLike, block: Matrix, block_info: Any = None
) -> Matrix:
    """Return one chunk of a search's X or Q, checked, and projected if there is an R."""
    start, stop = block_info[0]["array-location"][0]
    with rows_from(start):
        block = as_matrix(block, name, shared=True)
        _check_length(name, block, start, stop - start)
        if R is None or name == "Q":  # a projection checks its input too, but calls it X
            check_shared_values(block, name)
        if R is None:
            return sliceable(block)
        block = R(block, dtype=dtype, workers=1)
        check_values(block, f"projection({name})")
        return block


def pack(name: str, n_bits: int | None, block: Matrix, block_info: Any = None) -> Array:
    """Return one chunk's bytes, from rows of 0 and 1 or else from the words that hold `n_bits`."""
    with rows_from(first_row(block_info)):
        return as_bits(block if n_bits is None else Bits(block, n_bits), name).packed


def check_partition(name: str, declared: ColumnNames, frame: Any) -> Any:
    """Return a partition of a Dask DataFrame, if it has the columns that the whole declares."""
    check_column_names(column_names(frame), declared, f"A partition of {name}", name)
    return frame


def check_mask(block: Array, block_info: Any = None) -> Array:
    """Return one chunk of `where`, if none of its own values is masked."""
    with rows_from(first_row(block_info)):
        return as_array(block, "where")


def classes_of(name: str, labels: Array, start: int, length: int) -> Array:
    """Return the distinct labels in the chunk that begins at row `start`."""
    _check_length(name, labels, start, length)
    with rows_from(start):
        return as_labels(labels, length, name)[0]


def _check_length(name: str, block: Matrix, start: int, length: int) -> None:
    """Refuse a chunk that would shift the row numbers of all that follow it."""
    if block.shape[0] != length:
        raise ValueError(
            f"The chunk at row {start} of {name} has {block.shape[0]} rows, but {name}.chunks says "
            f"{length}; call {name}.compute_chunk_sizes() first."
        )


class Chunk:
    """Some rows of X, from its row `start`, which each search indexes for itself.

    `classes` maps each class's code to its rows. Without labels, all the rows are class 0.
    """

    def __init__(self, X: Matrix, codes: Array | None, start: int, metric: Metric) -> None:
        self.X, self.codes, self.start, self.metric = X, codes, start, metric
        self.classes: dict[int, Array | None] = {0: None} if X.shape[0] else {}
        if codes is not None:
            self.classes = {code: np.flatnonzero(codes == code) for code in np.unique(codes)}

    def nearest(
        self, code: int, Q: Matrix, count: int, own: Array | None, filter: Filter
    ) -> tuple[Array, Array]:
        """Return the keys and places of the nearest rows in a class, but for each query's `own`."""
        among = self.classes[code]
        return nearest_in_pieces(
            self.X, Q, count, self.metric, Team(1), excluded=own, among=among, filter=filter
        )

    def __sizeof__(self) -> int:
        """Tell Dask what it holds, so that it can spill it."""
        n = self.X.shape[0]
        return n and int(n * row_bytes(self.X))


class KeptChunk(Chunk):
    """A chunk whose indexes serve every search. Dask's threads may share it.

    It pickles as its rows alone, and a loaded copy builds its indexes when first searched.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._contents: dict[int, IndexContents] = {}
        self._lock = threading.Lock()

    def contents(self, code: int) -> IndexContents:
        with self._lock:
            if code not in self._contents:
                rows = self.classes[code]
                X = self.X if rows is None else self.X[rows]
                points = self.metric.prepare(X, Team(1))
                self._contents[code] = IndexContents(self.metric, points.d).with_points(
                    points, Team(1)
                )
            return self._contents[code]

    def nearest(
        self, code: int, Q: Matrix, count: int, own: Array | None, filter: Filter
    ) -> tuple[Array, Array]:
        query_set = given_queries(Q, filter)._replace(own_ids=own)
        return nearest_in_contents(self.contents(code), query_set, count, Team(1))

    def __sizeof__(self) -> int:
        n = self.X.shape[0]
        if not isinstance(self.X, np.ndarray):
            return n and kept_bytes(n, row_bytes(self.X))
        copied = self.X.size * stored_type(self.X).itemsize  # if converted, or cut into classes
        return self.X.nbytes + copied + int(n * (_CODE_SHARE * row_bytes(self.X) + ROW_OVERHEAD))

    def __reduce__(self) -> tuple[Any, ...]:
        return KeptChunk, (self.X, self.codes, self.start, self.metric)


def kept_bytes(n: int, size: float) -> int:
    """Bound the memory of a `KeptChunk` whose n rows take `size` bytes each in the working type."""
    return int(n * (_KEPT_COPIES * size + _KEPT_BYTES_A_ROW))


def index(
    keep: bool, metric: Metric, X: Matrix, codes: Array | None = None, *, block_info: Any
) -> Chunk:
    """Make one chunk ready to be searched, building its indexes now if they are to be kept."""
    arguments = X, codes, first_row(block_info), metric
    with rows_from(first_row(block_info)):
        metric.check_underflow(X, "X", Team(1))
    if not keep:
        return Chunk(*arguments)
    chunk = KeptChunk(*arguments)
    for code in chunk.classes:
        chunk.contents(code)
    return chunk


def search(
    task: Callable[..., Array], first: int | None, chunk: Chunk, Q: Matrix, *filters: Any
) -> Array:
    """Run `task` on one chunk. If the queries are rows of X, they begin at its row `first`.

    `filters` are the fields of a `Filter`, each as a matrix of one column, or None.
    """
    fields = [None if each is None else contiguous(each[:, 0], each.dtype) for each in filters]
    own = None if first is None else np.arange(Q.shape[0]) + (first - chunk.start)
    return task(chunk, Q, own, Filter(*fields))[None]


def neighbors(count: int, chunk: Chunk, Q: Matrix, own: Array | None, filter: Filter) -> Array:
    """Return key + 1j * index, since NumPy sorts complex numbers by key and then by index."""
    best = np.full((Q.shape[0], count), NO_NEIGHBOR)
    if chunk.classes:
        keys, places = chunk.nearest(0, Q, count, own, filter)
        best.real, best.imag = keys, np.where(places < 0, -1, places + chunk.start)
    return best


def by_class(count: int, chunk: Chunk, Q: Matrix, own: Array | None, filter: Filter) -> Array:
    """Return the key of each class's nearest row; infinity for those that the chunk lacks."""
    keys = np.full((Q.shape[0], count), np.inf)
    for code, rows in chunk.classes.items():
        assert rows is not None
        places = None if own is None else np.where(np.isin(own, rows), rows.searchsorted(own), -1)
        keys[:, code] = chunk.nearest(code, Q, 1, places, filter)[0][:, 0]
    return keys


def merge_neighbors(a: Array, b: Array) -> Array:
    """Return each query's best among two results of `neighbors`."""
    return np.sort(np.concatenate([a, b], axis=1))[:, : a.shape[1]].copy()


def fold(merge: Callable[[Array, Array], Array], parts: Any, axis: Any, keepdims: bool) -> Array:
    """Merge a list of results, each with a leading axis of length 1, as `da.reduction` asks."""
    best = reduce(merge, (part[0] for part in (parts if isinstance(parts, list) else [parts])))
    return best[None] if keepdims else best


def distances(best: Array, metric: Metric) -> Array:
    """Return the distances that the keys of a merged result stand for."""
    return metric.to_distances(best.real.copy())
