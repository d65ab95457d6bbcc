"""The collector for so many neighbours that a heap would take longer than the distances do."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.collect.collectors cimport Collector, next_copy_of, qualifies, reported
from fastrp_ext.search.collect.entries cimport Entry, select_entry, settle_entries, sort_entries
from fastrp_ext.search.metrics.comparers cimport Interval, exactly, settle

import numpy as np

cdef enum:
    PATIENCE = 16  # with more, the rows that a walk puts off would not fit the cache


@cython.final
cdef class ManyNearest(Collector):
    """Gives what `Nearest` does, from the same arguments.

    A slot's entries lie in no order. When its room of 2k is full, it keeps those that may be among
    the best k, and only then does its limit fall.

    The last key of a query that has found nothing yet may be a guess at its limit. If the guess is
    too low, its last index stays -1.
    """

    cdef double[:, ::1] keys
    cdef int64_t[:, ::1] indices
    cdef Py_ssize_t k
    cdef Scratch entries
    cdef Py_ssize_t[::1] counts, rooms  # each slot's entries, and the count at which it drops some
    cdef int64_t[::1] last_indices  # a row that ties with the limit needs a lower index

    def __init__(
        self, comparer, queries, next_copy, *, keys, indices, int64_t offset=0, ids=None,
        excluded=None, filter=None,
    ):
        super().__init__(comparer, queries, next_copy, INFINITY)
        self._report(offset, ids, excluded, filter)
        self.keys, self.indices = keys, indices
        self.patience = PATIENCE
        self.entries = Scratch(self.count * 2 * self.keys.shape[1] * sizeof(Entry))
        self.counts, self.rooms = np.empty(self.count, np.intp), np.empty(self.count, np.intp)
        self.last_indices = np.empty(self.count, np.int64)
        with nogil:
            self.restart(self.keys.shape[1])

    cdef void restart(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t slot, j, query
        self.k = self.n_best = k
        for slot in range(self.count):
            query = self.queries[slot]
            self.counts[slot], self.rooms[slot], self.last_indices[slot] = 0, k, INT64_MAX
            self.limits[slot] = self.keys[query, k - 1]
            for j in range(k):
                if self.indices[query, j] < 0:
                    break
                self._add(slot, exactly(self.keys[query, j]), self.indices[query, j])

    cdef inline Entry* _entries(self, Py_ssize_t slot) noexcept nogil:
        return <Entry*>self.entries.data + slot * 2 * self.k

    cdef void offer(self, int slot, int64_t row, Interval key) noexcept nogil:
        cdef int64_t query = self.queries[slot]
        cdef Py_ssize_t added = 0
        if key.low <= self.limits[slot] and next_copy_of(self, row) >= 0:
            key = exactly(settle(self.comparer, row, query, key))  # once, for all the copies
        if not key.low <= self.limits[slot]:
            return
        while row >= 0 and added < self.k:
            if key.low == key.high == self.limits[slot]:
                if row + self.offset > self.last_indices[slot]:
                    break
            if qualifies(self, query, row):
                self._add(slot, key, row + self.offset)
                added += 1
            row = next_copy_of(self, row)

    cdef bint wants_tie(self, int slot, int64_t row) noexcept nogil:
        return row + self.offset < self.last_indices[slot]

    cdef inline void _add(self, Py_ssize_t slot, Interval key, int64_t index) noexcept nogil:
        cdef Entry* entry = self._entries(slot) + self.counts[slot]
        entry.key, entry.index = key, index
        self.counts[slot] += 1
        if self.counts[slot] == self.rooms[slot]:
            self._drop_worst(slot)
            if self.counts[slot] > self.k + self.k // 2:  # too many are too close to call
                self._settle(slot)
                self._drop_worst(slot)
                self.counts[slot] = self.k
            self.rooms[slot] = min(self.counts[slot] + self.k // 2 + 1, 2 * self.k)

    cdef void _drop_worst(self, Py_ssize_t slot) noexcept nogil:
        """Put k entries first, lower the limit to theirs, and drop the others that are over it."""
        cdef Entry* entries = self._entries(slot)
        cdef Py_ssize_t at, kept = self.k
        select_entry(entries, self.counts[slot], self.k - 1)
        cdef Entry last = entries[self.k - 1]
        cdef double limit = min(last.key.high, self.limits[slot])
        for at in range(self.k, self.counts[slot]):
            entries[kept] = entries[at]
            kept += entries[at].key.low <= limit and not _loses_a_tie(entries[at], last)
        self.counts[slot], self.limits[slot] = kept, limit
        self.last_indices[slot] = last.index if last.key.high == limit else INT64_MAX

    cdef inline void _settle(self, Py_ssize_t slot) noexcept nogil:
        settle_entries(
            self.comparer, self.queries[slot], self._entries(slot), self.counts[slot], self.offset
        )

    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t slot, j, query
        cdef Entry* entries
        for slot in range(start, stop):
            query, entries = self.queries[slot], self._entries(slot)
            if self.counts[slot] > self.k:
                self._drop_worst(slot)
            self._settle(slot)
            sort_entries(entries, self.counts[slot])
            for j in range(min(self.k, self.counts[slot])):
                if entries[j].key.low > self.limits[slot]:  # nearer rows may have been ruled out
                    break
                self.keys[query, j] = entries[j].key.low
                self.indices[query, j] = reported(self, entries[j].index)


cdef inline bint _loses_a_tie(Entry entry, Entry last) noexcept nogil:
    """Say whether an entry that comes after the last of the best k has exactly its high end."""
    return entry.key.low == entry.key.high == last.key.high
