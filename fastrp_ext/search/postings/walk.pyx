"""Takes a tile of sparse queries through the postings, and offers rows to a collector.

A query goes through the rows a block at a time. In each it adds up its terms from the rarest column
on, until the others could lift so few rows to its limit that it is cheaper to measure those rows.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LINE, prefetch
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.core.points cimport Points, row_length, row_values
from fastrp_ext.search.collect.collectors cimport Collector, may_qualify
from fastrp_ext.search.metrics.comparers cimport (
    FETCHED_LINES, Interval, KeyFormula, exactly, key_from_product, settle,
)
from fastrp_ext.search.postings.block_sums cimport BLOCK, BlockSums, Test, is_untouched, sum_at
from fastrp_ext.search.postings.index cimport Postings
from fastrp_ext.search.postings.terms cimport Remainder, Terms

cdef enum:
    WAITING = 16  # rows that are fetched from memory together, before the first is measured
    SEEDS_A_NEIGHBOR = 2  # more than 1, since the rarest terms rank the rows only roughly
    POSTINGS_A_SEED = 16  # seeds are chosen from up to so many postings for each of them
    SEEDING_SHARE = 64  # or from one in so many of all the query's postings, if that is more
    ROUND_SHARE = 2  # a round adds 1 / ROUND_SHARE of the postings before it, or one term
    CANDIDATE_GROWTH = 4  # about so many times as many rows pass the test with one round less
    CHANCE = 4  # so many more may pass in one block by chance, which is no reason for a round

# Rough costs in clock cycles.
cdef enum:
    POSTING_CYCLES = 5  # to add a posting to its row's sum
    TEST_CYCLES = 1  # for each row, when all of a block are tested
    ROW_CYCLES = 300  # to find a row in memory
    ENTRY_CYCLES = 8  # and then for each of its entries, to measure it
    TERM_CYCLES = 20  # to take a term up, in each block


cdef struct Seed:
    double score
    int32_t place


def walk_postings(Postings postings not None, Collector collector not None, checkpoint):
    """Offer each query the sparse rows that could be within its limit."""
    cdef _Walk walk = _Walk(postings, collector, checkpoint)
    cdef int slot
    with nogil:
        for slot in range(collector.count):
            walk.search(slot)
        collector.finish(0, collector.count)


@cython.final
cdef class _Walk:
    """Searches for one query after another.

    Seeds are likely rows that are measured first, to give the query a limit. A round is some
    consecutive terms, which are added to a block before its rows are tested again.
    """

    cdef Postings postings
    cdef Collector collector
    cdef Points X
    cdef Interrupts interrupts
    cdef Terms query
    cdef BlockSums block
    cdef Py_ssize_t n, n_seeds
    cdef int64_t measuring_cycles  # for a row of the mean length
    cdef Scratch seeds
    cdef Scratch done  # a bit for each place that must not be offered any more
    # The search under way:
    cdef int slot
    cdef int64_t query_row
    cdef const double* limit
    cdef int32_t waiting[WAITING]  # places to be measured
    cdef Py_ssize_t n_waiting

    def __init__(self, Postings postings, Collector collector, checkpoint):
        self.postings, self.collector, self.X = postings, collector, collector.comparer.X
        self.interrupts = Interrupts(checkpoint)
        self.query = Terms(postings, collector.comparer, collector.queries)
        self.block = BlockSums(postings, self.query)
        self.n = len(postings.rows)
        self.n_seeds = min(SEEDS_A_NEIGHBOR * collector.n_best, self.n)
        self.measuring_cycles = ROW_CYCLES + ENTRY_CYCLES * postings.values.cols // self.n
        self.seeds, self.done = Scratch(self.n_seeds * sizeof(Seed)), Scratch(self.n // 8 + 1)

    cdef int search(self, int slot) except -1 nogil:
        self.slot, self.limit = slot, &self.collector.limits[slot]
        self.query_row = self.collector.queries[slot]
        self.query.load(self.query_row)
        memset(self.done.data, 0, self.n // 8 + 1)
        self._offer_blocks(self._offer_seeds())
        self._offer_untouched()
        return self.interrupts.allow_after(ROW_CYCLES * (1 + self.query.count) + self.n // LINE)

    cdef Py_ssize_t _offer_seeds(self) except -1 nogil:
        """Lower the limit with the rows that lead on the rarest terms. Return how many terms."""
        cdef int64_t total = self.query.terms[self.query.count].earlier
        cdef int64_t budget = max(POSTINGS_A_SEED * self.n_seeds, total // SEEDING_SHARE)
        cdef Py_ssize_t at, n_terms = 0
        while n_terms < self.query.count and self.query.terms[n_terms + 1].earlier <= budget:
            n_terms += 1
        cdef int64_t used = self.query.terms[n_terms].earlier
        cdef int64_t cycles = POSTING_CYCLES * used + self.n_seeds * self.measuring_cycles
        if self.n_seeds == 0 or cycles >= POSTING_CYCLES * (total - used):
            return n_terms
        cdef Seed* seeds = <Seed*>self.seeds.data
        self._choose_seeds(n_terms, seeds)
        for at in range(self.n_seeds - 1, -1, -1):
            if seeds[at].place >= 0:
                self._mark_done(seeds[at].place)
                self._measure_soon(seeds[at].place)
        self._measure_waiting()
        return n_terms

    cdef int _choose_seeds(self, Py_ssize_t n_terms, Seed* seeds) except -1 nogil:
        """Fill a heap that has the lowest score first. A seed that is missing has the place -1."""
        cdef const KeyFormula* formula = &self.query.formula
        cdef double per_square = formula.per_square / formula.per_product
        cdef Py_ssize_t at, start = 0
        cdef Seed seed
        for at in range(self.n_seeds):
            seeds[at] = Seed(-INFINITY, -1)
        self.block.rewind()
        while self.block.begin(self.block.next_touched(start, n_terms)):
            self.block.add_terms(n_terms, True)
            for at in range(self.block.n_listed):
                seed.place = self.block.listed[at]
                seed.score = sum_at(self.block, seed.place)
                if per_square != 0:
                    seed.score -= per_square * self.postings.squares[seed.place]
                if seed.score > seeds[0].score and self._may_qualify(seed.place):
                    _replace_lowest(seeds, self.n_seeds, seed)
            start = self._end_block()
        return 0

    cdef int _offer_blocks(self, Py_ssize_t n_terms) except -1 nogil:
        """Offer all the rows that matter, except perhaps some that share no column."""
        cdef Py_ssize_t start = 0, fewer
        cdef int64_t measured = 0, rows = 0  # since `n_terms` last changed
        self.block.rewind()
        while self.limit[0] > -INFINITY:
            if self._touched_suffice(n_terms):
                start = self.block.next_touched(start, n_terms)
            if not self.block.begin(start):
                break
            self._find_candidates(n_terms)
            self._offer_candidates()
            measured, rows = measured + self.block.n_candidates, rows + BLOCK
            fewer = self._round_start(n_terms)
            if self.block.n_added > n_terms:
                n_terms, measured, rows = self.block.n_added, 0, 0
            elif CANDIDATE_GROWTH * (measured + 1) * self.measuring_cycles < (
                self._adding_cycles(fewer, n_terms, rows)
            ):
                n_terms, measured, rows = fewer, 0, 0
            start = self._end_block()
        return self._measure_waiting()

    cdef void _find_candidates(self, Py_ssize_t n_terms) noexcept nogil:
        """Add these terms to the block, and then rounds of others until few enough rows pass."""
        cdef Py_ssize_t more
        cdef int64_t cycles
        cdef bint among_listed
        if self.limit[0] == INFINITY:
            n_terms = self.query.count
        while True:
            self.block.add_terms(n_terms, False)
            among_listed = self.block.lists_all and self._touched_suffice(n_terms)
            if n_terms == self.query.count:
                self.block.find_candidates(self._test(n_terms), among_listed, BLOCK)
                return
            more = self._round_stop(n_terms)
            cycles = self._adding_cycles(n_terms, more, BLOCK)
            if not among_listed and self.block.would_list(more):
                cycles -= TEST_CYCLES * BLOCK  # the next round may spare us testing them all
            if cycles >= 0 and self.block.find_candidates(
                self._test(n_terms), among_listed, cycles // self.measuring_cycles + CHANCE
            ):
                return
            n_terms = more

    cdef int _offer_candidates(self) except -1 nogil:
        cdef Py_ssize_t at, place
        for at in range(self.block.n_candidates):
            place = self.block.candidates[at]
            if self._is_done(place) or not self._may_qualify(place):
                continue
            if self.block.n_added < self.query.count:
                self._measure_soon(place)
            elif is_untouched(sum_at(self.block, place)):
                self._offer(place, self._disjoint_key(place))
            else:
                self._offer_product(place, sum_at(self.block, place), self.block.in_order)
        # What is left unmarked is for `_offer_untouched`.
        if not self.block.tested_listed:
            memset(self.done.data + self.block.start // 8, 255, (self.block.size + 7) // 8)
        elif self._disjoint_key(self.postings.by_squares[0]).low <= self.limit[0]:
            for at in range(self.block.n_listed):
                self._mark_done(self.block.listed[at])
        return 0

    cdef inline Py_ssize_t _end_block(self) except -1 nogil:
        """Clear the block, and return where the next one starts."""
        cdef Py_ssize_t n_terms = self.block.n_added
        self.interrupts.allow_after(
            TERM_CYCLES * (1 + n_terms) + POSTING_CYCLES * self.block.n_postings
            + (0 if self.block.tested_listed else TEST_CYCLES * BLOCK)
        )
        self.block.clear()
        return self.block.start + BLOCK

    cdef int _offer_untouched(self) except -1 nogil:
        """Offer the rows that share no column, in order of their keys and then of their numbers."""
        cdef Py_ssize_t at = 0, place
        cdef Interval key
        for at in range(self.n):
            place = self.postings.by_squares[at] if self.query.formula.per_square > 0 else at
            key = self._disjoint_key(place)
            if key.low > self.limit[0]:
                break
            if key.low == key.high == self.limit[0]:
                if not self.collector.wants_tie(self.slot, self.postings.rows[place]):
                    break
            if not self._is_done(place) and self._may_qualify(place):
                self._offer(place, key)
        return self.interrupts.allow_after(POSTING_CYCLES * at)

    cdef inline Py_ssize_t _round_stop(self, Py_ssize_t start) noexcept nogil:
        """Return the end of the round of terms that begins at `start`."""
        cdef int64_t before = self.query.terms[start].earlier
        cdef Py_ssize_t stop = start + 1
        while stop < self.query.count:
            if self.query.terms[stop + 1].earlier > before + before // ROUND_SHARE:
                break
            stop += 1
        return stop

    cdef inline Py_ssize_t _round_start(self, Py_ssize_t stop) noexcept nogil:
        """Return the beginning of the round of terms that ends at `stop`."""
        cdef int64_t before, through = self.query.terms[stop].earlier
        cdef Py_ssize_t start = max(stop - 1, 0)
        while start > 0:
            before = self.query.terms[start - 1].earlier
            if through > before + before // ROUND_SHARE:
                break
            start -= 1
        return start

    cdef inline int64_t _adding_cycles(
        self, Py_ssize_t start, Py_ssize_t stop, int64_t rows
    ) noexcept nogil:
        """Return the likely cost of adding some terms to so many rows."""
        cdef double count = self.query.terms[stop].earlier - self.query.terms[start].earlier
        return <int64_t>(POSTING_CYCLES * count * min(rows, self.n) / self.n)

    cdef inline Test _test(self, Py_ssize_t n_terms) noexcept nogil:
        """Return the test that the limit sets for sums over the first terms."""
        cdef const KeyFormula* formula = &self.query.formula
        cdef const Remainder* left = &self.query.terms[n_terms].remainder
        return Test(
            offset=(self.limit[0] + formula.margin - formula.constant) / formula.per_product,
            per_square=(formula.per_square - formula.margin_per_square) / formula.per_product,
            most=left.most, norm=left.norm, norms=&self.postings.level_norms[left.level, 0],
            squares=&self.postings.squares[0],
        )

    cdef inline bint _touched_suffice(self, Py_ssize_t n_terms) noexcept nogil:
        """Say whether a row that the first terms miss is out of reach or shares no column."""
        if n_terms == self.query.count:
            return True
        cdef Test test = self._test(n_terms)
        cdef Py_ssize_t level = self.query.terms[n_terms].remainder.level
        cdef double product = min(test.most, test.norm * self.postings.largest_norms[level])
        cdef double least_squares = test.squares[self.postings.by_squares[0]]
        return product - test.per_square * least_squares + test.offset < 0

    cdef inline Interval _disjoint_key(self, Py_ssize_t place) noexcept nogil:
        cdef const KeyFormula* formula = &self.query.formula
        cdef double squares = self.postings.squares[place]
        if formula.exact_if_disjoint:
            return exactly(formula.constant + formula.per_square * squares)
        return key_from_product(formula, squares, 0)

    cdef inline bint _may_qualify(self, Py_ssize_t place) noexcept nogil:
        return may_qualify(self.collector, self.slot, self.postings.rows[place])

    cdef inline bint _is_done(self, Py_ssize_t place) noexcept nogil:
        return (<const uint8_t*>self.done.data)[place >> 3] >> (place & 7) & 1

    cdef inline void _mark_done(self, Py_ssize_t place) noexcept nogil:
        (<uint8_t*>self.done.data)[place >> 3] |= 1 << (place & 7)

    cdef inline int _measure_soon(self, Py_ssize_t place) except -1 nogil:
        prefetch(&self.postings.rows[place])
        prefetch(&self.postings.squares[place])
        self.waiting[self.n_waiting] = place
        self.n_waiting += 1
        return self._measure_waiting() if self.n_waiting == WAITING else 0

    cdef int _measure_waiting(self) except -1 nogil:
        cdef Py_ssize_t at, row
        for at in range(self.n_waiting):
            prefetch(&self.X.indptr[self.postings.rows[self.waiting[at]]])
        for at in range(self.n_waiting):
            _fetch_entries(self.X, self.postings.rows[self.waiting[at]])
        for at in range(self.n_waiting):
            row = self.postings.rows[self.waiting[at]]
            self._offer_product(self.waiting[at], self.query.product(row), True)
            self.interrupts.allow_after(ROW_CYCLES + ENTRY_CYCLES * row_length(self.X, row))
        self.n_waiting = 0
        return 0

    cdef inline int _offer_product(
        self, Py_ssize_t place, double product, bint in_order
    ) except -1 nogil:
        cdef KeyFormula formula = self.query.formula
        if in_order and formula.exact_in_order:
            formula.margin = formula.margin_per_square = 0
        return self._offer(place, key_from_product(&formula, self.postings.squares[place], product))

    cdef inline int _offer(self, Py_ssize_t place, Interval key) except -1 nogil:
        if key.low > self.limit[0]:
            return 0
        cdef int64_t row = self.postings.rows[place]
        if key.low <= self.limit[0] <= key.high:  # a close call, which would be settled anyway
            key = exactly(settle(self.collector.comparer, row, self.query_row, key))
        self.collector.offer(self.slot, row, key)
        return self.interrupts.allow_after(self.measuring_cycles + ENTRY_CYCLES * self.query.length)


cdef inline void _fetch_entries(Points X, int64_t row) noexcept nogil:
    """Start to bring a sparse row into the cache."""
    cdef Py_ssize_t at, count = row_length(X, row)
    for at from 0 <= at < min(count * X.values.size, FETCHED_LINES * LINE) + LINE by LINE:
        prefetch(row_values(X, row) + at)
    for at from 0 <= at < min(count * X.indices.size, FETCHED_LINES * LINE) + LINE by LINE:
        prefetch(X.indices.data + X.indptr[row] * X.indices.size + at)


cdef inline void _replace_lowest(Seed* heap, Py_ssize_t size, Seed seed) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1].score < heap[child].score
        if seed.score <= heap[child].score:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = seed
