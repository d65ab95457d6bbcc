"""Which rows each query may find: the checks of `where` and the groups, and their meaning."""

from __future__ import annotations

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np

from fastrp._core.arrays import Array, contiguous
from fastrp._core.containers import read_array, to_numpy
from fastrp._core.labels import as_labels
from fastrp._core.quoting import quoted
from fastrp.neighbors._sampling import evenly_spread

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


def as_filter(where: Any, groups: Any, query_groups: Any, n: int, m: int | None) -> Filter:
    """Check a user's filter on the ids under n, for m queries. With no m, the rows are those."""
    if where is None and groups is None and query_groups is None:
        return NO_FILTER
    allowed = None if where is None else as_choice_of_ids(where, "where", n, n)
    if allowed is not None and allowed.dtype != bool:
        ids, allowed = allowed, np.zeros(n, bool)
        allowed[ids] = True
    return Filter(allowed, *as_group_codes(groups, query_groups, n, m))


def as_choice_of_ids(choice: Any, name: str, n: int, n_living: int) -> Array:
    """Return our own copy of a mask over the ids under n, or of a list of them in int64."""
    chosen = np.array(to_numpy(list(choice) if isinstance(choice, Set) else choice, name))
    if chosen.dtype == object:  # as a pandas column may be
        chosen = read_array(chosen.tolist(), name)
    if chosen.ndim == 2 and chosen.shape[1] == 1:
        chosen = chosen[:, 0]
    if chosen.dtype == bool:
        if chosen.shape != (n,):
            raise ValueError(
                f"{name} is a mask of shape {chosen.shape}, but the ids run from 0 to {n - 1}; "
                f"give it {n} values, or list the ids."
            )
        return chosen
    if chosen.size and chosen.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a boolean mask or integer ids, not {quoted(choice)}.")
    if chosen.ndim > 1:
        raise ValueError(f"{name} must be 1-D, but has shape {chosen.shape}; use .ravel().")
    for extreme in (int(chosen.min()), int(chosen.max())) if chosen.size else ():
        if not 0 <= extreme < n:
            raise ValueError(f"{name} holds {extreme}; use ids from 0 to {n - 1}.")
    could_be_flags = chosen.size > 2 or chosen.size in (n, n_living)
    if could_be_flags and chosen.max(initial=0) <= 1 and chosen.size > len(np.unique(chosen)):
        raise ValueError(
            f"{name} holds only 0 and 1, with repeats, as flags do; for a mask use .astype(bool), "
            "or else list each id once."
        )
    return chosen.astype(np.int64, copy=False).reshape(-1)


def as_group_codes(
    groups: Any, query_groups: Any, n: int, m: int | None
) -> tuple[Array, Array] | tuple[None, None]:
    """Return int64 codes for n rows and m queries that are equal where their labels are.

    With no m, the rows are the queries.
    """
    if groups is None:
        if query_groups is not None:
            raise ValueError("query_groups needs groups=, the labels of the rows; pass both.")
        return None, None
    if m is None:
        if query_groups is not None:
            raise ValueError("With Q=None, groups serves both sides; drop query_groups.")
        codes = groups if _are_codes(groups, n) else as_labels(groups, n, "groups")[1]
        return (contiguous(codes.view(), np.int64),) * 2
    if query_groups is None:
        raise ValueError("groups needs query_groups= when Q is given; pass each query's label.")
    if m == 1 and np.ndim(query_groups) == 0:
        query_groups = np.reshape(query_groups, 1)
    if isinstance(query_groups, list) and all(type(label) is int for label in query_groups):
        query_groups = read_array(query_groups, "query_groups")
    if _are_codes(groups, n) and _are_codes(query_groups, m):
        return contiguous(groups.view(), np.int64), contiguous(query_groups.view(), np.int64)
    labels, codes = as_labels(groups, n, "groups")
    query_labels, query_codes = as_labels(query_groups, m, "query_groups")
    return contiguous(codes, np.int64), places_among(labels, query_labels)[query_codes]


def _are_codes(labels: Any, n: int) -> bool:
    """Say whether labels can serve as they are. Sorting them would outlast a small search."""
    is_column = type(labels) is np.ndarray and labels.shape == (n,)
    return is_column and np.can_cast(labels.dtype, np.int64)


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
