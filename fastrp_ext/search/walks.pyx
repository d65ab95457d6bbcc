"""Takes a tile of queries through an index, and offers a collector what is not ruled out."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastrp_ext.search.collectors cimport Collector
from fastrp_ext.search.indexes cimport Index, Postings, Tree, right_child
from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF, LINE, lowest_bit, prefetch, tiles
from fastrp_ext.core.memory cimport Scratch, address


def walk(Index index, Collector collector, records, stretches, checkpoint):
    """Run one tile's search. A tree needs the `records` and `stretches` of all the rows of Q."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    collector.next_copy = index.next_copy
    if isinstance(index, Tree):
        _TreeWalk(index, collector, records, stretches, interrupts).run()
    elif isinstance(index, Postings):
        _walk_postings(index, collector, interrupts)
    else:
        _walk_all(index, collector, interrupts)
    with nogil:
        collector.finish()


cdef _walk_all(Index index, Collector collector, Interrupts interrupts):
    cdef Py_ssize_t p, slot
    with nogil:
        for p in range(index.count):
            for slot in range(collector.count):
                if collector.limits[slot] >= 0:
                    collector.offer(slot, index.rows[p])
            interrupts.allow_after(collector.count * (50 + index.points.d // 2))


cdef _walk_postings(Postings index, Collector collector, Interrupts interrupts):
    cdef Scratch scratch = Scratch(index.count * (sizeof(double) + 1))
    cdef double* lower = <double*>scratch.data
    cdef char* is_exact = <char*>(lower + index.count)
    cdef double least, low, high
    cdef Py_ssize_t p, slot
    cdef int _band
    with nogil:
        for slot in range(collector.count):
            least = index.bounds(collector.Q, collector.queries[slot], lower, is_exact)
            # Rows that share no column with the query often tie, and ties are dear to settle.
            # So go first through the rows that are clearly nearer than a typical one.
            high = max(least, lower[index.count // 2], lower[index.count // 3]) * (1 - 1e-6)
            low = -INFINITY
            for _band in range(2):
                for p in range(index.count):
                    if lower[p] <= collector.limits[slot] and low <= lower[p] < high:
                        collector.known = lower[p] if is_exact[p] else -1
                        collector.offer(slot, index.rows[p])
                        interrupts.allow_after(2000)
                low, high = high, INFINITY
            interrupts.allow_after(8 * index.count)


@cython.final
cdef class _TreeWalk:
    """Every node is visited with the list of slots that may still find something under it.

    So a leaf is read once for many queries, while each query keeps its own bounds.
    """

    cdef Tree tree
    cdef Collector collector
    cdef Interrupts interrupts
    cdef Scratch scratch
    cdef const double* stretches
    cdef int32_t* records
    cdef int32_t* floors
    cdef int32_t* reaches
    cdef int32_t* scores
    cdef int32_t* lists  # a stack with a list for each level
    cdef int stride, count

    def __cinit__(self, Tree tree, Collector collector, records, stretches, Interrupts interrupts):
        self.tree, self.collector, self.interrupts = tree, collector, interrupts
        self.stride, self.count = tree.coder.stride, collector.count
        cdef Py_ssize_t levels = int(tree.n_leaves).bit_length() + 4, slot
        self.scratch = Scratch(4 * self.count * (LEAF + self.stride + 2 + levels))
        self.scores = <int32_t*>self.scratch.data
        self.records = self.scores + self.count * LEAF
        self.floors = self.records + <Py_ssize_t>self.count * self.stride
        self.reaches = self.floors + self.count
        self.lists = self.reaches + self.count
        self.stretches = <double*>address(stretches)
        cdef const int32_t* source = <int32_t*>address(records)
        with nogil:
            for slot in range(self.count):
                memcpy(
                    self.records + slot * self.stride,
                    source + collector.queries[slot] * self.stride, 4 * self.stride,
                )
                self.lists[slot] = slot
                self._tighten(slot)

    cdef run(self):
        cdef Py_ssize_t at
        cdef int32_t* spare = self.lists + self.count
        with nogil:
            if self.tree.ordered:
                self._from_home(0, 0, self.tree.n_leaves, self.lists, self.count, spare)
            else:
                for at in range(self.tree.n_leaves):
                    self._leaf(at, self.lists, self.count, spare)

    cdef inline void _tighten(self, Py_ssize_t slot) noexcept nogil:
        self.tree.coder.thresholds(
            self.collector.limits[slot], self.records + slot * self.stride,
            self.stretches[self.collector.queries[slot]], self.tree.outermost,
            self.floors + slot, self.reaches + slot,
        )

    cdef int _from_home(
        self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high, int32_t* slots, int count,
        int32_t* spare,
    ) except -1 nogil:
        """Search a node for the queries that fall in it: their own side first, then the other."""
        if count == 0 or high - low == 1:
            return self._visit(node, low, high, slots, count, spare)
        cdef int left = 0, i
        cdef int32_t slot
        for i in range(count):
            slot = slots[i]
            slots[i] = slots[left]
            slots[left] = slot
            left += not self.tree.goes_right(node, self.records + slot * self.stride)
        cdef Py_ssize_t middle = (low + high) // 2, right = right_child(node, low, high)
        self._from_home(node + 1, low, middle, slots, left, spare)
        self._from_home(right, middle, high, slots + left, count - left, spare)
        self._visit(right, middle, high, slots, left, spare)
        return self._visit(node + 1, low, middle, slots + left, count - left, spare)

    cdef int _visit(
        self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high, const int32_t* slots, int count,
        int32_t* spare,
    ) except -1 nogil:
        if count:
            count = tiles().near_box(
                self.tree.box(node), self.records + self.tree.coder.head, self.stride,
                self.reaches, slots, count, spare,
            )
        if count == 0:
            return 0
        if high - low == 1:
            return self._leaf(low, spare, count, spare + count)
        cdef Py_ssize_t middle = (low + high) // 2, right = right_child(node, low, high)
        cdef bint right_first = self.tree.goes_right(
            node, self.records + spare[count // 2] * self.stride
        )
        if right_first:
            self._visit(right, middle, high, spare, count, spare + count)
        self._visit(node + 1, low, middle, spare, count, spare + count)
        if not right_first:
            self._visit(right, middle, high, spare, count, spare + count)
        return 0

    cdef int _leaf(
        self, Py_ssize_t at, const int32_t* slots, int count, int32_t* kept
    ) except -1 nogil:
        cdef int64_t work = <int64_t>count * self.stride * 4
        cdef int i
        count = self.tree.screen(at, self.records, self.floors, slots, count, kept, self.scores)
        for i in range(count):
            work += self._offer(at, kept[i], self.scores + i * LEAF) * (
                50 + self.tree.points.d // 2
            )
        return self.interrupts.allow_after(work)

    cdef int _offer(self, Py_ssize_t at, int slot, const int32_t* scores) noexcept nogil:
        """Offer the survivors in one leaf, and return how many there were."""
        cdef uint64_t left = tiles().reaching(scores, self.floors[slot]) & self.tree.occupied(at)
        cdef uint64_t rest
        cdef const int64_t* rows = self.tree.rows + at * LEAF
        cdef double limit
        cdef int offered = 0, i
        while left:
            i, rest = lowest_bit(left), left & (left - 1)
            if offered < self.collector.eager:
                while rest:
                    i = lowest_bit(rest) if scores[lowest_bit(rest)] > scores[i] else i
                    rest &= rest - 1
            left ^= <uint64_t>1 << i
            if left:
                self._fetch(rows[lowest_bit(left)])
            limit = self.collector.limits[slot]
            self.collector.offer(slot, rows[i])
            offered += 1
            if self.collector.limits[slot] != limit:
                self._tighten(slot)
                left &= tiles().reaching(scores, self.floors[slot])
        return offered

    cdef inline void _fetch(self, int64_t row) noexcept nogil:
        cdef const char* start = self.tree.points.data + row * self.tree.points.stride
        prefetch(start)
        prefetch(start + LINE)
