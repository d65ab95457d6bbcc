"""Farthest-first traversal in a few dimensions, where a centre reaches only the rows close to it.

A k-d tree over all the rows holds each node's farthest row. A centre visits the nodes whose boxes
are nearer to it than that row's key allows, and so costs little more than the keys that it lowers.

The traversal goes in rounds. One thread takes centres among the few rows whose keys reach some
level, and keeps only those up to date. Then the other rows meet all the new centres at once, a
subtree on each thread.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.metrics.comparers cimport Comparer
from fastrp_ext.search.metrics.leaf_distances cimport ExactLeaf
from fastrp_ext.search.walk.nodes cimport Node, is_leaf, left_child, right_child, root

import numpy as np

cdef enum:
    WIDEST = 4  # columns, beyond which a centre reaches so many boxes that the tree does not pay
    MOST_ROWS = 32  # in a leaf; more would be scanned in vain, and fewer make the tree deep
    LEAF_CYCLES = 500  # for a centre to reach a leaf, scan it and lower some keys
    TAKEN = -1  # stands for the key and the limit of a row that is a centre

cdef double ROUNDING = 1e-6  # relative: far more than a short float64 sum errs by

MOST_COLUMNS, MOST_IN_A_LEAF = WIDEST, MOST_ROWS


# The row that comes first under a node: that of the greatest key, and then the lowest.
cdef struct Farthest:
    double key
    double limit  # a centre at a greater squared distance cannot lower that key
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


@cython.final
cdef class FarthestTree:
    """The root is node 1, and node i has children 2i and 2i + 1.

    `rows` and `boxes` are those of a float tree with a power of two of equally large leaves. The
    comparer's X and Q both hold the rows in that order. It keeps their `keys` up to date.
    """

    cdef Comparer comparer
    cdef readonly Py_ssize_t n_leaves
    cdef Py_ssize_t size, d  # the rows in a leaf, and the columns
    cdef const int64_t[::1] rows
    cdef double[:, :, ::1] leaves  # the positions: for each leaf, a coordinate at a time
    cdef double[::1] keys, limits  # for each place; see `Farthest`
    cdef Farthest[::1] farthest  # for each node, as are the boxes
    cdef Scratch boxes_owner
    cdef Box* boxes

    def __init__(self, Comparer comparer not None, rows, const double[:, :, ::1] boxes, keys):
        cdef Py_ssize_t n_leaves = (len(boxes) + 1) // 2
        self.comparer, self.rows, self.n_leaves = comparer, rows, n_leaves
        self.size, self.d = len(rows) // n_leaves, comparer.X.d
        if self.d > WIDEST or self.size > MOST_ROWS:
            raise ValueError("The kernel's leaves are too large.")
        self.leaves = np.empty((n_leaves, self.d, self.size))
        self.keys, self.limits = keys, np.empty(len(rows))
        self.farthest = np.empty(2 * n_leaves, "f8,f8,i4,u4")
        self.boxes_owner = Scratch(2 * n_leaves * sizeof(Box))
        self.boxes = <Box*>self.boxes_owner.data
        with nogil:
            self._copy_boxes(&boxes[0, 0, 0], root(n_leaves), 1)

    cdef void _copy_boxes(self, const double* boxes, Node source, Py_ssize_t node) noexcept nogil:
        """Copy the boxes under the float tree's node `source`, which is this tree's `node`."""
        cdef const double* low = boxes + source.number * 2 * self.d
        memset(self.boxes + node, 0, sizeof(Box))
        memcpy(self.boxes[node].low, low, self.d * sizeof(double))
        memcpy(self.boxes[node].high, low + self.d, self.d * sizeof(double))
        if not is_leaf(source):
            self._copy_boxes(boxes, left_child(source), 2 * node)
            self._copy_boxes(boxes, right_child(source), 2 * node + 1)

    def greatest_keys(self, Py_ssize_t n_nodes):
        """Return the greatest key under each node of the level with `n_nodes`, in a new array."""
        result = np.empty(n_nodes)
        cdef double[::1] keys = result
        cdef Py_ssize_t at
        for at in range(n_nodes):
            keys[at] = self.farthest[n_nodes + at].key
        return result

    def fill(self, leaves):
        """Fill a slice of the leaves. Threads may take different ones at once."""
        cdef ExactLeaf reader = ExactLeaf(self.comparer)
        cdef double position[WIDEST]
        cdef Py_ssize_t first = leaves.start, stop = leaves.stop, leaf, place, i, j
        with nogil:
            for leaf in range(first, stop):
                for i in range(self.size):
                    place = leaf * self.size + i
                    reader.read(self.comparer.X, place, position)
                    for j in range(self.d):
                        self.leaves[leaf, j, i] = position[j]
                    self.limits[place] = TAKEN
                    if self.keys[place] != TAKEN:
                        self._set_key(place, self.keys[place])
                self._find_farthest(leaf)

    def join_above(self, Py_ssize_t n_nodes):
        """Find the farthest rows of the nodes above the level with `n_nodes`."""
        cdef Py_ssize_t node
        with nogil:
            for node in range(n_nodes - 1, 0, -1):
                self._join(node)

    def take(self, double least, int64_t[::1] places, double[::1] reached, checkpoint):
        """Take centres while their keys reach `least`, and lower no keys that are under it.

        It writes their `places` and, to `reached`, their keys. It stops when those are full, and
        returns how many it took.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef Py_ssize_t count = 0
        with nogil:
            while count < len(places) and self.farthest[1].key >= least:
                places[count], reached[count] = self.farthest[1].place, self.farthest[1].key
                interrupts.allow_after(LEAF_CYCLES * self._take(places[count], least))
                count += 1
        return count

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
        """Update a node for the `listed` centres. Its children's lists go after that one."""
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
        """Lower those keys in a leaf that reach `least`, where the centre is nearer."""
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
        self.keys[place], self.limits[place] = key, limit * (1 + ROUNDING)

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
        """Give a node the farther of its children's farthest rows."""
        cdef const Farthest* left = &self.farthest[2 * node]
        cdef const Farthest* right = left + 1
        self.farthest[node] = left[
            (right.key > left.key) | ((right.key == left.key) & (right.row < left.row))
        ]
