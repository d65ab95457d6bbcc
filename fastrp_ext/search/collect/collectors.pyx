"""What a search keeps. An index offers every row that it cannot rule out; a collector decides."""

cimport cython
from libc.math cimport INFINITY

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.collect.entries cimport Entry, settle_entries, sort_entries
from fastrp_ext.search.metrics.comparers cimport exactly, is_under, settle

import numpy as np

cdef enum:
    MOST_EAGER = 16  # finding a leaf's best row again and again takes quadratic time


cdef class Collector:
    """The results of one tile of `queries`, which are rows of the comparer's Q."""

    def __init__(self, Comparer comparer not None, queries, next_copy, double limit):
        self.comparer, self.queries, self.count = comparer, queries, len(queries)
        self.next_copy, self.limits = next_copy, np.full(self.count, limit)

    cdef int _report(self, int64_t offset, ids, excluded, filter) except -1:
        """Say which rows are reported, and as what.

        Row r of X is reported as r + offset, or as `ids[r]` if there are any. They ascend from at
        least `offset`. A query is never given the row that is reported as `excluded[query]`, nor
        one that the `filter` denies it, as `fastrp.neighbors._results.filters.Filter` describes.
        """
        self.offset, self.ids, self.excluded = offset, ids, excluded
        if filter is not None:
            self.allowed, self.groups = filter.allowed, filter.groups
            self.query_groups = filter.query_groups
            self.is_filtered = self.allowed is not None or self.groups is not None
        return 0

    cdef void restart(self, Py_ssize_t k) noexcept nogil:
        """Start a new search for k neighbours, from the best so far in the results' arrays."""

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        """Consider a row of X, and its later copies, for the query in `slot`."""

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        """Say whether this row or a later one could matter with a key equal to the limit."""
        return True

    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Write out the results of some slots."""

    def finish_slots(self, Py_ssize_t start, Py_ssize_t stop):
        """Call `finish`, for a search whose walks leave that to their caller."""
        with nogil:
            self.finish(start, stop)


@cython.final
cdef class Nearest(Collector):
    """Merges rows into `keys` and `indices`: the best so far for each row of Q, in order.

    The indices that they hold already must be under `offset`. An entry keeps its interval until a
    comparison is too close to call, or the search ends.
    """

    cdef double[:, ::1] keys
    cdef int64_t[:, ::1] indices
    cdef Py_ssize_t k
    cdef Scratch heaps  # k entries for each slot, the worst first

    def __init__(
        self, comparer, queries, next_copy, *, keys, indices, int64_t offset=0, ids=None,
        excluded=None, filter=None,
    ):
        super().__init__(comparer, queries, next_copy, INFINITY)
        self._report(offset, ids, excluded, filter)
        self.keys, self.indices = keys, indices
        self.heaps = Scratch(self.count * self.keys.shape[1] * sizeof(Entry))
        with nogil:
            self.restart(self.keys.shape[1])

    cdef void restart(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t slot, j, query
        cdef Entry* heap
        self.k = self.n_best = k
        self.eager = self.patience = min(k, MOST_EAGER)
        for slot in range(self.count):
            query, heap = self.queries[slot], self._heap(slot)
            for j in range(k):
                heap[k - 1 - j].key = exactly(self.keys[query, j])
                heap[k - 1 - j].index = self.indices[query, j]
            self.limits[slot] = heap.key.high

    cdef inline Entry* _heap(self, Py_ssize_t slot) noexcept nogil:
        return <Entry*>self.heaps.data + slot * self.k

    cdef inline double _settle(self, Entry* entry, int64_t query) noexcept nogil:
        entry.key = exactly(settle(self.comparer, entry.index - self.offset, query, entry.key))
        return entry.key.low

    cdef inline bint _before(self, Entry* a, Entry* b, int64_t query) noexcept nogil:
        if a.key.high < b.key.low or b.key.high < a.key.low:
            return a.key.low < b.key.low
        cdef double first = self._settle(a, query), second = self._settle(b, query)
        return first < second or (first == second and a.index < b.index)

    cdef inline void _replace_worst(
        self, Entry* heap, Py_ssize_t size, Entry entry, int64_t query
    ) noexcept nogil:
        cdef Py_ssize_t at = 0, child = 1
        while child < size:
            child += child + 1 < size and self._before(heap + child, heap + child + 1, query)
            if not self._before(&entry, heap + child, query):
                break
            heap[at] = heap[child]
            at, child = child, 2 * child + 1
        heap[at] = entry

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        if key.low > self.limits[slot]:
            return
        cdef int64_t query = self.queries[slot]
        cdef Entry* heap = self._heap(slot)
        cdef Entry entry
        entry.key = key
        while row >= 0:
            entry.index = row + self.offset
            if qualifies(self, query, row):
                if not self._before(&entry, heap, query):
                    break
                self._replace_worst(heap, self.k, entry, query)
                self.limits[slot] = heap.key.high
            row = next_copy_of(self, row)

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        return row + self.offset < self._heap(slot).index

    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t slot, j, query
        cdef Entry* heap
        for slot in range(start, stop):
            query, heap = self.queries[slot], self._heap(slot)
            settle_entries(self.comparer, query, heap, self.k, self.offset)
            sort_entries(heap, self.k)
            for j in range(self.k):
                self.keys[query, j] = heap[j].key.low
                self.indices[query, j] = reported(self, heap[j].index)


@cython.final
cdef class Within(Collector):
    """Adds to `counts[query]` the rows whose key is under `bound`.

    Lists as many as fit from `starts[query]` to `starts[query + 1]` of `indices` and `keys`.
    """

    cdef double bound
    cdef const int64_t[::1] starts
    cdef int64_t[::1] counts, indices
    cdef double[::1] keys

    def __init__(
        self, comparer, queries, next_copy, *, double bound, counts, starts, indices, keys,
        int64_t offset, ids, excluded, filter,
    ):
        super().__init__(comparer, queries, next_copy, bound)
        self._report(offset, ids, excluded, filter)
        self.bound, self.counts, self.starts = bound, counts, starts
        self.indices, self.keys = indices, keys

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        cdef int64_t query = self.queries[slot]
        if not is_under(self.comparer, row, query, key, self.bound):
            return
        cdef int64_t at = self.starts[query] + self.counts[query], end = self.starts[query + 1]
        cdef double exact = settle(self.comparer, row, query, key) if at < end else 0
        while row >= 0:
            if qualifies(self, query, row):
                if at < end:
                    self.indices[at], self.keys[at] = reported(self, row + self.offset), exact
                at += 1
            row = next_copy_of(self, row)
        self.counts[query] = at - self.starts[query]

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        return False


def sort_matches(
    const int64_t[:, ::1] first_indices, const double[:, ::1] first_keys,
    const int64_t[::1] starts, int64_t[::1] indices, double[::1] keys, bint by_key,
):
    """Write each query's matches between two `starts`, in order of index or first `by_key`.

    They come from its row of the first arrays if they fit there, and are otherwise in place.
    """
    cdef Scratch room = Scratch(np.diff(starts).max(initial=0) * sizeof(Entry))
    cdef Entry* entries = <Entry*>room.data
    cdef const int64_t* listed_indices
    cdef const double* listed_keys
    cdef Py_ssize_t query, first, count, at
    with nogil:
        for query in range(len(starts) - 1):
            first, count = starts[query], starts[query + 1] - starts[query]
            if count <= first_keys.shape[1]:
                listed_indices, listed_keys = &first_indices[query, 0], &first_keys[query, 0]
            else:
                listed_indices, listed_keys = &indices[first], &keys[first]
            for at in range(count):  # only a key's high end decides the order
                entries[at].key.low, entries[at].index = listed_keys[at], listed_indices[at]
                entries[at].key.high = listed_keys[at] if by_key else 0
            sort_entries(entries, count)
            for at in range(count):
                keys[first + at], indices[first + at] = entries[at].key.low, entries[at].index
