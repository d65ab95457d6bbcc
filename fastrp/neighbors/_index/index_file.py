"""An index as it is saved: its segments with their screens, so that loading builds nothing."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array, Matrix, check_values
from fastrp._core.numerics.duplicates import MAX_ROWS
from fastrp._core.runtime.memory import spare_memory
from fastrp._core.runtime.team import Advance, Team
from fastrp._core.scalars import as_count, check_format
from fastrp.neighbors._index.retuning import without_traces
from fastrp.neighbors._index.segments import IndexContents, Segment
from fastrp.neighbors._metrics import Metric, as_metric
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.layouts import saved_screen, screen_fields
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._serving.links import Links
from fastrp.neighbors._serving.tuning import saved_tuning
from fastrp.neighbors._storage.fields import (
    ANY,
    MOST_IDS,
    Fields,
    are_ascending,
    are_ascending_lists,
    array_in,
    names_in,
    refusing_damage,
    require,
)
from fastrp.neighbors._storage.npz import ArchiveReader, write_archive
from fastrp.neighbors._storage.replacement import replacing

_FORMAT = 3
_DENSE_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.float16, np.float32, np.float64)
_ALWAYS_FITS = 1 << 26  # bytes; finding the spare memory takes longer than reading a small file


def save_contents(contents: IndexContents, path: Path, team: Team) -> None:
    """Replace the file at `path` in one step."""
    if contents.metric.is_users_code:
        raise TypeError(
            f"metric={contents.metric.name} is a function, and a saved index holds no code; "
            "pickle the index instead."
        )
    contents.check_file(team)
    with team.bar("Saving", contents.n_living) as advance, replacing(path) as file:
        write_archive(file, as_document(contents, team, advance))
        contents.check_file(team, in_full=True)  # so that no damage gets a valid checksum


def as_document(contents: IndexContents, team: Team, advance: Advance) -> Fields:
    """Return all that is saved. Its segments come from an iterator, which may build them."""
    if contents.links() and contents.first_trace is not None:
        contents = without_traces(contents, team)

    def segments() -> Iterator[Fields]:
        for segment in contents.segments_without_traces(team):
            yield _segment_fields(segment)
            advance(len(segment.ids))
            del segment  # before the next is built

    return {
        "format": _FORMAT,
        "metric": contents.metric.name,
        "n_columns": contents.n_columns,
        "column_names": contents.column_names,
        "next_id": contents.n_ids,
        "tuning": contents.tuning and contents.tuning.fields(),
        "segments": segments(),
    }


def _segment_fields(segment: Segment) -> Fields:
    points, ids = segment.searcher.points, segment.ids
    return {
        "ids": {"start": ids.start, "stop": ids.stop} if isinstance(ids, range) else ids,
        "points": sparse_fields(points.matrix) if points.sparse else points.matrix,
        "norms": points.norms,
        "given": None if segment.given is None else sparse_fields(segment.given),
        "screen": screen_fields(segment.searcher.screen),
        "links": segment.links and segment.links.fields(),
    }


def sparse_fields(X: Matrix) -> Fields:
    """Return the arrays of a CSR matrix."""
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr}


def load_contents(path: Path, mapped: bool, team: Team) -> IndexContents:
    """Return what a file holds, if it is sound."""
    with open(path, "rb") as file:
        fault = f"{str(path)!r} is truncated or damaged, or is not a saved NeighborIndex"
        with refusing_damage(fault):
            archive = ArchiveReader(file)
            as_count(archive.manifest["format"], "format")
        check_format(archive.manifest, _FORMAT, "NeighborIndex")
        too_large = ValueError(
            f"{str(path)!r} takes {archive.size / 1e9:,.1f} GB, more than memory holds; "
            "load it with mmap=True."
        )
        if not mapped and archive.size > _ALWAYS_FITS and archive.size > spare_memory():
            raise too_large
        try:
            with refusing_damage(fault):
                document, source = archive.document(team, mapped=mapped)
                contents = from_document(document, team)._replace(file=source)
        except MemoryError:
            if mapped:
                raise
            raise too_large from None
    contents.check_file(team)
    return contents


def from_document(document: Fields, team: Team) -> IndexContents:
    """Undo `as_document`, and check the result."""
    n_columns = as_count(document["n_columns"], "n_columns")
    metric, d = as_metric(document["metric"]).for_columns(n_columns, "n_columns")
    n_ids = as_count(document["next_id"], "next_id", 0, MOST_IDS)
    segments = tuple(_segment(fields, metric, d, n_ids, team) for fields in document["segments"])
    require(all(a.ids[-1] < b.ids[0] for a, b in pairwise(segments)), "ids")
    require(len({each.searcher.points.sparse for each in segments}) <= 1, "points")
    n_living = sum(each.n_living for each in segments)
    if document["format"] == 1:  # its screens may have been fitted to rows that are gone
        return IndexContents(
            metric, d, segments, n_ids, n_living, None, 0 if n_living < n_ids else None
        )
    tuning = saved_tuning(document["tuning"]) if document["format"] >= 3 else None
    contents = IndexContents(
        metric, d, segments, n_ids, n_living, names_in(document, n_columns), tuning=tuning
    )
    n_linked = sum(fields.get("links") is not None for fields in document["segments"])
    require(tuning or n_linked == 0, "links")
    if tuning and not (n_linked and all(each.links for each in segments[:n_linked])):
        # Any links are another release's, so the efforts say nothing.
        segments = tuple(each._replace(links=None) for each in segments)
        return contents._replace(segments=segments, tuning=tuning._replace(efforts={}))
    return contents


def _segment(fields: Fields, metric: Metric, d: int, n_ids: int, team: Team) -> Segment:
    ids, living, norms = _ids(fields, n_ids), None, None
    n = as_count(len(ids), "the number of ids", 1, MAX_ROWS)
    if fields.get("living") is not None:  # only format 1 holds removed rows
        living = array_in(fields, "living", bool, n)
        require(living.view(np.uint8).max() == 1, "living")
    if metric.has_norms:
        norms = array_in(fields, "norms", np.float64, n)
        require(norms.min() >= 0 and norms.max() < np.inf, "norms")
    if isinstance(fields["points"], dict):
        X = sparse_rows_in(fields["points"], n, d)
    else:
        X = array_in(fields, "points", _DENSE_TYPES, n, d)
    require(not metric.counts_bits or X.dtype == np.uint8, "points")
    given = None if fields.get("given") is None else sparse_rows_in(fields["given"], n, d)
    if screen := saved_screen(fields["screen"], X, norms, metric):
        links = Links.from_fields(fields.get("links"), screen)
        return Segment(Searcher(screen), ids, living, given, links)
    check_values(X, "points", team)
    searcher = Searcher.build(Rows(metric.restore(X, norms), metric, team))
    return Segment(searcher, ids, living, given)


def _ids(fields: Fields, n_ids: int) -> range | Array:
    if isinstance(fields["ids"], dict):
        return range(*(as_count(fields["ids"][end], "ids", 0, n_ids) for end in ("start", "stop")))
    ids = array_in(fields, "ids", np.int64, ANY)
    require(are_ascending(ids, n_ids), "ids")
    return ids


def sparse_rows_in(fields: Fields, n: int, d: int) -> Matrix:
    """Undo `sparse_fields`, and check the result."""
    data = array_in(fields, "data", (np.float32, np.float64), ANY)
    indices = array_in(fields, "indices", (np.int32, np.int64), len(data))
    indptr = array_in(fields, "indptr", (np.int32, np.int64), n + 1)
    require(are_ascending_lists(indptr, indices, d), "indptr and indices")
    X = sparse.csr_array((data, indices, indptr), shape=(n, d))
    check_values(X, "points")
    return X
