"""One sparse query at a time, in the form that a walk through the postings needs."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastrp_ext.core.memory cimport View, real
from fastrp_ext.core.points cimport column_at, row_length, row_values, value_at

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    BUCKETS_A_TERM = 32  # with so many, a bucket rarely holds two terms
    MOST_BUCKET_BITS = 20  # a larger table would cost more to miss than its collisions do

cdef double ROUNDING_UP = 1 + 1e-6  # far more than rounding can take from a remainder's sums
cdef double LOST_NORM = 1e-150  # more than the norm of values whose squares underflow


@cython.final
cdef class Terms:
    """Holds any one of some `queries`, which are rows of the comparer's Q."""

    def __init__(
        self, Postings postings not None, Comparer comparer not None, const int64_t[::1] queries
    ):
        cdef Py_ssize_t at, longest = 1
        for at in range(len(queries)):
            longest = max(longest, row_length(comparer.Q, queries[at]))
        cdef int bits = min(int(BUCKETS_A_TERM * longest).bit_length(), MOST_BUCKET_BITS)
        self.postings, self.comparer, self.shift = postings, comparer, 64 - bits
        self.term_room = Scratch((longest + 2) * sizeof(Term))  # with a spare at each end
        self.bucket_room = Scratch(sizeof(int32_t) << bits)
        self.terms, self.buckets = <Term*>self.term_room.data + 1, <int32_t*>self.bucket_room.data
        memset(self.buckets, 0, sizeof(int32_t) << bits)
        # An empty bucket leads to this term, which matches no column.
        cdef Term* no_term = self.terms - 1
        no_term.column, no_term.value, no_term.same_hash = -1, 0, NULL

    cdef void load(self, int64_t query) noexcept nogil:
        """Take a query in place of the last one."""
        cdef Py_ssize_t at
        cdef int32_t* bucket
        cdef double magnitude = 0
        for at in range(self.count):
            self.buckets[_hash(self.terms[at].column) >> self.shift] = 0
        self._find_terms(query)
        qsort(self.terms, self.count, sizeof(Term), _compare_lengths)
        self.terms[0].earlier = 0
        for at in range(self.count):
            self.terms[at + 1].earlier = self.terms[at].earlier + _length(&self.terms[at])
            self.terms[self.terms[at].rank].of_rank = at
            magnitude += self.terms[at].remainder.most
        self.formula = self.postings.key_formula(self.comparer, query, magnitude)
        self._bound_remainders()
        for at in range(self.count):
            bucket = &self.buckets[_hash(self.terms[at].column) >> self.shift]
            self.terms[at].same_hash = &self.terms[bucket[0] - 1] if bucket[0] else NULL
            bucket[0] = at + 1

    cdef void _find_terms(self, int64_t query) noexcept nogil:
        """Bisect for all the query's columns in step, so that their cache misses overlap."""
        cdef Py_ssize_t at, half, found, first = self.comparer.Q.indptr[query]
        cdef Py_ssize_t span = len(self.postings.columns)
        cdef Term* term
        self.count, self.length = 0, row_length(self.comparer.Q, query)
        if span == 0:
            return
        for at in range(self.length):
            self.terms[at].column, self.terms[at].cursor = column_at(self.comparer.Q, first + at), 0
        while span > 1:
            half = span // 2
            for at in range(self.length):
                term = &self.terms[at]
                term.cursor += half * (self.postings.columns[term.cursor + half] <= term.column)
            span -= half
        for at in range(self.length):
            found, term = self.terms[at].cursor, &self.terms[self.count]
            term.column, term.rank = self.terms[at].column, self.count
            term.value = value_at(&self.comparer.Q.values, first + at)
            term.start, term.stop = self.postings.starts[found], self.postings.starts[found + 1]
            term.remainder.most = fabs(term.value) * self.postings.magnitudes[found]
            self.count += self.postings.columns[found] == term.column and term.value != 0

    cdef void _bound_remainders(self) noexcept nogil:
        """Extend each term's remainder, which so far has its own `most`, over the later terms."""
        cdef Py_ssize_t at, level = 0
        cdef double most = 0, squares = 0
        cdef Term* term
        self.terms[self.count].remainder = Remainder(most=0, norm=1, level=0)
        for at in range(self.count - 1, -1, -1):
            term = &self.terms[at]
            most += term.remainder.most
            squares += term.value * term.value
            while self.postings.level_lengths[level] > _length(term):
                level += 1
            term.remainder = Remainder(
                most * ROUNDING_UP, sqrt(squares) * ROUNDING_UP + LOST_NORM, level
            )

    cdef double product(self, int64_t row) noexcept nogil:
        """Return the query's inner product with a row of X, summed in column order."""
        cdef const char* values = row_values(self.comparer.X, row)
        cdef Py_ssize_t count = row_length(self.comparer.X, row)
        cdef const View* indices = &self.comparer.X.indices
        cdef const char* columns = indices.data + self.comparer.X.indptr[row] * indices.size
        if indices.size == 4 and self.comparer.X.values.size == 4:
            return _product(self, <const int32_t*>columns, <const float*>values, count)
        if indices.size == 4:
            return _product(self, <const int32_t*>columns, <const double*>values, count)
        if self.comparer.X.values.size == 4:
            return _product(self, <const int64_t*>columns, <const float*>values, count)
        return _product(self, <const int64_t*>columns, <const double*>values, count)


cdef inline double _product(
    Terms query, const index* columns, const real* values, Py_ssize_t count
) noexcept nogil:
    cdef const Term* term
    cdef const Term* no_term = query.terms - 1
    cdef double total = 0
    cdef Py_ssize_t at
    for at in range(count):
        term = no_term + query.buckets[_hash(columns[at]) >> query.shift]
        while term.same_hash != NULL and term.column != columns[at]:
            term = term.same_hash
        total += term.value * values[at] * (term.column == columns[at])
    return total


cdef inline uint64_t _hash(int64_t column) noexcept nogil:
    return <uint64_t>column * 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio


cdef inline int64_t _length(const Term* term) noexcept nogil:
    return term.stop - term.start


cdef int _compare_lengths(const void* first, const void* second) noexcept nogil:
    cdef int64_t difference = _length(<const Term*>first) - _length(<const Term*>second)
    return (difference > 0) - (difference < 0)
