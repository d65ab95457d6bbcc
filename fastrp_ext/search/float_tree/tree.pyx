"""The screen for rows of few columns: a k-d tree whose boxes are in float64, and no codes.

A box's squared distance takes the same steps as a key, each of which rounds monotonically. So it is
never more than the key of a row inside, and needs no allowance however the rows are spread.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from fastrp_ext.core.isa cimport LEAF, prefetch
from fastrp_ext.core.memory cimport View, bits_of, view
from fastrp_ext.search.metrics.comparers cimport Comparer
from fastrp_ext.search.metrics.leaf_distances cimport ExactLeaf
from fastrp_ext.search.walk.nodes cimport is_leaf, left_child, right_child, root, select_rank

import numpy as np

cdef enum:
    MOST_SAMPLED = 64  # rows from which a node's widest coordinate is judged
    AHEAD = 16  # rows that are fetched early, since they come in random order


@cython.final
cdef class FloatTree:
    """Reads the arrays that `fastrp.neighbors._screens.float_tree.FloatTreeArrays` describes."""

    def __init__(self, *, rows, boxes, axes, cuts):
        self.rows, self.boxes, self.axes, self.cuts = rows, boxes, axes, cuts
        self.n_leaves = (len(boxes) + 1) // 2

    def homes(self, Comparer comparer not None, const int64_t[::1] queries):
        """Return the leaf into which each of these rows of the comparer's Q falls."""
        result = np.empty(len(queries), np.int32)
        cdef int32_t[::1] leaves = result
        cdef ExactLeaf reader = ExactLeaf(comparer)
        cdef double* values = <double*>reader.block.data
        cdef Py_ssize_t at
        cdef Node node
        with nogil:
            for at in range(len(queries)):
                reader.read(comparer.Q, queries[at], values)
                node = root(self.n_leaves)
                while not is_leaf(node):
                    if is_right_of_cut(self, node, values):
                        node = right_child(node)
                    else:
                        node = left_child(node)
                leaves[at] = node.low
        return result


@cython.final
cdef class FloatTreeBuilder:
    """Sorts `rows` into leaves of `leaf_size`, at most LEAF. It is called as `TreeBuilder` is.

    The boxes enclose rows of the comparer's X. The cuts are taken from `placed`, which holds the
    same rows in float32 or float64, and may be rounded.
    """

    cdef Comparer comparer
    cdef object placed_owner
    cdef View placed
    cdef Py_ssize_t leaf_size
    cdef int64_t[::1] rows
    cdef double[:, :, ::1] boxes
    cdef int32_t[::1] axes
    cdef double[::1] cuts

    def __init__(self, Comparer comparer not None, placed, leaf_size, *, rows, boxes, axes, cuts):
        self.leaf_size = leaf_size
        self.comparer, self.placed_owner, self.placed = comparer, placed, view(placed)
        self.rows, self.boxes, self.axes, self.cuts = rows, boxes, axes, cuts
        if (self.placed.rows, self.placed.cols) != (comparer.X.n, comparer.X.d):
            raise ValueError("The kernel's points do not match.")

    def root(self):
        """Return the node over all the leaves."""
        return root((len(self.boxes) + 1) // 2)

    def divide(self, Node node):
        """Split one node's rows in two, and return its children."""
        with nogil:
            self._divide(node)
        return [left_child(node), right_child(node)]

    def grow(self, Node node):
        """Build everything under one node."""
        cdef ExactLeaf leaf = ExactLeaf(self.comparer)
        with nogil:
            self._grow(node, leaf)

    def enclose(self):
        """Give every inner node the box that holds its children's."""
        cdef Node top = self.root()
        with nogil:
            self._enclose(top)

    cdef inline Py_ssize_t _count(self, Node node) noexcept nogil:
        """Return how many rows a node has. Only the last leaf may have too few."""
        return min(node.high * self.leaf_size, len(self.rows)) - node.low * self.leaf_size

    cdef inline const char* _address(self, int64_t row, int axis) noexcept nogil:
        return self.placed.data + row * self.placed.stride + axis * self.placed.size

    cdef inline double _value(self, int64_t row, int axis) noexcept nogil:
        if self.placed.size == 4:
            return (<const float*>self._address(row, axis))[0]
        return (<const double*>self._address(row, axis))[0]

    cdef int _widest_axis(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        """Judge by absolute differences of pairs of rows, which outliers sway less than squares."""
        cdef Py_ssize_t sampled = min(count // 8, MOST_SAMPLED), apart = count // sampled, i
        cdef double width, widest = 0
        cdef int j, axis = 0
        for j in range(self.placed.cols):
            width = 0
            for i in range(sampled // 2):
                width += abs(
                    self._value(rows[i * apart], j) - self._value(rows[i * apart + count // 2], j)
                )
            if width > widest:
                widest, axis = width, j
        return axis

    cdef void _divide(self, Node node) noexcept nogil:
        """Split at the median of the coordinate that varies most."""
        cdef int64_t* rows = &self.rows[node.low * self.leaf_size]
        cdef Py_ssize_t count = self._count(node), middle = self._count(left_child(node)), i
        cdef int axis = self._widest_axis(rows, count)
        # While the median is selected, each row number's upper 32 bits hold the coordinate.
        # It is measured from one of the rows, so that 32 bits suit the node however small it is.
        cdef double origin = self._value(rows[count // 2], axis)
        for i in range(count):
            if i + AHEAD < count:
                prefetch(self._address(rows[i + AHEAD], axis))
            rows[i] |= _in_upper_half(self._value(rows[i], axis) - origin)
        select_rank(rows, count, middle)
        for i in range(count):
            rows[i] = <uint32_t>rows[i]
        self.axes[node.number], self.cuts[node.number] = axis, self._value(rows[middle], axis)

    cdef void _grow(self, Node node, ExactLeaf leaf) noexcept nogil:
        if is_leaf(node):
            leaf.load(&self.rows[node.low * self.leaf_size], self._count(node))
            self._box_leaf(node, <const double*>leaf.columns.data)
        else:
            self._divide(node)
            self._grow(left_child(node), leaf)
            self._grow(right_child(node), leaf)

    cdef void _box_leaf(self, Node node, const double* columns) noexcept nogil:
        cdef double least, greatest
        cdef int i, j
        for j in range(self.boxes.shape[2]):
            least, greatest = INFINITY, -INFINITY
            for i in range(LEAF):
                least = min(least, columns[j * LEAF + i])
                greatest = max(greatest, columns[j * LEAF + i])
            self.boxes[node.number, 0, j], self.boxes[node.number, 1, j] = least, greatest

    cdef void _enclose(self, Node node) noexcept nogil:
        if is_leaf(node):
            return
        self._enclose(left_child(node))
        self._enclose(right_child(node))
        cdef Py_ssize_t left = left_child(node).number, right = right_child(node).number, j
        for j in range(self.boxes.shape[2]):
            self.boxes[node.number, 0, j] = min(self.boxes[left, 0, j], self.boxes[right, 0, j])
            self.boxes[node.number, 1, j] = max(self.boxes[left, 1, j], self.boxes[right, 1, j])


cdef inline int64_t _in_upper_half(double value) noexcept nogil:
    """Return a number's leading 32 bits, changed so that they rise with it, and 32 zeros."""
    cdef int64_t bits = bits_of(value)
    bits ^= bits >> 63 & 0x7FFFFFFFFFFFFFFFLL
    return bits & ~<int64_t>0xFFFFFFFFU
