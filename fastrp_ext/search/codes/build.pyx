"""Fills the arrays of a tree from its rows' records."""

cimport cython
from libc.stdint cimport INT16_MAX, INT16_MIN, int16_t, int32_t, int64_t, uint32_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport BIAS_WORD, BOX, LEAF, prefetch
from fastrp_ext.search.codes.quantizer cimport LONGEST_CODE, UNSCREENED, Quantizer
from fastrp_ext.search.codes.tree cimport put_in_leaf
from fastrp_ext.search.walk.nodes cimport Node, is_leaf, left_child, right_child, root, select_rank

cdef enum:
    MOST_SAMPLED = 256  # rows from which a node's widest coordinate is judged
    AHEAD = 16  # rows whose records are fetched early, since they come in random order


@cython.final
cdef class TreeBuilder:
    """Sorts the rows into leaves. Threads may work on different nodes at once.

    Call `divide` from the `root` down until there are enough nodes for the threads, then `grow` on
    each of those, and then `enclose`.
    """

    cdef const int32_t[:, ::1] records
    cdef int64_t[::1] rows
    cdef int32_t[:, :, ::1] leaves
    cdef int16_t[:, ::1] boxes, splits
    cdef int head, first_bytes  # where a record's head starts, and where its bytes do
    cdef int boxed  # coordinates in the head; the rest of a box is 0
    cdef bint ordered

    def __init__(
        self, Quantizer quantizer not None, records, *, bint ordered, rows, leaves, boxes, splits
    ):
        self.records, self.head, self.ordered = records, quantizer.head, ordered
        self.boxed = quantizer.boxed
        self.first_bytes = quantizer.stages[0].first if quantizer.bytes else quantizer.words
        self.rows, self.leaves, self.boxes, self.splits = rows, leaves, boxes, splits

    def root(self):
        """Return the node over all the leaves."""
        return root(len(self.leaves))

    def divide(self, Node node):
        """Split one node's rows in two, and return its children."""
        with nogil:
            self._divide(node)
        return [left_child(node), right_child(node)]

    def grow(self, Node node):
        """Build everything under one node."""
        with nogil:
            self._grow(node)

    def enclose(self):
        """Give every inner node the box that holds its children's."""
        with nogil:
            self._enclose(root(len(self.leaves)))

    cdef inline const int16_t* _head(self, int64_t row) noexcept nogil:
        return <const int16_t*>&self.records[row, self.head]

    cdef int _widest_axis(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        cdef float sums[BOX]
        cdef float squares[BOX]
        cdef float step
        cdef const int16_t* origin = self._head(rows[0])
        cdef const int16_t* head
        cdef int j, axis = 0, sampled = min(count // 4, MOST_SAMPLED)
        cdef Py_ssize_t i
        memset(sums, 0, sizeof(sums))
        memset(squares, 0, sizeof(squares))
        for i in range(sampled):
            head = self._head(rows[i * count // sampled])
            for j in range(self.boxed):
                step = head[j] - origin[j]
                sums[j] += step
                squares[j] += step * step
        for j in range(BOX):
            squares[j] -= sums[j] * sums[j] / sampled
            if squares[j] > squares[axis]:
                axis = j
        return axis

    cdef void _divide(self, Node node) noexcept nogil:
        """Split at the median of the coordinate that varies most."""
        if not self.ordered:
            return
        cdef int64_t* rows = &self.rows[node.low * LEAF]
        cdef Py_ssize_t count = min(node.high * LEAF, len(self.rows)) - node.low * LEAF, i
        cdef Py_ssize_t middle = (right_child(node).low - node.low) * LEAF
        cdef int axis = self._widest_axis(rows, count)
        # While the median is selected, each row number's upper 32 bits hold the coordinate.
        for i in range(count):
            if i + AHEAD < count:
                prefetch(self._head(rows[i + AHEAD]) + axis)
            rows[i] |= <int64_t>(self._head(rows[i])[axis] - INT16_MIN) << 32
        select_rank(rows, count, middle)
        self.splits[node.number, 0] = axis
        self.splits[node.number, 1] = (rows[middle] >> 32) + INT16_MIN
        for i in range(count):
            rows[i] = <uint32_t>rows[i]

    cdef void _grow(self, Node node) noexcept nogil:
        if is_leaf(node):
            self._fill_leaf(node)
        else:
            self._divide(node)
            self._grow(left_child(node))
            self._grow(right_child(node))

    cdef void _fill_leaf(self, Node node) noexcept nogil:
        cdef int32_t* leaf = &self.leaves[node.low, 0, 0]
        cdef int16_t* box = &self.boxes[node.number, 0]
        cdef const int32_t* record
        cdef const int16_t* head
        cdef int i, j, words = self.leaves.shape[1]
        cdef int64_t row
        memset(box, 0, 2 * BOX * sizeof(int16_t))
        for j in range(self.boxed):
            box[j], box[BOX + j] = INT16_MAX, INT16_MIN
        for i in range(LEAF):
            row = self.rows[min(node.low * LEAF + i, len(self.rows) - 1)]  # the last one repeats
            record, head = &self.records[row, 0], self._head(row)
            put_in_leaf(record, leaf + i, self.first_bytes, words)
            if record[BIAS_WORD] == UNSCREENED:
                for j in range(BOX):
                    box[j], box[BOX + j] = -LONGEST_CODE, LONGEST_CODE
            for j in range(self.boxed):
                box[j], box[BOX + j] = min(box[j], head[j]), max(box[BOX + j], head[j])

    cdef void _enclose(self, Node node) noexcept nogil:
        if is_leaf(node):
            return
        self._enclose(left_child(node))
        self._enclose(right_child(node))
        cdef int16_t* box = &self.boxes[node.number, 0]
        cdef const int16_t* left = &self.boxes[left_child(node).number, 0]
        cdef const int16_t* right = &self.boxes[right_child(node).number, 0]
        cdef int j
        for j in range(BOX):
            box[j], box[BOX + j] = min(left[j], right[j]), max(left[BOX + j], right[BOX + j])
