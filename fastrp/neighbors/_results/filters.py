"""Which rows each query may find, given `where` and the groups."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import quoted
from fastrp._core.numerics.row_blocks import evenly_spread

_POLLED = 64  # rows that are asked for their group; a majority seldom hides from so many
_NO_GROUP = -1  # the code of a query's label that no row has


class Filter(NamedTuple):
    """Query q may find row r if `allowed[r]` and `groups[r] != query_groups[q]`.

    None denies nothing. Only the queries that are `asking` take part in the search at all.
    """

    allowed: Array | None = None  # bool
    groups: Array | None = None  # int64
    query_groups: Array | None = None  # int64; given if `groups` is
    asking: Array | None = None  # bool

    def of_rows(self, rows: slice | Array) -> Filter:
        """Return the filter for a search among some of the rows."""
        if self.allowed is None and self.groups is None:
            return self
        return self._replace(allowed=_some(self.allowed, rows), groups=_some(self.groups, rows))

    def of_queries(self, queries: slice | Array) -> Filter:
        """Return the filter for some of the queries."""
        if self.query_groups is None:
            return self
        return self._replace(
            query_groups=self.query_groups[queries], asking=_some(self.asking, queries)
        )

    def asking_queries(self) -> Array | None:
        """Return the numbers of the queries that take part, or None if all do."""
        return None if self.asking is None else np.flatnonzero(self.asking)

    def n_active(self, m: int) -> int:
        """Return how many of the m queries take part."""
        return m if self.asking is None else int(np.count_nonzero(self.asking))

    def within(self, mask: Array | None) -> Filter:
        """Return a filter that also denies the rows outside `mask`."""
        if mask is None:
            return self
        return self._replace(allowed=mask if self.allowed is None else self.allowed & mask)

    def split(self) -> list[Filter]:
        """Return filters that share the queries out, so that none is denied most `allowed` rows.

        If one group holds most of them, its queries get a filter that allows only the other rows.
        """
        if self.groups is None or self.query_groups is None:
            return [self]
        groups = self.groups if self.allowed is None else self.groups[self.allowed]
        if len(groups) == 0:
            return [self]
        polled = np.sort(groups[evenly_spread(len(groups), _POLLED)])
        commonest = polled[_POLLED // 2]  # if it has a majority
        is_member = self.query_groups == commonest
        if 2 * np.count_nonzero(polled == commonest) <= _POLLED or not is_member.any():
            return [self]
        members = self.within(self.groups != commonest)
        if is_member.all():
            return [members]
        return [members._replace(asking=is_member), self._replace(asking=~is_member)]


NO_FILTER = Filter()


def _some(array: Array | None, places: slice | Array) -> Array | None:
    return None if array is None else array[places]


def places_among(labels: Array, query_labels: Array) -> Array:
    """Return where each query's label is among the rows' sorted, distinct ones."""
    kinds = labels.dtype.kind + query_labels.dtype.kind
    if kinds[0] != kinds[1]:  # NumPy would compare numbers with text as text, or round integers
        labels, query_labels = _as_objects(labels), _as_objects(query_labels)
    try:
        places = labels.searchsorted(query_labels).clip(max=len(labels) - 1)
    except TypeError as error:
        raise TypeError(
            f"query_groups holds {quoted(query_labels[0])} but groups holds "
            f"{quoted(labels[0])}; use labels of one type."
        ) from error
    return np.where(labels[places] == query_labels, places, _NO_GROUP).astype(np.int64)


def _as_objects(labels: Array) -> Array:
    """`astype` would make integers of times in nanoseconds, which then equal no `Timestamp`."""
    return np.fromiter(labels, object) if labels.dtype.kind in "mM" else labels.astype(object)
