"""Lists for many queries at once which rows of an index may conflict with each.

The searches of a matching follow one another, but this part of their work need not: queries share
each load of a leaf, threads share the queries, and a list serves every later search of its query.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport LEAF, QueryTable, lowest_bit, screen_tiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.nets.deletable cimport (
    MIXED, DeletableIndex, DeletablePostings, DeletableTree, Entry, Shortlist, Shortlists,
    class_of, is_of_class,
)
from fastrp_ext.search.codes.quantizer cimport Thresholds
from fastrp_ext.search.codes.tree cimport WORD_CYCLES, screen_leaf
from fastrp_ext.search.metrics.comparers cimport estimate_cycles, is_within
from fastrp_ext.search.metrics.leaf_distances cimport WIDEST_LEAF, ExactLeaf
from fastrp_ext.search.postings.index cimport KeyBounds
from fastrp_ext.search.walk.nodes cimport Node, is_leaf, left_child, right_child, root

import numpy as np

cdef enum:
    BOUND_CYCLES = 8  # to bound one row's key from the postings, and look at the bound
    SPARE_LEVELS = 3  # the stack also holds the list of all the slots, and a leaf's lists

ENTRY_BYTES = sizeof(Entry)


def list_conflicts(
    DeletableIndex index not None, Shortlists shortlists not None, queries, *, int longest,
    checkpoint,
):
    """Give each of the `queries` a shortlist of the index's remaining rows, and return its length.

    Each entry holds a conflict. A query that needs more than `longest` gets no list, and -1.
    Threads may do this for different queries at once, while the index does not change.
    """
    cdef _Listing listing
    if isinstance(index, DeletableTree):
        listing = _TreeListing(index, queries, longest, Interrupts(checkpoint))
    elif isinstance(index, DeletablePostings):
        listing = _PostingsListing(index, queries, longest, Interrupts(checkpoint))
    else:
        listing = _BruteForceListing(index, queries, longest, Interrupts(checkpoint))
    listing.run()
    index.comparer.check()
    return listing.store(shortlists)


cdef class _Listing:
    """The lists of one tile of queries, each of which has a slot."""

    cdef DeletableIndex index
    cdef Interrupts interrupts
    cdef const int64_t[::1] queries
    cdef int count, longest
    cdef int32_t[::1] lengths  # -1 once a list is too long
    cdef bint has_failures  # whether any list is too long
    cdef Scratch entries

    def __init__(self, DeletableIndex index, queries, int longest, Interrupts interrupts):
        self.index, self.interrupts, self.queries = index, interrupts, queries
        self.count, self.longest = len(queries), min(longest, len(index.live))
        self.lengths = np.zeros(self.count, np.int32)
        self.entries = Scratch(<Py_ssize_t>self.count * self.longest * sizeof(Entry))

    cdef run(self):
        """Fill the lists."""

    cdef store(self, Shortlists shortlists):
        lengths = np.asarray(self.lengths)
        cdef Scratch owner = Scratch(np.maximum(lengths, 0).sum() * sizeof(Entry))
        cdef Entry* kept = <Entry*>owner.data
        cdef int slot
        shortlists.owners.append(owner)
        with nogil:
            for slot in range(self.count):
                if self.lengths[slot] >= 0:
                    memcpy(kept, _entries_of(self, slot), self.lengths[slot] * sizeof(Entry))
                    shortlists.of_query[self.queries[slot]] = Shortlist(kept, self.lengths[slot])
                    kept += self.lengths[slot]
        return lengths


cdef inline Entry* _entries_of(_Listing listing, Py_ssize_t slot) noexcept nogil:
    return <Entry*>listing.entries.data + slot * listing.longest


cdef inline void _add(_Listing listing, int slot, Py_ssize_t leaf, uint64_t places) noexcept nogil:
    """List the places that a screen has left, starting at the first true conflict, if any."""
    cdef int64_t query = listing.queries[slot], code = class_of(listing.index, query), row
    places &= listing.index.live[leaf]
    while places:
        row = listing.index.cursors[leaf * LEAF + lowest_bit(places)]
        if not is_of_class(listing.index, row, code):
            listing.interrupts.cycles += estimate_cycles(listing.index.comparer)
            if is_within(listing.index.comparer, row, query, listing.index.bound):
                break
        places &= places - 1
    if places and listing.lengths[slot] == listing.longest:
        listing.lengths[slot], listing.has_failures = -1, True
    elif places:
        _entries_of(listing, slot)[listing.lengths[slot]] = Entry(places, leaf)
        listing.lengths[slot] += 1


@cython.final
cdef class _BruteForceListing(_Listing):
    """Measures every leaf of dense rows, or leaves that to `_add` where they are too wide."""

    cdef run(self):
        cdef DeletableIndex index = self.index
        cdef bint fits_a_leaf = index.comparer.X.d <= WIDEST_LEAF
        cdef ExactLeaf exact = ExactLeaf(index.comparer) if fits_a_leaf else None
        cdef Py_ssize_t leaf
        cdef uint64_t places
        cdef int slot
        with nogil:
            for leaf in range(len(index.live)):
                places = index.live[leaf]
                if not places or index.comparer.has_failed:
                    continue
                if exact is not None:
                    exact.load(&index.rows[leaf * LEAF], min(LEAF, len(index.rows) - leaf * LEAF))
                for slot in range(self.count):
                    if self.lengths[slot] >= 0:
                        _add(self, slot, leaf, places if exact is None else self._near(exact, slot))
                        self.interrupts.allow_after(LEAF * estimate_cycles(index.comparer))

    cdef inline uint64_t _near(self, ExactLeaf leaf, int slot) noexcept nogil:
        """Flag the places whose keys are under the bound, or NaN."""
        cdef double keys[LEAF]
        cdef uint64_t places = 0
        cdef int place
        leaf.measure(self.queries[slot], NULL, keys)
        for place in range(leaf.count):
            places |= <uint64_t>(not keys[place] >= self.index.bound) << place
        return places


@cython.final
cdef class _PostingsListing(_Listing):
    cdef run(self):
        cdef DeletablePostings index = self.index
        cdef Scratch workspace = index.postings.new_workspace()
        cdef KeyBounds bounds
        cdef Py_ssize_t leaf, place
        cdef uint64_t places
        cdef int slot
        with nogil:
            for slot in range(self.count):
                bounds = index.postings.bound_keys(index.comparer, self.queries[slot], workspace)
                self.interrupts.cycles += BOUND_CYCLES * bounds.count
                for leaf in range(len(index.live)):
                    places = 0
                    for place in range(leaf * LEAF, min((leaf + 1) * LEAF, bounds.count)):
                        places |= <uint64_t>(bounds.values[place] < index.bound) << place % LEAF
                    _add(self, slot, leaf, places)
                    self.interrupts.allow_after(0)
                    if self.lengths[slot] < 0:
                        break


@cython.final
cdef class _TreeListing(_Listing):
    """Every node is visited with the slots that may still find something under it."""

    cdef DeletableTree trees  # the `index`, with its exact type
    cdef QueryTable table
    cdef int32_t[:, ::1] records, scores
    cdef int32_t[::1] floors, code_lengths, box_limits
    cdef int64_t[::1] classes

    cdef run(self):
        self.trees = self.index
        self.records = np.asarray(self.trees.records)[self.queries]
        self.scores = np.empty((self.count, LEAF), np.int32)
        self.floors, self.code_lengths, self.box_limits = np.empty((3, self.count), np.int32)
        self.classes = np.empty(self.count, np.int64)
        self.table = QueryTable(
            &self.records[0, 0], self.records.shape[1], &self.floors[0], &self.code_lengths[0]
        )
        cdef Py_ssize_t levels = int(self.trees.tree.n_leaves).bit_length() + SPARE_LEVELS
        cdef int32_t[::1] slots = np.empty(levels * self.count, np.int32)  # a stack of lists
        cdef Thresholds found
        cdef int slot
        with nogil:
            for slot in range(self.count):
                found = self.trees.thresholds_of(self.queries[slot])
                self.floors[slot], self.code_lengths[slot] = found.floor, found.length
                self.box_limits[slot] = found.box_limit
                slots[slot], self.classes[slot] = slot, class_of(self.index, self.queries[slot])
            self._visit(root(self.trees.tree.n_leaves), &slots[0], self.count, &slots[self.count])

    cdef int _visit(
        self, Node node, const int32_t* slots, int count, int32_t* kept
    ) except -1 nogil:
        if self.trees.nodes[node.number].lowest == INT64_MAX:
            return 0
        cdef int64_t sole_class = self.trees.nodes[node.number].sole_class
        cdef int i, n_kept = 0
        if sole_class == MIXED and not self.has_failures:
            memcpy(kept, slots, count * sizeof(int32_t))
            n_kept = count
        else:
            for i in range(count):
                kept[n_kept] = slots[i]
                n_kept += (self.lengths[slots[i]] >= 0) & (self.classes[slots[i]] != sole_class)
        if self.trees.tree.ordered:
            n_kept = screen_tiles().near_box(
                &self.trees.tree.boxes[node.number, 0],
                self.table.records + self.trees.tree.quantizer.head, self.table.stride,
                &self.box_limits[0], kept, n_kept, kept,
            )
        if n_kept == 0:
            return 0
        if is_leaf(node):
            return self._screen(node.low, kept, n_kept)
        self._visit(left_child(node), kept, n_kept, kept + n_kept)
        return self._visit(right_child(node), kept, n_kept, kept + n_kept)

    cdef int _screen(self, Py_ssize_t leaf, int32_t* slots, int count) except -1 nogil:
        cdef int i
        self.interrupts.cycles += count * self.table.stride * WORD_CYCLES
        count = screen_leaf(
            self.trees.tree, leaf, True, &self.table, slots, count, slots, &self.scores[0, 0]
        )
        for i in range(count):
            _add(
                self, slots[i], leaf,
                screen_tiles().reaching(&self.scores[i, 0], self.floors[slots[i]]),
            )
        return self.interrupts.allow_after(0)
