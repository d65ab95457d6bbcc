"""A sparse query's inner products with one block of rows, over its first terms."""

cimport cython

from fastrp_ext.core.isa cimport LINE, prefetch_to_second_level
from fastrp_ext.core.memory cimport bits_of, real
from fastrp_ext.search.postings.terms cimport Term

cdef enum:
    RUN = 32  # consecutive rows that are tested together, in vector registers
    LISTED_SHARE = 6  # once one row in so many is touched, testing all is as cheap as listing
    UNROLLED = 4  # postings that are added for each look at where the block ends

cdef double UNTOUCHED = -0.0


@cython.final
cdef class BlockSums:
    """Goes through the blocks in order, each between `begin` and `clear`, and then is rewound."""

    def __init__(self, Postings postings not None, Terms query not None):
        self.postings, self.query = postings, query
        self.clear()

    cdef void rewind(self) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.query.count):
            self.query.terms[at].cursor = self.query.terms[at].start

    cdef Py_ssize_t next_touched(self, Py_ssize_t start, Py_ssize_t n_terms) noexcept nogil:
        """Return where the first block from `start` on begins in which the first terms touch a row.

        If there is none, that lies beyond the rows.
        """
        cdef Py_ssize_t at, first = len(self.postings.rows) + BLOCK
        cdef Term* term
        for at in range(n_terms - 1, -1, -1):  # the commonest is the likeliest to end the search
            term = &self.query.terms[at]
            _catch_up(term, &self.postings.places[0], start)
            if term.cursor < term.stop:
                first = min(first, self.postings.places[term.cursor])
            if first < start + BLOCK:
                break
        return first - first % BLOCK

    cdef bint begin(self, Py_ssize_t start) noexcept nogil:
        """Take up the block at `start`, and say whether there is one."""
        self.start, self.size = start, min(BLOCK, len(self.postings.rows) - start)
        return self.size > 0

    cdef bint would_list(self, Py_ssize_t n_terms) noexcept nogil:
        """Say whether the first terms touch so few rows that those are listed."""
        return LISTED_SHARE * self.query.terms[n_terms].earlier <= len(self.postings.rows)

    cdef void add_terms(self, Py_ssize_t n_terms, bint must_list) noexcept nogil:
        """Extend the sums over the first `n_terms`."""
        cdef Py_ssize_t at
        cdef Term* term
        self.lists_all &= must_list or self.would_list(n_terms)
        self.in_order = self.n_added == 0 and n_terms == self.query.count
        for at in range(self.n_added, n_terms):
            term = &self.query.terms[self.query.terms[at].of_rank if self.in_order else at]
            if self.postings.values.size == 4:
                _add(self, term, <const float*>self.postings.values.data)
            else:
                _add(self, term, <const double*>self.postings.values.data)
        self.n_added = n_terms

    cdef bint find_candidates(self, Test test, bint among_listed, Py_ssize_t most) noexcept nogil:
        """List the places that pass a test, and say whether there are at most `most`."""
        cdef Py_ssize_t at, first, place, count = 0, stop = self.start + self.size
        cdef const double* sums = self.sums
        self.tested_listed = among_listed
        if among_listed:
            for at in range(self.n_listed):
                place = self.listed[at]
                self.candidates[count] = place
                count += _excess(&test, sums[place - self.start], place) >= 0
        else:
            for first from self.start <= first < stop by RUN:
                if first + RUN > stop or _any_passes(&test, sums + (first - self.start), first):
                    for place in range(first, min(first + RUN, stop)):
                        self.candidates[count] = place
                        count += _excess(&test, sums[place - self.start], place) >= 0
                    if count > most:
                        break
        self.n_candidates = count
        return count <= most

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t at
        cdef double untouched = UNTOUCHED
        if self.lists_all:
            for at in range(self.n_listed):
                self.sums[self.listed[at] - self.start] = untouched
        else:
            for at in range(BLOCK):
                self.sums[at] = untouched
        self.n_added = self.n_postings = self.n_listed = 0
        self.lists_all = self.tested_listed = True


cdef inline void _catch_up(Term* term, const int32_t* places, Py_ssize_t start) noexcept nogil:
    """Move a term's cursor past the places before `start`, if it was left out of some blocks."""
    if term.cursor == term.stop or places[term.cursor] >= start:
        return
    cdef int64_t middle, high = term.stop
    while term.cursor < high:
        middle = (term.cursor + high) // 2
        if places[middle] < start:
            term.cursor = middle + 1
        else:
            high = middle


cdef inline void _add(BlockSums block, Term* term, const real* values) noexcept nogil:
    cdef const int32_t* places = &block.postings.places[0]
    _catch_up(term, places, block.start)
    cdef Py_ssize_t at = term.cursor, last = term.stop, n_listed = block.n_listed, next, place
    cdef Py_ssize_t start = block.start, stop = start + BLOCK
    cdef double* sums = block.sums
    cdef double value = term.value, total
    if block.lists_all:
        while at < last and places[at] < stop:
            place = places[at]
            total = sums[place - start]
            block.listed[n_listed] = place
            n_listed += is_untouched(total)
            sums[place - start] = total + value * values[at] + 0.0  # never -0, so listed only once
            at += 1
        block.n_listed = n_listed
    else:
        while at + UNROLLED <= last and places[at + UNROLLED - 1] < stop:
            for next in range(UNROLLED):
                sums[places[at + next] - start] += value * values[at + next]
            at += UNROLLED
        while at < last and places[at] < stop:
            sums[places[at] - start] += value * values[at]
            at += 1
    # Prefetch as many postings for the next block, since the CPU cannot follow so many streams.
    cdef Py_ssize_t count = at - term.cursor
    _fetch(places + at, count * sizeof(int32_t))
    _fetch(values + at, count * sizeof(real))
    block.n_postings += count
    term.cursor = at


cdef inline void _fetch(const void* start, Py_ssize_t size) noexcept nogil:
    """Start to bring the lines after the one at `start` into the cache."""
    cdef Py_ssize_t at
    for at from LINE <= at <= size + LINE by LINE:
        prefetch_to_second_level(<const char*>start + at)


cdef inline double _excess(const Test* test, double total, Py_ssize_t place) noexcept nogil:
    cdef double product = total + min(test.most, test.norm * test.norms[place])
    if test.per_square != 0:
        product -= test.per_square * test.squares[place]
    return product + test.offset


cdef inline bint _any_passes(const Test* test, const double* sums, Py_ssize_t first) noexcept nogil:
    """Test a run of rows. Compilers vectorise this on sign bits, but not on comparisons."""
    cdef int64_t signs = -1
    cdef Py_ssize_t at
    if test.per_square == 0:  # the same loop, which is then compiled without its branch
        for at in range(RUN):
            signs &= bits_of(_excess(test, sums[at], first + at))
    else:
        for at in range(RUN):
            signs &= bits_of(_excess(test, sums[at], first + at))
    return signs >= 0
