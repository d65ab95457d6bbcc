"""Each query's best rows so far by their codes.

tiles.h describes the 64-bit key of a candidate. A query's keys are sorted and distinct, so they
depend on which rows it has met, and not on the order or on the threads.
"""

cimport cython

from fastrp_ext.core.isa cimport KEY_BATCH, MOST_KEYS

import numpy as np

N_FIRST_LISTS = FIRST_LISTS

# As a double it is still finite.
cdef int64_t EMPTY = (<int64_t>BEST_SCORE - LEAST_SCORE) << 32 | <int64_t>NO_ROW << 1


@cython.final
cdef class Candidates:
    """Room for the best `count` rows of each of m queries. Call `clear` on all of them first.

    Queries that will meet more than their first lists need `note_first_lists` too.
    """

    def __init__(self, Py_ssize_t m, int count):
        cdef int room = (count + KEY_BATCH - 1) // KEY_BATCH * KEY_BATCH
        if not 1 <= count <= MOST_KEYS:
            raise ValueError("The kernel cannot keep so many candidates.")
        self.count = count
        self.rows_of_table = self.table = np.empty((m, 1 + room), np.int64)

    def note_first_lists(self, lists, last_scores):
        """Take each query's first lists, and the score of the last one's centre."""
        self.first_lists, self.last_first_score = lists.astype(np.uint16), last_scores
        self.met_from = np.full(len(lists), np.iinfo(np.int32).max, np.int32)

    def clear(self, queries: slice):
        """Forget what some queries have met."""
        self.table[queries] = EMPTY
        self.table[queries, 0] = 0

    def take(self, queries):
        """Return a copy of some queries' candidates, with what is noted of their lists."""
        cdef Candidates some = Candidates(len(queries), self.count)
        some.table[:] = self.table[queries]
        some.first_lists = np.take(self.first_lists, queries, axis=0)
        some.last_first_score = np.take(self.last_first_score, queries)
        some.met_from = np.take(self.met_from, queries)
        return some

    def write(self, int32_t[:, ::1] rows, int32_t[::1] last_scores):
        """Write each query's rows, the best first, and its last score. An empty place gets -1."""
        cdef Py_ssize_t query, j
        cdef int32_t row
        with nogil:
            for query in range(rows.shape[0]):
                for j in range(self.count):
                    row = row_of(keys_of(self, query)[j])
                    rows[query, j] = -1 if row == NO_ROW else row
                last_scores[query] = score_of(keys_of(self, query)[self.count - 1])
