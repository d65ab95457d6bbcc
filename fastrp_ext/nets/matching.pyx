"""Matchings in the graph of conflicts, which is never listed whole."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.search.metrics.comparers cimport estimate_cycles, is_within
from fastrp_ext.nets.deletable cimport Pool

import numpy as np

cdef enum:
    SKIP_CYCLES = 2  # to pass over a row that is paired, or of the query's class
    GRACE_ROWS = 64  # whose time a block is credited with at the start, so that a slow row is borne
    MEMORY = 16  # searches that a running mean mostly depends on

cdef double CYCLE_SECONDS = 3e-10
cdef double LEAST_SUCCESS = 0.1  # that tries are credited with, so that they can start to pay again


def augment(
    *, Pool free not None, Pool unseen not None, const int64_t[::1] roots, int64_t[::1] mates,
    uint8_t[::1] hopeless, uint8_t[::1] reached, bint backwards,
):
    """Run one phase of the search for augmenting paths. Returns how many it found.

    The roots grow their trees together, each vertex taking one neighbour in its turn. Else the
    first would take nearly all that the others can reach, and leave the phase only one path.

    Left vertices are rows of the pools' Q; right vertices are rows of their X. `free` holds
    the unmatched right vertices and `unseen` the others. `roots` are the unmatched left
    vertices. `mates` gives each right vertex's partner or -1.
    `hopeless` flags left vertices known to have no free neighbour. `reached` gets a flag for each
    right vertex visited: after a phase that finds nothing, those that König's theorem drops.
    """
    # A right vertex stands for its partner, and root i is vertex n + i.
    cdef Py_ssize_t n = len(mates), size = n + len(roots), first = 0, waiting = len(roots)
    cdef int64_t[::1] queue = np.roll(np.arange(size), waiting)  # a ring, which starts at the roots
    cdef int64_t[::1] parents = np.empty(n, np.int64), trees = np.arange(size) - n
    cdef uint8_t[::1] is_matched = np.zeros(len(roots), bool)
    cdef int64_t vertex, left, right
    unseen.backwards = backwards
    with nogil:
        while waiting:
            vertex, first, waiting = queue[first], (first + 1) % size, waiting - 1
            if is_matched[trees[vertex]]:
                continue
            left = mates[vertex] if vertex < n else roots[vertex - n]
            right = -1 if hopeless[left] else free.take(left)
            if right >= 0:
                is_matched[trees[vertex]] = True
                while vertex < n:
                    mates[right] = mates[vertex]
                    right, vertex = vertex, parents[vertex]
                mates[right] = roots[vertex - n]
                continue
            hopeless[left] = True
            right = unseen.take(left)
            if right >= 0:
                reached[right], parents[right], trees[right] = True, vertex, trees[vertex]
                queue[(first + waiting) % size] = right
                queue[(first + waiting + 1) % size] = vertex
                waiting += 2
    return np.count_nonzero(is_matched)


@cython.final
cdef class GreedyMatching:
    """Pairs each row in turn with the lowest unpaired row that conflicts with it.

    The `pool` has classes and is over all the rows, none of which is `paired` yet.

    Where conflicts abound, the partner is among the next few rows, which an index cannot exploit.
    So a row with no shortlist first tries those, for as long as the pool's search usually takes,
    and for less where that has lately failed.
    """

    cdef Pool pool
    cdef uint8_t[::1] paired
    cdef double search_cycles, success  # running means, of the pool's searches and of the tries
    cdef int64_t cycles  # spent on the rows at hand

    def __init__(self, Pool pool not None, paired):
        self.pool, self.paired, self.success = pool, paired, 1

    def match(self, const int64_t[::1] rows, double most_seconds):
        """Go on with the next `rows`, while each costs at most so much. Returns how many."""
        cdef Py_ssize_t done = 0
        cdef int64_t row, partner
        self.cycles = 0
        with nogil:
            while done < len(rows):
                if self.cycles * CYCLE_SECONDS > (done + GRACE_ROWS) * most_seconds:
                    break
                row, done = rows[done], done + 1
                if self.paired[row]:
                    continue
                self.pool.remove(row)
                partner = self._partner(row)
                if partner >= 0:
                    self.pool.remove(partner)
                    self.paired[row] = self.paired[partner] = True
        return done

    cdef int64_t _partner(self, int64_t row) except -2 nogil:
        if self.pool.shortlists.of_query[row].entries:
            return self.pool.find(row, False)
        cdef double allowed = self.search_cycles * max(self.success, LEAST_SUCCESS)
        cdef int64_t partner = self._among_next(row, allowed)
        self.success += ((partner >= 0) - self.success) / MEMORY
        if partner < 0:
            partner = self.pool.find(row, False)
            self.cycles += self.pool.cycles
            self.search_cycles += (self.pool.cycles - self.search_cycles) / MEMORY
        return partner

    cdef int64_t _among_next(self, int64_t row, double most_cycles) except -2 nogil:
        cdef int64_t other = row + 1, found = -1, cycles = 0
        while found < 0 and cycles < most_cycles and other < len(self.paired):
            cycles += SKIP_CYCLES
            if not self.paired[other] and self.pool.classes[other] != self.pool.classes[row]:
                cycles += estimate_cycles(self.pool.comparer)
                found = other if is_within(self.pool.comparer, other, row, self.pool.bound) else -1
            other += 1
        self.cycles += cycles
        self.pool.interrupts.allow_after(cycles)
        return found
