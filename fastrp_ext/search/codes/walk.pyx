"""Takes a tile of queries through a tree, and offers a collector what is not ruled out."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD, LEAF, QueryTable, lowest_bit, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.codes.tree cimport (
    WORD_CYCLES, Tree, goes_right as record_goes_right, occupied, screen_leaf,
)
from fastrp_ext.search.collect.collectors cimport Collector, consider, those_that_may_qualify
from fastrp_ext.search.metrics.comparers cimport (
    Interval, estimate_cycles, exactly, fetch_row, fetch_whole_row,
)
from fastrp_ext.search.metrics.leaf_distances cimport WIDEST_LEAF, DifferenceLeaf, ExactLeaf, Leaf
from fastrp_ext.search.walk.descent cimport UNTESTED, Descent
from fastrp_ext.search.walk.nodes cimport Node

cdef enum:
    WAITING_A_NEIGHBOR = 32  # room for rows that wait, for each neighbour that a query wants
    BOX_CYCLES = 12  # to test one query against one box
    LEAF_CYCLES = 12  # to screen a leaf for one query, besides multiplying its words
    MOST_BOX_CREDIT = 1 << 20  # cycles, so a full tile may test some hundred boxes in vain
    BOX_RETRIES = 16  # while the boxes do not pay, one in about so many is still tested
    MANY_ROWS = 8  # measuring so many one by one takes as long as a leaf's difference screen
    CACHED_COLUMNS = 128  # with more, a transposed leaf outgrows the first-level cache
    MANY_WIDE_ROWS = 32  # takes the place of MANY_ROWS for such a leaf
    FUTILE_OFFERS = 48  # so many take about as long as transposing a leaf
    HELD_LEAVES = 32  # the scores of so many fit the first-level cache, with room to spare
    BISECTIONS = 8  # so many leave an interval that seldom holds one of the best scores


cdef struct Waiting:
    int32_t row, score


@cython.final
cdef class TreeWalk(Descent):
    """One tile's search, given the `records` and `relative_norms` of all the rows of Q.

    Bytes are coarse, so most rows that reach a floor do so only by the allowance for rounding.
    Such a row waits until the end, by when the floor has usually risen past it.

    An offer is futile if the row is not clearly kept. Where a leaf's codes lead to many of those,
    a `DifferenceLeaf` screens it too. If that leaves many ties, the whole leaf is measured exactly.

    In leaves of no order, most of the first rows that a query keeps are soon displaced. So a single
    query holds back the scores of its first leaves, and starts with the best of them all.
    """

    cdef Tree tree
    cdef const int32_t[:, ::1] all_records
    cdef const double[::1] relative_norms
    cdef int stride, count
    cdef QueryTable table
    cdef Scratch workspace  # holds the arrays below, each with a place for every slot
    cdef int32_t* scores
    cdef int32_t* records
    cdef int32_t* floors
    cdef int32_t* lengths
    cdef int32_t* box_limits
    cdef int32_t* n_waiting
    cdef Scratch waiting
    cdef Scratch tree_room
    cdef int room  # for rows that wait, in each slot
    cdef int64_t box_credit  # the cycles that the boxes have lately saved, less what they took
    cdef DifferenceLeaf differences  # None until it is first needed
    cdef ExactLeaf exact  # None until it is first needed
    cdef bint may_transpose  # whether the rows are narrow enough for those two
    cdef int least_futile  # with so many futile offers to one query, a difference screen would pay
    cdef int futile  # the futile offers of such queries, halved at each new leaf
    cdef Scratch held  # the scores that are held back; None if this walk never holds any
    cdef Py_ssize_t held_leaves[HELD_LEAVES]
    cdef int n_held
    cdef bint is_holding

    def __init__(
        self, Tree tree not None, Collector collector not None, records, relative_norms, checkpoint
    ):
        super().__init__(tree.n_leaves, collector, checkpoint)
        self.tree, self.all_records, self.relative_norms = tree, records, relative_norms
        self.may_transpose = collector.comparer.X.d <= WIDEST_LEAF
        cdef bint is_wide = collector.comparer.X.d > CACHED_COLUMNS
        self.least_futile = MANY_WIDE_ROWS if is_wide else MANY_ROWS
        self.stride, self.count = tree.quantizer.stride, collector.count
        if records.shape[1] != self.stride:
            raise ValueError("The kernel's queries were not encoded for this tree.")
        self.workspace = Scratch(self.count * (LEAF + self.stride + 4) * sizeof(int32_t))
        self.scores = <int32_t*>self.workspace.data
        self.records = self.scores + self.count * LEAF
        self.floors = self.records + <Py_ssize_t>self.count * self.stride
        self.lengths = self.floors + self.count
        self.box_limits = self.lengths + self.count
        self.n_waiting = self.box_limits + self.count
        self.table = QueryTable(self.records, self.stride, self.floors, self.lengths)
        self.room = WAITING_A_NEIGHBOR * collector.patience if tree.quantizer.bytes else 0
        self.waiting = Scratch(self.count * self.room * sizeof(Waiting))
        self.tree_room = Scratch(tree.room_words * sizeof(int32_t))
        if self.count == 1 and not tree.ordered and not tree.quantizer.bytes:
            self.held = Scratch(HELD_LEAVES * LEAF * sizeof(int32_t))

    cdef int run(self) except -1 nogil:
        cdef Py_ssize_t slot
        self.box_credit, self.futile = MOST_BOX_CREDIT, 0
        for slot in range(self.count):
            memcpy(
                self.records + slot * self.stride,
                &self.all_records[self.collector.queries[slot], 0], self.stride * sizeof(int32_t),
            )
            self.n_waiting[slot] = 0
            self._tighten(slot)
        self.n_held, self.is_holding = 0, (
            self.held is not None
            and 0 < self.collector.n_best <= LEAF
            and self.collector.limits[0] == INFINITY
        )
        self.search_all(self.tree.ordered)
        for slot in range(self.count):
            self._drop_hopeless(slot)
            self._offer_waiting(slot)
            self.collector.finish(slot, slot + 1)  # while its rows are in the cache
        return 0

    cdef inline void _tighten(self, Py_ssize_t slot) noexcept nogil:
        cdef int64_t query = self.collector.queries[slot]
        cdef const int32_t* record = self.records + slot * self.stride
        cdef Thresholds found = self.tree.quantizer.thresholds(
            self.collector.comparer.squared_limit(query, self.collector.limits[slot]),
            record[BIAS_WORD], record[ERROR_WORD], self.relative_norms[query], self.tree.outermost,
        )
        self.floors[slot], self.lengths[slot] = found.floor, found.length
        self.box_limits[slot] = found.box_limit

    cdef bint goes_right(self, Node node, int slot) noexcept nogil:
        return record_goes_right(self.tree, node, self.records + slot * self.stride)

    cdef int near_box(
        self, Node node, const int32_t* slots, int count, int32_t* kept
    ) noexcept nogil:
        if self.box_credit < 0:
            self.box_credit += count * BOX_CYCLES // BOX_RETRIES + 1
            return UNTESTED
        cdef int n_kept = screen_tiles().near_box(
            &self.tree.boxes[node.number, 0], self.records + self.tree.quantizer.head,
            self.stride, self.box_limits, slots, count, kept,
        )
        cdef int64_t a_leaf = LEAF_CYCLES + WORD_CYCLES * self.tree.quantizer.stages[0].count
        cdef int64_t saved = (count - n_kept) * (node.high - node.low) * a_leaf
        self.box_credit = min(self.box_credit + saved - count * BOX_CYCLES, MOST_BOX_CREDIT)
        return n_kept

    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* kept
    ) except -1 nogil:
        cdef int64_t cycles = <int64_t>count * self.stride * WORD_CYCLES, offered = 0
        cdef uint64_t places = occupied(self.tree, leaf)
        cdef int i
        if self.is_holding:
            return self._hold(leaf, slots, kept)
        count = self.tree.screen(
            leaf, &self.table, slots, count, kept, self.scores, <int32_t*>self.tree_room.data
        )
        self.futile //= 2
        for i in range(count):
            offered += self._offer_reaching(leaf, kept[i], places, self.scores + i * LEAF)
        if offered:
            cycles += offered * estimate_cycles(self.collector.comparer)
        return self.interrupts.allow_after(cycles)

    cdef inline int _offer_reaching(
        self, Py_ssize_t leaf, int slot, uint64_t left, int32_t* scores
    ) except -1 nogil:
        """Offer those of the places whose scores reach the floor. Returns how many offers."""
        left &= screen_tiles().reaching(scores, self.floors[slot])
        left = those_that_may_qualify(self.collector, slot, &self.tree.rows[leaf * LEAF], left)
        if self.futile >= FUTILE_OFFERS and self.may_transpose and _are_many(left):
            return LEAF + self._offer_rescreened(leaf, slot, left, scores)
        return self._offer(leaf, slot, left, scores)

    cdef inline int32_t* _held(self, int at) noexcept nogil:
        return <int32_t*>self.held.data + at * LEAF

    cdef int _hold(self, Py_ssize_t leaf, const int32_t* slots, int32_t* kept) except -1 nogil:
        """Keep a leaf's scores. With no limit yet, the query passes every stage, so all are set."""
        screen_leaf(self.tree, leaf, True, &self.table, slots, 1, kept, self._held(self.n_held))
        self.held_leaves[self.n_held] = leaf
        self.n_held += 1
        self.is_holding = self.n_held < min(HELD_LEAVES, self.n_leaves)
        return 0 if self.is_holding else self._offer_held()

    cdef int _offer_held(self) except -1 nogil:
        """Offer the best of the held rows, and then the others that still reach the floor."""
        cdef int32_t high = _high_score(self._held(0), self.n_held, self.collector.n_best)
        cdef uint64_t others[HELD_LEAVES]
        cdef uint64_t best
        cdef Py_ssize_t leaf
        cdef int at
        for at in range(self.n_held):
            leaf = self.held_leaves[at]
            best = screen_tiles().reaching(self._held(at), high) & occupied(self.tree, leaf)
            others[at] = occupied(self.tree, leaf) & ~best
            while best:
                consider(self.collector, 0, self.tree.rows[leaf * LEAF + lowest_bit(best)])
                best &= best - 1
        self._tighten(0)
        for at in range(self.n_held):
            self.futile //= 2
            self._offer_reaching(self.held_leaves[at], 0, others[at], self._held(at))
        return 0

    cdef int _offer(
        self, Py_ssize_t leaf, int slot, uint64_t left, const int32_t* scores
    ) except -1 nogil:
        """Offer the places of a leaf that are `left`, or let them wait. Returns how many offers."""
        cdef const int64_t* rows = &self.tree.rows[leaf * LEAF]
        cdef int offered = 0, futile = 0, eager = self.collector.eager, place
        cdef double limit
        while left:
            place = _best(left, scores) if eager > 0 else lowest_bit(left)
            left ^= <uint64_t>1 << place
            if self.room and self._is_unlikely(slot, scores[place]):
                self._let_wait(slot, Waiting(rows[place], scores[place]))
                eager = 0  # the rest are no better
                continue
            fetch_row(self.collector.comparer, rows[place])
            if left:
                fetch_row(self.collector.comparer, rows[lowest_bit(left)])
            offered, eager, limit = offered + 1, eager - 1, self.collector.limits[slot]
            futile += not self._consider(slot, rows[place])
            if self.collector.limits[slot] != limit:
                left &= screen_tiles().reaching(scores, self.floors[slot])
        # The first offers are not counted, since they fill the heap whatever their keys.
        if futile >= self.least_futile and offered > self.collector.eager + MANY_ROWS:
            self.futile += futile
        return offered

    cdef int _offer_rescreened(
        self, Py_ssize_t leaf, int slot, uint64_t left, int32_t* scores
    ) except -1 nogil:
        """Offer those of the places that pass the difference screen. Returns how many offers."""
        if not self.collector.comparer.key_is_gap:
            return self._offer_exactly(leaf, slot, left)
        cdef int64_t query = self.collector.queries[slot]
        cdef const double* limit = &self.collector.limits[slot]
        cdef int offered = 0, eager = self.collector.eager, place
        if self.differences is None:
            with gil:
                self.differences = DifferenceLeaf(self.collector.comparer)
        self._load(self.differences, leaf)
        self.differences.score(query, scores)
        left &= screen_tiles().reaching(scores, self.differences.floor(query, limit[0]))
        if not _are_many(left):  # it has paid, so the next leaf uses it from the start
            self.futile = 2 * FUTILE_OFFERS
        elif _are_many(
            left & ~screen_tiles().reaching(scores, self.differences.ceiling(query, limit[0]))
        ):
            self.futile = 2 * FUTILE_OFFERS
            return self._offer_exactly(leaf, slot, left)
        while left:
            place = _best(left, scores) if offered < eager else lowest_bit(left)
            left ^= <uint64_t>1 << place
            offered += 1
            if self._consider(slot, self.tree.rows[leaf * LEAF + place]):
                left &= screen_tiles().reaching(scores, self.differences.floor(query, limit[0]))
        return offered

    cdef int _offer_exactly(self, Py_ssize_t leaf, int slot, uint64_t left) except -1 nogil:
        """Measure a whole leaf, and offer the places that are `left`. Returns LEAF."""
        cdef double keys[LEAF]
        cdef int place, futile = 0
        if self.exact is None:
            with gil:
                self.exact = ExactLeaf(self.collector.comparer)
        self._load(self.exact, leaf)
        self.exact.measure(self.collector.queries[slot], NULL, keys)
        while left:
            place = lowest_bit(left)
            left &= left - 1
            futile += keys[place] >= self.collector.limits[slot]
            if keys[place] <= self.collector.limits[slot]:
                self.collector.offer(slot, self.exact.rows[place], exactly(keys[place]))
        self._tighten(slot)
        self.futile = min(self.futile + futile, 2 * FUTILE_OFFERS)
        return LEAF

    cdef inline void _load(self, Leaf transposed, Py_ssize_t leaf) noexcept nogil:
        cdef const int64_t* rows = &self.tree.rows[leaf * LEAF]
        if transposed.rows != rows:
            transposed.load(rows, min(LEAF, len(self.tree.rows) - leaf * LEAF))

    cdef inline bint _consider(self, int slot, int64_t row) noexcept nogil:
        """Offer a row, and say whether its key was clearly under the slot's limit."""
        cdef double limit = self.collector.limits[slot]
        cdef Interval key = self.collector.comparer.estimate(row, self.collector.queries[slot])
        self.collector.offer(slot, row, key)
        if self.collector.limits[slot] != limit:
            self._tighten(slot)
        return key.high < limit

    cdef inline bint _is_unlikely(self, int slot, int32_t score) noexcept nogil:
        """Say whether a score would miss the floor if the row's error, like the query's, were 0."""
        cdef int64_t error = self.records[slot * self.stride + ERROR_WORD]
        return score < self.floors[slot] + 2 * error * self.lengths[slot]

    cdef inline Waiting* _waiting(self, Py_ssize_t slot) noexcept nogil:
        return <Waiting*>self.waiting.data + slot * self.room

    cdef inline int _let_wait(self, int slot, Waiting row) except -1 nogil:
        self._waiting(slot)[self.n_waiting[slot]] = row
        self.n_waiting[slot] += 1
        if self.n_waiting[slot] == self.room:
            self._drop_hopeless(slot)
            if self.n_waiting[slot] > self.room * 3 // 4:  # else it would soon be full again
                self._offer_waiting(slot)
        return 0

    cdef void _drop_hopeless(self, int slot) noexcept nogil:
        cdef Waiting* waiting = self._waiting(slot)
        cdef int i, kept = 0
        for i in range(self.n_waiting[slot]):
            waiting[kept] = waiting[i]
            kept += waiting[i].score >= self.floors[slot]
        self.n_waiting[slot] = kept

    cdef int _offer_waiting(self, int slot) except -1 nogil:
        cdef const Waiting* waiting = self._waiting(slot)
        cdef int i, count = self.n_waiting[slot]
        for i in range(count):
            if i + 2 < count:
                fetch_whole_row(self.collector.comparer, waiting[i + 2].row)
            if waiting[i].score >= self.floors[slot]:
                self._consider(slot, waiting[i].row)
        self.n_waiting[slot] = 0
        return self.interrupts.allow_after(count * estimate_cycles(self.collector.comparer))


cdef inline int _best(uint64_t places, const int32_t* scores) noexcept nogil:
    """Return the place with the highest score, among those whose bits are set."""
    cdef int best = lowest_bit(places)
    places &= places - 1
    while places:
        best = lowest_bit(places) if scores[lowest_bit(places)] > scores[best] else best
        places &= places - 1
    return best


cdef inline int32_t _high_score(const int32_t* scores, int n_leaves, int count) noexcept nogil:
    """Return a score that `count` rows of some leaves reach, and seldom many more.

    It is found among the best score for each place in a leaf, so `count` is at most LEAF.
    """
    cdef int32_t best[LEAF]
    cdef int32_t low = INT32_MAX, high = INT32_MIN, middle
    cdef int leaf, place, reached, _
    memcpy(best, scores, sizeof(best))
    for leaf in range(1, n_leaves):
        for place in range(LEAF):
            best[place] = max(best[place], scores[leaf * LEAF + place])
    for place in range(LEAF):
        low, high = min(low, best[place]), max(high, best[place])
    if count == 1:
        return high
    for _ in range(BISECTIONS):
        middle, reached = (<int64_t>low + high) // 2, 0
        for place in range(LEAF):
            reached += best[place] >= middle
        low, high = middle if reached >= count else low, high if reached >= count else middle
    return low


cdef inline bint _are_many(uint64_t places) noexcept nogil:
    """Say whether MANY_ROWS bits or more are set."""
    cdef int _
    for _ in range(MANY_ROWS - 1):
        places &= places - 1
    return places != 0
