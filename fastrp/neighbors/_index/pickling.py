"""An index as it is pickled: its living rows and their ids. Loading rebuilds the rest.

Links cannot be rebuilt, since their audit may need the user's sample. So an index that has any is
pickled as the document that its file would hold.
"""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs import arrays
from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix
from fastrp._core.runtime.team import Team, no_progress
from fastrp._core.scalars import as_count, check_format
from fastrp.neighbors._index.index_file import (
    as_document,
    from_document,
    sparse_fields,
    sparse_rows_in,
)
from fastrp.neighbors._index.segments import IndexContents, Segment
from fastrp.neighbors._metrics import Metric, as_metric
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._serving.tuning import saved_tuning
from fastrp.neighbors._storage import fields
from fastrp.neighbors._storage.fields import Fields
from fastrp_ext.core.points import Points

_FORMAT = 5


def to_state(contents: IndexContents) -> Fields:
    """Return what is stored."""
    team = Team()
    contents.check_file(team)
    if contents.links():
        document = as_document(contents, team, no_progress)
        state = {"format": _FORMAT, "document": document | {"segments": list(document["segments"])}}
    else:
        state = _rows_state(contents, team)
    state["crc32"] = _checksum(state)
    contents.check_file(team, in_full=True)  # so that no damage gets a valid checksum
    return state


def _rows_state(contents: IndexContents, team: Team) -> Fields:
    """The ids are left out while they are 0 to n - 1."""
    if contents.segments:
        points, _, _, given = contents.living_rows(team)
    else:
        points, given = Points(np.empty((0, contents.d)), np.empty(0)), None
    X = points.matrix
    return {
        "format": _FORMAT,
        "metric": contents.metric.given,
        "shape": X.shape,
        "n_columns": contents.n_columns,
        "points": (X.data, X.indices, X.indptr) if points.sparse else X,
        "norms": points.norms,
        "given": None if given is None else sparse_fields(given),
        "ids": None if points.n == contents.n_ids else contents.living_ids(),
        "next_id": contents.n_ids,
        "column_names": contents.column_names,
        "metric_signature": contents.metric.signature(points),
        "tuning": contents.tuning and contents.tuning.fields(),
    }


def _checksum(value: Any, crc: int = 0) -> int:
    """Continue a CRC-32 over a state or a part of one. A function counts by its signature alone."""
    if isinstance(value, dict):
        value = [(key, part) for key, part in value.items() if key != "crc32"]
    if isinstance(value, list | tuple):
        for part in value:
            crc = _checksum(part, crc)
        return crc
    if isinstance(value, np.ndarray):
        crc = _checksum((value.dtype.str, value.shape), crc)
        return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data, crc)
    return crc if callable(value) else zlib.crc32(f"{value};".encode(errors="replace"), crc)


def from_state(state: Fields) -> IndexContents:
    """Return the contents that were stored, if they are sound."""
    fault = "This stored NeighborIndex is damaged"
    with fields.refusing_damage(fault):
        as_count(state["format"], "format")
    check_format(state, _FORMAT, "NeighborIndex")
    with fields.refusing_damage(fault):
        has_checksum = state["format"] >= 4 or "crc32" in state
        if has_checksum and state["crc32"] != _checksum(state):
            raise ValueError("it does not match its checksum")
        if "document" in state:
            return from_document(_aligned(state["document"]), Team())
        state = _in_the_newest_format(state)
        X, n_columns = _checked_rows(state), as_count(state["n_columns"], "n_columns")
        metric, width = as_metric(state["metric"]).for_columns(n_columns, "n_columns")
        fields.require(width == X.shape[1], "n_columns")
        (n, d), n_ids = X.shape, as_count(state["next_id"], "next_id", 0, fields.MOST_IDS)
        ids, norms = _checked_ids(state["ids"], n, n_ids), _checked_norms(state, metric, n)
        given = state["given"] and sparse_rows_in(_aligned(state["given"]), n, d)
        names, tuning = fields.names_in(state, n_columns), saved_tuning(state["tuning"])
        empty = IndexContents(metric, d, n_ids=n_ids, column_names=names, tuning=tuning)
    if state["metric_signature"]:
        metric.check_signature(Points(X), state["metric_signature"])
    if n == 0:
        return empty
    searcher = Searcher.build(Rows(metric.restore(X, norms), metric, Team()))
    return empty._replace(segments=(Segment(searcher, ids, given=given),), n_living=n)


def _aligned(value: Any) -> Any:
    """Return a part of a state with its arrays aligned, as a pickle's own buffers may not be."""
    if isinstance(value, dict):
        return {key: _aligned(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_aligned, value))
    return np.require(value, requirements=["C", "A"]) if isinstance(value, np.ndarray) else value


def _checked_rows(state: Fields) -> Matrix:
    X = state["points"]
    if isinstance(X, tuple):
        X = sparse.csr_array(X, shape=state["shape"])
    X = arrays.as_matrix(X, "X")
    if X.shape != tuple(state["shape"]):
        raise ValueError(f"its points have shape {X.shape}, not {state['shape']}")
    arrays.check_values(X, "X")
    return arrays.row_block(X, 0, X.shape[0], arrays.stored_type(X))


def _checked_ids(stored: Array | None, n: int, n_ids: int) -> range | Array:
    if stored is None:
        fields.require(n == n_ids, "next_id")
        return range(n)
    ids = np.asarray(stored).astype(np.int64, casting="equiv")
    fields.require(ids.shape == (n,) and fields.are_ascending(ids, n_ids), "ids")
    return ids


def _checked_norms(state: Fields, metric: Metric, n: int) -> Array | None:
    if not metric.has_norms:
        return None
    norms = arrays.contiguous(arrays.as_array(state["norms"], "norms"), FLOAT64)
    if norms.shape != (n,) or not (np.isfinite(norms) & (norms >= 0)).all():
        raise ValueError("it lacks a finite norm for each point")
    return norms


def _in_the_newest_format(state: Fields) -> Fields:
    if state["format"] == 1:  # no metric is named; the cosine's rows are divided, and zeros flagged
        if state["blank"] is None:
            state = {**state, "metric": "euclidean", "norms": None}
        else:
            state = {**state, "metric": "cosine", "norms": 1.0 - state["blank"]}
    if state["format"] <= 2:  # an index could not change
        state = {**state, "ids": None, "next_id": as_count(state["shape"][0], "its rows")}
    if state["format"] <= 3:
        state = {**state, "column_names": None, "metric_signature": None}
    if state["format"] <= 4:
        state = {**state, "n_columns": state["shape"][1], "given": None, "tuning": None}
    return state
