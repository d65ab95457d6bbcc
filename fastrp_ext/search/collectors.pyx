"""What a search keeps. An index offers every row that it cannot rule out; a collector decides."""

from libc.stdint cimport int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch, View, address, view
from fastrp_ext.core.points cimport Points

import numpy as np


cdef class Collector(Gauge):
    """The results of one tile of queries, whose int64 rows of Q are `queries`."""

    def __cinit__(self, Points X, Points Q, queries, *_):
        self.count = len(queries)
        self._keep = [queries, np.empty(self.count)]
        self.queries = <int64_t*>address(queries)
        self.limits = <double*>address(self._keep[1])

    cdef void offer(self, int slot, int64_t row) noexcept nogil:
        """Consider a row of X, and its later copies, for the query in `slot`."""

    cdef void finish(self) noexcept nogil:
        """Write out the results."""

    def consider(self, candidates, checkpoint):
        """Offer each query its own sorted int64 row of `candidates`, less repeats and -1."""
        cdef View lists = view(candidates)
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef const int64_t* rows
        cdef Py_ssize_t slot, i
        with nogil:
            for slot in range(self.count):
                rows = <int64_t*>lists.data + slot * lists.ld
                for i in range(lists.cols):
                    if rows[i] >= 0 and (i == 0 or rows[i] != rows[i - 1]):
                        self.offer(slot, rows[i])
                interrupts.allow_after(lists.cols * 500)
            self.finish()


cdef struct Entry:
    double squared
    int64_t index
    bint exact


cdef class Nearest(Collector):
    """Merges rows into `squared` and `indices`: the best so far for each row of Q, in order.

    Row r of X is reported as r + offset, and `excluded[query]` is never reported. Entries keep
    their rough distance until a comparison is too close to call, or the search ends.
    """

    cdef View squared, indices
    cdef int64_t offset
    cdef const int64_t* excluded
    cdef Py_ssize_t k
    cdef Scratch heaps  # the worst entry first

    def __cinit__(self, X, Q, queries, squared, indices, int64_t offset=0, excluded=None):
        self._keep += [squared, indices, excluded]
        self.squared, self.indices, self.offset = view(squared), view(indices), offset
        self.excluded = <int64_t*>address(excluded)
        self.k = self.squared.cols
        self.eager = min(self.k, 16)
        self.heaps = Scratch(self.count * self.k * sizeof(Entry))
        cdef Entry* entry = <Entry*>self.heaps.data
        cdef Py_ssize_t slot, j, query
        for slot in range(self.count):
            query = self.queries[slot]
            for j in range(self.k - 1, -1, -1):
                entry.squared = (<double*>self.squared.data)[query * self.squared.ld + j]
                entry.index = (<int64_t*>self.indices.data)[query * self.indices.ld + j]
                entry.exact = True
                entry += 1
            self.limits[slot] = (entry - self.k).squared

    cdef inline void _settle(self, Entry* entry, int64_t query) noexcept nogil:
        if not entry.exact:
            entry.squared = self.exact(entry.index - self.offset, query)
            entry.exact = True

    cdef inline bint _before(self, Entry* a, Entry* b, int64_t query) noexcept nogil:
        cdef double margin = self.tolerance * self.tolerance
        if a.squared * margin < b.squared or b.squared * margin < a.squared:
            return a.squared < b.squared
        self._settle(a, query)
        self._settle(b, query)
        return a.squared < b.squared or (a.squared == b.squared and a.index < b.index)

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

    cdef void offer(self, int slot, int64_t row) noexcept nogil:
        cdef int64_t query = self.queries[slot]
        cdef Entry* heap = <Entry*>self.heaps.data + slot * self.k
        cdef Entry entry
        cdef bint measured = False
        while row >= 0:
            entry.index = row + self.offset
            if not self.excluded or entry.index != self.excluded[query]:
                if not measured:
                    entry.squared, entry.exact = self.rough(row, query), self.tolerance == 1
                    measured = True
                if not self._before(&entry, heap, query):
                    break
                self._replace_worst(heap, self.k, entry, query)
                self.limits[slot] = heap.squared * self.tolerance
            row = self.next_copy[row] if self.next_copy else -1

    cdef void finish(self) noexcept nogil:
        cdef Py_ssize_t slot, j, query
        cdef Entry* heap
        for slot in range(self.count):
            query, heap = self.queries[slot], <Entry*>self.heaps.data + slot * self.k
            for j in range(self.k - 1, -1, -1):
                self._settle(heap, query)
                (<double*>self.squared.data)[query * self.squared.ld + j] = heap.squared
                (<int64_t*>self.indices.data)[query * self.indices.ld + j] = heap.index
                self._replace_worst(heap, j, heap[j], query)


cdef class Covered(Collector):
    """Sets `found[query]` if some row's squared distance is under `bound`."""

    cdef double bound
    cdef char* found

    def __cinit__(self, X, Q, queries, double bound, found):
        self._keep[1].fill(bound)
        self._keep.append(found)
        self.bound, self.found, self.eager = bound, <char*>address(found), 1

    cdef void offer(self, int slot, int64_t row) noexcept nogil:
        if self.within(row, self.queries[slot], self.bound):
            self.found[self.queries[slot]] = True
            self.limits[slot] = -1


cdef class Within(Collector):
    """Counts into `counts[query]` the rows whose squared distance is under `bound`.

    Lists as many as fit from `starts[query]` to `starts[query + 1]` of `indices` and `squared`.
    """

    cdef double bound
    cdef const int64_t* starts
    cdef const int64_t* excluded
    cdef int64_t* counts
    cdef int64_t* indices
    cdef double* squared

    def __cinit__(self, X, Q, queries, double bound, counts, starts, indices, squared, excluded):
        self._keep[1].fill(bound)
        self._keep += [counts, starts, indices, squared, excluded]
        counts[queries] = 0
        self.bound, self.counts = bound, <int64_t*>address(counts)
        self.starts, self.excluded = <int64_t*>address(starts), <int64_t*>address(excluded)
        self.indices, self.squared = <int64_t*>address(indices), <double*>address(squared)

    cdef void offer(self, int slot, int64_t row) noexcept nogil:
        cdef int64_t query = self.queries[slot]
        if not self.within(row, query, self.bound):
            return
        cdef int64_t at = self.starts[query] + self.counts[query], end = self.starts[query + 1]
        cdef double s = self.exact(row, query) if at < end else 0
        while row >= 0:
            if not self.excluded or row != self.excluded[query]:
                if at < end:
                    self.indices[at], self.squared[at] = row, s
                at += 1
            row = self.next_copy[row] if self.next_copy else -1
        self.counts[query] = at - self.starts[query]
