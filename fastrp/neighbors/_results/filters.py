"""Which rows each query may find, given `where` and the groups."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import quoted
from fastrp._core.numerics.row_blocks import evenly_spread

_SAMPLED_ROWS = 64  # a group that holds most of the rows seldom has a minority among so many
_NO_GROUP = -1  # the code of a query's label that no row has


class Filter(NamedTuple):
    """Query q may find row r if `allowed[r]` and `groups[r] != query_groups[q]`.

    A field that is None denies nothing. Only the `active` queries take part in the search.
    """

    allowed: Array | None = None  # bool
    groups: Array | None = None  # int64
    query_groups: Array | None = None  # int64; given if `groups` is
    active: Array | None = None  # bool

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
            query_groups=self.query_groups[queries], active=_some(self.active, queries)
        )

    def active_queries(self, wanted: Array | None = None) -> Array | None:
        """Return the numbers of the queries that take part and are `wanted`, or None for all."""
        flags = _both(self.active, wanted)
        return None if flags is None else np.flatnonzero(flags)

    def n_active(self, m: int) -> int:
        """Return how many of the m queries take part."""
        return m if self.active is None else int(np.count_nonzero(self.active))

    def within(self, mask: Array | None) -> Filter:
        """Return a filter that also denies the rows outside `mask`."""
        return self._replace(allowed=_both(self.allowed, mask))

    def split(self) -> list[Filter]:
        """Divide the queries among filters, so that no query's group denies it most allowed rows.

        If one group holds most of them, its queries get a filter that allows only the other rows.
        """
        if self.groups is None or self.query_groups is None:
            return [self]
        groups = self.groups if self.allowed is None else self.groups[self.allowed]
        if len(groups) == 0:
            return [self]
        sampled = np.sort(groups[evenly_spread(len(groups), _SAMPLED_ROWS)])
        commonest = sampled[_SAMPLED_ROWS // 2]  # a group with a majority holds the median
        is_member = self.query_groups == commonest
        if 2 * np.count_nonzero(sampled == commonest) <= _SAMPLED_ROWS or not is_member.any():
            return [self]
        members = self.within(self.groups != commonest)
        if is_member.all():
            return [members]
        return [members._replace(active=is_member), self._replace(active=~is_member)]


NO_FILTER = Filter()


def _both(flags: Array | None, others: Array | None) -> Array | None:
    """Return the flags that are set in both. None stands for all."""
    if flags is None:
        return others
    return flags if others is None else flags & others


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
    """Convert labels to objects. `astype` would turn times in nanoseconds into integers."""
    return np.fromiter(labels, object) if labels.dtype.kind in "mM" else labels.astype(object)
