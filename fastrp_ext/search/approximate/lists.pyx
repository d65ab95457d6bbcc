"""Lists of similar rows, each of which meets all the queries that visit it in one pass."""

cimport cython
from libc.stdint cimport int8_t
from libc.string cimport memcpy

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport BEST_SCORE, BIAS_WORD, QueryTable, lowest_bit, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.approximate.candidates cimport (
    LEAST_SCORE, Candidates, fetch_bytes, fetch_keys, keys_of, met_first, score_of,
)
from fastrp_ext.search.codes.tree cimport WORD_CYCLES

import numpy as np


cdef extern from "<sched.h>" nogil:
    """
    #define try_lock(word) (!__atomic_exchange_n(word, 1, __ATOMIC_ACQUIRE))
    #define unlock(word) __atomic_store_n(word, 0, __ATOMIC_RELEASE)
    #define load_key(key) __atomic_load_n(key, __ATOMIC_RELAXED)
    """
    bint try_lock(int64_t* word)
    void unlock(int64_t* word)
    int64_t load_key(const int64_t* key)
    int sched_yield()

cdef enum:
    LEAF_BYTES = 384 << 10  # of a list that are transposed at once, for the second-level cache
    VISITORS = 48  # queries that meet a leaf together; a multiple of every tile's share of them
    AHEAD = 8  # records that are fetched early, since they come in random order


@cython.final
cdef class Codes:
    """The records of some rows or queries, with any groups. Each can serve as a query."""

    def __init__(self, Quantizer quantizer not None, records, groups=None):
        if not quantizer.bytes or records.shape[1] != quantizer.stride:
            raise ValueError("The kernel needs records of bytes that can serve as queries.")
        self.quantizer, self.records = quantizer, records
        self.record_of, self.group_of = records, groups
        self.d = quantizer.stops[quantizer.n_stages]

    def __len__(self):
        return len(self.record_of)

    def sums(self, const int32_t[::1] rows, const int64_t[::1] starts):
        """Sum the coordinates, and the biases, of rows[starts[i] : starts[i + 1]] for each i."""
        cdef int64_t[::1] biases = np.zeros(len(starts) - 1, np.int64)
        cdef int64_t[:, ::1] sums = np.zeros((len(starts) - 1, self.d), np.int64)
        cdef Py_ssize_t i, at, j, d = self.d, first = self.quantizer.stages[0].first
        cdef const int8_t* code
        cdef int64_t* total
        with nogil:
            for i in range(sums.shape[0]):
                total = &sums[i, 0]
                for at in range(starts[i], starts[i + 1]):
                    if at + AHEAD < len(rows):
                        fetch_bytes(&self.record_of[rows[at + AHEAD], 0], 4 * first + d)
                    biases[i] += self.record_of[rows[at], BIAS_WORD]
                    code = <const int8_t*>&self.record_of[rows[at], first]
                    for j in range(d):
                        total[j] += code[j]
        return np.asarray(sums) * self.quantizer.steps[0], np.asarray(biases)

    def biases(self):
        """Return a view of the part of each record's score that is the same for every query."""
        return self.records[:, BIAS_WORD]


def count_visits(const int32_t[:, :] wanted, Py_ssize_t n_lists):
    """Given the lists that each query wants, with -1 for none, count each list's visitors."""
    cdef int64_t[::1] counts = np.zeros(1 + n_lists, np.int64)
    cdef Py_ssize_t query, j
    with nogil:
        for query in range(wanted.shape[0]):
            for j in range(wanted.shape[1]):
                counts[1 + wanted[query, j]] += 1
    return np.asarray(counts)[1:]


def place_visitors(
    const int32_t[:, :] wanted, const int32_t[::1] chosen, int64_t[::1] places,
    int32_t[::1] visitors,
):
    """Write each `chosen` query at the next of the `places` of every list that it wants."""
    cdef Py_ssize_t query, j
    with nogil:
        for query in range(wanted.shape[0]):
            for j in range(wanted.shape[1]):
                if wanted[query, j] >= 0:
                    visitors[places[wanted[query, j]]] = chosen[query]
                    places[wanted[query, j]] += 1


cdef class Meeting:
    """One thread's offers of rows to queries. Other threads may serve the same queries at once."""

    cdef Codes rows, queries
    cdef Candidates candidates
    cdef Interrupts interrupts
    cdef int words, stride, most_leaves
    cdef Scratch leaves, scores
    cdef Scratch records  # of a leaf's rows on their way into it, or else of its visitors
    cdef int32_t slots[VISITORS]
    cdef int32_t floors[VISITORS]
    cdef int32_t lengths[VISITORS]  # all 0, so that a score makes no allowance for rounding

    def __init__(
        self, Codes rows not None, Codes queries not None, Candidates candidates not None,
        checkpoint,
    ):
        self.rows, self.queries, self.candidates = rows, queries, candidates
        self.interrupts = Interrupts(checkpoint)
        self.words, self.stride = rows.quantizer.words, rows.quantizer.stride
        self.most_leaves = max(1, LEAF_BYTES // (4 * self.words * LEAF))
        self.leaves = Scratch(self.most_leaves * self.words * LEAF * sizeof(int32_t))
        self.records = Scratch(max(<int>VISITORS, <int>LEAF) * self.stride * sizeof(int32_t))
        self.scores = Scratch(VISITORS * LEAF * sizeof(int32_t))
        for slot in range(VISITORS):
            self.slots[slot] = slot

    def run(
        self, const int32_t[::1] members, const int64_t[::1] starts, const int32_t[::1] visitors,
        const int64_t[::1] visitor_starts, span: slice,
    ):
        """Offer each list's `members` to its `visitors`, for a `span` of the latter."""
        cdef Py_ssize_t at = span.start, stop = span.stop, end, first
        cdef Py_ssize_t step = self.most_leaves * LEAF
        cdef Py_ssize_t which = np.searchsorted(visitor_starts, at, "right") - 1
        with nogil:
            while at < stop:
                end = min(visitor_starts[which + 1], stop)
                for first from starts[which] <= first < starts[which + 1] by step:
                    if at < end:
                        self._meet(
                            &members[first], min(step, starts[which + 1] - first), &visitors[at],
                            end - at,
                        )
                at, which = end, which + 1

    cdef int _meet(
        self, const int32_t* members, int n_members, const int32_t* visitors, Py_ssize_t n_visitors
    ) except -1 nogil:
        cdef Py_ssize_t first, at
        cdef int count, start
        self._transpose(members, n_members)
        for first from 0 <= first < n_visitors by VISITORS:
            count = min(VISITORS, n_visitors - first)
            for at in range(first, first + count):
                if at + AHEAD < n_visitors:
                    fetch_bytes(&self.queries.record_of[visitors[at + AHEAD], 0], 4 * self.stride)
                    fetch_keys(self.candidates, visitors[at + AHEAD])
                memcpy(
                    <int32_t*>self.records.data + (at - first) * self.stride,
                    &self.queries.record_of[visitors[at], 0], self.stride * sizeof(int32_t),
                )
                self.floors[at - first] = self._floor(visitors[at])
            for start from 0 <= start < n_members by LEAF:
                self._meet_leaf(
                    <int32_t*>self.leaves.data + start * self.words, members + start,
                    min(LEAF, n_members - start), visitors + first, count,
                )
            self.interrupts.allow_after(
                <int64_t>count * (n_members // LEAF + 1) * self.words * WORD_CYCLES
            )
        return 0

    cdef int32_t _floor(self, Py_ssize_t query) noexcept nogil:
        """Another thread may be raising it. A floor that is too low only costs time."""
        return score_of(load_key(keys_of(self.candidates, query) + self.candidates.count - 1))

    cdef void _transpose(self, const int32_t* members, int count) noexcept nogil:
        """Lay rows out as leaves. The last row fills the spare places."""
        cdef int first_bytes = self.rows.quantizer.stages[0].first, words = self.words, i
        cdef int32_t* packed = <int32_t*>self.records.data
        for i in range((count + LEAF - 1) // LEAF * LEAF):
            if i + AHEAD < count:
                fetch_bytes(&self.rows.record_of[members[i + AHEAD], 0], 4 * words)
            memcpy(
                packed + i % LEAF * words, &self.rows.record_of[members[min(i, count - 1)], 0],
                4 * words,
            )
            if i % LEAF == LEAF - 1:
                screen_tiles().lay_out_leaf(
                    packed, first_bytes, words, <int32_t*>self.leaves.data + (i + 1 - LEAF) * words
                )

    cdef void _meet_leaf(
        self, const int32_t* leaf, const int32_t* members, int n_members, const int32_t* visitors,
        int count,
    ) noexcept nogil:
        cdef QueryTable table = QueryTable(
            <int32_t*>self.records.data, self.stride, &self.floors[0], &self.lengths[0]
        )
        cdef int32_t* scores = <int32_t*>self.scores.data
        cdef int32_t kept[VISITORS]
        cdef uint64_t places = ~<uint64_t>0 >> (LEAF - n_members)
        cdef int i
        count = screen_tiles().screen(
            leaf, self.rows.quantizer.stages, self.rows.quantizer.n_stages, True, &table,
            self.slots, count, kept, scores,
        )
        for i in range(count):
            self._keep(visitors[kept[i]], &self.floors[kept[i]], members, scores + i * LEAF, places)

    cdef void _keep(
        self, int32_t query, int32_t* floor, const int32_t* members, const int32_t* scores,
        uint64_t places,
    ) noexcept nogil:
        """Take the `places` of a leaf, of which some reach the query's floor."""
        cdef int64_t* keys = keys_of(self.candidates, query)
        if self.rows.group_of is not None:
            places &= screen_tiles().reaching(scores, floor[0])
            places = outside_group(self.rows, members, places, self.queries, query)
        while not try_lock(keys - 1):
            sched_yield()
        screen_tiles().keep_best(scores, members, places, keys, self.candidates.count)
        floor[0] = Meeting._floor(self, query)
        unlock(keys - 1)


@cython.final
cdef class Sieve(Meeting):
    """Its rows are the means of lists, or of groups. It finds those that are worth a visit."""

    cdef int64_t reach
    cdef bint are_lists
    cdef int32_t[:, ::1] found  # a query, a mean and its score
    cdef Py_ssize_t n_found

    def within(
        self, int64_t reach, most, members, starts, const int32_t[::1] visitors, visitor_starts
    ):
        """Return each query, mean and score at most `reach` under that query's anchor.

        The last arguments are those of `run`. For groups, `most` is None. Of the lists that a query
        has not met, it gets the best `most` and any that tie, and is taken to meet them.
        """
        found = np.empty((np.sum(np.diff(starts) * np.diff(visitor_starts)), 3), np.int32)
        self.reach, self.are_lists, self.found, self.n_found = reach, most is not None, found, 0
        self.run(members, starts, visitors, visitor_starts, slice(0, len(visitors)))
        if self.are_lists:
            self._keep_the_best(visitors, most)
        return found[: self.n_found]

    cdef int _keep_the_best(self, const int32_t[::1] visitors, Py_ssize_t most) except -1:
        """Lower each query's `met_from` to its floor or its `most`th score, and drop the rest."""
        cdef int32_t* met_from = &self.candidates.met_from[0]
        cdef int32_t[:, ::1] found = self.found
        cdef Py_ssize_t n_kept = 0, first = 0, at, j
        ordered = np.empty(self.n_found, np.int64)
        cdef int64_t[::1] keys = ordered
        with nogil:
            for at in range(len(visitors)):
                met_from[visitors[at]] = min(met_from[visitors[at]], self._floor(visitors[at]))
            for at in range(len(keys)):
                keys[at] = (<int64_t>found[at, 0] << 32) + BEST_SCORE - found[at, 2]
        ordered.sort()
        with nogil:
            for at in range(len(keys)):
                if keys[at] >> 32 != keys[first] >> 32:
                    first = at
                if at - first + 1 == most:
                    met_from[keys[at] >> 32] = BEST_SCORE - <int32_t>keys[at]
            for at in range(len(keys)):
                for j in range(3):
                    found[n_kept, j] = found[at, j]
                n_kept += found[at, 2] >= met_from[found[at, 0]]
        self.n_found = n_kept
        return 0

    def anchors(self):
        """Return the score from which each query's reach is measured."""
        return np.array([self._anchor(query) for query in range(len(self.queries))])

    cdef inline int64_t _anchor(self, Py_ssize_t query) noexcept nogil:
        """Mix the scores of the last first list and the last candidate.

        On embeddings, either alone needs up to twice the lists for the same recall.
        """
        cdef int64_t of_list = self.candidates.last_first_score[query]
        return (2 * of_list + Meeting._floor(self, query)) // 3

    cdef int32_t _floor(self, Py_ssize_t query) noexcept nogil:
        return min(max(self._anchor(query) - self.reach, LEAST_SCORE), BEST_SCORE)

    cdef void _keep(
        self, int32_t query, int32_t* floor, const int32_t* members, const int32_t* scores,
        uint64_t places,
    ) noexcept nogil:
        cdef int32_t* found
        cdef int place
        places &= screen_tiles().reaching(scores, floor[0])
        if self.are_lists:
            places &= ~screen_tiles().reaching(scores, self.candidates.met_from[query])
        while places:
            place, places = lowest_bit(places), places & (places - 1)
            found = &self.found[self.n_found, 0]
            found[0], found[1], found[2] = query, members[place], scores[place]
            self.n_found += not (self.are_lists and met_first(self.candidates, query, found[1]))
