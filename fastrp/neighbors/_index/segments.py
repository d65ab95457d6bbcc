"""What an index holds, and how it changes.

`IndexContents` is the whole state of an index at one moment. Nothing in it is ever written to: a
change builds new contents that share most of the old, and the index then swaps one reference. So a
search needs no lock, and a change that fails has changed nothing.

The rows lie in segments, each with a `Searcher` of its own. Ids ascend within a segment and from
each to the next, so searching them in order sends ties to the lower id. The segments are all dense
or all sparse, but their dtypes may differ. A removed row stays in its segment, masked, until the
segment is next rebuilt. The latest dense rows wait in segments that are merely scanned.
The first segments of a tuned index have links, and only `retuning` merges those.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import (
    FLOAT32,
    FLOAT64,
    Array,
    Matrix,
    row_block,
    row_bytes,
    stored_type,
)
from fastrp._core.inputs.column_names import ColumnNames
from fastrp._core.inputs.mostly_zeros import as_sparse
from fastrp._core.numerics.duplicates import MAX_ROWS
from fastrp._core.numerics.row_blocks import pieces
from fastrp._core.runtime.memory import allocate, check_room
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.scan import ScanScreen, scan_seconds
from fastrp.neighbors._search.chunked import indexable_rows
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._serving.links import Links
from fastrp.neighbors._serving.tuning import Tuning
from fastrp.neighbors._storage.mapped_file import MappedFile
from fastrp_ext.core.points import Points

_MOST_REMOVED = 0.25  # share of a segment; rebuilding it then costs three rows for each one removed
# So many segments of one size are merged. More would mean fewer builds, and slower searches.
_FAN_IN, _WAITING_FAN_IN = 6, 3
_MOST_SCANNING = 0.1  # the share by which scanning the waiting rows may lengthen a search
_FREE_TO_WAIT = 128  # rows; so few are scanned about as soon as any index of them is entered


class Unindexed(NamedTuple):
    """A segment's rows, or new ones, without an index."""

    points: Points
    ids: range | Array
    living: Array | None = None
    given: Matrix | None = None


class Segment(NamedTuple):
    """Some rows and their index. At least one of them is living."""

    searcher: Searcher
    ids: range | Array  # of the searcher's points, ascending: a range if consecutive, else int64
    living: Array | None = None  # bool, for each point; None if no row is removed
    given: Matrix | None = None  # the metric's `changed_rows`
    links: Links | None = None  # on the searcher's screen

    @property
    def n_living(self) -> int:
        """The number of rows that are not removed."""
        return len(self.ids) if self.living is None else int(np.count_nonzero(self.living))

    @property
    def living_ids(self) -> Array:
        """The ids of the rows that are not removed."""
        return listed(self.ids) if self.living is None else listed(self.ids)[self.living]

    @property
    def living_mask(self) -> Array:
        """A flag for each of the searcher's points that is not removed."""
        return np.ones(len(self.ids), bool) if self.living is None else self.living

    @property
    def places(self) -> slice | Array:
        """The subscript of its rows in an array over all the ids: a slice, if possible."""
        return slice(self.ids.start, self.ids.stop) if isinstance(self.ids, range) else self.ids

    def ids_of(self, rows: Array) -> Array:
        """Return the ids of some of the searcher's points."""
        return rows + self.ids.start if isinstance(self.ids, range) else self.ids[rows]

    def rows_of(self, ids: Array) -> Array:
        """Return the point that has each id, or -1 if it is removed or not in this segment."""
        rows = ids - self.ids.start if isinstance(self.ids, range) else self.ids.searchsorted(ids)
        rows = rows.clip(0, len(self.ids) - 1)
        is_here = self.ids_of(rows) == ids
        return np.where(is_here if self.living is None else is_here & self.living[rows], rows, -1)

    def unindexed(self) -> Unindexed:
        """Return its rows alone."""
        return Unindexed(self.searcher.points, self.ids, self.living, self.given)


def listed(ids: range | Array) -> Array:
    """Return a segment's ids as an array."""
    return np.arange(ids.start, ids.stop) if isinstance(ids, range) else ids


class IndexContents(NamedTuple):
    """An index at one moment. An empty one has no segments."""

    metric: Metric
    d: int
    segments: tuple[Segment, ...] = ()
    n_ids: int = 0  # the number of ids ever given out, which is also the next row's id
    n_living: int = 0  # in all the segments
    column_names: ColumnNames = None  # those of the first rows that had named columns
    # The least id of a removed row that may have left traces. A screen is fitted to a sample of its
    # segment's rows or of an earlier segment's, so none of the segments before that id holds any.
    first_trace: int | None = None
    file: MappedFile | None = None  # the mapped file that holds the segments' arrays, if any
    tuning: Tuning | None = None  # which `retuning` must keep true after any change

    @property
    def n_columns(self) -> int:
        """The columns of the user's rows, which for bits are more than the d that are stored."""
        return self.metric.n_columns(self.d)

    def links(self) -> list[Links]:
        """Return the links of those segments that have any."""
        return [each.links for each in self.segments if each.links]

    def has_removed_linked_rows(self) -> bool:
        """Say whether a walk may meet a row that is removed."""
        return any(each.links and each.living is not None for each in self.segments)

    def most_merged(self, n_new: int = 0) -> int:
        """Return the most rows that a merge may give, as a mapped index may exceed memory."""
        if not (self.file and self.segments):
            return MAX_ROWS
        size = row_bytes(self.segments[-1].searcher.points.matrix)
        return indexable_rows(self.n_living + n_new, size)

    def check_file(self, team: Team, *, in_full: bool = False) -> None:
        """Refuse to go on if the file is mapped and has changed. Call it before and after work."""
        if self.file:
            self.file.check(team, in_full=in_full)

    def segments_without_traces(self, team: Team) -> Iterator[Segment]:
        """Yield segments of the living rows in which nothing derives from a removed row.

        Those that must be indexed again are cut into as many as memory requires.
        """
        for segment in self.segments:
            if self.first_trace is None or segment.ids[-1] < self.first_trace:
                yield segment
                continue
            points, living = segment.searcher.points, np.flatnonzero(segment.living_mask)
            n_pieces = -(-len(living) // indexable_rows(len(living), row_bytes(points.matrix)))
            for rows in np.array_split(living, n_pieces):
                is_taken = np.zeros(points.n, bool)
                is_taken[rows] = True
                piece = segment.unindexed()._replace(living=is_taken)
                yield _indexed(joined([piece], self.metric, team), (), self.metric, team)

    def living_ids(self) -> Array:
        """Return a new array of the ids of the rows that are not removed, ascending."""
        return np.concatenate([np.empty(0, np.int64), *(each.living_ids for each in self.segments)])

    def living_rows(self, team: Team) -> Unindexed:
        """Return the rows that are not removed, in order of id. There must be some."""
        return joined([each.unindexed() for each in self.segments], self.metric, team)

    def with_rows(self, X: Matrix, team: Team) -> IndexContents:
        """Return these contents and a copy of some checked rows, which get the next ids."""
        n = X.shape[0]
        if self.n_living + n > MAX_ROWS:
            raise ValueError(f"X makes {self.n_living + n} rows; at most {MAX_ROWS} fit one index.")
        if self.segments:
            X = _in_the_form_of(self.segments[0].searcher.points, X)
        else:
            X = row_block(X, 0, n, stored_type(X))
        points = self.metric.prepare(X, team, copy=True)
        return self.with_points(points, team, self.metric.changed_rows(X, points, team))

    def with_points(self, points: Points, team: Team, given: Matrix | None = None) -> IndexContents:
        """Do `with_rows` for a prepared copy, which is dense if the segments are."""
        new = Unindexed(points, range(self.n_ids, self.n_ids + points.n), given=given)
        sizes = [*(each.n_living for each in self.segments), points.n]
        n_indexed, n_linked = _n_indexed(self.segments), len(self.links())  # these come first
        n_waiting_rows = sum(sizes[n_indexed:])
        most = self.most_merged(points.n)
        mergeable = [*sizes[n_linked:n_indexed], n_waiting_rows]
        n_kept = n_linked + n_left_unmerged(mergeable, _FAN_IN, most)
        may_wait = n_kept == n_indexed and _may_wait(n_waiting_rows, self.segments[:n_indexed])
        if may_wait:
            n_kept += n_left_unmerged(sizes[n_indexed:], _WAITING_FAN_IN, most)
        kept = self.segments[:n_kept]
        rows = joined([*map(Segment.unindexed, self.segments[n_kept:]), new], self.metric, team)
        last = _waiting(rows, self.metric) if may_wait else _indexed(rows, kept, self.metric, team)
        return self._replace(
            segments=(*kept, last), n_ids=self.n_ids + points.n, n_living=self.n_living + points.n
        )

    def without(self, ids: Array, team: Team) -> IndexContents:
        """Return these contents less some distinct, ascending ids, which must all be living."""
        firsts = [each.ids[0] for each in self.segments[1:]]
        if len(ids) and not self.segments:
            raise removed_already(ids[0])
        ids_by_segment = np.split(ids, ids.searchsorted(firsts))
        # All are checked before any is rebuilt.
        marked = list(map(_marked, self.segments, ids_by_segment))
        segments: list[Segment] = []
        for segment in marked:
            if segment.n_living >= (1 - _MOST_REMOVED) * len(segment.ids):
                segments.append(segment)
            elif segment.n_living:
                rows = joined([segment.unindexed()], self.metric, team)
                segments.append(_indexed(rows, segments, self.metric, team))
        traces = [*ids[:1].tolist(), *([] if self.first_trace is None else [self.first_trace])]
        return self._replace(
            segments=tuple(segments),
            n_living=self.n_living - len(ids),
            first_trace=min(traces, default=None),
        )


def _marked(segment: Segment, ids: Array) -> Segment:
    """Return a segment in which these ids are removed."""
    if len(ids) == 0:
        return segment
    living, rows = segment.living_mask.copy(), segment.rows_of(ids)
    if rows.min() < 0:
        raise removed_already(ids[rows.argmin()])
    living[rows] = False
    return segment._replace(living=living)


def removed_already(missing: int) -> ValueError:
    """Return the error for an id that is no longer in the index."""
    return ValueError(f"ids holds {missing}, which was removed already; index.ids lists the rest.")


def _n_indexed(segments: Sequence[Segment]) -> int:
    """Return how many segments come before those that wait to be indexed."""
    count, n_rows = len(segments), 0
    while count and not segments[count - 1].searcher.screen.is_an_index:
        n_rows += segments[count - 1].n_living
        if not _may_wait(n_rows, segments[: count - 1]):  # they were given a scan by choice
            break
        count -= 1
    return count


def _may_wait(n: int, indexed: Sequence[Segment]) -> bool:
    """Say whether scanning n more rows adds little to a search of some segments."""
    if not indexed or indexed[0].searcher.points.sparse:
        return False
    first = indexed[0].searcher
    if not first.metric.screens_pay(first.points.n, first.points.d):
        return False
    scanning = scan_seconds(n, first.points.d)
    searching = sum(each.searcher.screen.query_seconds for each in indexed)
    return n <= _FREE_TO_WAIT or scanning <= _MOST_SCANNING * searching


def n_left_unmerged(sizes: list[int], fan_in: int, most: int) -> int:
    """Return how many of the leading segments stay as they are; the others become one.

    A segment is merged once it and the later ones are `fan_in` times its size. So a row is copied
    only when its segment grows by that factor, and there are logarithmically many segments.
    No merge gives more than `most` rows.
    """
    remaining = sum(sizes)
    for place, size in enumerate(sizes[:-1]):
        if fan_in * size <= remaining <= most:
            return place
        remaining -= size
    return len(sizes) - 1


def _waiting(rows: Unindexed, metric: Metric) -> Segment:
    return Segment(Searcher(ScanScreen(rows.points, metric)), rows.ids, given=rows.given)


def _indexed(rows: Unindexed, older: Sequence[Segment], metric: Metric, team: Team) -> Segment:
    builder = older[-1].searcher.screen.builder_for(rows.points) if older else None
    searcher = Searcher.build(Rows(rows.points, metric, team), builder=builder)
    return Segment(searcher, rows.ids, given=rows.given)


def joined(sources: Sequence[Unindexed], metric: Metric, team: Team) -> Unindexed:
    """Return the living rows of some sources together. Their prepared values do not change."""
    if len(sources) == 1 and sources[0].living is None:
        return sources[0]

    def living(source: Unindexed, values: Any) -> Any:
        return values if source.living is None else values[source.living]

    ids, norms = np.concatenate([living(source, listed(source.ids)) for source in sources]), None
    if metric.has_norms:
        norms = np.concatenate([living(source, source.points.norms) for source in sources])
    dtype = common_type([source.points.matrix.dtype for source in sources])
    if sources[0].points.sparse:
        X = sparse.vstack(
            [living(source, source.points.matrix) for source in sources], "csr", dtype
        )
    else:
        X = _stacked(sources, len(ids), dtype, team)
    span, given = range(ids[0], ids[-1] + 1), None
    if any(source.given is not None for source in sources):
        given = sparse.vstack([living(source, _given(source)) for source in sources], "csr")
    return Unindexed(metric.restore(X, norms), span if len(span) == len(ids) else ids, None, given)


def _given(source: Unindexed) -> Matrix:
    if source.given is not None:
        return source.given
    X = source.points.matrix
    return X if source.points.sparse else sparse.csr_array(X.shape)


def common_type(dtypes: list[np.dtype[Any]]) -> np.dtype[Any]:
    """Return a stored type that holds the values of all these."""
    if len(set(dtypes)) == 1:
        return dtypes[0]
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def _stacked(sources: Sequence[Unindexed], n: int, dtype: np.dtype[Any], team: Team) -> Array:
    """Copy n living dense rows into one array, with no other copy on the way."""
    X = allocate((n, sources[0].points.d), dtype, "remove rows, or keep several indexes")
    tasks, start = [], 0
    for points, _, living, _ in sources:
        rows = np.arange(points.n) if living is None else np.flatnonzero(living)
        for some in pieces(rows, points.matrix):
            taken = slice(some[0], some[-1] + 1) if living is None else some
            tasks.append((X[start : start + len(some)], points.matrix, taken))
            start += len(some)
    team.map(lambda task: np.copyto(task[0], task[1][task[2]]), tasks)
    return X


def _in_the_form_of(points: Points, X: Matrix) -> Matrix:
    """Return checked rows dense or sparse as `points` are, and in their type if it is enough."""
    X, dtype = row_block(X, 0, X.shape[0], stored_type(X)), points.matrix.dtype
    if points.sparse and isinstance(X, np.ndarray):
        X = as_sparse(X)
    elif not points.sparse and not isinstance(X, np.ndarray):
        way_out = "this index keeps dense rows, so build it from a sparse matrix instead"
        check_room(X, "X", points.d * X.dtype.itemsize, way_out)
        X = X.toarray()
    if X.dtype == dtype or X.dtype.itemsize < dtype.itemsize:
        return X
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = X.astype(dtype)
    is_same = np.array_equal(narrow.data, X.data) if points.sparse else np.array_equal(narrow, X)
    return narrow if is_same else X
