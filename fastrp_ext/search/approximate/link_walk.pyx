"""Serves queries from the nodes that a walk along links meets. docs/serving.md has the proof."""

cimport cython
from libc.math cimport INFINITY

from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD
from fastrp_ext.search.approximate.best_first cimport NODE_CYCLES, LinkGraph
from fastrp_ext.search.approximate.candidates cimport row_of
from fastrp_ext.search.collect.collectors cimport Collector, consider, next_copy_of, qualifies
from fastrp_ext.search.metrics.comparers cimport fetch_whole_row

import numpy as np


@cython.final
cdef class LinkWalk(Descent):
    """Gives a collector exactly the nearest of the rows that each of its queries meets.

    Each of the `levels` is a depth, a slack and a number of spare rows. A query stops at the first
    level at which its filter denies at most so many of the rows that it has met and would have
    kept. If there is none, it is declined, and the collector is offered nothing for it.
    """

    def __init__(
        self, LinkGraph graph not None, Collector collector not None, records, relative_norms,
        levels, checkpoint,
    ):
        super().__init__(1, collector, checkpoint)
        self.best_first, self.levels = BestFirst(graph), levels
        self.records, self.relative_norms = records, relative_norms
        self.declined = np.empty(collector.count, np.int64)

    def serve(self):
        """Search, and return the queries that were declined."""
        cdef int n_declined
        with nogil:
            n_declined = self.run()
        return np.array(self.declined[:n_declined])

    cdef int run(self) except -1 nogil:
        cdef int n_declined = 0, slot
        for slot in range(self.collector.count):
            if self._serve(slot):
                self.collector.finish(slot, slot + 1)
            else:
                self.declined[n_declined] = self.collector.queries[slot]
                n_declined += 1
            self.interrupts.allow_after(self.best_first.n_met * NODE_CYCLES)
        return n_declined

    cdef bint _serve(self, int slot) noexcept nogil:
        cdef int64_t query = self.collector.queries[slot], n_denied
        cdef const int32_t* record = &self.records[query, 0]
        cdef const int64_t* rows = &self.best_first.graph.tree.rows[0]
        cdef int32_t* near = self.best_first.scores  # which are overwritten as they are read
        cdef int level, n_near, i
        cdef double limit
        cdef Thresholds bounds
        for level in range(len(self.levels)):
            self.best_first.start(record, self.levels[level, 0], self.levels[level, 1])
            while self.best_first.advance():
                self.best_first.explore()
            self.n_met += self.best_first.n_met
            limit = self._limit(slot)
            if limit == INFINITY:
                continue
            bounds = self.best_first.graph.tree.quantizer.thresholds(
                self.collector.comparer.squared_limit(query, limit), record[BIAS_WORD],
                record[ERROR_WORD], self.relative_norms[query],
                self.best_first.graph.tree.outermost,
            )
            n_near, n_denied = _list_near(self.best_first, bounds, near), 0
            for i in range(n_near if self.collector.is_filtered else 0):
                self._count_allowed(query, rows[near[i]], &n_denied)
            if n_denied <= self.levels[level, 2]:
                for i in range(n_near):
                    fetch_whole_row(self.collector.comparer, rows[near[i]])
                for i in range(n_near):
                    consider(self.collector, slot, rows[near[i]])
                return True
        return False

    cdef double _limit(self, int slot) noexcept nogil:
        """Return a key that the query's last neighbour will not exceed, or else infinity."""
        cdef const int64_t* rows = &self.best_first.graph.tree.rows[0]
        cdef const int64_t* pool = self.best_first.pool
        cdef int64_t query = self.collector.queries[slot], n_denied = 0, row
        cdef int lacking = self.collector.n_best, n_allowed, i
        cdef double farthest = -INFINITY
        for i in range(min(lacking, self.best_first.n_pooled)):
            fetch_whole_row(self.collector.comparer, rows[row_of(pool[i])])
        for i in range(self.best_first.n_pooled):
            row = rows[row_of(pool[i])]
            n_allowed = self._count_allowed(query, row, &n_denied)
            if n_allowed:
                farthest = max(farthest, self.collector.comparer.estimate(row, query).high)
                lacking -= n_allowed
            if lacking <= 0:
                return min(farthest, self.collector.limits[slot])
        return self.collector.limits[slot]

    cdef int _count_allowed(self, int64_t query, int64_t row, int64_t* n_denied) noexcept nogil:
        """Go through a row and its copies until the query has all that it wants of them."""
        cdef int n_allowed = 0
        while row >= 0 and n_allowed < self.collector.n_best:
            if qualifies(self.collector, query, row):
                n_allowed += 1
            else:
                n_denied[0] += 1
            row = next_copy_of(self.collector, row)
        return n_allowed


cdef int _list_near(BestFirst walk, Thresholds bounds, int32_t* near) noexcept nogil:
    """List the nodes that were met and that their codes cannot rule out, and count them."""
    cdef int count = 0, i
    for i in range(walk.n_met):
        if walk.scores[i] + <int64_t>walk.errors[i] * bounds.length >= bounds.floor:
            near[count], count = walk.met[i], count + 1
    return count
