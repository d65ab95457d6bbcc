"""Each query's best rows so far by their codes.

tiles.h describes the 64-bit key of a candidate. A query's keys are sorted and distinct, so they
depend on which rows it has met, and not on the order or on the threads.
"""

cimport cython

from fastrp_ext.core.isa cimport KEY_BATCH, LEAF, MOST_KEYS

import numpy as np

# Its score is under that of any row, and as a double it is still finite.
cdef int64_t EMPTY = <int64_t>0x7FE00000 << 32 | <int64_t>NO_ROW << 1


@cython.final
cdef class Candidates:
    """Room for the best `count` rows of each of m queries. Call `clear` on all of them first.

    Queries that will follow links must be `noting_lists`. If one thread serves them and they meet
    no row twice, they may be `buffered`: the keys are then in no order, which is quicker for many.
    """

    def __init__(self, Py_ssize_t m, int count, bint noting_lists=False, bint buffered=False):
        if not 1 <= count <= (NO_ROW if buffered else MOST_KEYS):
            raise ValueError("The kernel cannot keep so many candidates.")
        cdef int room = (count + KEY_BATCH - 1) // KEY_BATCH * KEY_BATCH
        if buffered:
            room = 2 * count + LEAF
        self.count, self.is_buffered = count, buffered
        self.rows_of_table = self.table = np.empty((m, 1 + room), np.int64)
        self.met_lists = self.met_table = np.zeros((m, noting_lists * LIST_BITS // 8), np.uint8)

    def clear(self, queries: slice):
        """Forget what some queries have met."""
        self.table[queries, 0] = 0
        if self.is_buffered:  # selecting needs distinct keys
            self.table[queries, 1 : 1 + self.count] = EMPTY + (np.arange(self.count) << 32)
        else:
            self.table[queries, 1:] = EMPTY

    def take(self, queries):
        """Return a copy of some queries' candidates."""
        cdef Candidates some = Candidates(len(queries), self.count, self.met_table.size > 0)
        some.table[:], some.met_table[:] = self.table[queries], self.met_table[queries]
        return some

    def note_lists(self, const int32_t[::1] chosen, const int32_t[:, ::1] wanted):
        """Note that query chosen[i] meets the lists wanted[i], among which -1 stands for none."""
        cdef Py_ssize_t i, j
        cdef int bit
        with nogil:
            for i in range(len(chosen) if self.met_lists.shape[1] else 0):
                for j in range(wanted.shape[1]):
                    bit = wanted[i, j] & (LIST_BITS - 1)
                    self.met_lists[chosen[i], bit // 8] |= (wanted[i, j] >= 0) << bit % 8

    def rows_and_scores(self):
        """Return two arrays, with each query's best first. An empty place has the row -1."""
        cdef int32_t[:, :, ::1] both = np.empty((2, len(self.table), self.count), np.int32)
        cdef Py_ssize_t query, j
        cdef int64_t key, n_keys
        if self.is_buffered:
            with nogil:
                for query in range(both.shape[1]):
                    n_keys = self.count + self.rows_of_table[query, 0]
                    select_rank(keys_of(self, query), n_keys, self.count - 1)
            self.table[:, 1 : 1 + self.count].sort()
        with nogil:
            for query in range(both.shape[1]):
                for j in range(self.count):
                    key = keys_of(self, query)[j]
                    both[0, query, j] = -1 if row_of(key) == NO_ROW else row_of(key)
                    both[1, query, j] = score_of(key)
        return tuple(np.asarray(both))
