"""Links between near rows, and the search that follows them from each query's candidates."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF, RUN_WORDS, UNEXPLORED, prefetch, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.approximate.candidates cimport (
    NO_ROW, Candidates, fetch_bytes, fetch_keys, keys_of, met_first, row_of,
)
from fastrp_ext.search.approximate.lists cimport Codes, outside_group
from fastrp_ext.search.codes.records cimport Probe, probe_of, score_rows

import numpy as np

cdef enum:
    MOST_LINKS = 32  # links of a row at most, which fill two cache lines
    FORWARD = 15  # of them lead to its own candidates, and the rest to rows that chose it
    SEEN_BITS = 11  # a query meets some hundred rows by links, so few collide in a table this large
    ROW_CYCLES = 60  # to fetch a row's code and score it
    AHEAD = 4  # queries, or rows, whose memory is fetched early


@cython.final
cdef class Links:
    """For each of n rows, some near ones and then -1. Call `link_forward`, and then `link_back`."""

    cdef int32_t[:, ::1] targets
    cdef uint8_t[::1] degrees
    cdef const uint16_t[::1] homes

    def __init__(self, homes):
        """`homes` has each row's list, modulo 2¹⁶."""
        cdef Py_ssize_t n = len(homes)
        self.homes = homes
        self.targets, self.degrees = np.empty((n, MOST_LINKS), np.int32), np.zeros(n, np.uint8)

    def link_forward(self, Candidates candidates not None, const int32_t[::1] rows):
        """Link some rows to their best candidates, which all count as unexplored from now on.

        The rows themselves were the queries.
        """
        cdef Py_ssize_t at, j
        cdef int32_t row, target, count
        with nogil:
            for at in range(len(rows)):
                row, count = rows[at], 0
                memset(&self.targets[row, 0], -1, MOST_LINKS * sizeof(int32_t))
                for j in range(candidates.count):
                    target = row_of(keys_of(candidates, row)[j])
                    keys_of(candidates, row)[j] |= UNEXPLORED if target != NO_ROW else 0
                    if target != row and target != NO_ROW and count < FORWARD:
                        self.targets[row, count], count = target, count + 1
                self.degrees[row] = count

    def link_back(
        self, Candidates candidates not None, const int32_t[::1] rows, checkpoint, span: slice
    ):
        """Link the rows in a `span` to those of the `rows` that chose them, while there is room.

        Threads may do this for different spans at once.
        """
        cdef int32_t first = span.start, stop = span.stop, row, target
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef const int64_t* keys
        cdef Py_ssize_t at, j, count = min(FORWARD + 1, candidates.count)
        with nogil:
            for at in range(len(rows)):
                if at + 2 * AHEAD < len(rows):
                    fetch_keys(candidates, rows[at + 2 * AHEAD])
                for j in range(count if at + AHEAD < len(rows) else 0):
                    target = row_of(keys_of(candidates, rows[at + AHEAD])[j])
                    if first <= target < stop:
                        fetch_bytes(&self.targets[target, 0], MOST_LINKS * sizeof(int32_t))
                row, keys = rows[at], keys_of(candidates, rows[at])
                for j in range(count):
                    if first <= row_of(keys[j]) < stop and row_of(keys[j]) != row:
                        self._add(row_of(keys[j]), row)
                interrupts.allow_after(count * ROW_CYCLES)

    cdef inline void _add(self, int32_t row, int32_t target) noexcept nogil:
        cdef int32_t* targets = &self.targets[row, 0]
        cdef int is_known = False, j
        for j in range(FORWARD + 1):
            is_known |= targets[j] == target
        if not is_known and self.degrees[row] < MOST_LINKS:
            targets[self.degrees[row]] = target
            self.degrees[row] += 1


@cython.final
cdef class Explorer:
    """One thread's search. No other may serve the same queries meanwhile."""

    cdef Codes rows, queries
    cdef Links links
    cdef Candidates candidates
    cdef Interrupts interrupts
    cdef int breadth
    cdef Scratch code, fresh, scores  # the query's bytes; rows that it has yet to meet; theirs
    cdef int32_t seen[1 << SEEN_BITS]  # a row that is pushed out is merely scored again

    def __init__(
        self, Codes rows not None, Links links not None, Codes queries not None,
        Candidates candidates not None, int breadth, checkpoint,
    ):
        """A query follows the links of its first `breadth` candidates."""
        self.rows, self.links, self.queries, self.candidates = rows, links, queries, candidates
        self.breadth, self.interrupts = min(breadth, candidates.count), Interrupts(checkpoint)
        self.code = Scratch((rows.quantizer.words + RUN_WORDS) * sizeof(int32_t))
        self.fresh = Scratch((self.breadth * MOST_LINKS + LEAF) * sizeof(int32_t))
        self.scores = Scratch((self.breadth * MOST_LINKS + LEAF) * sizeof(int32_t))

    def run(self, const int32_t[::1] chosen):
        """Follow links for the `chosen` queries, until all their best candidates are tried."""
        cdef Py_ssize_t at, stride = self.rows.quantizer.stride
        with nogil:
            for at in range(len(chosen)):
                if at + AHEAD < len(chosen):
                    fetch_keys(self.candidates, chosen[at + AHEAD])
                    fetch_bytes(&self.candidates.first_lists[chosen[at + AHEAD], 0], 1)
                    fetch_bytes(&self.queries.record_of[chosen[at + AHEAD], 0], 4 * stride)
                if at + 1 < len(chosen):
                    self._fetch_links(keys_of(self.candidates, chosen[at + 1]))
                self._explore(chosen[at])

    cdef inline void _fetch_links(self, const int64_t* keys) noexcept nogil:
        cdef int j
        for j in range(self.breadth):
            if keys[j] & UNEXPLORED:
                fetch_bytes(&self.links.targets[row_of(keys[j]), 0], MOST_LINKS * sizeof(int32_t))

    cdef int _explore(self, Py_ssize_t query) except -1 nogil:
        cdef int64_t* keys = keys_of(self.candidates, query)
        cdef const int32_t* record = &self.queries.record_of[query, 0]
        cdef int32_t* fresh = <int32_t*>self.fresh.data
        cdef int32_t* scores = <int32_t*>self.scores.data
        cdef Probe probe = probe_of(self.rows.quantizer, record, <int32_t*>self.code.data)
        cdef Py_ssize_t stride = self.rows.quantizer.stride
        cdef uint64_t places
        cdef int count, j
        memset(self.seen, -1, sizeof(self.seen))
        for j in range(self.candidates.count):
            self.seen[_place(row_of(keys[j]))] = row_of(keys[j])
        count = self._list_fresh(query)
        while count:
            score_rows(&probe, &self.rows.record_of[0, 0], stride, fresh, count, scores)
            for j from 0 <= j < count by LEAF:
                places = ~<uint64_t>0 >> max(0, j + LEAF - count)
                places = outside_group(self.rows, fresh + j, places, self.queries, query)
                screen_tiles().keep_best(scores + j, fresh + j, places, keys, self.candidates.count)
            self.interrupts.allow_after(count * (ROW_CYCLES + probe.words))
            self._fetch_links(keys)
            count = self._list_fresh(query)
        return 0

    cdef int _list_fresh(self, Py_ssize_t query) noexcept nogil:
        """List the rows that the unexplored candidates link to, unless the query has met them."""
        cdef int64_t* keys = keys_of(self.candidates, query)
        cdef int32_t* fresh = <int32_t*>self.fresh.data
        cdef const int32_t* targets
        cdef int count = 0, n_unseen = 0, j, link
        cdef int32_t target
        for j in range(self.breadth):
            if keys[j] & UNEXPLORED:
                keys[j] ^= UNEXPLORED
                targets = &self.links.targets[row_of(keys[j]), 0]
                for link in range(MOST_LINKS):
                    target = targets[link]
                    if target < 0:
                        break
                    prefetch(&self.links.homes[target])
                    fresh[n_unseen] = target
                    n_unseen += self.seen[_place(target)] != target
                    self.seen[_place(target)] = target
        for j in range(n_unseen):
            fresh[count] = fresh[j]
            count += not met_first(self.candidates, query, self.links.homes[fresh[j]])
        return count


cdef inline uint32_t _place(int32_t row) noexcept nogil:
    """Hash a row by Fibonacci's method: 2³² over the golden ratio scatters any pattern."""
    return <uint32_t>row * <uint32_t>0x9E3779B9U >> (32 - SEEN_BITS)
