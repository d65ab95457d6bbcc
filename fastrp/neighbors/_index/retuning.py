"""Gives an index its links and efforts, and keeps them true through its changes.

New rows are searched exactly and removed ones count as filtered out, so most changes leave the
efforts true as they are. They are measured again whenever the linked segments are others.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.memory import memory_limit, room_under_limits
from fastrp._core.runtime.team import Advance, Team, no_progress
from fastrp.neighbors._approximate.search import suits_lists
from fastrp.neighbors._index.rows import rows_with_ids
from fastrp.neighbors._index.segments import IndexContents, Segment, joined, listed, n_left_unmerged
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._serving.audit import Audit
from fastrp.neighbors._serving.effort import Effort
from fastrp.neighbors._serving.linking import link, linking_bytes
from fastrp.neighbors._serving.links import Links
from fastrp.neighbors._serving.tuning import Tuning

_LEAST_LINKED = 8192  # rows; fewer are searched exactly about as soon
# Rows that are searched exactly get links once this share of the index has changed, since all of it
# is then audited.
_MOST_SCANNED = 1 / 64
_FAN_IN = 2  # of linked segments, since a query walks through each of them
_MOST_CHANGED = 1 / 8  # of the rows, before those that stand in for the queries are drawn again
_TIMED_QUERIES = 200  # whose walks show whether links are quicker than the exact search
_LONE_QUERY = 2  # the least by which an exact query takes longer alone than among many


def tuned(contents: IndexContents, tuning: Tuning, team: Team, advance: Advance) -> IndexContents:
    """Return the contents with this tuning: in one linked segment, if links prove quicker."""
    segments = contents.segments
    is_linked = len(segments) == 1 and segments[0].links and contents.first_trace is None
    if not is_linked and _may_link(contents, tuning) and not _has_room(segments):
        raise ValueError(
            f"Linking {contents.n_living:,} rows of {contents.d} columns takes more than memory "
            "holds; tune several smaller indexes."
        )
    renewed = _renewed(contents._replace(tuning=tuning), 1 if is_linked else 0, team)
    advance(contents.n_living)
    return renewed


def kept_tuned(before: IndexContents, after: IndexContents, team: Team) -> IndexContents:
    """Return the contents `after` a change, with a tuning that holds for them."""
    if before.tuning is None:
        return after
    n_added = after.n_ids - before.n_ids
    n_removed = before.n_living + n_added - after.n_living
    tuning = before.tuning._replace(n_changed=before.tuning.n_changed + n_added + n_removed)
    after, has_lost_links = after._replace(tuning=tuning), before.links() != after.links()
    if not tuning.can_measure:
        if not has_lost_links:
            return after
        warnings.warn(
            "Removed rows took some links with them, and the tuning's sample Q was not stored, "
            "so the index that results answers exactly; tune it again to make it quick.",
            stacklevel=_level_of_caller(),
        )
        return _exact(after, team)
    if not before.links():  # they are tried again whenever the index may have become another
        return _renewed(after, 0, team) if tuning.n_changed >= tuning.n_measured else after
    sizes = [each.n_living for each in after.segments]
    n_walked = len(list(takewhile(partial(_is_walked, tuning), after.segments)))
    n_scanned = sum(sizes[n_walked:])
    is_due = min(n_scanned, tuning.n_changed) >= max(_LEAST_LINKED, _MOST_SCANNED * after.n_living)
    if has_lost_links or is_due:
        n_kept = n_left_unmerged([*sizes[:n_walked], n_scanned], _FAN_IN, after.most_merged())
        return _renewed(after, n_kept, team)
    if tuning.uses_own_rows and tuning.n_changed > _MOST_CHANGED * tuning.n_measured:
        return _renewed(after, len(sizes), team)
    return after


def _level_of_caller() -> int:
    """Return the `stacklevel` of the user's line, since Python shows a warning once for each."""
    names = [each.frame.f_globals.get("__name__", "") for each in inspect.stack(0)]
    return len(list(takewhile(lambda name: name.startswith("fastrp."), names)))


def _is_walked(tuning: Tuning, segment: Segment) -> bool:
    """Say whether a segment has links, and so few removed rows that queries can follow them."""
    effort = tuning.effort(tuning.n_neighbors, is_filtered=segment.living is not None)
    return bool(segment.links and effort and len(effort.levels(segment.living)))


def _may_link(contents: IndexContents, tuning: Tuning) -> bool:
    if not tuning.can_measure or contents.n_living < _LEAST_LINKED:
        return False
    return suits_lists(contents.segments[0].searcher.points.matrix, contents.metric)


def _has_room(segments: Sequence[Segment]) -> bool:
    """Say whether memory allows linking some segments as one."""
    size = sum(each.n_living * linking_bytes(each.searcher.points.d) for each in segments)
    return size <= min(memory_limit(), room_under_limits())


def without_traces(contents: IndexContents, team: Team) -> IndexContents:
    """Return linked contents in which nothing derives from a removed row."""
    segments = tuple(contents.segments_without_traces(team))
    return kept_tuned(contents, contents._replace(segments=segments, first_trace=None), team)


def _renewed(contents: IndexContents, n_kept: int, team: Team) -> IndexContents:
    """Link all but the first `n_kept` segments as one, and measure the efforts."""
    assert contents.tuning is not None
    tuning = contents.tuning._replace(efforts={}, n_measured=contents.n_living, n_changed=0)
    contents = contents._replace(tuning=tuning)
    if not _may_link(contents, tuning):
        return _exact(contents, team)
    for_links, for_sample = np.random.default_rng([tuning.seed, contents.n_ids]).spawn(2)
    Q, own_ids = _sample(contents, tuning, for_sample)
    linked = _linked(contents, n_kept, own_ids, for_links, team)
    if not linked.links():
        return _exact(contents, team)
    own_rows = [each.rows_of(own_ids) for each in linked.segments if each.links and len(own_ids)]
    pairs = zip(contents.segments, linked.segments, strict=False)  # the last may be a merged one
    searchers = [_quickest_searcher(old, new) for old, new in pairs if new.links]
    audit = Audit(
        linked.links(),
        Q,
        tuning.n_neighbors,
        team,
        for_filters=True,
        own_rows=own_rows,
        searchers=searchers,
    )
    efforts = {
        (is_filtered, is_fewer): effort
        for is_filtered in (False, True)
        for is_fewer in ((False, True) if tuning.n_neighbors > 1 else (False,))
        if (effort := audit.least_effort(tuning.recall, is_filtered=is_filtered, is_fewer=is_fewer))
    }
    exact_seconds = sum(each.searcher.screen.query_seconds for each in contents.segments)
    plain = efforts.get((False, False))
    if not plain or _walk_seconds(linked.links(), Q, plain, team) > _LONE_QUERY * exact_seconds:
        return _exact(contents, team)
    return linked._replace(tuning=tuning._replace(efforts=efforts))


def _quickest_searcher(old: Segment, linked: Segment) -> Searcher:
    """Return an exact search of the linked rows. One from before the links can skip codes."""
    has_same_rows = old.living is None and len(old.ids) == len(linked.ids)
    return old.searcher if has_same_rows else linked.searcher


def _exact(contents: IndexContents, team: Team) -> IndexContents:
    """Return tuned contents without efforts, and with the exact search's own screens again."""
    assert contents.tuning is not None

    def unlinked(segment: Segment) -> Segment:
        points = contents.metric.restore(
            segment.searcher.points.matrix, segment.searcher.points.norms
        )
        return segment._replace(
            searcher=Searcher.build(Rows(points, contents.metric, team)), links=None
        )

    segments = tuple(unlinked(each) if each.links else each for each in contents.segments)
    return contents._replace(segments=segments, tuning=contents.tuning._replace(efforts={}))


def _linked(
    contents: IndexContents, n_kept: int, own_ids: Array, rng: np.random.Generator, team: Team
) -> IndexContents:
    kept, merged = contents.segments[:n_kept], contents.segments[n_kept:]
    if sum(each.n_living for each in merged) < _LEAST_LINKED or not _has_room(merged):
        return contents
    rows = joined([each.unindexed() for each in merged], contents.metric, team)
    links = link(Rows(rows.points, contents.metric, team), np.isin(listed(rows.ids), own_ids), rng)
    segment = Segment(Searcher(links.screen), rows.ids, given=rows.given, links=links)
    trace = contents.first_trace
    has_trace = trace is not None and bool(kept) and trace <= kept[-1].ids[-1]
    return contents._replace(segments=(*kept, segment), first_trace=trace if has_trace else None)


def _sample(
    contents: IndexContents, tuning: Tuning, rng: np.random.Generator
) -> tuple[Matrix, Array]:
    """Return the queries to audit, and their ids if they are the index's own rows."""
    if tuning.sample is not None:
        return tuning.sample, np.empty(0, np.int64)
    ids = rng.choice(contents.living_ids(), tuning.sample_size)
    return rows_with_ids(contents, ids), ids


def _walk_seconds(linked: list[Links], Q: Matrix, effort: Effort, team: Team) -> float:
    """Return what the walks of one query should take."""
    some, levels, seconds = Q[:_TIMED_QUERIES], effort.levels(), 0.0
    for links in linked:
        best = BestSoFar(*no_neighbors(some.shape[0], effort.n_neighbors))
        seconds += links.merge_nearest(some, best, levels, team, no_progress) * links.node_seconds
    return seconds / some.shape[0]
