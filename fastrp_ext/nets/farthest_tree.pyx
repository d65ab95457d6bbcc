"""Farthest-first traversal in a few dimensions, where a centre reaches only the rows close to it.

A k-d tree over all the rows holds each node's farthest row. A centre visits the nodes whose boxes
are nearer to it than that row's key allows, and so costs little more than the keys that it lowers.

The traversal goes in rounds. One thread takes centres among the few rows whose keys reach some
level, and keeps only those up to date. Then the other rows meet all the new centres at once, a
subtree on each thread.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport prefetch
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.metrics.comparers cimport Comparer

import numpy as np

cdef enum:
    WIDEST = 4  # columns, beyond which a centre reaches so many boxes that the tree does not pay
    MOST_ROWS = 32  # in a leaf; more would be scanned in vain, and fewer make the tree deep
    SAMPLED = 16  # rows from which a node's widest coordinate is judged
    AHEAD = 32  # rows that are fetched early, since they come in random order
    LEAF_CYCLES = 500  # for a centre to reach a leaf, scan it and lower some keys
    TAKEN = -1  # stands for the key and the limit of a row that is a centre

cdef double ROUNDING = 1e-6  # relative: far more than a short float64 sum errs by

MOST_COLUMNS, MOST_IN_A_LEAF = WIDEST, MOST_ROWS


# The row that comes first under a node: that of the greatest key, and then the lowest.
cdef struct Farthest:
    double key
    double limit  # on its squared distance from any centre that could lower that key
    int32_t row
    uint32_t place


cdef struct Centre:
    double position[WIDEST]  # with zeros after its coordinates, as in the boxes
    int64_t place


cdef struct Box:
    double low[WIDEST]
    double high[WIDEST]


def has_limits(Comparer comparer not None):
    """Say whether a bound on the key is one on the Euclidean distance between placed rows."""
    return comparer.squared_limit(0, 1) < INFINITY


def mark_widest(const double[:, ::1] positions, int64_t[:, ::1] nodes):
    """Make each node's entries sort by its widest coordinate. An entry's lower half is its slot.

    A slot is a row, and the slots past the last row stand for the first rows again.
    """
    cdef Py_ssize_t size = nodes.shape[1], n = len(positions), node, i, j, axis
    cdef double spread, widest, origin, scale, value
    cdef const double* sample[SAMPLED]
    cdef int64_t slot
    with nogil:
        for node in range(len(nodes)):
            for i in range(SAMPLED):
                sample[i] = &positions[_row_of(nodes[node, i * size // SAMPLED], n), 0]
            widest, axis = 0, 0
            for j in range(positions.shape[1]):
                spread = 0
                for i in range(SAMPLED // 2):
                    spread += fabs(sample[i][j] - sample[i + SAMPLED // 4][j])
                    spread += fabs(sample[i][j] - sample[SAMPLED - 1 - i][j])
                axis = j if spread > widest else axis
                widest = max(widest, spread)
            origin, scale = sample[SAMPLED // 2][axis], 1 / widest if widest else 1
            for i in range(size):
                prefetch(&positions[_row_of(nodes[node, min(i + AHEAD, size - 1)], n), axis])
                slot = <uint32_t>nodes[node, i]
                value = (positions[_row_of(slot, n), axis] - origin) * scale
                nodes[node, i] = _ordered_bits(value) * (<int64_t>1 << 32) + slot


cdef inline int64_t _row_of(int64_t entry, int64_t n) noexcept nogil:
    cdef int64_t slot = <uint32_t>entry
    return slot - n if slot >= n else slot


cdef inline int32_t _ordered_bits(float value) noexcept nogil:
    """Return an integer that rises with the value."""
    cdef int32_t bits = (<int32_t*>&value)[0]
    return bits ^ (bits >> 31 & INT32_MAX)


@cython.final
cdef class FarthestTree:
    """The root is node 1, and node i has children 2i and 2i + 1. The leaves are equally large.

    The comparer's X holds the `rows` leaf after leaf, and its Q is the same. Rounding may have
    moved their positions by `drift`.
    """

    cdef Comparer comparer
    cdef readonly Py_ssize_t n_leaves
    cdef Py_ssize_t size, d
    cdef double slack
    cdef const int64_t[::1] rows
    cdef double[:, :, ::1] leaves  # the positions: for each leaf, a coordinate at a time
    cdef readonly double[::1] keys  # for each place, as are the limits; see `Farthest`
    cdef double[::1] limits
    cdef Farthest[::1] farthest  # for each node, as are the boxes
    cdef Scratch boxes_owner
    cdef Box* boxes

    def __init__(self, Comparer comparer not None, rows, Py_ssize_t n_leaves, double drift):
        self.comparer, self.rows, self.n_leaves = comparer, rows, n_leaves
        self.size, self.d = len(rows) // n_leaves, comparer.X.d
        if self.d > WIDEST or self.size > MOST_ROWS:
            raise ValueError("The kernel's leaves are too large.")
        self.slack = (2 * drift) ** 2 * (1 + 1 / ROUNDING)  # (a + b)² ≤ (1 + t) a² + (1 + 1/t) b²
        self.leaves = np.empty((n_leaves, self.d, self.size))
        self.keys, self.limits = np.empty((2, len(rows)))
        self.farthest = np.empty(2 * n_leaves, "f8,f8,i4,u4")
        self.boxes_owner = Scratch(2 * n_leaves * sizeof(Box))
        self.boxes = <Box*>self.boxes_owner.data

    def greatest_keys(self, Py_ssize_t n_nodes):
        """Return a new array of the greatest key under each node of the level that has so many."""
        result = np.empty(n_nodes)
        cdef double[::1] keys = result
        cdef Py_ssize_t at
        for at in range(n_nodes):
            keys[at] = self.farthest[n_nodes + at].key
        return result

    def fill(
        self, const double[:, ::1] positions, const double[::1] keys, const uint8_t[::1] is_spare,
        leaves,
    ):
        """Fill a slice of the leaves from the rows' positions and keys. Spare places hold none."""
        cdef Py_ssize_t first = leaves.start, stop = leaves.stop, leaf, place, i, j
        cdef double low, high, value
        cdef Box* box
        with nogil:
            for leaf in range(first, stop):
                for place in range((leaf + 1) * self.size, min(leaf + 2, stop) * self.size):
                    prefetch(&positions[self.rows[place], 0])
                    prefetch(&keys[self.rows[place]])
                box = self.boxes + self.n_leaves + leaf
                memset(box, 0, sizeof(Box))
                for j in range(self.d):
                    low, high = INFINITY, -INFINITY
                    for i in range(self.size):
                        value = positions[self.rows[leaf * self.size + i], j]
                        self.leaves[leaf, j, i] = value
                        low, high = min(low, value), max(high, value)
                    box.low[j], box.high[j] = low, high
                for place in range(leaf * self.size, (leaf + 1) * self.size):
                    self.keys[place] = self.limits[place] = TAKEN
                    if not is_spare[place] and keys[self.rows[place]] != TAKEN:
                        self._set_key(place, keys[self.rows[place]])
                self._find_farthest(leaf)

    def enclose(self):
        """Give every inner node the box that holds its children's."""
        cdef Py_ssize_t node, j
        cdef const Box* children
        with nogil:
            for node in range(self.n_leaves - 1, 0, -1):
                children = self.boxes + 2 * node
                for j in range(WIDEST):
                    self.boxes[node].low[j] = min(children[0].low[j], children[1].low[j])
                    self.boxes[node].high[j] = max(children[0].high[j], children[1].high[j])

    def join_above(self, Py_ssize_t n_nodes):
        """Find the farthest rows of the nodes above the level that has so many."""
        cdef Py_ssize_t node
        with nogil:
            for node in range(n_nodes - 1, 0, -1):
                self._join(node)

    def take(self, double least, int64_t[::1] places, double[::1] reached, checkpoint):
        """Take centres while their keys reach `least`, and lower no keys that are under it.

        Writes as many as fit of their `places` and of the keys that they had, and returns how many.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Py_ssize_t count = 0
        with nogil:
            while count < len(places) and self.farthest[1].key >= least:
                places[count], reached[count] = self.farthest[1].place, self.farthest[1].key
                interrupts.allow_after(LEAF_CYCLES * self._take(places[count], least))
                count += 1
        return count

    def take_given(
        self, const int64_t[::1] places, double[::1] greatest, double most_scans, checkpoint
    ):
        """Take the centres at some `places`, and write the `greatest` key that each one leaves.

        Gives up once it has scanned leaves `most_scans` times. Returns whether it finished.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Py_ssize_t count = 0, n_scanned
        with nogil:
            while count < len(places) and most_scans > 0:
                n_scanned = self._take(places[count], 0)
                greatest[count] = max(self.farthest[1].key, 0.0)
                count, most_scans = count + 1, most_scans - n_scanned
                interrupts.allow_after(LEAF_CYCLES * n_scanned)
        return count == len(places)

    cdef inline Py_ssize_t _take(self, int64_t place, double least) noexcept nogil:
        """Make a row a centre, and do as `_spread` does over the whole tree."""
        cdef Centre centre = self._centre_at(place)
        cdef Py_ssize_t node = self.n_leaves + place // self.size
        self.keys[place] = self.limits[place] = TAKEN
        cdef Py_ssize_t n_scanned = self._spread(node, &centre, least)
        while node > 1:
            if self._reaches(node ^ 1, &centre, least):
                n_scanned += self._spread(node ^ 1, &centre, least)
            node //= 2
            self._join(node)
        return n_scanned

    def update(self, Py_ssize_t top, *, const int64_t[::1] places, checkpoint):
        """Lower the keys under the node `top` to those from the centres at some `places`.

        Threads may do this for disjoint subtrees at once.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Py_ssize_t levels = int(self.n_leaves // top).bit_length() + 1, count = 0, at
        cdef Scratch centres_owner = Scratch(len(places) * sizeof(Centre))
        cdef Centre* centres = <Centre*>centres_owner.data
        with nogil:
            for at in range(len(places)):
                centres[count] = self._centre_at(places[at])
                count += self._reaches(top, centres + count, 0)
        cdef Scratch lists_owner = Scratch(levels * count * sizeof(int32_t))
        cdef int32_t* lists = <int32_t*>lists_owner.data  # a stack, with a list for each level
        with nogil:
            for at in range(count):
                lists[at] = at
            self._update(top, centres, lists, count, interrupts)

    cdef int _update(
        self, Py_ssize_t node, const Centre* centres, int32_t* listed, Py_ssize_t count,
        Interrupts interrupts,
    ) except -1 nogil:
        """Update a node for the `listed` centres, which reach it. The lists below go after them."""
        cdef Py_ssize_t child, i, n_kept
        if node >= self.n_leaves:
            for i in range(count):
                self._lower(node - self.n_leaves, centres + listed[i], 0)
            self._refresh(node)
            return interrupts.allow_after(LEAF_CYCLES * count)
        for child in range(2 * node, 2 * node + 2):
            n_kept = 0
            for i in range(count):
                listed[count + n_kept] = listed[i]
                n_kept += self._reaches(child, centres + listed[i], 0)
            if n_kept:
                self._update(child, centres, listed + count, n_kept, interrupts)
        self._join(node)
        return 0

    cdef Py_ssize_t _spread(
        self, Py_ssize_t node, const Centre* centre, double least
    ) noexcept nogil:
        """Lower those keys under a node that reach `least`. Returns how many leaves it scanned."""
        if node >= self.n_leaves:
            self._lower(node - self.n_leaves, centre, least)
            self._refresh(node)
            return 1
        cdef Py_ssize_t child, n_scanned = 0
        for child in range(2 * node, 2 * node + 2):
            if self._reaches(child, centre, least):
                n_scanned += self._spread(child, centre, least)
        self._join(node)
        return n_scanned

    cdef inline Centre _centre_at(self, int64_t place) noexcept nogil:
        cdef Centre centre
        cdef Py_ssize_t leaf = place // self.size, j
        centre.place = place
        for j in range(WIDEST):
            centre.position[j] = self.leaves[leaf, j, place - leaf * self.size] if j < self.d else 0
        return centre

    cdef inline bint _reaches(
        self, Py_ssize_t node, const Centre* centre, double least
    ) noexcept nogil:
        """Say whether a centre might lower a key under a node, of those that reach `least`."""
        cdef const Box* box = self.boxes + node
        cdef double squared = 0, step
        cdef int j
        for j in range(WIDEST):
            step = centre.position[j] - min(max(centre.position[j], box.low[j]), box.high[j])
            squared += step * step
        return (squared <= self.farthest[node].limit) & (self.farthest[node].key >= least)

    cdef void _lower(self, Py_ssize_t leaf, const Centre* centre, double least) noexcept nogil:
        cdef double gaps[MOST_ROWS]
        cdef uint32_t near[MOST_ROWS]
        cdef Py_ssize_t size = self.size, first = leaf * size, count = 0, i, j
        cdef const double* column = &self.leaves[leaf, 0, 0]
        cdef double key, coordinate = centre.position[0]
        for i in range(size):
            gaps[i] = (column[i] - coordinate) * (column[i] - coordinate)
        for j in range(1, self.d):
            column, coordinate = column + size, centre.position[j]
            for i in range(size):
                gaps[i] += (column[i] - coordinate) * (column[i] - coordinate)
        for i in range(size):
            near[count] = first + i
            count += gaps[i] <= self.limits[first + i]
        for i in range(count):
            if self.keys[near[i]] >= least:
                key = self.comparer.exact(centre.place, near[i])
                self._set_key(near[i], min(self.keys[near[i]], key))

    cdef inline void _set_key(self, Py_ssize_t place, double key) noexcept nogil:
        cdef double limit = self.comparer.squared_limit(place, key)
        self.keys[place], self.limits[place] = key, limit * (1 + 2 * ROUNDING) + self.slack

    cdef inline void _refresh(self, Py_ssize_t node) noexcept nogil:
        """Find a leaf's farthest row again, if the key of the last one has fallen."""
        if self.keys[self.farthest[node].place] != self.farthest[node].key:
            self._find_farthest(node - self.n_leaves)

    cdef void _find_farthest(self, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t first = leaf * self.size, place
        cdef double key = TAKEN
        cdef uint64_t entry, best = UINT64_MAX  # a row in the upper half, and its place
        for place in range(first, first + self.size):
            key = max(key, self.keys[place])
        for place in range(first, first + self.size):
            entry = <uint64_t>self.rows[place] << 32 | place
            best = min(best, entry | -<uint64_t>(self.keys[place] < key))
        place = <uint32_t>best
        self.farthest[self.n_leaves + leaf] = Farthest(key, self.limits[place], best >> 32, place)

    cdef inline void _join(self, Py_ssize_t node) noexcept nogil:
        cdef const Farthest* left = &self.farthest[2 * node]
        cdef const Farthest* right = left + 1
        self.farthest[node] = left[
            (right.key > left.key) | ((right.key == left.key) & (right.row < left.row))
        ]
