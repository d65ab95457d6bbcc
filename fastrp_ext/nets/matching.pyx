"""Matchings in the graph of conflicts, which is never listed whole."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.nets.deletable cimport DeletableIndex
from fastrp_ext.search.metrics.comparers cimport estimate_cycles, is_within

import numpy as np

cdef enum:
    SKIP_CYCLES = 2  # to pass over a row that is paired, or of the query's class
    GRACE_ROWS = 64  # `match` may overrun by the time of so many, so one slow row does not stop it
    MEMORY = 16  # a running mean mostly depends on so many of the latest searches

cdef double CYCLE_SECONDS = 3e-10
cdef double LEAST_SUCCESS = 0.1  # the least success rate assumed, so that trying never stops


def augment(
    *, DeletableIndex free not None, DeletableIndex unseen not None, const int64_t[::1] roots,
    int64_t[::1] mates, uint8_t[::1] hopeless, uint8_t[::1] reached, bint backwards,
):
    """Run one phase of the search for augmenting paths. Returns how many it found.

    The roots grow their trees together, each vertex taking one neighbour in its turn. Otherwise
    the first would take nearly all that the others can reach, and the phase would find one path.

    Left vertices are rows of the indexes' Q; right vertices are rows of their X. `free` holds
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

    The `index` has classes and is over all the rows, none of which is `paired` yet.

    Where conflicts abound, the partner is among the next few rows, which an index cannot exploit.
    So a row with no shortlist first tries those, for as long as the index's search usually takes,
    and for less where that has lately failed.
    """

    cdef DeletableIndex index
    cdef uint8_t[::1] paired
    cdef double search_cycles, success  # running means of a search's cost and a try's success
    cdef int64_t cycles  # spent so far in this call of `match`

    def __init__(self, DeletableIndex index not None, paired):
        self.index, self.paired, self.success = index, paired, 1

    def match(self, const int64_t[::1] rows, double most_seconds):
        """Match `rows` until their mean time passes `most_seconds`. Returns how many it did."""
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
                self.index.remove(row)
                partner = self._partner(row)
                if partner >= 0:
                    self.index.remove(partner)
                    self.paired[row] = self.paired[partner] = True
        return done

    cdef int64_t _partner(self, int64_t row) except -2 nogil:
        if self.index.shortlists.of_query[row].entries:
            return self.index.find(row, False)
        cdef double allowed = self.search_cycles * max(self.success, LEAST_SUCCESS)
        cdef int64_t partner = self._among_next(row, allowed)
        self.success += ((partner >= 0) - self.success) / MEMORY
        if partner < 0:
            partner = self.index.find(row, False)
            self.cycles += self.index.cycles
            self.search_cycles += (self.index.cycles - self.search_cycles) / MEMORY
        return partner

    cdef int64_t _among_next(self, int64_t row, double most_cycles) except -2 nogil:
        """Try the rows after `row` in order, for a while. Returns its partner, or -1."""
        cdef int64_t other = row + 1, found = -1, cycles = 0
        while found < 0 and cycles < most_cycles and other < len(self.paired):
            cycles += SKIP_CYCLES
            if not self.paired[other] and self.index.classes[other] != self.index.classes[row]:
                cycles += estimate_cycles(self.index.comparer)
                if is_within(self.index.comparer, other, row, self.index.bound):
                    found = other
            other += 1
        self.cycles += cycles
        self.index.interrupts.allow_after(cycles)
        return found
