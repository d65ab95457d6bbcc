"""Gives each query's best candidates their exact keys, and writes out its nearest rows."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD, EXACT_BATCH
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.approximate.candidates cimport (
    NO_ROW, Candidates, fetch_bytes, fetch_keys, keys_of, row_of, score_of,
)
from fastrp_ext.search.collect.collectors cimport Collector, next_copy_of, qualifies
from fastrp_ext.search.metrics.comparers cimport estimate_cycles, fetch_whole_row

# Rounding moves a score by about the distance times the error of one coordinate. A row whose score
# is within so many of those deviations of the last neighbour's may be the nearer, so is measured.
cdef double DEVIATIONS = 3


@cython.final
cdef class Measurer(Collector):
    """Overwrites the `keys` and `indices` of some queries, with -1 where too few rows are found.

    It measures only some `rows`. Unless those are the first, it adds to what the earlier ones gave.
    """

    cdef double[:, ::1] keys
    cdef int64_t[:, ::1] indices
    cdef int64_t first_row, last_row

    def __init__(self, comparer, queries, next_copy, *, keys, indices, excluded, filter, rows):
        super().__init__(comparer, queries, next_copy, INFINITY)
        self._report(0, None, excluded, filter)
        self.keys, self.indices, self.n_best = keys, indices, keys.shape[1]
        self.first_row, self.last_row = rows.start, rows.stop - 1

    def run(
        self, Candidates candidates not None, const int32_t[:, ::1] records, double row_error,
        checkpoint,
    ):
        """`records` are those of the queries, and `row_error` is the usual one of a row's code."""
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Py_ssize_t room = candidates.count + EXACT_BATCH, slot, query
        cdef Scratch scratch = Scratch(2 * room * sizeof(int64_t))
        cdef int64_t* rows = <int64_t*>scratch.data
        cdef int64_t* next_rows = rows + room
        cdef int count = 0, next_count = 0
        with nogil:
            # Each query's rows are chosen, and fetched, while the query before it is measured.
            for slot in range(self.count + 1):
                if slot + 2 < self.count:
                    fetch_keys(candidates, self.queries[slot + 2])
                    fetch_bytes(&records[self.queries[slot + 2], 0], 2 * sizeof(int32_t))
                if slot < self.count:
                    query = self.queries[slot]
                    next_count = self._choose(
                        candidates, query, &records[query, 0], row_error, next_rows
                    )
                    fetch_bytes(&self.keys[query, 0], self.n_best * sizeof(double))
                    fetch_bytes(&self.indices[query, 0], self.n_best * sizeof(int64_t))
                if slot:
                    self._measure(self.queries[slot - 1], rows, count)
                    interrupts.allow_after(count * estimate_cycles(self.comparer))
                rows, next_rows, count = next_rows, rows, next_count

    cdef int _choose(
        self, Candidates candidates, Py_ssize_t query, const int32_t* record, double row_error,
        int64_t* rows,
    ) noexcept nogil:
        """List a query's best rows and those that rounding may have put behind, and count them."""
        cdef const int64_t* keys = keys_of(candidates, query)
        cdef double errors = row_error * row_error + <double>record[ERROR_WORD] * record[ERROR_WORD]
        cdef double least_score = 0, squared
        cdef int count = 0, n_listed = 0, j
        cdef int64_t row
        for j in range(candidates.count):
            row = row_of(keys[j])
            if row == NO_ROW or (count >= self.n_best and score_of(keys[j]) < least_score):
                break
            if not qualifies(self, query, row) and next_copy_of(self, row) < 0:
                continue
            count += 1
            if self.first_row <= row <= self.last_row:
                rows[n_listed], n_listed = row, n_listed + 1
                fetch_whole_row(self.comparer, row)
                if self.next_copy is not None:
                    fetch_bytes(&self.next_copy[row], sizeof(int32_t))
            if count == self.n_best:
                squared = max(-2.0 * (<double>score_of(keys[j]) + record[BIAS_WORD]), 0) + errors
                least_score = score_of(keys[j])
                least_score -= DEVIATIONS * sqrt(squared * errors / self.comparer.X.d)
        return n_listed

    cdef void _measure(self, Py_ssize_t query, int64_t* rows, int count) noexcept nogil:
        cdef double keys[EXACT_BATCH]
        cdef int first, i
        cdef int64_t row
        cdef Py_ssize_t n_kept = 0
        for i in range(self.n_best):
            if self.first_row == 0:
                self.keys[query, i], self.indices[query, i] = INFINITY, -1
            n_kept += self.indices[query, i] >= 0
        for i in range(count, count + EXACT_BATCH if count else 0):  # the last batch must be whole
            rows[i] = rows[count - 1]
        for first from 0 <= first < count by EXACT_BATCH:
            self.comparer.exact_batch(rows + first, query, keys)
            for i in range(min(EXACT_BATCH, count - first)):
                row = rows[first + i]
                while row >= 0:
                    if qualifies(self, query, row):
                        if not self._insert(query, n_kept, keys[i], row):
                            break  # and so would its later copies be too late
                        n_kept = min(n_kept + 1, self.n_best)
                    row = next_copy_of(self, row)

    cdef inline bint _insert(
        self, Py_ssize_t query, Py_ssize_t n_kept, double key, int64_t row
    ) noexcept nogil:
        """Say whether a row is kept. They come nearly in order, so few others have to move."""
        cdef double* keys = &self.keys[query, 0]
        cdef int64_t* indices = &self.indices[query, 0]
        cdef Py_ssize_t at = n_kept
        while at and (key < keys[at - 1] or (key == keys[at - 1] and row < indices[at - 1])):
            if at < self.n_best:
                keys[at], indices[at] = keys[at - 1], indices[at - 1]
            at -= 1
        if at < self.n_best:
            keys[at], indices[at] = key, row
        return at < self.n_best
