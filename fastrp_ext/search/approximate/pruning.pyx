"""Chooses the links of a graph that a walk can find its way through."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastrp_ext.core.isa cimport BIAS_WORD, LEAF, RUN_WORDS, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.approximate.candidates cimport (
    NO_ROW, Candidates, keys_of, row_of, score_of,
)
from fastrp_ext.search.approximate.lists cimport Codes
from fastrp_ext.search.codes.records cimport Probe, probe_of, score_rows


@cython.final
cdef class Pruner:
    """One thread's work on a table of `links`, with a row for each code and -1 where it has room.

    A row keeps its nearest candidate, drops those that are nearer to that one than to itself by
    the factor `cover` in squared distance, and goes on with the nearest that is left.

    The rows that are `held_out` drop no others, so the rest are linked as if those were absent.
    """

    cdef Codes codes
    cdef int32_t[:, ::1] links
    cdef double cover
    cdef const uint8_t[::1] held_out
    cdef Candidates own  # those of one row
    cdef Scratch code, owner
    cdef int32_t* others
    cdef int32_t* scores
    cdef int32_t* gaps

    def __init__(self, Codes codes not None, links, held_out, double cover, int most_candidates):
        cdef int room = most_candidates + LEAF
        self.codes, self.links, self.held_out, self.cover = codes, links, held_out, cover
        self.own = Candidates(2, most_candidates)
        self.own.clear(slice(None))
        self.code = Scratch((codes.quantizer.words + RUN_WORDS) * sizeof(int32_t))
        self.owner = Scratch(3 * room * sizeof(int32_t))
        self.others = <int32_t*>self.owner.data
        self.scores, self.gaps = self.others + room, self.others + 2 * room

    def link_forward(self, Candidates candidates not None, const int32_t[::1] rows):
        """Link some rows to their candidates. The codes themselves were the queries."""
        cdef Py_ssize_t at
        if candidates.count > self.own.count:
            raise ValueError("The kernel has no room for so many candidates.")
        with nogil:
            for at in range(len(rows)):
                self._choose(rows[at], keys_of(candidates, rows[at]), candidates.count)

    def link_back(
        self, const int32_t[::1] sources, const int64_t[::1] starts, const int32_t[::1] rows
    ):
        """Link each of some rows r to sources[starts[r] : starts[r + 1]] too, as room allows."""
        cdef int64_t* keys = keys_of(self.own, 0)
        cdef Py_ssize_t at, j, width = self.links.shape[1]
        cdef int32_t row
        cdef Probe probe
        with nogil:
            for at in range(len(rows)):
                row = rows[at]
                if self._add_all(row, &sources[starts[row]], starts[row + 1] - starts[row]):
                    continue
                for j in range(self.own.rows_of_table.shape[1] - 1):
                    keys[j] = keys_of(self.own, 1)[j]  # which stay empty
                probe = self._probe(row)
                self._offer(&probe, &self.links[row, 0], width, keys)
                self._offer(&probe, &sources[starts[row]], starts[row + 1] - starts[row], keys)
                self._choose(row, keys, self.own.count)

    cdef bint _add_all(self, int32_t row, const int32_t* others, Py_ssize_t count) noexcept nogil:
        """Add links until the row has no room, and say whether they are all there."""
        cdef int32_t* links = &self.links[row, 0]
        cdef int width = self.links.shape[1], degree = 0, is_known, j
        cdef Py_ssize_t i
        for j in range(width):
            degree += links[j] >= 0
        for i in range(count):
            is_known = False
            for j in range(width):
                is_known |= links[j] == others[i]
            if not is_known:
                if degree == width:
                    return False
                links[degree], degree = others[i], degree + 1
        return True

    cdef inline Probe _probe(self, int32_t row) noexcept nogil:
        cdef const int32_t* record = &self.codes.record_of[row, 0]
        return probe_of(self.codes.quantizer, record, <int32_t*>self.code.data)

    cdef inline void _score(
        self, const Probe* probe, const int32_t* rows, int count
    ) noexcept nogil:
        score_rows(
            probe, &self.codes.record_of[0, 0], self.codes.quantizer.stride, rows, count,
            self.scores,
        )

    cdef void _offer(
        self, const Probe* probe, const int32_t* rows, Py_ssize_t count, int64_t* keys
    ) noexcept nogil:
        cdef Py_ssize_t first
        cdef int size
        for first from 0 <= first < count by LEAF:
            size = min(LEAF, count - first)
            self._score(probe, rows + first, size)
            screen_tiles().keep_best(
                self.scores, rows + first, ~<uint64_t>0 >> (LEAF - size), keys, self.own.count
            )

    cdef void _choose(self, int32_t row, const int64_t* keys, int count) noexcept nogil:
        """Overwrite a row's links, from the sorted keys of its candidates."""
        cdef int32_t* links = &self.links[row, 0]
        cdef int64_t bias = self.codes.record_of[row, BIAS_WORD], gap
        cdef int width = self.links.shape[1], degree = 0, left = 0, n_others, j
        cdef Probe probe
        for j in range(count):
            if row_of(keys[j]) != row and row_of(keys[j]) != NO_ROW:
                self.others[left], self.gaps[left] = row_of(keys[j]), -(score_of(keys[j]) + bias)
                left += 1
        while left and degree < width:
            links[degree], degree = self.others[0], degree + 1
            probe = self._probe(self.others[0])
            bias = self.codes.record_of[self.others[0], BIAS_WORD]
            n_others, left = left - 1, 0
            self._score(&probe, self.others + 1, n_others)
            for j in range(n_others):
                gap = -(self.scores[j] + bias)
                self.others[left], self.gaps[left] = self.others[j + 1], self.gaps[j + 1]
                left += (self.cover * gap > self.gaps[left]) | self.held_out[links[degree - 1]]
        for j in range(degree, width):
            links[j] = -1
